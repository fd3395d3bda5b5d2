"""Where the data plainly break the default model, which then censors or bends instead."""

import dataclasses

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats
from stanprog.mixed.design import Design
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares, within_eyes

# An end of the range is a limit if this share of the values, and so many, lie exactly on it.
PILE_SHARE, PILE_COUNT = 0.02, 10
DEFAULT_CURVE = 8
# A bend counts if it is this sure, and this large beside the noise's SD.
BEND_P, BEND_SIZE = 1e-4, 0.3
# Evenly spaced patients stand for a registry. So many find a bend of that size every time.
LEAST_PATIENTS, MOST_PATIENTS = 30, 20_000


def piled_up(values: Floats) -> dict[str, float]:
    """The `floor` and `ceiling` that the values show. Each has more values than its neighbour."""
    distinct, counts = np.unique(values, return_counts=True)
    least, ends = max(PILE_SHARE * len(values), PILE_COUNT), {"floor": (0, 1), "ceiling": (-1, -2)}
    return {
        name: float(distinct[end])
        for name, (end, neighbour) in ends.items()
        if len(distinct) > 2 and counts[end] >= max(least, 1.5 * counts[neighbour])
    }


def knots_for(years: Floats, degrees: int) -> list[float]:
    """At quantiles of the visit times, as in R's `ns`; where those tie, of the distinct times."""
    shares = np.linspace(0, 1, degrees + 1)
    knots = np.quantile(years, shares)
    return (knots if (np.diff(knots) > 0).all() else np.quantile(np.unique(years), shares)).tolist()


def plain_curve(cohort: Cohort, variant: Variant) -> int:
    """A curve's degrees of freedom, if the mean bends beyond a first visit's offset; else 1.

    The regression is within eyes, so who stays in the cohort cannot bend it. Its test is by
    patient.
    """
    cohort = cohort.only_eyes(cohort.sample(MOST_PATIENTS))
    # A limit bends an eye's series without bending its course.
    cohort = cohort.only_eyes(cohort.total(np.abs(variant.censored(cohort.outcome))) == 0)
    design = variant.design
    patients = cohort.patient.max(initial=0) + 1
    degrees = min(DEFAULT_CURVE, len(np.unique(cohort.years)) - 2)
    if degrees < 2 or len(np.unique(cohort.patient[cohort.visits > 3])) < LEAST_PATIENTS:
        return 1
    bends = Design(knots=knots_for(cohort.years, degrees)).bends(cohort.years)
    others = (
        dataclasses.replace(design, first_visit=True).fixed(cohort),
        design.random(cohort)[:, 2:],
    )
    lines, within = least_squares(cohort), within_eyes(cohort, np.column_stack([bends, *others]))
    inverse = np.linalg.pinv(within @ within.T, 1e-10)
    coefficients = inverse @ within @ lines.residual
    scores = within * (lines.residual - coefficients @ within)
    by_patient = [np.bincount(cohort.patient[cohort.eye], score, patients) for score in scores]
    heights, influence = coefficients[: degrees - 1], inverse[: degrees - 1] @ by_patient
    wald = heights @ np.linalg.pinv(influence @ influence.T) @ heights

    usual = (cohort.years > 0) & (cohort.years <= np.quantile(cohort.years, 0.9))
    line = np.column_stack([np.ones(usual.sum()), cohort.years[usual]])
    curve = bends[usual] @ heights
    large = np.ptp(curve - line @ np.linalg.lstsq(line, curve)[0]) > BEND_SIZE * lines.pooled_noise
    # Hotelling's F allows for the error of the sandwich, which is large among few patients.
    tested, spare = degrees - 1, len(np.unique(cohort.patient[cohort.visits > 3])) - degrees + 1
    p = special.fdtrc(tested, spare, wald * spare / (tested * (spare + tested - 1)))
    return degrees if large and p < BEND_P else 1
