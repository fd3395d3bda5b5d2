"""New eyes, and the times at which to forecast them."""

import dataclasses
import functools

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.uses.predict.options import PredictOptions
from stanprog.visits.table import Visits


@dataclasses.dataclass(frozen=True)
class Request:
    """`visits` includes those to be forecast, whose `outcome` is NaN.

    `years` has, for each line of `visits.table`, the time since the eye's first measurement.
    """

    visits: Visits
    outcome: Floats
    years: Floats
    options: PredictOptions

    @classmethod
    def of(cls, visits: Visits, options: PredictOptions, *, from_zero: bool) -> "Request":
        """No eye may start with empty visits and be measured later.

        An eye that was never measured counts from its first row or, where the model's
        times counted `from_zero` at baseline, from 0.
        """
        table, outcome = visits.table, visits.numbers(str(options.outcome))
        unmeasured = np.isnan(outcome[table["visit"] == 0])[table["eye_index"]]
        from_zero = from_zero and not visits.dated
        years = np.where(unmeasured & from_zero, table["time"], table["years"])
        return cls(visits, outcome, years, options)

    @property
    def name(self) -> str:
        return str(self.options.outcome)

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
        line = np.flatnonzero(np.isnan(self.outcome))
        eye = self.visits.table["eye_index"].to_numpy()
        rows = pd.DataFrame({"eye_index": eye[line], "years": self.years[line], "line": line})
        at, eyes = np.array(self.options.at, float), len(self.visits.eyes)
        times = {"eye_index": np.repeat(np.arange(eyes), len(at)), "years": np.tile(at, eyes)}
        both = pd.concat([rows, pd.DataFrame(times | {"line": -1})])
        both = both.drop_duplicates(["eye_index", "years"])
        return both.sort_values(["eye_index", "years"], ignore_index=True)
