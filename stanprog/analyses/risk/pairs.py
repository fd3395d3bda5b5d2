"""Pooled visit pairs: each starting visit with the eye's visit nearest the horizon."""

from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd

from stanprog.analyses.risk.events import EPSILON, History, event_history
from stanprog.analyses.risk.options import RiskOptions
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, counted
from stanprog.visits.table import Visits

# A lack of follow-up after events counts from so many standard errors, and this share of them.
DISCHARGE_Z, DISCHARGE_SHARE = 2.5, 0.05


@dataclasses.dataclass(frozen=True)
class Question:
    """What is predicted: a new `event`, a `loss` of `outcome`, or both together.

    With an `event_time`, `event` is optional and says which eyes had the event at that time.
    """

    event: str | None
    outcome: str | None
    loss: float | None
    worse: str
    horizon: float
    tolerance: float
    event_time: str | None = None
    unit: str = ""

    def __post_init__(self) -> None:
        if self.tolerance >= self.horizon:
            raise InputError(
                f"--tolerance ({self.tolerance:g}) must be less than --horizon ({self.horizon:g}). "
                "Both are in years."
            )

    @classmethod
    def of(cls, options: RiskOptions, horizon: float | None = None) -> Question:
        horizon = horizon or min(options.horizon, default=1.0)
        tolerance = min(horizon / 4, 0.5) if options.tolerance is None else options.tolerance
        worse = options.worse or "lower"
        return cls(
            options.event,
            options.outcome,
            options.loss,
            worse,
            horizon,
            tolerance,
            options.event_time,
            options.unit_of(options.outcome),
        )

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.event, self.event_time, self.outcome) if name]

    @property
    def event_name(self) -> str | None:
        return self.event or self.event_time

    def figures(self) -> dict[str, str | float]:
        return {"question": str(self), "horizon": self.horizon, "tolerance": self.tolerance}

    def __str__(self) -> str:
        parts = [f"new {self.event_name}"] if self.event_name else []
        if self.outcome:
            change = "loss" if self.worse == "lower" else "rise"
            amount = f"{self.loss:g} {self.unit}".rstrip()
            parts.append(f"a {change} of {amount} or more in {self.outcome}")
        return f"{' with '.join(parts)} at {in_years(self.horizon)}"


def in_years(horizon: float) -> str:
    return f"{horizon:g} year{'s' * (horizon != 1)}"


@dataclasses.dataclass(frozen=True)
class Pairs:
    """`start` and `end` are lines of `visits.table`, and `patient` counts from 0.

    A pair whose outcome is known without a visit near the horizon has `end` equal to `start`.
    `unused` has, for each reason, the visits that it keeps from starting a pair. `refusal` says
    why the pairs cannot give a risk, or is empty.
    """

    start: Ints
    end: Ints
    event: Flags
    patient: Ints
    unused: dict[str, Flags]
    notes: list[str]
    refusal: str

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
    nearest = np.where(early <= late + EPSILON, before, after)
    return np.where(np.minimum(early, late) <= tolerance + EPSILON, nearest, -1)


def build_pairs(visits: Visits, question: Question) -> Pairs:
    """Only visits at which the outcome can be judged start or end a pair."""
    table = visits.table
    eye, years = table["eye_index"].to_numpy(), table["years"].to_numpy()
    unused: dict[str, Flags] = {}
    history, had, notes = None, np.zeros(len(eye), bool), list[str]()
    if question.event_name:
        history = event_history(visits, question.event, question.event_time)
        had, unused[f"no '{question.event_name}' value"] = history.had, ~history.recorded
    if question.outcome:
        measured = visits.numbers(question.outcome) * (1 if question.worse == "lower" else -1)
        unused[f"no '{question.outcome}' value"] = np.isnan(measured)
    usable = ~np.any(list(unused.values()), axis=0)
    known, lines = np.flatnonzero(usable), np.arange(len(eye))
    nearest = nearest_visits(eye[known], years[known], question.horizon, question.tolerance)
    end = lines.copy()
    end[known[nearest >= 0]] = known[nearest[nearest >= 0]]
    at_risk, paired = usable & ~had, end != lines
    event = had[end] if history else np.ones(len(eye), bool)
    if history:
        settled, event = _settled(history, question, at_risk, paired, event)
        notes = history.notes + _event_notes(history, question, at_risk & ~paired, settled)
        paired = paired | settled
    if question.outcome and question.loss:
        event = event & (measured - measured[end] >= question.loss - EPSILON)
    unused[f"the eye already has '{question.event_name}'"] = had
    unused["no visit of the eye lies near the horizon"] = np.ones(len(eye), bool)
    start = np.flatnonzero(at_risk & paired)
    patient = pd.factorize(table["patient_index"].to_numpy()[start])[0]
    return Pairs(
        start, end[start], event[start], patient, unused, notes, _refusal(history, question)
    )


