"""The model's columns for any eye at any times. Fits, forecasts and simulations all use them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.visits.cohort import Cohort

LEVEL, SLOPE, CHANGE = 0, 1, 2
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
    """The `*_columns` name those of a cohort's `eye_design`, `visit_design` and `exposure`.

    Those of `eye_columns` that are `rate_only` leave the level alone, as a trial's arm does. With
    `baseline`, effects on the slope are stated at equal true levels, beside the level's own. With
    `change`, each eye has a step and a change of slope at its event. Three `knots` or more bend the
    mean, and each of `curved_columns` then has a bend of its own.
    """

    eye_columns: Sequence[str] = ()
    visit_columns: Sequence[str] = ()
    first_visit: bool = False
    rate_only: Sequence[str] = ()
    baseline: bool = False
    change: bool = False
    exposure_columns: Sequence[str] = ()
    knots: Sequence[float] = ()
    curved_columns: Sequence[str] = ()

    @property
    def effects(self) -> list[str]:
        """What each eye has of its own: the level, the slope, and then any others."""
        return ["intercept", "slope", *["slope_change"] * self.change]

    @property
    def shared_effects(self) -> list[str]:
        """The first of `effects`, which a patient has too."""
        return self.effects[:2]

    def random(self, cohort: Cohort) -> Floats:
        """A column for each of `effects`."""
        columns = [np.ones(len(cohort.years)), cohort.years]
        if self.change:
            columns.append(np.maximum(cohort.years - np.maximum(cohort.event_of_visit, 0), 0))
        return np.column_stack(columns)

    @property
    def fixed_names(self) -> list[str]:
        curve = [f"curve[{i}]" for i in range(1, len(self.knots) - 1)]
        curve += [f"{name}:{column}" for column in self.curved_columns for name in curve]
        course = [*curve, *(f"slope:{name}" for name in self.exposure_columns)]
        return [
            *course,
            *["step"] * self.change,
            *self.visit_columns,
            *["first_visit"] * self.first_visit,
        ]

    def fixed(self, cohort: Cohort) -> Floats:
        """The columns of `course`, and then those that move only the measurement."""
        first = [cohort.years == 0] * self.first_visit
        return np.column_stack([self._course(cohort, step=True), cohort.visit_design, *first])

    def course(self, cohort: Cohort, step: bool = True) -> Floats:
        """`fixed`, with zeros for what leaves the eye's true course alone."""
        columns = self._course(cohort, step)
        return np.pad(columns, ((0, 0), (0, len(self.fixed_names) - columns.shape[1])))

    def _course(self, cohort: Cohort, step: bool) -> Floats:
        bends = self.bends(cohort.years)
        own = (
            cohort.eye_design[cohort.eye, self.eye_columns.index(c)] for c in self.curved_columns
        )
        columns = [bends, *(bends * column[:, None] for column in own)]
        columns += (
            [cohort.exposure] if self.exposure_columns and cohort.exposure is not None else []
        )
        columns += [cohort.years > cohort.event_of_visit] if self.change and step else []
        return np.column_stack(columns)

    def bends(self, years: Floats) -> Floats:
        """Natural cubic splines that are 1 at one inner knot and 0 at the other knots.

        So `slope` is that of the chord between the outer knots.
        """
        if len(self.knots) < 3:
            return np.empty((len(years), 0))
        knots = np.array(self.knots) / self.knots[-1]

        def basis(x: Floats) -> Floats:
            """Truncated powers, combined so as to be straight beyond the last knot."""
            cubes = np.maximum(x[:, None] - knots, 0)
            cubes *= cubes * cubes
            terms = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
            return np.column_stack([np.ones(len(x)), x, terms[:, :-1] - terms[:, -1:]])

        return basis(years / self.knots[-1]) @ np.linalg.inv(basis(knots))[:, 1:-1]

    def mean_bends(self, years: Floats, eye_row: Floats) -> Floats:
        """Rows of `fixed` for the curve alone, in an eye with this row of `eye_design`."""
        alone = Design(self.eye_columns, knots=self.knots, curved_columns=self.curved_columns)
        eye = np.zeros(len(years), int)
        columns = alone.fixed(
            Cohort(eye, years, years, np.empty((len(eye), 0)), eye[:1], eye_row[None])
        )
        return np.pad(columns, ((0, 0), (0, len(self.fixed_names) - columns.shape[1])))

    def mean_rates(self, cohort: Cohort) -> Floats:
        """A row of `fixed` per eye: what the curve and exposures add per year of follow-up."""
        last = cohort.only_visits((np.diff(cohort.eye, append=-1) != 0) & (cohort.years > 0))
        rows = np.zeros((cohort.eyes, len(self.fixed_names)))
        rows[last.eye] = self.course(last, step=False) / last.years[:, None]
        return rows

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
