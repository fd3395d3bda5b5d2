"""A grid of true rates, and the likelihood of the measured slopes for any distribution on it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from scipy import special

from stanprog.analyses.distribution.noise import MeasuredSlopes, Noise
from stanprog.analyses.distribution.secant import Secant
from stanprog.core.arrays import Flags, Floats, Ints

INTERVALS = 240
INTERVALS_PER_BIN = 2
# The grid covers this many half interquartile ranges of the slopes on each side, and goes
# MARGIN further on the asinh scale.
LEAST_REACH = 10
MARGIN = 0.5
# Eyes whose log standard errors are this close, and whose degrees of freedom are in the same
# octave, share one error distribution.
STRATUM_WIDTH = 0.2
# Student's tail is interpolated between these values of asinh(t).
TAIL_KNOTS = np.linspace(0, 4, 800) ** 2
TINY = 1e-280


@dataclasses.dataclass(frozen=True)
class RateGrid:
    """Intervals of equal width in u = asinh((rate - centre) / unit), from `low` to `high`.

    They are narrow where most eyes are, and widen in proportion along the tails.
    """

    centre: float
    unit: float
    low: float
    high: float

    @classmethod
    def of(
        cls, slopes: Floats, errors: Floats, df: Floats, thresholds: Sequence[float]
    ) -> RateGrid:
        """It covers `thresholds`, and every rate that a slope with this Student error demands.

        The unit is half the interquartile range of the slopes, less the part due to noise.
        """
        first, centre, third = np.quantile(slopes, [0.25, 0.5, 0.75])
        measured = (third - first) / 2 or slopes.std()
        true_square = measured**2 - (special.ndtri(0.75) * np.median(errors)) ** 2
        unit = np.sqrt(max(true_square, measured**2 / len(slopes) ** 0.5 / 2))
        # Noise alone takes one slope of the cohort this far, so it shows no more extreme rate.
        distinct, which = np.unique(df, return_inverse=True)
        margins = -special.stdtrit(distinct, 0.5 / len(df))[which] * errors
        reached = np.array([(slopes + margins).min(), (slopes - margins).max(), *thresholds])
        u = np.arcsinh(
            np.append(reached - centre, LEAST_REACH * measured * np.array([-1, 1])) / unit
        )
        return cls(float(centre), float(unit), float(u.min() - MARGIN), float(u.max() + MARGIN))

    @functools.cached_property
    def u(self) -> Floats:
        return np.linspace(self.low, self.high, 2 * INTERVALS + 1)[1::2]

    @functools.cached_property
    def rates(self) -> Floats:
        """The intervals' midpoints."""
        return self.centre + self.unit * np.sinh(self.u)

    @functools.cached_property
    def edges(self) -> Floats:
        return self.centre + self.unit * np.sinh(np.linspace(self.low, self.high, INTERVALS + 1))

    def below(self, rate: float) -> Floats:
        """The share of each interval that lies below `rate`."""
        return np.clip((rate - self.edges[:-1]) / np.diff(self.edges), 0, 1)

    def masses(self, secant: Secant) -> Floats:
        """The probability of each interval, along the last axis. The outer ones are unbounded."""
        inner = self.edges[1:-1]
        return _between(np.exp(secant.log_outer_tail(inner)), secant.z(inner) < 0)


@dataclasses.dataclass(frozen=True)
class GridDistribution:
    """Rates that are uniform between each pair of `edges`."""

    edges: Floats
    masses: Floats

    def cdf(self, x: Floats) -> Floats:
        return np.interp(x, self.edges, np.append(0, np.cumsum(self.masses)))

    def mirrored(self) -> GridDistribution:
        return GridDistribution(-self.edges[::-1], self.masses[::-1])