def _refusal(history: History | None, question: Question) -> str:
    if not (history and question.event_time):
        return ""
    if not len(free := history.followed[np.isinf(history.until)]) or (free > 0).any():
        return ""
    return (
        "Nothing says for how long the eyes without the event were followed. Add their visits, or "
        f"put the end of their follow-up in '{question.event_time}' and name the column that "
        "says which eyes had the event with --event."
    )


def _settled(
    history: History, question: Question, at_risk: Flags, paired: Flags, event: Flags
) -> tuple[Flags, Flags]:
    """The visits whose outcome needs no visit near the horizon, and every visit's outcome.

    Eyes with and without the event need the same follow-up, or drop-out would raise the risks.
    Where follow-up stops at the event, in all eyes or in some, an early event therefore counts
    with the chance that the eye would have been followed to the horizon. A systematic sample picks
    which.
    """
    settled = np.zeros(len(event), bool)
    if question.outcome:
        return settled, event
    tolerance = 0 if history.exact else question.tolerance
    within, least = history.until <= question.horizon + EPSILON, question.horizon - tolerance
    if question.event_time:
        settled = (history.followed >= least - EPSILON) | (np.isfinite(history.until) & ~within)
    early = np.flatnonzero(at_risk & within)
    years, seen = history.years[early], np.maximum(history.until[early] - tolerance, 0)
    chance = history.retention(years + least) / history.retention(years + seen)
    gone = ~(paired | settled)[early]
    if not history.stops:
        followed = history.followed[early] >= least - EPSILON
        gone &= ~followed
        chance *= _discharged(np.cumsum(history.years == 0)[early], chance, followed)
    settled[early[gone]] = np.diff(np.rint(np.cumsum(chance[gone])), prepend=0) > 0
    return settled, event | (within & (history.stops | ~paired))


def _discharged(eye: Ints, chance: Floats, followed: Flags) -> float:
    """Where only some eyes leave at their event, the share of the unfollowed that this explains.

    It is 0 unless plainly fewer were `followed` to the horizon than had the `chance` to be.
    """
    missing = np.bincount(eye, chance - followed)
    plain = missing.sum() > max(
        DISCHARGE_Z * np.linalg.norm(missing), DISCHARGE_SHARE * chance.sum()
    )
    return missing.sum() / chance[~followed].sum() if plain else 0


def _event_notes(
    history: History, question: Question, unpaired: Flags, settled: Flags
) -> list[str]:
    """On the events that no visit near the horizon records."""
    name, horizon, notes = question.event_name, question.horizon + EPSILON, []
    within = unpaired & (history.until <= horizon)
    least = question.horizon - question.tolerance * (not history.exact) - EPSILON
    if (within & (history.stops | (settled & (history.followed < least)))).any():
        notes.append(
            f"Follow-up {'' if history.stops else 'often '}stops at '{name}', so "
            f"{counted(within.sum(), 'starting visit')} had it within the horizon but no visit "
            f"near the horizon. {(within & settled).sum():,} of them make pairs, as many as would "
            "otherwise have been followed that long."
        )
    elif lost := (within & ~settled).sum():
        notes.append(
            f"{counted(lost, 'starting visit')} had '{name}' within the horizon but no visit near "
            "the horizon, and so made no pair."
        )
    late = (unpaired & settled & ~within & (history.until <= horizon + question.tolerance)).sum()
    if late > 5 + 2 * within.sum() * question.tolerance / horizon:
        notes.append(
            f"In {late:,} pairs '{name}' falls just past the horizon, and does not count. If those "
            "events were found at the horizon's visit, use --horizon "
            f"{horizon + question.tolerance:.3g}."
        )
    return notes


def without_unused(visits: Visits, pairs: Pairs, used: Ints) -> Visits:
    """Record why each visit that is not among the `used` lines is in none of `pairs`."""
    idle = np.ones(len(visits.table), bool)
    idle[used[used >= 0]] = False
    remaining = visits
    for reason, flags in pairs.unused.items():
        rows = np.zeros(len(visits.rows), bool)
        rows[visits.kept] = (idle & flags)[visits.visit_of_row]
        remaining = remaining.without_rows(rows, f"in no pair: {reason}")
    return remaining
