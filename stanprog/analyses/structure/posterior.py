"""The exact posterior of an eye's line under a normal prior on its slope.

The intercept's prior is flat and 1/σ² ~ Gamma(c0/2, rate d0/2). Given σ², the slope and any
forecast are normal, so one integral over u = log σ² makes each a mixture of normals. The
integrand is smooth in u even when the slope has two modes, one of them a spike, so the
trapezoid rule converges geometrically.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from stanprog.analyses.structure.lines import LineStatistics
from stanprog.core.arrays import Floats, Ints
from stanprog.mixed.kernel.mixture import NORMAL_DF, Scalar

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


def normal_mixture(weights: Floats, means: Floats, variances: Floats) -> Scalar:
    """Components run along the first axis."""
    return Scalar(weights, means, variances, np.full(weights.shape[1], NORMAL_DF))


@dataclasses.dataclass(frozen=True)
class Student:
    """What the mixture comes to when the slope has no prior."""

    centre: Floats
    scale: Floats
    df: Floats

    def mean(self) -> Floats:
        return self.centre

    def sd(self) -> Floats:
        inflation = np.sqrt(self.df / np.maximum(self.df - 2, 1e-300))
        return np.where(self.df > 2, self.scale * inflation, np.inf)

    def cdf(self, x: Floats) -> Floats:
        return special.stdtr(self.df, (x - self.centre) / self.scale)

    def pdf(self, x: Floats) -> Floats:
        z, df = (x - self.centre) / self.scale, self.df
        constant = self.scale * np.sqrt(df) * special.beta(0.5, df / 2)
        return (1 + z * z / df) ** (-(df + 1) / 2) / constant

    def quantile(self, share: float) -> Floats:
        distinct, which = np.unique(self.df, return_inverse=True)
        return self.centre + self.scale * special.stdtrit(distinct, share)[which]


Distribution = Scalar | Student


def posteriors(
    lines: LineStatistics, prior: Prior, years: Floats
) -> Iterator[tuple[Ints, Distribution, Distribution]]:
    """In chunks: the rows, their slopes, and their future measurements at `years`."""
    offset = years - lines.mean_time
    if np.isinf(prior.sd).all():
        df = lines.df + prior.c0
        noise = np.sqrt((lines.rss + prior.d0) / df)
        leverage = np.sqrt(1 + 1 / lines.count + offset**2 / lines.sxx)
        yield (
            np.arange(len(lines)),
            Student(lines.slope, noise / np.sqrt(lines.sxx), df),
            Student(lines.mean + offset * lines.slope, noise * leverage, df),
        )
        return
    for rows, u in _grids(lines, prior):
        part, ahead = lines[rows], offset[rows]
        slope = _slope_mixture(part, prior[rows], u)
        variances = np.exp(u) * (1 + 1 / part.count) + ahead**2 * slope.squared_scale
        yield rows, slope, normal_mixture(slope.weight, part.mean + ahead * slope.centre, variances)


def _grids(lines: LineStatistics, prior: Prior) -> Iterator[tuple[Ints, Floats]]:
    """Rows that need about as many nodes share a chunk. No row's nodes depend on another's."""
    shape, rate = (lines.df + prior.c0) / 2, (lines.rss + prior.d0) / 2
    conflict = lines.sxx * (lines.slope - prior.mean) ** 2 / 2
    # Every mode lies between the noise that the residuals show and the noise that would explain
    # the conflict with the prior too. Beyond, the integrand falls like a gamma density.
    left, right = DEPTH / (shape + 0.5), DEPTH / shape
    low = np.log(rate / (shape + 0.5)) - np.log1p(left + np.sqrt(2 * left))
    high = np.log((rate + conflict) / shape) + np.minimum(right + 1, right / 2 + np.sqrt(2 * right))
    nodes = 8 * np.ceil(((high - low) * np.sqrt(shape + 0.5) / STEP + 1) / 8).astype(int)
    for count in np.unique(nodes):
        alike = np.flatnonzero(nodes == count)
        for rows in np.array_split(alike, min(len(alike), len(alike) * count // CHUNK_CELLS + 1)):
            yield rows, low[rows] + (high - low)[rows] * np.linspace(0, 1, count)[:, None]


def _slope_mixture(lines: LineStatistics, prior: Prior, u: Floats) -> Scalar:
    noise, gap = np.exp(u), lines.slope - prior.mean
    own, before = noise / lines.sxx, prior.sd**2
    both = own + before
    log_weights = -0.5 * (
        (lines.df + prior.c0) * u + (lines.rss + prior.d0) / noise + np.log(both) + gap**2 / both
    )
    share = before / both
    weights = special.softmax(log_weights, axis=0)
    return normal_mixture(weights, prior.mean + share * gap, share * own)


def summarise(
    lines: LineStatistics, prior: Prior, years: Floats, *, quartiles: bool = False
) -> dict[str, Floats]:
    """Columns for each line's slope, and for a measurement of its eye at `years`."""
    columns: dict[str, Floats] = {}
    for rows, slope, future in posteriors(lines, prior, years):
        part = {
            "slope": slope.mean(),
            "slope_sd": slope.sd(),
            "slope_lower": slope.quantile(LIMITS[0]),
            "slope_upper": slope.quantile(LIMITS[1]),
            "p_progressing": slope.cdf(np.zeros(len(rows))).clip(0, 1),
            "predicted": future.mean(),
            "lower": future.quantile(LIMITS[0]),
            "upper": future.quantile(LIMITS[1]),
        }
        if quartiles:
            part |= {"lower_50": future.quantile(0.25), "upper_50": future.quantile(0.75)}
        for name, values in part.items():
            columns.setdefault(name, np.empty(len(lines)))[rows] = values
    return columns


def least_squares_columns(
    lines: LineStatistics, noise: float | Floats, years: Floats
) -> dict[str, Floats]:
    """The same by least squares. Values that lie exactly on a line take the variance `noise`."""
    plain = summarise(lines.imputed(noise), Prior.flat(len(lines)), years)
    plain["p"] = 1 - plain.pop("p_progressing")
    del plain["slope_sd"]
    return {"ols_intercept": lines.intercept} | {f"ols_{n}": v for n, v in plain.items()}
