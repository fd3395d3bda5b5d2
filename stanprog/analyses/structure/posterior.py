"""The exact posterior of an eye's line under a normal prior on its slope.

The intercept's prior is flat and 1/σ² ~ Gamma(c0/2, rate d0/2). Given σ², the slope and any
forecast are normal, so one integral over u = log σ² makes each a mixture of normals. The
integrand is smooth in u even when the slope has two modes, one of them a spike, so the
trapezoid rule converges geometrically.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from stanprog.analyses.structure.lines import Lines
from stanprog.core.arrays import Floats, Ints

# Nodes are this many widths of the narrowest possible mode apart.
STEP = 0.5
# The grid reaches out until the integrand has fallen by this much on the log scale.
DEPTH = 17.0
CHUNK_CELLS = 30_000
LIMITS = (0.025, 0.975)


@dataclasses.dataclass(frozen=True)
class Prior:
    """One entry per line. An infinite `sd` is no prior on the slope."""

    mean: Floats
    sd: Floats
    c0: Floats
    d0: Floats

    @classmethod
    def flat(cls, count: int, c0: float = 0.0, d0: float = 0.0) -> Prior:
        """With the defaults, the posterior's intervals are those of least squares."""
        return cls(*(np.full(count, value) for value in (0.0, np.inf, c0, d0)))

    @classmethod
    def joined(cls, priors: Sequence[Prior]) -> Prior:
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in priors), strict=True)))

    def __getitem__(self, which: Ints) -> Prior:
        return Prior(*(values[which] for values in vars(self).values()))


@dataclasses.dataclass(frozen=True)
class Mixture:
    """A mixture of normals in each row."""

    weights: Floats
    means: Floats
    sds: Floats

    @property
    def mean(self) -> Floats:
        return np.vecdot(self.weights, self.means)

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.vecdot(self.weights, self.sds**2 + (self.means.T - self.mean).T ** 2))

    def cdf(self, x: Floats) -> Floats:
        return np.vecdot(self.weights, special.ndtr((x[:, None] - self.means) / self.sds))

    def density(self, x: Floats) -> Floats:
        z = (x[:, None] - self.means) / self.sds
        return np.vecdot(self.weights / self.sds, np.exp(-z * z / 2)) / math.sqrt(2 * math.pi)

    def quantile(self, share: float) -> Floats:
        """Newton's method on the normal score, kept inside a bracket that two modes need."""
        target = special.ndtri(share)
        own = self.means + target * self.sds
        low, high, x = own.min(axis=1), own.max(axis=1), np.vecdot(self.weights, own)
        found, active, part = x.copy(), np.arange(len(x)), self
        for attempt in range(100):
            score = special.ndtri(part.cdf(x).clip(1e-15, 1 - 1e-15))
            low, high = np.where(score < target, x, low), np.where(score < target, high, x)
            slope = part.density(x) * math.sqrt(2 * math.pi) * np.exp(score**2 / 2)
            step = x + (target - score) / np.maximum(slope, 1e-200)
            # Convergence is quadratic, so the step after this miss leaves about its square.
            going = np.abs(score - target) > 1e-4
            trusted = (low <= step) & (step <= high) & (attempt < 12)
            found[active] = x = np.where(trusted, step, np.where(going, (low + high) / 2, x))
            if not going.any():
                break
            if not going.all():
                active, low, high, x = active[going], low[going], high[going], x[going]
                part = Mixture(part.weights[going], part.means[going], part.sds[going])
        return found


@dataclasses.dataclass(frozen=True)
class Student:
    """What the mixture comes to when the slope has no prior."""

    mean: Floats
    scale: Floats
    df: Floats

    @property
    def sd(self) -> Floats:
        inflation = np.sqrt(self.df / np.maximum(self.df - 2, 1e-300))
        return np.where(self.df > 2, self.scale * inflation, np.inf)

    def cdf(self, x: Floats) -> Floats:
        return special.stdtr(self.df, (x - self.mean) / self.scale)

    def density(self, x: Floats) -> Floats:
        z, df = (x - self.mean) / self.scale, self.df
        constant = self.scale * np.sqrt(df) * special.beta(0.5, df / 2)
        return (1 + z * z / df) ** (-(df + 1) / 2) / constant

    def quantile(self, share: float) -> Floats:
        distinct, which = np.unique(self.df, return_inverse=True)
        return self.mean + self.scale * special.stdtrit(distinct, share)[which]


