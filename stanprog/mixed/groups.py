"""Each group's mean rate, their contrasts, and a trial's slowing."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.mixed.averages import Average
from stanprog.mixed.design import SLOPE
from stanprog.mixed.estimate import Estimate
from stanprog.mixed.grouping import Grouping
from stanprog.mixed.kernel.posterior import Population
from stanprog.visits.cohort import Cohort

LIMITS = ["lower", "upper"]
MOST_TIMES = 12


def group_rates(
    grouping: Grouping, found: Estimate, cohort: Cohort, assessed: Bundle
) -> list[Average]:
    """The slope that the covariates predict, were every eye in the group, plus its eyes' own parts.

    Skewed slopes have own parts that do not average to zero, which is how a mean rate differs from
    a typical one. A Gaussian model with constant noise has no such gap, and gives what emtrends
    gives.
    """
    population = Population(found.variant, found.wide or found.few)
    average = {"patient": cohort.patient, "log_likelihood": assessed["patient_log_likelihood"]}
    own = assessed["slope_by_draw"] - population.expected(cohort.eye_design)[SLOPE]
    typical = found.population.expected(cohort.eye_design)[SLOPE].mean(axis=0)
    rates = []
    for group, design in enumerate(map(grouping.design_of, grouping.levels)):
        predicted, members = population.expected(design)[SLOPE], grouping.group == group
        if found.variant.family == "gaussian" and not found.variant.varying:
            rates.append(Average.of_draws(predicted.mean(axis=1), cohort.patient[-1] + 1))
            continue
        mix = Average.of(predicted.mean(axis=0), predicted.mean(axis=1), **average)
        average_own = (assessed["slope"] - typical)[members], own[:, members].mean(axis=1)
        rates.append(
            mix + Average.of(*average_own, **average | {"patient": cohort.patient[members]})
        )
    return rates


def group_tables(grouping: Grouping, rates: Sequence[Average]) -> dict[str, pd.DataFrame]:
    """`percent` is how much faster than `against` the group changes; below 0 it is slower."""
    groups = pd.DataFrame([rate.interval() for rate in rates], columns=["slope", *LIMITS])
    groups.insert(0, "eyes", np.bincount(grouping.group))
    groups.insert(0, "group", grouping.levels)
    lines = [
        [name, against, *(rate - base).interval(), *(100 * (np.array(rate.ratio(base)) - 1))]
        for (against, base), (name, rate) in itertools.combinations(
            zip(grouping.levels, rates, strict=True), 2
        )
    ]
    columns = [
        "group",
        "against",
        "difference",
        *LIMITS,
        "percent",
        "percent_lower",
        "percent_upper",
    ]
    return {"groups": groups, "contrasts": pd.DataFrame(lines, columns=columns)}


def slowing(contrasts: pd.DataFrame) -> dict[str, Any]:
    """Of the first treated arm."""
    percent = contrasts.loc[0, ["percent", "percent_upper", "percent_lower"]].to_numpy(float)
    return dict(zip(("slowing", "slowing_lower", "slowing_upper"), -percent / 100, strict=True))


def visit_means(grouping: Grouping, cohort: Cohort, fitted: Floats) -> pd.DataFrame:
    """Each group's mean measurement by visit, and the model's for the same eyes and times.

    Visits are those of the schedule where there is one, and otherwise bands of time.
    """
    times, visit = np.unique(cohort.years.round(2), return_inverse=True)
    if len(times) > MOST_TIMES:
        bands = min(int(np.median(cohort.visits)) + 1, MOST_TIMES)
        edges = np.quantile(cohort.years[cohort.years > 0], np.linspace(0, 1, bands)[1:-1])
        visit = np.searchsorted([0, *edges], cohort.years)
    columns = {
        "years": cohort.years,
        "observed": cohort.outcome,
        "fitted": fitted,
        "eye": cohort.eye,
    }
    cells = pd.DataFrame(columns).groupby([grouping.group[cohort.eye], visit])
    means = cells.mean().assign(eyes=cells["eye"].nunique())
    means["group"] = np.array(grouping.levels)[means.index.get_level_values(0)]
    return means[["group", "years", "eyes", "observed", "fitted"]].reset_index(drop=True)
