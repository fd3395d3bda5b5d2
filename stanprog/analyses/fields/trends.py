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
from stanprog.analyses.fields.surface import NODES, diagonal, inverse_roots
from stanprog.core.arrays import Floats, Ints

# Longer series get random orders: 5,000 for PoPLR, as published, and fewer for `progression_p`.
EXHAUSTIVE_UP_TO, RANDOM_ORDERS, OWN_ORDERS = 7, 5000, 2000
LEAST_P = 1e-6  # As in visualFields, a location's p is kept this far from 0 and 1.
_STEPS, _BLOCK = 2**15, 512
# The next values affect only the power of `progression_p`. Residuals are cut at so many SDs.
WINSOR = 3.0
# Neighbours share this much of their noise.
SHARED_NOISE = 0.15
# A location falls on its own at this multiple of a fast eye's scale, with these log odds.
FALL, LOG_ODDS = 3.0, -2.0


class Lines(NamedTuple):
    """`p` is one-sided, for a fall. A slope is NaN without two tests, and a p without three."""

    intercept: Floats
    slope: Floats
    p: Floats


def least_squares(years: Floats, values: Floats) -> Lines:
    """A line through each column's measured values. Any leading axes are eyes."""
    known, years = np.isfinite(values), years[..., None]
    count, (mean, residual) = known.sum(axis=-2), filled(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        middle = (years * known).sum(axis=-2) / count
        time = (years - middle[..., None, :]) * known
        products, squares = (time * residual).sum(axis=-2), (time**2).sum(axis=-2)
        slope = np.where(count > 1, products / squares, np.nan)
        correlation = products / np.sqrt(squares * np.maximum((residual**2).sum(axis=-2), 1e-12))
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
    mean = np.nansum(values, axis=-2) / np.maximum(known.sum(axis=-2), 1)
    return mean, np.where(known, values - mean[..., None, :], 0)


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
    reaching = np.sum(rough[~close] > observed) + np.sum(exact >= observed - 1e-9)
    return observed, reaching / len(times)


def _evidence(correlation: Floats, tests: int) -> Floats:
    return -np.log(np.clip(_lower_tail(correlation, tests), LEAST_P, 1 - LEAST_P))


@functools.lru_cache(32)
def _table(tests: int) -> Floats:
    return _evidence(np.linspace(-1, 1, 2 * _STEPS + 1), tests).astype(np.float32)


def progression_p(model: Model, years: Floats, values: Floats, seed: int) -> Floats:
    """For each eye of a batch, the share of the orders with as much evidence of loss as its own.

    The evidence is the sum of two log Bayes factors against no change: for slopes that are
    spatially correlated as the population's are, and for locations that fall on their own. Every
    weight in it depends on the set of tests alone, never on their order.
    """
    p, tests = model.population, years.shape[1]
    level, residual = filled(np.maximum(values, 0))
    noise = p.noise_scale * p.relative_noise(level)[:, None]
    unit = p.relative_slope(level)[:, None] * years.std(axis=1)[:, None, None] * np.sqrt(tests)
    residual = np.clip(residual, -WINSOR * noise, WINSOR * noise)
    shared = SHARED_NOISE * model.geometry.noise_pattern
    errors = (shared + np.eye(len(shared))) * (noise * noise.swapaxes(1, 2)) + p.height_scale**2

    # Axis 1 holds the slopes' scale: 0 for no change, and then three values that it may take.
    scales = np.append(0, p.slope_scale * np.exp(p.slope_spread * (NODES + 1)))[:, None, None]
    slopes = model.slope_covariance * (unit * unit.swapaxes(1, 2))
    roots = inverse_roots(scales**2 * slopes[:, None] + errors[:, None])
    white = roots @ residual.swapaxes(1, 2)[:, None]
    shift = roots[:, 1:] @ (max(p.slope_shift, 1) * scales[1:] * unit.swapaxes(1, 2)[:, None])
    # With b = residual' times, each log Bayes factor is a quadratic in the times.
    squares = white.swapaxes(2, 3) @ white
    forms, linear = (squares[:, :1] - squares[:, 1:]) / 2, shift.swapaxes(2, 3) @ white[:, 1:]
    constants = np.log(diagonal(roots[:, 1:])).sum(axis=2) - (shift**2).sum(axis=(2, 3)) / 2
    fall = p.slope_scale * np.exp(p.slope_spread) * FALL * unit
    offsets = fall[:, 0] ** 2 * (roots[:, 0] ** 2).sum(axis=1) / 2 - LOG_ODDS
    weights = -white[:, 0].swapaxes(1, 2) @ roots[:, 0] * fall

    found = np.empty(len(years))
    for i, own in enumerate(years):
        times = shuffled_times(own, seed)[: None if tests <= EXHAUSTIVE_UP_TO else OWN_ORDERS]
        together = np.einsum("kov,ov->ko", times @ forms[i] - linear[i], times)
        together += constants[i, :, None]
        most = together.max(axis=0)
        evidence = most + np.log(np.exp(np.maximum(together - most, -50)).sum(axis=0))
        on_its_own = functools.partial(_softplus, offsets[i].astype(np.float32))
        evidence += _summed(on_its_own, times, weights[i])
        found[i] = np.mean(evidence >= evidence[0] - 1e-4)
    return found


def _softplus(offset: Floats, score: Floats) -> Floats:
    """log(1 + exp(score - offset)), in place."""
    score -= offset
    np.exp(score.clip(-30, 80, out=score), out=score)
    score += 1
    return np.log(score, out=score)


def _summed(function: Callable[[Floats], Floats], times: Floats, weights: Floats) -> Floats:
    """For each order, the sum over locations of a function of `times @ weights`.

    Single precision, in blocks that fit the processor's cache, takes a third of the time.
    """
    times, weights = times.astype(np.float32), weights.astype(np.float32)
    ones, starts = np.ones(weights.shape[1], np.float32), range(0, len(times), _BLOCK)
    return np.concatenate([function(times[i : i + _BLOCK] @ weights) @ ones for i in starts])
