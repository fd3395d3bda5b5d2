"""An eye's prior from its structural line: the paper's rule, and the calibrated one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from stanprog.analyses.structure.lines import Lines
from stanprog.analyses.structure.posterior import LIMITS, Prior
from stanprog.core.arrays import Floats

# The paper's c0 and d0.
VAGUE = 0.001
# Fewer eyes than this say too little about the cohort's noise or mismatch.
MIN_CALIBRATION_EYES = 5


@dataclasses.dataclass(frozen=True)
class Noise:
    """How noise varies between eyes: 1/σ² ~ Gamma(df/2, rate df·variance/2)."""

    df: float
    variance: float

    @classmethod
    def of(cls, lines: Lines) -> Noise:
        """By maximum likelihood. The cohort never counts for more visits than it has eyes."""
        noisy = lines[~lines.collinear]
        pooled = float(noisy.squares.sum() / noisy.df.sum()) if len(noisy) else VAGUE
        if len(lines) < MIN_CALIBRATION_EYES:
            return cls(VAGUE, pooled)
        if len(noisy) < MIN_CALIBRATION_EYES:
            return cls(2.0, pooled)
        typical = float(np.median(noisy.squares / noisy.df))
        limits = [(np.log(2), np.log(min(len(noisy), 200))), (-20, 20)]
        best = optimize.minimize(
            _noise_loss, [np.log(4), 0], (noisy.df, noisy.squares / typical), "L-BFGS-B",
            jac=True, bounds=limits, options={"gtol": 1e-7, "ftol": 1e-12},
        )  # fmt: skip
        return cls(float(np.exp(best.x[0])), typical * float(np.exp(best.x[1])))

    def slope_variance(self, lines: Lines) -> Floats:
        """The expected squared error of each slope, its eye's noise shrunk to the cohort's."""
        return self._squares(lines) / (lines.df + self.df - 2) / lines.spread

    def slope_variances(self, lines: Lines) -> tuple[Floats, Floats]:
        """The posterior of that squared error: weights and values, (nodes, lines), rising."""
        df = lines.df + self.df
        u = np.linspace(-3, 6, 12)[:, None] / np.sqrt(df / 2)
        weights = special.softmax(-df / 2 * (u + np.exp(-u)), axis=0)
        return weights, np.exp(u) * self._squares(lines) / df / lines.spread

    def _squares(self, lines: Lines) -> Floats:
        return lines.mended(self.variance).squares + self.df * self.variance


def _noise_loss(logs: Floats, own_df: Floats, squares: Floats) -> tuple[float, Floats]:
    """Minus the mean marginal log-likelihood of log df and log variance, and its gradient."""
    df, rate = np.exp(logs[0]), np.exp(logs.sum())
    shape, log_total = (df + own_df) / 2, np.log(rate + squares)
    value = df / 2 * np.log(rate) - special.gammaln(df / 2)
    value += np.mean(special.gammaln(shape) - shape * log_total)
    by_rate = df / 2 - np.mean(shape * rate / (rate + squares))
    by_shape = np.log(rate) - special.digamma(df / 2) + np.mean(special.digamma(shape) - log_total)
    return -value, -np.array([df / 2 * by_shape + by_rate, by_rate])


@dataclasses.dataclass(frozen=True)
class Mismatch:
    """True functional slope less scaled structural slope: its mean, and its SD between eyes."""

    offset: float = 0.0
    offset_se: float = 0.0
    sd: float = 0.0
    sd_lower: float = 0.0
    sd_upper: float = 0.0

    @classmethod
    def of(cls, gaps: Floats, weights: Floats, variances: Floats) -> Mismatch:
        """`gaps` ~ N(offset, sd² + v), where v takes an eye's `variances` with its `weights`.

        sd² is its posterior mean, under a flat prior on the SD. The likelihood's maximum is
        often exactly 0 on short series, which would claim more than they can show.
        """
        expected = (weights * variances).sum(axis=0)

        def offset(sd: float) -> tuple[float, float]:
            precision = 1 / (sd**2 + expected)
            return float(precision @ gaps / precision.sum()), float(precision.sum() ** -0.5)

        def log_likelihood(sd: float) -> float:
            (centre, error), precision = offset(sd), 1 / (sd**2 + variances)
            exponent = -0.5 * (gaps - centre) ** 2 * precision
            # The last node's exponent is the greatest, so an outlier cannot underflow them all.
            terms = weights * np.sqrt(precision) * np.exp(exponent - exponent[-1])
            return np.sum(np.log(terms.sum(axis=0)) + exponent[-1]) + np.log(error)

        reach = (1.2 + 20 / len(gaps)) * float(np.sqrt(gaps.var() + expected.mean()))
        grid, density = _tabulate(log_likelihood, 0.0, reach)
        sd = float(np.sqrt(np.trapezoid(density * grid**2) / np.trapezoid(density)))
        mass = np.append(0, np.cumsum(density[1:] + density[:-1]))
        return cls(*offset(sd), sd, *np.interp(LIMITS, mass / mass[-1], grid).tolist())


def _tabulate(
    log_density: Callable[[float], float], low: float, high: float
) -> tuple[Floats, Floats]:
    """A grid that zooms in until the mass fills it, and the density there, up to a factor."""
    for _ in range(20):
        grid = np.linspace(low, high, 21)
        logs = np.array([log_density(x) for x in grid])
        first, last = np.flatnonzero(logs > logs.max() - 8)[[0, -1]]
        if last - first > 7:
            break
        low, high = grid[max(first - 1, 0)], grid[min(last + 1, len(grid) - 1)]
    return grid, np.exp(logs - logs.max())


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What a cohort says about one of its eyes. `rule` is calibrated, paper or none.

    Structural lines are in the outcome's units throughout.
    """

    rule: str
    field_noise: Noise
    structure_noise: Noise
    mismatch: Mismatch

    @classmethod
    def of(cls, rule: str, field: Lines, structure: Lines) -> Calibration:
        field_noise, structure_noise = Noise.of(field), Noise.of(structure)
        mismatch = Mismatch()
        if rule == "calibrated":
            weights, variances = field_noise.slope_variances(field)
            variances += structure_noise.slope_variance(structure)
            mismatch = Mismatch.of(field.slope - structure.slope, weights, variances)
        return cls(rule, field_noise, structure_noise, mismatch)

    def prior(self, field: Lines, structure: Lines) -> Prior:
        noise, mismatch, ones = self.field_noise, self.mismatch, np.ones(len(field))
        if self.rule == "paper":
            mended = structure.mended(self.structure_noise.variance)
            error = np.sqrt(mended.squares / mended.df / mended.spread)
            return Prior(structure.slope, error, VAGUE * ones, VAGUE * ones)
        # A collinear series gets the cohort's residuals, as in `Lines.mended`.
        d0 = noise.variance * (noise.df + field.collinear * field.df)
        if self.rule == "none":
            return Prior(0 * ones, np.inf * ones, noise.df * ones, d0)
        variance = self.structure_noise.slope_variance(structure)
        variance += mismatch.sd**2 + mismatch.offset_se**2
        return Prior(structure.slope + mismatch.offset, np.sqrt(variance), noise.df * ones, d0)

    def figures(self) -> dict[str, float]:
        return {
            "mismatch_sd": self.mismatch.sd,
            "mismatch_sd_lower": self.mismatch.sd_lower,
            "mismatch_sd_upper": self.mismatch.sd_upper,
            "offset": self.mismatch.offset,
            "offset_se": self.mismatch.offset_se,
            "field_noise": self.field_noise.variance**0.5,
            "field_noise_df": self.field_noise.df,
            "structure_noise": self.structure_noise.variance**0.5,
            "structure_noise_df": self.structure_noise.df,
        }
