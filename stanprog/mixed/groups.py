"""Each group's mean rate, their contrasts, and a trial's slowing."""

import dataclasses
import functools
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
EVERYONE = "all"


@dataclasses.dataclass(frozen=True)
class Means:
    """Averages over a fitted cohort's eyes."""

    found: Estimate
    cohort: Cohort
    assessed: Bundle

    @functools.cached_property
    def population(self) -> Population:
        """With the draws that `assessed` keeps apart."""
        return Population(self.found.variant, self.found.wide or self.found.few)

    def of_eyes(self, values: Floats, by_draw: Floats, members: Any = slice(None)) -> Average:
        return self._average(values, by_draw[:, members].mean(axis=1, dtype=float), members)

    def _average(self, values: Floats, mean_by_draw: Floats, members: Any) -> Average:
        patient, log_likelihood = self.cohort.patient, self.assessed["patient_log_likelihood"]
        return Average.of(values[members], mean_by_draw, patient[members], log_likelihood)

    def of_population(self, by_draw: Floats) -> Average:
        """A function of the parameters alone, with a value per draw."""
        if self.found.variant.family == "gaussian" and not self.found.variant.varying:
            return Average.of_draws(by_draw, self.cohort.patient[-1] + 1)
        return self._average(by_draw.mean(keepdims=True), by_draw, slice(1))

    def standardised(
        self, effect: int, design: Floats, members: Any, name: str | None = None
    ) -> Average:
        """The effect that the covariates predict for `design`, plus the `members`' own parts.

        `name` is a quantity of `assessed` to use in place of the effect itself. Skewed effects have
        own parts that do not average to zero, which is how a mean differs from a typical value. A
        Gaussian model with constant noise has no such gap, and gives what emmeans gives.
        """
        variant, assessed = self.found.variant, self.assessed
        own = self.of_eyes(
            assessed["effects"][effect], assessed["effects_by_draw"][effect], members
        )
        if variant.family == "gaussian" and not variant.varying:
            usual = self.population.expected(design.mean(axis=0, keepdims=True))
            mean = self.of_population(usual[effect, :, 0])
        else:
            explained = self._predicted(effect, self.cohort.eye_design, members)
            mean = self._predicted(effect, design, slice(None)) + own - explained
        if name is None:
            return mean
        return mean + self.of_eyes(assessed[name], assessed[f"{name}_by_draw"], members) - own

    def _predicted(self, effect: int, design: Floats, members: Any) -> Average:
        """The `members`' mean of what their rows of `design` predict."""
        weights = self.found.population.eye_coefficients()[effect].mean(axis=0)
        by_draw = self.population.expected(design[members].mean(axis=0, keepdims=True))[effect]
        return self._average(weights[0] + design @ weights[1:], by_draw[:, 0], members)

    def group_rates(self, grouping: Grouping) -> list[Average]:
        return [
            self.standardised(SLOPE, grouping.design_of(level), grouping.group == group, "slope")
            for group, level in enumerate(grouping.levels)
        ]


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
    columns = ["group", "against", "difference", *LIMITS, "percent"]
    columns += ["percent_lower", "percent_upper"]
    return {"groups": groups, "contrasts": pd.DataFrame(lines, columns=columns)}


def slowing(contrasts: pd.DataFrame) -> dict[str, Any]:
    """Of the first treated arm."""
    percent = contrasts.loc[0, ["percent", "percent_upper", "percent_lower"]].to_numpy(float)
    return dict(zip(("slowing", "slowing_lower", "slowing_upper"), -percent / 100, strict=True))


def visit_means(grouping: Grouping | None, cohort: Cohort, fitted: Floats) -> pd.DataFrame:
    """Each group's mean measurement by visit, and the model's for the same eyes and times.

    Visits are those of the schedule where there is one, and otherwise bands of time.
    """
    years, times = cohort.years, np.sort(pd.unique(cohort.years.round(2)))
    if len(times) > MOST_TIMES:
        bands = min(int(np.median(cohort.visits)) + 1, MOST_TIMES)
        edges = np.r_[0, np.quantile(years[years > 0], np.linspace(0, 1, bands)[1:-1])]
    else:
        edges = (times[:-1] + times[1:]) / 2
    cell = np.searchsorted(edges, years)
    if grouping:
        cell += MOST_TIMES * grouping.group[cohort.eye]
    filled = np.flatnonzero(visits := np.bincount(cell))

    def mean(values: Floats) -> Floats:
        return np.bincount(cell, values)[filled] / visits[filled]

    eyes_first = np.r_[True, (cell[1:] != cell[:-1]) | (cohort.eye[1:] != cohort.eye[:-1])]
    return pd.DataFrame(
        {
            "group": np.array(grouping.levels if grouping else [EVERYONE])[filled // MOST_TIMES],
            "years": mean(years),
            "eyes": np.bincount(cell[eyes_first])[filled],
            "observed": mean(cohort.outcome),
            "fitted": mean(fitted),
        }
    )
