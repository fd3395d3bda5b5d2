"""The model's columns for any eye at any times. Fits, forecasts and simulations all use them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.visits.cohort import Cohort

LEVEL, SLOPE = 0, 1
BASELINE = "slope:baseline"


class EyeTerm(NamedTuple):
    """A coefficient that moves one effect's mean by one per-eye column. Column 0 is constant."""

    name: str
    effect: int
    column: int


class Matrices(NamedTuple):
    """`random` and `fixed` have a row per visit, and `by_eye` a row per eye."""

    outcome: Floats
    random: Floats
    fixed: Floats
    by_eye: Floats


@dataclasses.dataclass(frozen=True)
class Design:
    """The names are those of a cohort's `eye_design` and `visit_design` columns.

    Those of `eye_columns` that are `rate_only` leave the level alone, as a trial's arm does. With
    `baseline`, effects on the slope are stated at equal true levels, beside the level's own.
    """

    eye_columns: Sequence[str] = ()
    visit_columns: Sequence[str] = ()
    first_visit: bool = False
    rate_only: Sequence[str] = ()
    baseline: bool = False

    @property
    def effects(self) -> list[str]:
        """What each eye and patient has of its own: the level, the slope, and then any others."""
        return ["intercept", "slope"]

    def random(self, cohort: Cohort) -> Floats:
        """A column for each of `effects`."""
        return np.column_stack([np.ones(len(cohort.years)), cohort.years])

    @property
    def fixed_names(self) -> list[str]:
        return [*self.visit_columns, *["first_visit"] * self.first_visit]

    def fixed(self, cohort: Cohort) -> Floats:
        """The columns that move a measurement, and leave the eye's true course alone."""
        first = [cohort.years == 0] * self.first_visit
        return np.column_stack([cohort.visit_design, *first])

    @property
    def eye_terms(self) -> list[EyeTerm]:
        terms = [EyeTerm(name, effect, 0) for effect, name in enumerate(self.effects)]
        for column, name in enumerate(self.eye_columns, 1):
            terms += [EyeTerm(name, LEVEL, column)] * (name not in self.rate_only)
            terms.append(EyeTerm(f"slope:{name}", SLOPE, column))
        return terms

    def through_baseline(self, named: Mapping[str, Any], sign: int) -> dict[str, Any]:
        """Add to the effects on the slope, or take off, what acts through the true level."""
        if not self.baseline:
            return dict(named)
        acting = (name for name in self.eye_columns if name not in self.rate_only)
        changes = {f"slope:{name}": sign * named[BASELINE] * named[name] for name in acting}
        return {**named, **{name: named[name] + change for name, change in changes.items()}}

    def matrices(self, cohort: Cohort) -> Matrices:
        return Matrices(cohort.outcome, self.random(cohort), self.fixed(cohort), cohort.eye_design)
