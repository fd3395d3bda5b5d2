"""The model's columns for any eye at any times. Fits, forecasts and simulations all use them."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.visits.cohort import Cohort

LEVEL, SLOPE = 0, 1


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
    """The names are those of a cohort's `eye_design` and `visit_design` columns."""

    eye_columns: Sequence[str] = ()
    visit_columns: Sequence[str] = ()
    first_visit: bool = False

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
            terms += [EyeTerm(name, LEVEL, column), EyeTerm(f"slope:{name}", SLOPE, column)]
        return terms

    def matrices(self, cohort: Cohort) -> Matrices:
        return Matrices(cohort.outcome, self.random(cohort), self.fixed(cohort), cohort.eye_design)
