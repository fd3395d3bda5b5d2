"""An eye's prior from its structural line: the paper's rule, or none."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import optimize, special

from stanprog.analyses.structure.lines import LineStatistics
from stanprog.analyses.structure.posterior import Prior
from stanprog.core.arrays import Floats

# The paper's c0 and d0.
VAGUE = 0.001
# Fewer eyes than this say too little about the cohort's noise.
MIN_NOISE_EYES = 5


@dataclasses.dataclass(frozen=True)
class Noise:
    """How noise varies between eyes: 1/σ² ~ Gamma(df/2, rate df·variance/2)."""

    df: float
    variance: float

    @classmethod
    def of(cls, lines: LineStatistics) -> Noise:
        """By maximum likelihood. The cohort never counts for more visits than it has eyes."""
        noisy = lines[~lines.collinear]
        pooled = float(noisy.rss.sum() / noisy.df.sum()) if len(noisy) else VAGUE
        if len(lines) < MIN_NOISE_EYES:
            return cls(VAGUE, pooled)
        if len(noisy) < MIN_NOISE_EYES:
            return cls(2.0, pooled)
        typical = float(np.median(noisy.rss / noisy.df))
        limits = [(np.log(2), np.log(min(len(noisy), 200))), (-20, 20)]
        best = optimize.minimize(
            _noise_loss, [np.log(4), 0], (noisy.df, noisy.rss / typical), "L-BFGS-B",
            jac=True, bounds=limits, options={"gtol": 1e-7, "ftol": 1e-12},
        )  # fmt: skip
        return cls(float(np.exp(best.x[0])), typical * float(np.exp(best.x[1])))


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
class PriorRule:
    """`rule` is paper or none. Structural lines are in the outcome's units throughout."""

    rule: str
    field_noise: Noise
    structure_noise: Noise

    @classmethod
    def of(cls, rule: str, field: LineStatistics, structure: LineStatistics) -> PriorRule:
        return cls(rule, Noise.of(field), Noise.of(structure))

    def prior(self, field: LineStatistics, structure: LineStatistics) -> Prior:
        noise, ones = self.field_noise, np.ones(len(field))
        if self.rule == "paper":
            imputed = structure.imputed(self.structure_noise.variance)
            error = np.sqrt(imputed.rss / imputed.df / imputed.sxx)
            return Prior(structure.slope, error, VAGUE * ones, VAGUE * ones)
        # A collinear series gets the cohort's residuals, as in `LineStatistics.imputed`.
        d0 = noise.variance * (noise.df + field.collinear * field.df)
        return Prior(0 * ones, np.inf * ones, noise.df * ones, d0)

    def figures(self) -> dict[str, float]:
        """The paper takes structure and function to change alike."""
        alike = ("mismatch_sd", "mismatch_sd_lower", "mismatch_sd_upper", "offset", "offset_se")
        return dict.fromkeys(alike, 0.0) | {
            "field_noise": self.field_noise.variance**0.5,
            "field_noise_df": self.field_noise.df,
            "structure_noise": self.structure_noise.variance**0.5,
            "structure_noise_df": self.structure_noise.df,
        }
