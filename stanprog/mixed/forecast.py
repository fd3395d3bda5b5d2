"""Forecasts of an eye's trend and of a future measurement."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints
from stanprog.mixed.calibration import MEDIAN, QUANTILES, Calibration, Situation, ordered
from stanprog.mixed.design import SLOPE
from stanprog.mixed.eyes import own_noise
from stanprog.mixed.kernel.mixture import Mixture, Scalar
from stanprog.mixed.kernel.posterior import Chunk, Population, Summary
from stanprog.mixed.trajectory import Trajectory
from stanprog.visits.cohort import Cohort

# Years at which the chance of having reached a value is computed; it is interpolated between.
_YEARS = np.append(0, np.geomspace(0.1, 100, 45))
_QUARTILE = special.ndtri(0.75)


class _Trend(NamedTuple):
    """The true value's distribution, and how the calibration moves and stretches it."""

    plain: Scalar
    shift: Floats
    stretches: Floats


@dataclasses.dataclass(frozen=True)
class Forecaster:
    """Forecasts from `history` for the visits of `future`, which has the same eyes.

    They are in the outcome's own unit, like `limits`. They stay within those, but for an eye that
    was itself measured beyond one.
    """

    population: Population
    history: Cohort
    future: Cohort
    calibration: Calibration = dataclasses.field(default_factory=Calibration)
    limits: Sequence[float] = (-np.inf, np.inf)
    trajectory: Trajectory = dataclasses.field(default_factory=Trajectory)

    def __post_init__(self) -> None:
        _ = self._columns, self._of_eyes, self._bounds  # Found once, before the threads.

    @functools.cached_property
    def _columns(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Per forecast: the effects' weights, fixed columns, known part and share of noise.

        Where the fellow eye was measured on the same day, part of the noise is known.
        """
        population, design, history = self.population, self.population.variant.design, self.history
        weights, fixed = design.random(self.future), design.fixed(self.future)
        partner, share = self.future.fellow_visits(history), np.zeros(len(weights))
        known = share
        partner[np.append(population.variant.censored(history.outcome), 0)[partner] != 0] = -1
        if population.variant.same_day and (partner >= 0).any():
            share = population.same_day_share.mean() * (partner >= 0)
            weights = np.hstack([weights, -share[:, None] * design.random(history)[partner]])
            fixed = fixed - share[:, None] * design.fixed(history)[partner]
            known = share * history.outcome[partner]
        return weights.T, fixed.T, known, 1 - share**2

    @functools.cached_property
    def _of_eyes(self) -> Floats:
        """Each eye's noise, typical slope and last visit: its outcome and effects' columns."""
        population, history, design = self.population, self.history, self.population.variant.design
        last = history.only_visits(np.diff(history.eye, append=-1) != 0)
        found = np.full((3 + len(design.effects), history.eyes), np.nan)
        found[0] = own_noise(population, history)
        found[1] = population.expected(history.eye_design)[SLOPE].mean(axis=0)
        found[2, last.eye] = last.outcome - population.visit_shift(design.fixed(last))[0]
        found[2, last.eye[population.variant.censored(last.outcome) != 0]] = np.nan
        found[3:, last.eye] = design.random(last).T
        return found

    @functools.cached_property
    def _bounds(self) -> Floats:
        outcome, (low, high) = self.history.outcome, self.trajectory.forward(np.array(self.limits))
        below, above = (self.history.total(flags) > 0 for flags in (outcome < low, outcome > high))
        bounds = [np.where(below, -np.inf, low), np.where(above, np.inf, high)]
        return np.clip(bounds, *self.population.variant.bounds)

    def _situation(self, own: Mixture, eye: Ints, years: Floats, spread: Floats) -> Situation:
        noise, typical, measured, *last = self._of_eyes[:, eye]
        means = (own.weight * own.mean).sum(axis=1)
        scale = self.population.draws["noise_scale"].mean()
        level = (means * last).sum(axis=0)
        known = last[SLOPE], level, measured - level, means[SLOPE] - typical
        noises = (
            np.log(noise / scale),
            np.log((own.weight * own.noise_variance).sum(axis=0) / scale**2) / 2,
        )
        return Situation._make(
            [np.fmax(years - last[SLOPE], 0), *np.nan_to_num(known), *noises, spread]
        )

    def _measurement(self, chunk: Chunk) -> tuple[Ints, Ints, Scalar, Floats, Situation]:
        rows, owner = chunk.rows(self.future.eye)
        weights, fixed, known, noise = (part[..., rows] for part in self._columns)
        own, plain = chunk.own.take(owner), chunk.expected(owner, weights, fixed.T)
        plain = plain._replace(
            centre=plain.centre + known,
            squared_scale=plain.squared_scale + noise * own.noise_variance,
        )
        quantiles = np.array([plain.quantile(p) for p in QUANTILES.values()])
        spread = (quantiles[3] - quantiles[1]) / 2
        at = self._situation(own, self.future.eye[rows], self.future.years[rows], spread)
        return rows, owner, plain, quantiles, at

    def _trend(self, chunk: Chunk, owner: Any, then: Cohort, at: Situation | None = None) -> _Trend:
        design, own = self.population.variant.design, chunk.own.take(owner)
        plain = chunk.expected(owner, design.random(then).T, design.course(then))
        variance, noise = (
            (own.weight * v).sum(axis=0) for v in (plain.squared_scale, own.noise_variance)
        )
        at = at or self._situation(own, then.eye, then.years, _QUARTILE * np.sqrt(variance + noise))
        return _Trend(plain, *self.calibration.trend_change(at, variance / (variance + noise)))

    def _placed(self, rows: Ints, columns: dict[str, Floats]) -> dict[str, tuple[Ints, Floats]]:
        bounds = self._bounds[:, self.future.eye[rows]]
        return {
            name: (rows, self.trajectory.back(np.clip(values, *bounds)))
            for name, values in columns.items()
        }

    def uncorrected(self, chunk: Chunk) -> Summary:
        rows, _, _, quantiles, at = self._measurement(chunk)
        return {"quantiles": (rows, quantiles), "situation": (rows, np.array(at))}

    def forecasts(self, until: float | None, chunk: Chunk) -> Summary:
        """A measurement's quantiles, the trend's, and the chance that the trend is past `until`."""
        rows, owner, _, quantiles, at = self._measurement(chunk)
        columns = dict(zip(QUANTILES, self.calibration.quantiles(quantiles, at), strict=True))
        trend = self._trend(chunk, owner, self.future.only_visits(rows), at)
        mean, probabilities = trend.plain.mean(), list(QUANTILES.values())
        wanted = [0, 4] if until is None else [0, 1, 3, 4]
        old = np.tile(mean, (len(QUANTILES), 1))
        old[wanted] = [trend.plain.quantile(probabilities[i]) for i in wanted]
        new = mean + trend.shift + trend.stretches * (old - mean)
        columns |= {"trend": new[MEDIAN], "trend_lower": new[0], "trend_upper": new[4]}
        found = self._placed(rows, columns)
        if until is not None:
            new = new[MEDIAN] + ordered(new - new[MEDIAN])
            below = trend.plain.cdf(_uncorrected(self.trajectory.forward(until), old, new)[0])
            found["p_past"] = rows, below if self.population.variant.direction > 0 else 1 - below
        return found

    def scores(self, chunk: Chunk) -> Summary:
        """A measurement's quantiles, and the log density or chance of what `future` measured."""
        rows, _, plain, old, at = self._measurement(chunk)
        new = self.calibration.quantiles(old, at)
        point, slope = _uncorrected(
            np.clip(self.future.outcome[rows], *self.population.variant.bounds), old, new
        )
        outcome = self.future.outcome[rows]
        density = plain.pdf(point) * slope * np.exp(self.trajectory.log_jacobian(outcome))
        if (side := self.population.variant.censored(outcome)).any():
            density = np.where(side, 0.5 + side * (plain.cdf(point) - 0.5), density)
        log_score = np.log(np.maximum(density, 1e-300))
        return self._placed(rows, dict(zip(QUANTILES, new, strict=True))) | {
            "log_score": (rows, log_score)
        }

    def years_until(self, value: float, chunk: Chunk) -> Summary:
        """The first time at which the trend is past `value` with probability 50%, 2.5% and 97.5%.

        It is 0 if that holds at the first visit, and infinite if not within a century.
        """
        direction, each = self.population.variant.direction, np.arange(len(chunk.eyes))
        value = self.trajectory.forward(value)
        # The limit on the worse side passes first.
        asked = {
            "": (0.5, MEDIAN),
            "_lower": (0.025, 2 - 2 * direction),
            "_upper": (0.975, 2 + 2 * direction),
        }
        below = np.empty((len(asked), len(_YEARS), len(each)))
        for i, years in enumerate(_YEARS):
            then = self.history.at(chunk.eyes, np.full(len(each), years))
            plain, shift, stretches = self._trend(chunk, slice(None), then)
            mean = plain.mean()
            below[:, i] = [
                plain.cdf(mean + (value - mean - shift) / stretches[q]) for _, q in asked.values()
            ]
        deviates = direction * special.ndtri(np.clip(below, 1e-15, 1 - 1e-15))
        found = {}
        for (suffix, (probability, _)), z in zip(
            asked.items(), np.maximum.accumulate(deviates, axis=1), strict=True
        ):
            short = (z < special.ndtri(probability)).sum(axis=0)
            after = np.clip(short, 1, len(_YEARS) - 1)
            before, rise = z[after - 1, each], z[after, each] - z[after - 1, each]
            share = np.clip((special.ndtri(probability) - before) / np.maximum(rise, 1e-12), 0, 1)
            years = _YEARS[after - 1] + share * np.diff(_YEARS)[after - 1]
            found[f"years_until{suffix}"] = (
                chunk.eyes,
                np.where(short == len(_YEARS), np.inf, years),
            )
        return found


def _uncorrected(value: Floats | float, old: Floats, new: Floats) -> tuple[Floats, Floats]:
    """The point of the uncorrected forecast that matches `value`, and its derivative.

    Calibration maps the `old` quantiles to the `new`, linearly between and beyond them.
    """
    piece, each = (value > new[1:-1]).sum(axis=0), np.arange(old.shape[1])
    slope = (np.diff(old, axis=0) / np.diff(new, axis=0))[piece, each]
    return old[piece, each] + (value - new[piece, each]) * slope, slope
