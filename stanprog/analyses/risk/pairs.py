"""Pooled visit pairs: each starting visit with the eye's visit nearest the horizon."""

from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd

from stanprog.analyses.risk.options import RiskOptions
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, counted, listing
from stanprog.visits.table import Visits

# Far below a second in years, and below any measurement's last digit.
SLACK = 1e-9
_ANSWERS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "present"], 1.0),
    **dict.fromkeys(["0", "false", "f", "no", "n", "absent"], 0.0),
}


@dataclasses.dataclass(frozen=True)
class Question:
    """What is predicted: a new `event`, a `loss` of `outcome`, or both together."""

    event: str | None
    outcome: str | None
    loss: float | None
    worse: str
    horizon: float
    tolerance: float

    def __post_init__(self) -> None:
        if self.tolerance >= self.horizon:
            raise InputError(
                f"--tolerance ({self.tolerance:g}) must be less than --horizon ({self.horizon:g}). "
                "Both are in years."
            )

    @classmethod
    def of(cls, options: RiskOptions) -> Question:
        horizon = options.horizon or 1.0
        tolerance = min(horizon / 4, 0.5) if options.tolerance is None else options.tolerance
        worse = options.worse or "lower"
        return cls(options.event, options.outcome, options.loss, worse, horizon, tolerance)

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.event, self.outcome) if name]

    def figures(self) -> dict[str, str | float]:
        return {"question": str(self), "horizon": self.horizon, "tolerance": self.tolerance}

    def __str__(self) -> str:
        parts = [f"new {self.event}"] if self.event else []
        if self.outcome:
            change = "loss" if self.worse == "lower" else "rise"
            parts.append(f"a {change} of {self.loss:g} or more in {self.outcome}")
        return f"{' with '.join(parts)} at {self.horizon:g} year{'s' * (self.horizon != 1)}"


@dataclasses.dataclass(frozen=True)
class Pairs:
    """`start` and `end` are lines of `visits.table`, and `patient` counts from 0.

    `unused` has, for each reason, the visits that it keeps from starting a pair.
    """

    start: Ints
    end: Ints
    event: Flags
    patient: Ints
    unused: dict[str, Flags]
    notes: list[str]

    @property
    def patients_with_event(self) -> int:
        return len(np.unique(self.patient[self.event]))


def nearest_visits(eye: Ints, years: Floats, horizon: float, tolerance: float) -> Ints:
    """For visits sorted by eye and time, the one nearest the horizon (of two, the first), or -1."""
    # Complex numbers sort by their real part first, so one search serves every eye.
    after = np.searchsorted(eye + 1j * years, eye + 1j * (years + horizon))
    before, after = after - 1, np.minimum(after, len(eye) - 1)
    early, late = (
        np.where(eye[visit] == eye, np.abs(years[visit] - years - horizon), np.inf)
        for visit in (before, after)
    )
    nearest = np.where(early <= late + SLACK, before, after)
    return np.where(np.minimum(early, late) <= tolerance + SLACK, nearest, -1)


def build_pairs(visits: Visits, question: Question) -> Pairs:
    """Only visits at which the outcome can be judged start or end a pair."""
    table = visits.table
    eye, years = table["eye_index"].to_numpy(), table["years"].to_numpy()
    unused: dict[str, Flags] = {}
    had, notes = np.zeros(len(eye), bool), list[str]()
    if question.event:
        recorded, had, notes = event_history(visits, question.event)
        unused[f"no '{question.event}' value"] = ~recorded
    if question.outcome:
        measured = visits.numbers(question.outcome) * (1 if question.worse == "lower" else -1)
        unused[f"no '{question.outcome}' value"] = np.isnan(measured)
    known = np.flatnonzero(~np.any(list(unused.values()), axis=0))
    nearest = nearest_visits(eye[known], years[known], question.horizon, question.tolerance)
    paired = (nearest >= 0) & ~had[known]
    start, end = known[paired], known[nearest[paired]]
    event = had[end] if question.event else np.ones(len(start), bool)
    if question.outcome and question.loss:
        event = event & (measured[start] - measured[end] >= question.loss - SLACK)
    unused[f"the eye already has '{question.event}'"] = had
    unused["no visit of the eye lies near the horizon"] = np.ones(len(eye), bool)
    notes += _lost_events(eye, years, had, known[nearest < 0], question)
    patient = pd.factorize(table["patient_index"].to_numpy()[start])[0]
    return Pairs(start, end, event, patient, unused, notes)


def event_history(visits: Visits, name: str) -> tuple[Flags, Flags, list[str]]:
    """Per visit, whether the event is recorded and whether the eye has had it; and notes."""
    share = visits.averaged(_answers(visits, name))
    had = pd.Series(share > 0).groupby(visits.table["eye_index"]).cummax().to_numpy()
    rows, notes = visits.table["row"], []
    if (reverted := had & (share == 0)).any():
        eyes = visits.table["eye_index"][reverted].nunique()
        notes.append(
            f"'{name}' reverts to absent in {counted(eyes, 'eye')} (row {listing(rows[reverted])})."
            " The event counts from its first record onwards: correct that record if it is wrong."
        )
    if (split := (share > 0) & (share < 1)).any():
        notes.append(
            f"Rows of one eye and date disagree on '{name}' at {counted(split.sum(), 'visit')} "
            f"(row {listing(rows[split])}). The event counts as present."
        )
    return ~np.isnan(share), had, notes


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
            f"({sheet.rows(np.isin(codes, odd))}). Recode it, or declare a code with --missing."
        )
    return np.append(meanings.to_numpy(float), np.nan)[codes]


def _lost_events(
    eye: Ints, years: Floats, had: Flags, unpaired: Ints, question: Question
) -> list[str]:
    """Follow-up that ends at the event hides events from a longer horizon."""
    onset = pd.Series(np.where(had, years, np.inf)).groupby(eye).transform("min").to_numpy()
    wait = (onset - years)[unpaired]
    if not (lost := int(((wait > 0) & (wait <= question.horizon)).sum())):
        return []
    return [
        f"{counted(lost, 'starting visit')} had '{question.event}' within the horizon but no visit "
        "near the horizon, and so made no pair. If follow-up tends to stop at the event, the risks "
        "are too low."
    ]


def without_unused(visits: Visits, pairs: Pairs, fellows: Ints) -> Visits:
    """Record each visit that neither starts a pair, ends one, nor gives a fellow eye's values."""
    idle = np.ones(len(visits.table), bool)
    idle[np.concatenate([pairs.start, pairs.end, fellows[fellows >= 0]])] = False
    remaining = visits
    for reason, flags in pairs.unused.items():
        rows = np.zeros(len(visits.rows), bool)
        rows[visits.kept] = (idle & flags)[visits.visit_of_row]
        remaining = remaining.without_rows(rows, f"in no pair: {reason}")
    return remaining
