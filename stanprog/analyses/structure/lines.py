"""Least-squares lines through the first visits of eyes, reduced to what a posterior needs."""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares

# A line has no standard error with fewer.
MIN_VISITS = 3


@dataclasses.dataclass(frozen=True)
class LineStatistics:
    """`sxx` is the centred times' sum of squares, and `rss` the residuals'."""

    count: Ints
    mean_time: Floats
    mean: Floats
    slope: Floats
    sxx: Floats
    rss: Floats

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, which: Ints | Flags) -> LineStatistics:
        return LineStatistics(*(values[which] for values in vars(self).values()))

    @property
    def df(self) -> Ints:
        return self.count - 2

    @property
    def intercept(self) -> Floats:
        return self.mean - self.slope * self.mean_time

    @property
    def collinear(self) -> Flags:
        return self.rss == 0

    def scaled(self, factor: float) -> LineStatistics:
        return dataclasses.replace(
            self, mean=self.mean * factor, slope=self.slope * factor, rss=self.rss * factor**2
        )

    def imputed(self, variance: float | Floats) -> LineStatistics:
        """Values exactly on a line owe that to rounding or chance: give them `variance`."""
        return dataclasses.replace(self, rss=np.where(self.collinear, self.df * variance, self.rss))


def lines_up_to(cohort: Cohort, ends: Ints) -> LineStatistics:
    """For each visit in `ends`, the line through its eye's visits up to and including it."""
    count = cohort.order[ends] + 1
    line = np.repeat(np.arange(len(ends)), count)
    visit = np.arange(len(line)) + (ends + 1 - count.cumsum())[line]
    # Each line's visits pose as an eye of their own.
    parts = plain_cohort(line, cohort.years[visit], cohort.outcome[visit], np.arange(len(ends)))
    found, mean_time = least_squares(parts), parts.total(parts.years) / count
    mean = found.intercept + found.slope * mean_time
    rounding = 1e-12 * found.sxx * found.slope**2 + (1e-12 * mean) ** 2
    rss = np.where(found.rss > rounding, found.rss, 0)
    return LineStatistics(count, mean_time, mean, found.slope, found.sxx, rss)


def last_visits(cohort: Cohort) -> Ints:
    return cohort.starts + cohort.visits - 1


def plain_cohort(
    eye: Ints, years: Floats, values: Floats, patient: Ints, day: Floats | None = None
) -> Cohort:
    """One without covariates."""
    by_visit, by_eye = np.empty((len(eye), 0)), np.empty((len(patient), 0))
    return Cohort(eye, years, values, by_visit, patient, by_eye, day)