@dataclasses.dataclass(frozen=True)
class SlopeLikelihood:
    """Eyes are counted in cells, by their slope and its standard error.

    `matrix` (cells, rates) has the probability that an eye of that rate falls in the cell, so
    the cost of a likelihood does not grow with the eyes. `moved` has the same for each of the
    noise's `neighbours`, and then for any `shared_error` of the slopes.
    """

    grid: RateGrid
    eyes: MeasuredSlopes
    cell: Ints
    counts: Ints
    matrix: Floats
    moved: list[Floats]

    @classmethod
    def of(cls, eyes: MeasuredSlopes, noise: Noise, thresholds: Sequence[float]) -> SlopeLikelihood:
        errors, df = noise.student(eyes)
        grid = RateGrid.of(eyes.slope, errors, df, thresholds)
        cuts = grid.edges[INTERVALS_PER_BIN:-1:INTERVALS_PER_BIN]
        steps = np.rint(np.log(errors / noise.scale) / STRATUM_WIDTH)
        steps = steps * 100 + np.floor(np.log2(df))
        stratum = np.unique(steps, return_inverse=True)[1]
        place = stratum * (len(cuts) + 1) + np.searchsorted(cuts, eyes.slope)
        used, cell, counts = np.unique(place, return_inverse=True, return_counts=True)
        eyes_in = np.bincount(stratum)
        cases = [(one, 0.0 * eyes_in) for one in [noise, *noise.neighbours()]]
        if eyes.shared_error is not None:
            cases.append((noise, np.bincount(stratum, eyes.shared_error) / eyes_in))
        matrix, *moved = (
            _bin_probabilities(cuts, grid.rates, bias, *_pooled(*one.student(eyes), stratum))[used]
            for one, bias in cases
        )
        return cls(grid, eyes, cell, counts, matrix, moved)

    def log_likelihood(self, masses: Floats) -> Floats:
        return np.log(masses @ self.matrix.T + TINY) @ self.counts

    def extra_variation(self, masses: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """What this likelihood omits: that fellow eyes are alike, and the noise is estimated.

        A column of `directions` is the posterior covariance of the masses with one estimate.
        An eye's influence on that estimate is its log-likelihood's derivative in that
        direction. Returns the sums of fellow eyes' products of influences, which add to the
        estimates' covariance, and the estimates' shift under each of `moved`.
        """
        own, *moved = (
            matrix @ directions / (matrix @ masses + TINY)[:, None]
            for matrix in [self.matrix, *self.moved]
        )
        influence = own[self.cell] - self.counts @ own / len(self.cell)
        totals = self.eyes.patient_totals(influence)
        return totals.T @ totals - influence.T @ influence, self.counts @ (np.array(moved) - own)


def _pooled(errors: Floats, df: Floats, stratum: Ints) -> tuple[Floats, Floats]:
    """One Student error per stratum, with the mean and variance of its eyes' precisions."""
    count = np.bincount(stratum)
    precision = np.bincount(stratum, errors**-2) / count
    square = np.bincount(stratum, errors**-4 * (1 + 2 / df)) / count
    return precision**-0.5, 2 / (square / precision**2 - 1)


def _bin_probabilities(
    cuts: Floats, rates: Floats, biases: Floats, errors: Floats, df: Floats
) -> Floats:
    """A row for each stratum and bin of measured slopes, and a column for each true rate."""
    parts = []
    for bias, error, own_df in zip(biases, errors, df, strict=True):
        gaps = cuts - bias - rates[:, None]
        log_tail = np.log(special.stdtr(own_df, -np.sinh(TAIL_KNOTS)) + TINY)
        tails = np.exp(np.interp(np.arcsinh(np.abs(gaps) / error), TAIL_KNOTS, log_tail))
        parts.append(_between(tails, gaps < 0).T)
    return np.concatenate(parts)


def _between(tails: Floats, left: Flags) -> Floats:
    """The probabilities before, between and after cuts, without cancellation in either tail.

    `tails` has the probability below each cut that is `left` of the middle, and above the others.
    """
    small = np.diff(np.where(left, tails, -tails), prepend=0, append=0)
    masses = small + np.diff(1.0 * ~left, prepend=0, append=1)
    return np.where(masses > 1e-100, masses, 0)