Belief = Mixture | Student


def beliefs(lines: Lines, prior: Prior, years: Floats) -> Iterator[tuple[Ints, Belief, Belief]]:
    """In chunks: the rows, their slopes, and their future measurements at `years`."""
    lead = years - lines.mean_time
    if np.isinf(prior.sd).all():
        df = lines.df + prior.c0
        noise = np.sqrt((lines.squares + prior.d0) / df)
        leverage = np.sqrt(1 + 1 / lines.count + lead**2 / lines.spread)
        yield (
            np.arange(len(lines)),
            Student(lines.slope, noise / np.sqrt(lines.spread), df),
            Student(lines.mean + lead * lines.slope, noise * leverage, df),
        )
        return
    for rows, u in _grids(lines, prior):
        part, ahead = lines[rows], lead[rows, None]
        slope = _slope_mixture(part, prior[rows], u)
        noise = np.exp(u) * (1 + 1 / part.count[:, None])
        centres = part.mean[:, None] + ahead * slope.means
        yield (
            rows,
            slope,
            Mixture(slope.weights, centres, np.sqrt(noise + (ahead * slope.sds) ** 2)),
        )


def _grids(lines: Lines, prior: Prior) -> Iterator[tuple[Ints, Floats]]:
    """Rows that need about as many nodes share a chunk. No row's nodes depend on another's."""
    shape, rate = (lines.df + prior.c0) / 2, (lines.squares + prior.d0) / 2
    conflict = lines.spread * (lines.slope - prior.mean) ** 2 / 2
    # Every mode lies between the noise that the residuals show and the noise that would explain
    # the conflict with the prior too. Beyond, the integrand falls like a gamma density.
    left, right = DEPTH / (shape + 0.5), DEPTH / shape
    low = np.log(rate / (shape + 0.5)) - np.log1p(left + np.sqrt(2 * left))
    high = np.log((rate + conflict) / shape) + np.minimum(right + 1, right / 2 + np.sqrt(2 * right))
    nodes = 8 * np.ceil(((high - low) * np.sqrt(shape + 0.5) / STEP + 1) / 8).astype(int)
    for count in np.unique(nodes):
        alike = np.flatnonzero(nodes == count)
        for rows in np.array_split(alike, min(len(alike), len(alike) * count // CHUNK_CELLS + 1)):
            yield rows, low[rows, None] + (high - low)[rows, None] * np.linspace(0, 1, count)


def _slope_mixture(lines: Lines, prior: Prior, u: Floats) -> Mixture:
    noise, gap = np.exp(u), (lines.slope - prior.mean)[:, None]
    own, before = noise / lines.spread[:, None], prior.sd[:, None] ** 2
    both = own + before
    log_weights = -0.5 * (
        (lines.df + prior.c0)[:, None] * u
        + (lines.squares + prior.d0)[:, None] / noise
        + np.log(both)
        + gap**2 / both
    )
    pull = before / both
    means = prior.mean[:, None] + pull * gap
    return Mixture(special.softmax(log_weights, axis=1), means, np.sqrt(pull * own))


def summarise(
    lines: Lines, prior: Prior, years: Floats, *, quartiles: bool = False
) -> dict[str, Floats]:
    """Columns for each line's slope, and for a measurement of its eye at `years`."""
    columns: dict[str, Floats] = {}
    for rows, slope, future in beliefs(lines, prior, years):
        part = {
            "slope": slope.mean,
            "slope_sd": slope.sd,
            "slope_lower": slope.quantile(LIMITS[0]),
            "slope_upper": slope.quantile(LIMITS[1]),
            "p_progressing": slope.cdf(np.zeros(len(rows))).clip(0, 1),
            "predicted": future.mean,
            "lower": future.quantile(LIMITS[0]),
            "upper": future.quantile(LIMITS[1]),
        }
        if quartiles:
            part |= {"lower_50": future.quantile(0.25), "upper_50": future.quantile(0.75)}
        for name, values in part.items():
            columns.setdefault(name, np.empty(len(lines)))[rows] = values
    return columns
