"""Trends in an eye's series: least squares, PoPLR, and the model's own permutation test.

If an eye is stable, every order of its tests is as likely as any other. So referring a statistic
to those orders holds the false-alarm rate, whatever the noise and however wrong the model.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from stanprog.analyses.fields.population import Model
from stanprog.analyses.fields.posterior import NODES, inverse_root
from stanprog.core.arrays import Floats, Ints

# Longer series get random orders: 5,000 for PoPLR, as published, and fewer for `progression_p`.
EXHAUSTIVE_UP_TO, RANDOM_ORDERS, OWN_ORDERS = 7, 5000, 2000
LEAST_P = 1e-6  # As in visualFields, a location's p is kept this far from 0 and 1.
_STEPS, _BLOCK = 2**15, 512
# The next values affect only the power of `progression_p`. Residuals are cut at so many SDs.
WINSOR = 3.0
# Neighbours share this much of their noise, over a range in degrees.
SHARED_NOISE, NOISE_RANGE = 0.15, 10.0
# A location falls on its own at this multiple of a fast eye's scale, with these log odds.
FALL, LOG_ODDS = 3.0, -2.0


class Lines(NamedTuple):
    """`p` is one-sided, for a fall. A slope is NaN without two tests, and a p without three."""

    intercept: Floats
    slope: Floats
    p: Floats


def least_squares(years: Floats, values: Floats) -> Lines:
    """A line through each column's measured values."""
    known = np.isfinite(values)
    count = known.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        middle, mean = years @ known / count, np.nansum(values, axis=0) / count
        time, residual = (years[:, None] - middle) * known, np.where(known, values - mean, 0)
        products, squares = (time * residual).sum(axis=0), (time**2).sum(axis=0)
        slope = np.where(count > 1, products / squares, np.nan)
        correlation = products / np.sqrt(squares * np.maximum((residual**2).sum(axis=0), 1e-12))
        return Lines(mean - slope * middle, slope, _lower_tail(correlation, count))


def _lower_tail(correlation: Floats, count: Ints | int) -> Floats:
    """The t test of a slope, from its correlation."""
    half = np.where(np.asarray(count) > 2, count / 2 - 1, np.nan)
    return special.betainc(half, half, np.clip((1 + correlation) / 2, 0, 1))


@functools.lru_cache(32)
def orders(tests: int, seed: int) -> Ints:
    """Orders of the tests, a row each. The first is the observed one."""
    if tests <= EXHAUSTIVE_UP_TO:
        return np.array(list(itertools.permutations(range(tests))))
    drawn = np.tile(np.arange(tests), (RANDOM_ORDERS, 1))
    drawn[1:] = np.random.default_rng([seed, tests]).permuted(drawn[1:], axis=1)
    return drawn


def shuffled_times(years: Floats, seed: int) -> Floats:
    """The centred times in every order, scaled to unit length."""
    time = years - years.mean()
    return (time / np.sqrt(time @ time)).take(orders(len(years), seed))


def filled(values: Floats) -> tuple[Floats, Floats]:
    """The locations' means and the residuals from them, which are 0 for a missing point."""
    known = np.isfinite(values)
    mean = np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1)
    return mean, np.where(known, values - mean, 0)


def poplr(times: Floats, values: Floats) -> tuple[float, float]:
    """S = -Σ log p, and the share of the orders that reach it (O'Leary and others, 2012).

    Most orders are placed by a table of -log p. Those close to the observed S are computed in full.
    """
    residual = filled(values[:, np.isfinite(values).any(axis=0)])[1]
    residual /= np.sqrt(np.maximum((residual**2).sum(axis=0), 1e-12))
    table = _table(len(values))

    def looked_up(steps: Floats) -> Floats:
        steps += _STEPS + 0.5
        return table.take(steps.astype(np.intp), mode="clip")

    rough = _summed(looked_up, times, _STEPS * residual)
    observed = _evidence(times[0] @ residual, len(values)).sum()
    close = np.abs(rough - observed) < 0.02
    close |= np.arange(len(times)) == 0
    if len(values) < 5:  # The table is too coarse near a perfect fit, which is then common.
        close[:] = True
    exact = _evidence(times[close] @ residual, len(values)).sum(axis=1)
    return observed, (np.sum(rough[~close] > observed) + np.sum(exact >= observed - 1e-9)) / len(
        times
    )


def _evidence(correlation: Floats, tests: int) -> Floats:
    return -np.log(np.clip(_lower_tail(correlation, tests), LEAST_P, 1 - LEAST_P))


@functools.lru_cache(32)
def _table(tests: int) -> Floats:
    return _evidence(np.linspace(-1, 1, 2 * _STEPS + 1), tests).astype(np.float32)


def progression_p(model: Model, years: Floats, times: Floats, values: Floats) -> float:
    """The share of the orders with as much evidence of loss as the observed one.

    The evidence is the sum of two log Bayes factors against no change: for slopes that hang
    together as the population's do, and for locations that fall on their own. Every weight in
    it depends on the set of tests alone, never on their order.
    """
    p, geometry = model.population, model.geometry
    times = times if len(years) <= EXHAUSTIVE_UP_TO else times[:OWN_ORDERS]
    level, residual = filled(np.maximum(values, 0))
    noise = p.noise_scale * p.relative_noise(level)
    unit = p.relative_slope(level) * np.std(years) * np.sqrt(len(years))
    residual = np.clip(residual, -WINSOR * noise, WINSOR * noise)
    shared = SHARED_NOISE * geometry.same_half * np.exp(-geometry.distance / NOISE_RANGE)
    errors = (shared + np.eye(len(level))) * noise * noise[:, None] + p.height_scale**2
    root = inverse_root(errors.copy())
    white = root @ residual.T

    # With b = residual' times, each log Bayes factor is a quadratic form in the times.
    together = []
    for scale in p.slope_scale * np.exp(p.slope_spread * (NODES + 1)):
        own = inverse_root(errors + scale**2 * model.slope_covariance * unit * unit[:, None])
        fitted, shift = own @ residual.T, own @ (max(p.slope_shift, 1) * scale * unit)
        form = (white.T @ white - fitted.T @ fitted) / 2
        constant = np.log(own.diagonal()).sum() - shift @ shift / 2
        together.append(
            np.einsum("ov,ov->o", times @ form, times) - times @ (shift @ fitted) + constant
        )
    fall = p.slope_scale * np.exp(p.slope_spread) * FALL * unit
    offset = (fall**2 * (root**2).sum(axis=0) / 2 - LOG_ODDS).astype(np.float32)

    def on_its_own(score: Floats) -> Floats:
        score -= offset
        np.exp(score.clip(-30, 80, out=score), out=score)
        score += 1
        return np.log(score, out=score)

    most = np.max(together, axis=0)
    evidence = most + np.log(np.exp((together - most).clip(-50)).sum(axis=0))
    evidence += _summed(on_its_own, times, -white.T @ root * fall)
    return float(np.mean(evidence >= evidence[0] - 1e-4))


def _summed(function: Callable[[Floats], Floats], times: Floats, weights: Floats) -> Floats:
    """For each order, the sum over locations of a function of `times @ weights`.

    Single precision, in blocks that fit the processor's cache, takes a third of the time.
    """
    times, weights = times.astype(np.float32), weights.astype(np.float32)
    ones, starts = np.ones(weights.shape[1], np.float32), range(0, len(times), _BLOCK)
    return np.concatenate([function(times[i : i + _BLOCK] @ weights) @ ones for i in starts])
