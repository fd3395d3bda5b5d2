"""Corrections to the forecasts of eyes that do not follow straight lines."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stanprog.core.arrays import Floats

QUANTILES = {"lower": 0.025, "lower_50": 0.25, "predicted": 0.5, "upper_50": 0.75, "upper": 0.975}
MEDIAN = 2


class Situation(NamedTuple):
    """What is known of an eye when a forecast is made: a value for each forecast.

    `horizon` is the years since its last measurement, or 0 where there is none to look ahead
    from, and `follow_up` the years until then. `level` and `residual` are its trend and its
    residual at that visit. `own_slope` is its slope less what its covariates predict. The two
    noises are logarithms of SDs over the population's scale. `spread` is half the forecast's
    interquartile range.
    """

    horizon: Floats
    follow_up: Floats
    level: Floats
    residual: Floats
    own_slope: Floats
    own_noise: Floats
    cluster_noise: Floats
    spread: Floats


@dataclasses.dataclass(frozen=True)
class Calibration:
    """A shift of each forecast, and a stretch of each quantile's distance from the median.

    The default changes nothing. docs/forecasts.md gives the formula. `offset` and `stretch` have a
    value at each of `horizons`, and `drift` and `level_stretch` at each of `levels`; they are
    interpolated between. The stretches have a row for each of `QUANTILES`.
    """

    own_slope: float = 0.0
    persistence: float = 1.0
    last_residual: float = 0.0
    horizons: Sequence[float] = (1.0,)
    offset: Sequence[float] = (0.0,)
    stretch: Sequence[Sequence[float]] = ((1.0,),) * len(QUANTILES)
    levels: Sequence[float] = (0.0,)
    drift: Sequence[float] = (0.0,)
    level_stretch: Sequence[Sequence[float]] = ((1.0,),) * len(QUANTILES)
    noise_powers: Sequence[Sequence[float]] = ((0.0, 0.0),) * len(QUANTILES)
    of_trend: bool = True

    def shift_columns(self, at: Situation) -> Floats:
        """What `own_slope`, `last_residual`, `offset` and `drift` multiply, a row each."""
        beyond = at.horizon**2 / (at.horizon + self.persistence * at.follow_up + 1e-300)
        settled = at.horizon / (at.horizon + np.mean(self.horizons))
        by_horizon = interpolating(at.horizon, self.horizons) * at.spread
        by_level = interpolating(at.level, self.levels) * settled
        return np.vstack([at.own_slope * beyond, at.residual, by_horizon, by_level])

    def shift(self, at: Situation) -> Floats:
        coefficients = [self.own_slope, self.last_residual, *self.offset, *self.drift]
        return np.where(at.horizon > 0, coefficients @ self.shift_columns(at), 0)

    def stretches(self, at: Situation, of_noise: bool = True) -> Floats:
        found = self.stretch @ interpolating(at.horizon, self.horizons)
        found *= self.level_stretch @ interpolating(at.level, self.levels)
        if of_noise:
            found *= np.exp(np.dot(self.noise_powers, [at.own_noise, at.cluster_noise]))
        return np.where(at.horizon > 0, found, 1)

    def quantiles(self, plain: Floats, at: Situation) -> Floats:
        """A measurement's, from the straight-line model's."""
        return (
            plain[MEDIAN] + self.shift(at) + ordered(self.stretches(at) * (plain - plain[MEDIAN]))
        )

    def trend_change(self, at: Situation, trend_share: Floats) -> tuple[Floats, Floats]:
        """The trend's shift and stretches. Its variance is `trend_share` of a measurement's.

        The variance that a measurement gains is the eye leaving its line: the trend gains it all.
        """
        if not self.of_trend:
            return 0 * trend_share, np.ones((len(QUANTILES), len(trend_share)))
        squares = self.stretches(at, of_noise=False) ** 2
        return self.shift(at), np.sqrt(np.maximum(1 + (squares - 1) / trend_share, squares))


def ordered(distances: Floats) -> Floats:
    """The quantiles' distances from the median, with the 95% limits clear of the 50% ones."""
    lower = np.minimum(distances[0], 1.2 * distances[1])
    upper = np.maximum(distances[4], 1.2 * distances[3])
    return np.array([lower, *distances[1:4], upper])


def interpolating(values: Floats, knots: Sequence[float]) -> Floats:
    """Each knot's weight in linear interpolation, which stays level beyond the ends."""
    return np.array([np.interp(values, knots, unit) for unit in np.eye(len(knots))])
