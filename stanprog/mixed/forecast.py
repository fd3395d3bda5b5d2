"""Forecasts of an eye's trend and of a future measurement."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints
from stanprog.mixed.kernel.mixture import Mixture, Scalar
from stanprog.mixed.kernel.posterior import Chunk, Population, Summary
from stanprog.visits.cohort import Cohort

QUANTILES = {"lower": 0.025, "lower_50": 0.25, "predicted": 0.5, "upper_50": 0.75, "upper": 0.975}
MEDIAN = 2
# Years at which the chance of having reached a value is computed; it is interpolated between.
_YEARS = np.append(0, np.geomspace(0.1, 100, 45))


class Plain(NamedTuple):
    """The straight-line model's forecasts, with what `Calibration` needs to correct them.

    `horizon` is the years since the last measurement, or 0 where there is none to
    look ahead from. `leads` are the extrapolation of the eye's own part of its slope
    over the horizon, and its last residual.
    """

    quantiles: Floats
    horizon: Floats
    leads: Floats


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Corrections for eyes that do not follow straight lines. The default changes nothing.

    The median moves by `carry` times the leads, plus `offset` half-interquartile
    ranges. The other quantiles' distances from it are multiplied by `stretch`. The
    last two are given at each of `horizons`, and interpolated.
    """

    carry: Sequence[float] = (0.0, 0.0)
    horizons: Sequence[float] = (1.0,)
    offset: Sequence[float] = (0.0,)
    stretch: Sequence[Sequence[float]] = ((1.0,),) * len(QUANTILES)

    def quantiles(self, plain: Plain) -> Floats:
        old, horizon = plain.quantiles, plain.horizon
        offset = np.interp(horizon, self.horizons, self.offset) * (old[3] - old[1]) / 2
        stretch = np.array([np.interp(horizon, self.horizons, row) for row in self.stretch])
        reach = stretch * (old - old[MEDIAN])
        reach[0], reach[4] = (
            np.minimum(reach[0], 1.2 * reach[1]),
            np.maximum(reach[4], 1.2 * reach[3]),
        )
        return np.where(horizon > 0, old[MEDIAN] + self.carry @ plain.leads + offset + reach, old)


@dataclasses.dataclass(frozen=True)
class Forecaster:
    """Forecasts from `history` for the visits of `future`, which has the same eyes."""

    population: Population
    history: Cohort
    future: Cohort

    @functools.cached_property
    def _last(self) -> Floats:
        """Each eye's last time, and its measurement then without visit covariates. NaN if none."""
        history, last = self.history, np.full((2, self.history.eyes), np.nan)
        rows = np.flatnonzero(np.diff(history.eye, append=-1))
        adjusted = (
            history.outcome[rows] - self.population.visit_shift(history.visit_design[rows])[0]
        )
        last[:, history.eye[rows]] = history.years[rows], adjusted
        return last

    def _distribution(self, chunk: Chunk) -> tuple[Ints, Mixture, Scalar, Plain]:
        rows, mixture = chunk.lines(self.future.eye)
        eye, years = self.future.eye[rows], self.future.years[rows]
        shift = self.population.visit_shift(self.future.visit_design[rows])
        measurement = mixture.measurement(years, shift)
        last_time, last_value = self._last[:, eye]
        horizon = np.fmax(years - last_time, 0)
        typical = self.population.expected(self.future.eye_design[eye])[1].mean(axis=0)
        own = (mixture.rate().mean() - typical) * horizon
        leads = np.nan_to_num([own, last_value - mixture.trend(last_time).mean()])
        quantiles = np.array([measurement.quantile(p) for p in QUANTILES.values()])
        return rows, mixture, measurement, Plain(quantiles, horizon, leads)

    def plain(self, chunk: Chunk) -> Summary:
        rows, *_, plain = self._distribution(chunk)
        return {name: (rows, values) for name, values in plain._asdict().items()}

    def forecasts(self, calibration: Calibration, chunk: Chunk) -> Summary:
        """The calibrated quantiles of a measurement, and the model's own straight-line trend."""
        rows, mixture, _, plain = self._distribution(chunk)
        trend = mixture.trend(self.future.years[rows])
        columns = dict(zip(QUANTILES, calibration.quantiles(plain), strict=True))
        columns |= {"trend": trend.mean()}
        columns |= {"trend_lower": trend.quantile(0.025), "trend_upper": trend.quantile(0.975)}
        return {name: (rows, values) for name, values in columns.items()}

    def scores(self, calibration: Calibration, chunk: Chunk) -> Summary:
        """The calibrated quantiles, and the log density of what `future` measured.

        Calibration maps the model's quantiles to new ones, linearly between and beyond
        them, so the density is the model's at the matching point over the map's slope.
        """
        rows, _, measurement, plain = self._distribution(chunk)
        old, new, outcome = plain.quantiles, calibration.quantiles(plain), self.future.outcome[rows]
        piece, each = (outcome > new[1:-1]).sum(axis=0), np.arange(len(rows))
        slope = (np.diff(new, axis=0) / np.diff(old, axis=0))[piece, each]
        density = measurement.pdf(old[piece, each] + (outcome - new[piece, each]) / slope) / slope
        columns = dict(zip(QUANTILES, new, strict=True))
        columns["log_score"] = np.log(np.maximum(density, 1e-300))
        return {name: (rows, values) for name, values in columns.items()}


def years_until(value: float, direction: int, chunk: Chunk) -> Summary:
    """The first time at which the trend is past `value` with probability 50%, 2.5% and 97.5%.

    It is 0 if that holds at the first visit, and infinite if not within a century.
    """
    below = np.array([chunk.mixture.trend(years).cdf(value) for years in _YEARS])
    z = np.maximum.accumulate(direction * special.ndtri(np.clip(below, 1e-15, 1 - 1e-15)))
    found, each = {}, np.arange(len(chunk.eyes))
    for suffix, probability in (("", 0.5), ("_lower", 0.025), ("_upper", 0.975)):
        short = (z < special.ndtri(probability)).sum(axis=0)
        after = np.clip(short, 1, len(_YEARS) - 1)
        before, rise = z[after - 1, each], z[after, each] - z[after - 1, each]
        share = np.clip((special.ndtri(probability) - before) / np.maximum(rise, 1e-12), 0, 1)
        years = _YEARS[after - 1] + share * np.diff(_YEARS)[after - 1]
        found[f"years_until{suffix}"] = chunk.eyes, np.where(short == len(_YEARS), np.inf, years)
    return found
