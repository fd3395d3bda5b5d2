"""A cohort as plain arrays."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.visits import covariates
from stanprog.visits.covariates import Term
from stanprog.visits.table import Visits


@dataclasses.dataclass(frozen=True)
class Cohort:
    """Visits are sorted by eye and time, and eyes by patient. An eye may have no visits.

    `years` count from the eye's first visit. `day` is the time on an axis that fellow eyes
    share; without it, they started together. `event` is each eye's years to a surgery or switch,
    or infinity. `exposure` has, per visit, the integral so far of each rate covariate.
    """

    eye: Ints
    years: Floats
    outcome: Floats
    visit_design: Floats
    patient: Ints
    eye_design: Floats
    day: Floats | None = None
    event: Floats | None = None
    exposure: Floats | None = None

    @classmethod
    def of(
        cls, visits: Visits, outcome: Floats, eye_terms: Sequence[Term], visit_terms: Sequence[Term]
    ) -> Cohort:
        by_eye = [covariates.per_eye(visits, term) for term in eye_terms]
        by_visit = [covariates.per_visit(visits, term) for term in visit_terms]
        return cls(
            eye=visits.eye,
            years=visits.years,
            outcome=outcome,
            visit_design=covariates.design(visit_terms, by_visit, len(visits.eye)),
            patient=visits.patient,
            eye_design=covariates.design(eye_terms, by_eye, len(visits.patient)),
            day=visits.time.round(10),
        )

    @property
    def eyes(self) -> int:
        return len(self.patient)

    @functools.cached_property
    def visits(self) -> Ints:
        """Each eye's number of visits."""
        return np.bincount(self.eye, minlength=self.eyes)

    @functools.cached_property
    def starts(self) -> Ints:
        """Where each eye's visits begin."""
        return np.cumsum(self.visits) - self.visits

    @functools.cached_property
    def order(self) -> Ints:
        """Each visit's place in its eye's series, from 0."""
        return np.arange(len(self.eye)) - self.starts[self.eye]

    @functools.cached_property
    def fellow(self) -> Ints:
        """Each eye's fellow, or -1."""
        first = np.flatnonzero(np.diff(self.patient) == 0)
        fellow = np.full(self.eyes, -1)
        fellow[first], fellow[first + 1] = first + 1, first
        return fellow

    @functools.cached_property
    def same_day(self) -> Ints:
        """For each visit, the fellow eye's on the same day, or -1."""
        return self.fellow_visits(self)

    def fellow_visits(self, other: Cohort) -> Ints:
        """The same, among the visits of `other`, which has the same eyes."""
        own, theirs = (c.years if c.day is None else c.day for c in (self, other))
        # Complex numbers sort by their real part and then the imaginary: by eye and then time.
        wanted = self.fellow[self.eye] + 1j * own.round(8)
        known = np.append(other.eye + 1j * theirs.round(8), np.inf)
        found = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        return np.where(known[found] == wanted, found, -1)

    @property
    def event_of_visit(self) -> Floats:
        return np.full(len(self.eye), np.inf) if self.event is None else self.event[self.eye]

    def at(self, eye: Ints, years: Floats) -> Cohort:
        """The same eyes at other times, unmeasured and with visit covariates at their reference."""
        unknown, usual = np.full(len(eye), np.nan), np.zeros((len(eye), self.visit_design.shape[1]))
        return dataclasses.replace(
            self,
            eye=eye,
            years=years,
            outcome=unknown,
            visit_design=usual,
            day=unknown,
            exposure=self._exposure_at(eye, years),
        )

    def _exposure_at(self, eye: Ints, years: Floats) -> Floats | None:
        """Between an eye's visits it is interpolated. After them it goes on at the eye's mean."""
        if self.exposure is None or not len(self.eye):
            return None if self.exposure is None else np.zeros((len(eye), self.exposure.shape[1]))
        last = np.where(self.visits > 0, self.years[self.starts + self.visits - 1], 0)[eye]
        apart = 2 * self.years.max() + 1  # So that one interpolation serves all the eyes.
        wanted, known = eye * apart + np.minimum(years, last), self.eye * apart + self.years
        within = np.column_stack([np.interp(wanted, known, column) for column in self.exposure.T])
        return (
            within
            * np.where(last > 0, np.maximum(years / np.where(last > 0, last, 1), 1), 0)[:, None]
        )

    def only_visits(self, which: Flags | Ints) -> Cohort:
        return dataclasses.replace(
            self,
            eye=self.eye[which],
            years=self.years[which],
            outcome=self.outcome[which],
            visit_design=self.visit_design[which],
            day=None if self.day is None else self.day[which],
            exposure=None if self.exposure is None else self.exposure[which],
        )

    def only_eyes(self, which: Flags) -> Cohort:
        kept = self.only_visits(which[self.eye])
        return dataclasses.replace(
            kept,
            eye=(np.cumsum(which) - 1)[kept.eye],
            patient=np.unique(self.patient[which], return_inverse=True)[1],
            eye_design=self.eye_design[which],
            event=None if self.event is None else self.event[which],
        )

    def sample(self, patients: int) -> Flags:
        """The eyes of at most this many patients, spread evenly."""
        return evenly(self.patient.max(initial=0) + 1, patients)[self.patient]

    def total(self, per_visit: Floats) -> Floats:
        """Sums within each eye, along the first axis."""
        if per_visit.ndim == 1:
            return np.bincount(self.eye, per_visit, self.eyes).astype(float, copy=False)
        sums, seen = np.zeros((self.eyes, *per_visit.shape[1:])), self.visits > 0
        sums[seen] = np.add.reduceat(per_visit, self.starts[seen], dtype=float)
        return sums


def evenly(count: int, most: int) -> Flags:
    """Flags for at most `most` of `count` items, spread evenly."""
    flags = np.zeros(count, bool)
    flags[np.linspace(0, count - 1, min(count, most)).round().astype(int)] = True
    return flags
