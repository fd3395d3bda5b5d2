"""The nonparametric cross-check: each eye's intercept takes one of K values, with free weights.

EM has local optima. So every K starts in several ways, for all powers at once, and
keeps the best; the fit with one point fewer is always among the candidates.
"""

from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats, Ints
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort

MAX_STEPS, TOLERANCE = 300, 1e-3


@dataclasses.dataclass(frozen=True)
class _Eyes:
    """Sufficient statistics. The last three have a row per power."""

    count: Floats
    mean_time: Floats
    time_squares: float
    mean: Floats
    products: Floats
    squares: Floats

    @classmethod
    def of(cls, cohort: Cohort, powers: Floats) -> _Eyes:
        count = cohort.visits.astype(float)
        values = boxcox.transform(cohort.outcome[:, None], powers)
        mean_time, mean = cohort.total(cohort.years) / count, cohort.total(values) / count[:, None]
        time, values = cohort.years - mean_time[cohort.eye], values - mean[cohort.eye]
        return cls(count, mean_time, time @ time, mean.T, time @ values, (values**2).sum(axis=0))

    def levels(self, slope: Floats, power: Ints | slice = slice(None)) -> Floats:
        return self.mean[power] - slope[:, None] * self.mean_time


@dataclasses.dataclass(frozen=True)
class _Fits:
    """A row per fit. `shares` (fits, K, eyes) is each eye's probability of each mass point."""

    log_likelihood: Floats
    slope: Floats
    noise: Floats
    shares: Floats

    def parts(self) -> list[Floats]:
        return [self.log_likelihood, self.slope, self.noise, self.shares]

    def best(self, powers: int) -> _Fits:
        """From runs of one fit per power, the highest for each power."""
        rows = self.log_likelihood.reshape(-1, powers).argmax(axis=0) * powers + np.arange(powers)
        return _Fits(*(part[rows] for part in self.parts()))

    def joined(self, other: _Fits) -> _Fits:
        return _Fits(*map(np.concatenate, zip(self.parts(), other.parts(), strict=True)))


def npml_profile(cohort: Cohort, powers: Floats, most: int) -> pd.DataFrame:
    """A line for each number of `mass_points` up to `most`, and each power."""
    unit = np.exp(np.log(cohort.outcome).mean())
    eyes = _Eyes.of(dataclasses.replace(cohort, outcome=cohort.outcome / unit), powers)
    fits, tables = _em(eyes, np.ones((len(powers), 1, cohort.eyes))), []
    for points in range(1, min(most, cohort.eyes) + 1):
        if points > 1:
            fits = _one_more(eyes, fits)
        columns = {
            "mass_points": points,
            "lambda": powers,
            # Divided by their geometric mean, the areas have a Jacobian of 1 at every power.
            "log_likelihood": fits.log_likelihood - len(cohort.outcome) * np.log(unit),
            "rate": fits.slope * unit**powers,
            "noise_scale": fits.noise * unit**powers,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def best_powers(profile: pd.DataFrame) -> pd.DataFrame:
    """The best line for each K. Its parameters are K values, K − 1 weights, the rate and noise."""
    best = profile.loc[profile.groupby("mass_points")["log_likelihood"].idxmax()]
    aic = 2 * (2 * best["mass_points"] + 1 - best["log_likelihood"])
    return best.assign(aic=aic).reset_index(drop=True)


def _one_more(eyes: _Eyes, fewer: _Fits) -> _Fits:
    powers, points = len(fewer.slope), fewer.shares.shape[1] + 1
    levels = eyes.levels(eyes.products / eyes.time_squares)
    ranks = levels.argsort(axis=1).argsort(axis=1) / levels.shape[1]
    widths = (levels - levels.min(axis=1, keepdims=True)) / np.ptp(levels, axis=1, keepdims=True)
    groups = np.minimum((np.concatenate([ranks, widths]) * points).astype(int), points - 1)
    even = groups[:, None] == np.arange(points)[:, None]
    kept = dataclasses.replace(fewer, shares=np.pad(fewer.shares, [(0, 0), (0, 1), (0, 0)]))
    fits = _em(eyes, np.concatenate([even, _split(eyes, fewer)])).joined(kept).best(powers)
    # Neighbouring powers group the eyes alike, so each tries its neighbours' grouping.
    neighbours = np.concatenate([np.roll(fits.shares, way, axis=0) for way in (1, -1)])
    return _em(eyes, neighbours).joined(fits).best(powers)


def _split(eyes: _Eyes, fits: _Fits) -> Floats:
    """The same shares, with the most scattered point's eyes parted in two."""
    levels, weights = eyes.levels(fits.slope)[:, None], fits.shares * eyes.count
    centres = (weights * levels).sum(axis=2) / np.maximum(weights.sum(axis=2), 1e-300)
    offsets = levels - centres[:, :, None]
    rows, widest = np.arange(len(levels)), (weights * offsets**2).sum(axis=2).argmax(axis=1)
    shares, upper = fits.shares.copy(), fits.shares[rows, widest] * (offsets[rows, widest] > 0)
    shares[rows, widest] -= upper
    return np.concatenate([shares, upper[:, None]], axis=1)


def _em(eyes: _Eyes, shares: Floats) -> _Fits:
    """From each start, in runs of one per power. A fit drops out when it stops rising."""
    count = len(shares)
    fits = _Fits(np.full(count, -np.inf), np.zeros(count), np.zeros(count), shares.astype(float))
    rising = np.arange(count)
    for _ in range(MAX_STEPS):
        step = _step(eyes, rising % len(eyes.mean), fits.shares[rising])
        gain = step.log_likelihood - fits.log_likelihood[rising]
        for whole, part in zip(fits.parts(), step.parts(), strict=True):
            whole[rising] = part
        if not len(rising := rising[gain > TOLERANCE]):
            break
    return fits


def _step(eyes: _Eyes, power: Ints, shares: Floats) -> _Fits:
    """Weighted least squares for the values and the rate, then new shares, in log space."""
    count, time, mean = eyes.count, eyes.mean_time, eyes.mean[power]
    visits = np.maximum(shares @ count, 1e-300)
    group_time = shares @ (count * time) / visits
    group_mean = (shares @ (count * mean)[:, :, None])[..., 0] / visits
    products = eyes.products[power] + mean @ (count * time)
    products -= (visits * group_time * group_mean).sum(axis=1)
    slope = products / (eyes.time_squares + count @ time**2 - (visits * group_time**2).sum(axis=1))
    values = group_mean - slope[:, None] * group_time
    within = eyes.squares[power] - 2 * slope * eyes.products[power] + slope**2 * eyes.time_squares
    between = count * (eyes.levels(slope, power)[:, None] - values[:, :, None]) ** 2
    total = within + np.einsum("fke,fke->f", shares, between)
    variance = np.maximum(total / count.sum(), 1e-24)

    joint = between * (-0.5 / variance)[:, None, None]
    joint += np.log(np.maximum(shares.mean(axis=2, keepdims=True), 1e-300))
    top = joint.max(axis=1, keepdims=True)
    joint = np.exp(np.maximum(joint - top, -100))
    mass = joint.sum(axis=1, keepdims=True)
    rest = within / variance + count.sum() * np.log(2 * np.pi * variance)
    height = (top + np.log(mass)).sum(axis=(1, 2)) - rest / 2
    return _Fits(height, slope, np.sqrt(variance), joint / mass)
