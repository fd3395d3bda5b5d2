"""What a cohort needs beyond a straight line: its events, its exposures and its outcome's scale."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError, counted
from stanprog.core.labels import scale_unit
from stanprog.visits import covariates
from stanprog.visits.cohort import Cohort
from stanprog.visits.rules import event_times
from stanprog.visits.table import Visits
from stanprog.visits.terms import Term


@dataclasses.dataclass(frozen=True)
class Trajectory:
    """`change_at` is the column of events, and `exposures` are the rate covariates."""

    change_at: str | None = None
    exposures: Sequence[Term] = ()
    transform: str | None = None

    def __post_init__(self) -> None:
        terms = [Term(**term) if isinstance(term, Mapping) else term for term in self.exposures]
        object.__setattr__(self, "exposures", terms)

    def forward(self, values: Any) -> Any:
        """To the model's scale. A limit below the scale's start goes to that start."""
        if not self.transform:
            return values
        with np.errstate(divide="ignore"):
            return getattr(np, self.transform)(np.maximum(values, 0))

    def back(self, values: Any) -> Any:
        if self.transform == "log":
            return np.exp(np.minimum(values, 700))
        return np.maximum(values, 0) ** 2 if self.transform else values

    def log_jacobian(self, values: Floats) -> Any:
        """Of `forward`, at `values` that are on the model's scale."""
        if self.transform == "sqrt":
            return -np.log(np.maximum(2 * values, 1e-3))
        return -values if self.transform else 0

    def with_percent(self, eyes: pd.DataFrame) -> pd.DataFrame:
        return (
            eyes.assign(percent_per_year=100 * np.expm1(eyes["slope"]))
            if self.transform == "log"
            else eyes
        )

    def cohort(
        self,
        visits: Visits,
        outcome: str,
        eye_terms: Sequence[Term],
        visit_terms: Sequence[Term],
        floor: float | None = None,
    ) -> Cohort:
        """A value below the `floor` counts as the floor, which lets 0 be on a logarithmic scale."""
        values = visits.numbers(outcome)
        values = values if floor is None else np.maximum(values, floor)
        if (
            self.transform
            and (wrong := values <= 0 if self.transform == "log" else values < 0).any()
        ):
            raise InputError(
                f"--transform {self.transform} cannot take {counted(wrong.sum(), 'value')} of "
                f"'{outcome}', such as {values[wrong][0]:g} (row "
                f"{visits.table['row'][wrong].iloc[0]}). Correct them, or censor them with --floor."
            )
        cohort = Cohort.of(visits, self.forward(values), eye_terms, visit_terms)
        return dataclasses.replace(
            cohort, event=self.events(visits), exposure=self.exposure(visits)
        )

    def events(self, visits: Visits) -> Floats | None:
        """Years from each eye's first visit to its event, or infinity."""
        if not self.change_at:
            return None
        first = (visits.table["visit"] == 0).to_numpy()
        years = (
            visits.averaged(event_times(visits, self.change_at)) - visits.table["time"].to_numpy()
        )[first]
        return np.nan_to_num(years, nan=np.inf).round(10)

    def exposure(self, visits: Visits) -> Floats | None:
        """Per visit, the integral of each centred rate covariate since the eye's first visit."""
        if not self.exposures:
            return None
        table, columns = visits.table, []
        for term in self.exposures:
            values = covariates.per_visit(visits, term)
            recorded = pd.DataFrame(values).notna().all(axis=1)
            encoded = pd.DataFrame(term.encode(values)).where(recorded, axis=0)
            columns.append(_integral(encoded, table["years"].where(recorded), table))
        return np.hstack(columns)


def on_scale(outcome: str, unit: str, transform: str | None) -> tuple[str, str]:
    """The outcome's name and unit, as the model sees it."""
    return f"{transform}({outcome})" if transform else outcome, scale_unit(unit, transform)


def _integral(values: pd.DataFrame, recorded: pd.Series, table: pd.DataFrame) -> Floats:
    """By the trapezoid rule between the visits that record a value, and level beyond them."""
    eye, years = table["eye_index"], table["years"]
    before, after = values.groupby(eye).ffill(), values.groupby(eye).bfill()
    earlier, later = recorded.groupby(eye).ffill(), recorded.groupby(eye).bfill()
    between = before + (after - before).mul((years - earlier) / (later - earlier), axis=0)
    filled = between.fillna(before).fillna(after).fillna(0)
    pieces = (filled + filled.groupby(eye).shift()).mul(years.diff() / 2, axis=0)
    return pieces.fillna(0).groupby(eye).cumsum().to_numpy()
