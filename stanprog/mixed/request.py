"""New eyes, and the times at which to forecast them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.visits.table import Visits


class Scored(NamedTuple):
    """A line per eye, and a line per forecast of `Request.wanted`."""

    eyes: pd.DataFrame
    forecast: pd.DataFrame
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class Request:
    """`visits` includes those to be forecast, which have no value in the column `name`.

    No eye may start with such visits and be measured later. `times`, with `eye_index` and
    `years`, asks for those forecasts alone. The rest are options of `predict`.
    """

    visits: Visits
    name: str
    from_zero: bool = False
    at: Sequence[float] = ()
    until: float | None = None
    age: str | None = None
    limits: Sequence[float] | None = None
    started: str | None = None  # Rows left out for this reason still start their eye's clock.
    times: pd.DataFrame | None = None

    @functools.cached_property
    def outcome(self) -> Floats:
        return self.visits.numbers(self.name)

    @functools.cached_property
    def years(self) -> Floats:
        """For each line of `visits.table`, the time since the eye's first measurement.

        An eye that was never measured counts from its first row or, where the model's
        times counted `from_zero` at baseline, from 0.
        """
        table = self.visits.table
        unmeasured = np.isnan(self.outcome[table["visit"] == 0])[table["eye_index"]]
        from_zero = self.from_zero and not self.visits.dated
        return np.where(unmeasured & from_zero, table["time"], table["years"] + self.delay)

    @property
    def delay(self) -> Floats:
        return delays(self.visits, self.started)[self.visits.table["eye_index"]]

    def known(self) -> Visits:
        """The same eyes without the rows to forecast, whose covariates lie in the future.

        An eye that was never measured keeps its rows.
        """
        rows = self.visits.rows
        empty = np.isnan(self.visits.sheet.numbers(self.name))
        measured = rows["eye_key"].isin(rows["eye_key"][~empty & (rows["reason"] == "")])
        return self.visits.without_rows(empty & measured.to_numpy(), "to be forecast")

    @functools.cached_property
    def wanted(self) -> pd.DataFrame:
        """A line per forecast: `eye_index`, `years`, and `line` in `visits.table` (-1 for --at)."""
        if self.times is not None:
            return self.times.assign(line=-1)
        line = np.flatnonzero(np.isnan(self.outcome))
        eye = self.visits.table["eye_index"].to_numpy()
        rows = pd.DataFrame({"eye_index": eye[line], "years": self.years[line], "line": line})
        at, eyes = np.array(self.at, float), len(self.visits.eyes)
        times = {"eye_index": np.repeat(np.arange(eyes), len(at)), "years": np.tile(at, eyes)}
        both = pd.concat([rows, pd.DataFrame(times | {"line": -1})])
        both = both.drop_duplicates(["eye_index", "years"])
        return both.sort_values(["eye_index", "years"], ignore_index=True)


def delays(visits: Visits, reason: str | None, end: Literal["min", "max"] = "min") -> Floats:
    """Years to each eye's first visit from its first row that was left out for `reason`, or 0.

    With `end` "max", they count from the last such row.
    """
    rows = visits.rows
    left = rows["time"].where(rows["reason"] == reason).groupby(rows["eye_key"]).transform(end)
    first = visits.table["visit"] == 0
    return (
        np.fmax((visits.table["time"] - visits.averaged(left.to_numpy()))[first], 0)
        .to_numpy()
        .round(10)
    )
