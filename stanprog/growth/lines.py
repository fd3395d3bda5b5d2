"""Each eye's own line on the Box-Cox scale, given the population and both eyes' visits.

Small matrices lead their arrays, as (rows, columns, eyes, draws), so that all
arithmetic runs along the long axes. They are 1 × 1 without a random slope.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.arrays import Floats
from stanprog.growth import boxcox
from stanprog.growth.population import LEVELS, Population
from stanprog.rates.cohort import Cohort


@dataclasses.dataclass(frozen=True)
class Lines:
    """The normal posterior of level and rate: `mean` (2, eyes, draws) and its `covariance`."""

    mean: Floats
    covariance: Floats


def eye_lines(cohort: Cohort, population: Population) -> Lines:
    """The fellow eye informs the patient's effect, which is the prior for the eye's own visits."""
    size = 2 if population.random_slope else 1
    level, rate, pace = population.expected_lines(cohort.eye_design)
    information, score = _evidence(cohort, population, level, rate, pace, size)
    factors = (population.factor(name)[:size, :size, None] for name in LEVELS)
    own, shared = (_times(factor, factor.swapaxes(0, 1)) for factor in factors)

    passed = _damping(information, own) * (cohort.fellow >= 0)[:, None]
    told, hint = (_times(passed, part)[:, :, cohort.fellow] for part in (information, score))
    patient = _times(shared, _damping(told, shared))
    centre, prior = _times(patient, hint), patient + own
    covariance = _times(prior, _damping(information, prior))
    effect = centre + _times(covariance, score - _times(information, centre))

    lines = Lines(np.stack([level, rate]), np.zeros((2, 2, *level.shape)))
    lines.mean[:size] += pace * effect[:, 0]
    lines.covariance[:size, :size] = pace**2 * covariance
    return lines


def _evidence(
    cohort: Cohort, population: Population, level: Floats, rate: Floats, pace: Floats, size: int
) -> tuple[Floats, Floats]:
    """What an eye's visits say of its effects: the information matrix and the score at zero."""
    powers = cohort.years[:, None] ** np.arange(3)
    count, total, squares = _sums(cohort, powers).T[:, :, None]
    moments = np.array([[count, total], [total, squares]])[:size]
    values = boxcox.transform(cohort.outcome[:, None], population["lambda"])
    observed = np.array([_sums(cohort, values * powers[:, [k]]) for k in range(size)])
    gain = pace / population["noise_scale"] ** 2
    score = gain * (observed - moments[:, 0] * level - moments[:, 1] * rate)
    return gain * pace * moments[:, :size], score[:, None]


def _sums(cohort: Cohort, per_visit: Floats) -> Floats:
    """Within each eye. Unlike `Cohort.total`, it is quick for hundreds of columns."""
    sums = np.zeros((cohort.eyes, per_visit.shape[1]))
    seen, first = np.unique(cohort.eye, return_index=True)
    sums[seen] = np.add.reduceat(per_visit, first)
    return sums


def _times(a: Floats, b: Floats) -> Floats:
    product = a[:, :1] * b[:1]
    return product if len(b) == 1 else product + a[:, 1:] * b[1:]


def _damping(a: Floats, b: Floats) -> Floats:
    """The inverse of I + ab, which exists even when a variance is zero or an eye has no visits."""
    product = _times(a, b)
    if len(product) == 1:
        return 1 / (1 + product)
    (p, q), (r, s) = product
    return np.array([[1 + s, -q], [-r, 1 + p]]) / ((1 + p) * (1 + s) - q * r)
