"""When each eye has the event: from a yes or no at each visit, or from one time per eye."""

from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats
from stanprog.core.errors import InputError, counted, listing
from stanprog.visits.rules import event_times
from stanprog.visits.table import Visits
from stanprog.visits.times import read_times

# Far below a second in years, and below any measurement's last digit.
EPSILON = 1e-9
# The eyes with the event that it takes to tell whether follow-up stops there.
LEAST_TO_JUDGE = 10
# An event time this many years from the eye's first visit is a code for none.
LONGEST_GAP = 50
_ANSWERS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "present"], 1.0),
    **dict.fromkeys(["0", "false", "f", "no", "n", "absent"], 0.0),
}


@dataclasses.dataclass(frozen=True)
class History:
    """Per visit: the `years` since the eye's first, whether its state is `recorded`, the years
    `until` its event (infinite without one), and those for which it is `followed` from then on.

    `stops` says that hardly any eye is seen again after its event, and `exact` that follow-up
    ends at stated times and not at visits.
    """

    years: Floats
    recorded: Flags
    until: Floats
    followed: Floats
    stops: bool
    exact: bool
    notes: list[str]

    @property
    def had(self) -> Flags:
        return self.until <= EPSILON

    @classmethod
    def of(
        cls, visits: Visits, recorded: Flags, onset: Floats, censored: Floats, notes: list[str]
    ) -> History:
        """`onset` and `censored` are times on the file's axis, or NaN."""
        time, first = visits.table["time"].to_numpy(), (visits.table["visit"] == 0).to_numpy()
        last = _per_eye(visits, np.where(recorded, time, np.nan), "max")
        seen_later = (last > onset + EPSILON)[first & (onset > time + EPSILON)]
        stops = len(seen_later) >= LEAST_TO_JUDGE and seen_later.mean() < 0.1
        until = np.where(np.isnan(onset), np.inf, onset - time)
        years, followed = visits.table["years"].to_numpy(), np.fmax(last, censored) - time
        return cls(
            years, recorded, until, followed, bool(stops), bool(np.isfinite(censored).any()), notes
        )

    def retention(self, years: Floats) -> Floats:
        """The chance of being followed for `years` if no event comes first (Kaplan and Meier)."""
        eyes = (self.years == 0) & ~self.had & ~np.isnan(self.followed)
        left = np.isinf(self.until[eyes])
        ends = np.where(left, self.followed[eyes], self.until[eyes])
        order = np.lexsort([~left, ends])
        staying = np.cumprod(1 - left[order] / np.arange(len(ends), 0, -1))
        return np.append(1, staying)[np.searchsorted(ends[order], years - EPSILON)]


def event_history(visits: Visits, event: str | None, event_time: str | None) -> History:
    if event_time:
        return _from_times(visits, event_time, event)
    assert event
    return _from_visits(visits, event)


def _from_visits(visits: Visits, name: str) -> History:
    share, table = visits.averaged(_answers(visits, name)), visits.table
    onset = _per_eye(visits, np.where(share > 0, table["time"], np.nan), "min")
    rows, notes = table["row"], []
    if (reverted := (table["time"].to_numpy() > onset) & (share == 0)).any():
        eyes = table["eye_index"][reverted].nunique()
        notes.append(
            f"'{name}' reverts to absent in {counted(eyes, 'eye')} (row {listing(rows[reverted])})."
            " The event counts from its first record onwards: correct that record if it is wrong."
        )
    if (split := (share > 0) & (share < 1)).any():
        notes.append(
            f"Rows of one eye and date disagree on '{name}' at {counted(split.sum(), 'visit')} "
            f"(row {listing(rows[split])}). The event counts as present."
        )
    return History.of(visits, ~np.isnan(share), onset, np.full(len(table), np.nan), notes)


def _from_times(visits: Visits, name: str, status: str | None) -> History:
    """With a `status`, the time of an eye without the event is the end of its follow-up."""
    time = _event_times(visits, name)
    known = ~np.isnan(time)
    if not status:
        if known.all() and len(visits.eyes) >= LEAST_TO_JUDGE:
            raise InputError(
                f"Every eye has a '{name}', so every eye would have the event. Empty the cell of "
                "eyes without it or, if theirs is the end of follow-up, name the column that says "
                "which eyes had the event with --event."
            )
        return History.of(visits, np.ones(len(time), bool), time, np.full(len(time), np.nan), [])
    share = _per_eye(visits, visits.averaged(_answers(visits, status)), "max")
    if (undated := (share > 0) & ~known & (visits.table["visit"] == 0).to_numpy()).any():
        raise InputError(
            f"'{status}' gives the event, but '{name}' no time, for "
            f"{counted(undated.sum(), 'eye')} (row {listing(visits.table['row'][undated])}). "
            "Fill in the time, or drop --event-time."
        )
    onset, censored = (np.where(which, time, np.nan) for which in (share > 0, share == 0))
    return History.of(visits, ~np.isnan(share), onset, censored, [])


def _event_times(visits: Visits, name: str) -> Floats:
    """Each visit's eye's time, on whichever of the eye's rows it is written."""
    sheet = visits.sheet
    sheet.column(name, "Name the column of event times with --event-time.")
    earliest = event_times(visits, name)
    differing = np.zeros(len(earliest), bool)
    differing[visits.kept] = (read_times(sheet, name)[0] > earliest)[visits.kept]
    if differing.any():
        raise InputError(
            f"--event-time takes one time per eye, but '{name}' differs within an eye "
            f"({sheet.rows(differing)}). Keep the first, or use --event for a yes or "
            "no at each visit."
        )
    time = earliest[visits.kept][np.diff(visits.visit_of_row, prepend=-1) > 0]
    gap = np.where(visits.table["visit"] == 0, time - visits.table["time"], np.nan)
    if (absurd := (np.abs(gap) > LONGEST_GAP) | ((gap < 0) & visits.from_zero)).any():
        raise InputError(
            f"'{name}' is negative, or over {LONGEST_GAP} years from the eye's first visit (row "
            f"{listing(visits.table['row'][absurd])}). If that stands for no event, empty the cell "
            "or declare it with --missing. An event that was there from the start has the first "
            "visit's time."
        )
    return time


def _answers(visits: Visits, name: str) -> Floats:
    """1, 0 or NaN for each row of the sheet."""
    sheet = visits.sheet
    sheet.column(name, "Name the event's column with --event.")
    codes, words = sheet.words(name)
    meanings = words.str.lower().str.replace(r"[.,]0+$", "", regex=True).map(_ANSWERS)
    if len(odd := np.flatnonzero(meanings.isna())):
        found = listing((f"'{word[:30]}'" for word in words[odd]), 3)
        raise InputError(
            f"'{name}' must hold 0/1, true/false or yes/no, but has {found} "
            f"({sheet.rows(np.isin(codes, odd))}). Recode it, or declare a code with --missing. "
            "For the time of the event, use --event-time."
        )
    return np.append(meanings.to_numpy(float), np.nan)[codes]


def _per_eye(visits: Visits, values: Floats, summary: str) -> Floats:
    return pd.Series(values).groupby(visits.table["eye_index"]).transform(summary).to_numpy()
