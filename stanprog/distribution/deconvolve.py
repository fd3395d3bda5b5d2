"""The true rates' distribution: the `sech` family of `rates`, with each eye on its own."""

import dataclasses

import numpy as np
from scipy import special

from stanprog.arrays import Flags, Floats
from stanprog.bundle import Bundle
from stanprog.distribution.secant import Secant
from stanprog.engine.cache import cached
from stanprog.rates.assess import KERNEL
from stanprog.rates.cohort import Cohort
from stanprog.rates.comparison import log_likelihoods
from stanprog.rates.estimate import Estimate, estimate
from stanprog.rates.prepare import Prepared
from stanprog.rates.program import SKEW_LIMITS
from stanprog.rates.sech import published_form

# The squared coefficient of variation of the eyes' noise variances, up to which one noise
# serves for all. Their noise SDs then differ by about 14%.
ALIKE = 0.08
LEAST_TO_JUDGE = 100
ERROR_QUANTILES = 200


@dataclasses.dataclass(frozen=True)
class Deconvolved:
    """`draws` are (chain, draw). `errors` are quantiles of the slopes' standard errors.

    `widening` is the factor on the SD of the mean rate that fellow eyes brought.
    """

    fit: Estimate
    draws: Secant
    errors: Floats
    widening: float

    @property
    def at_boundary(self) -> bool:
        """The posterior reaches the most lopsided shape allowed, or no spread at all."""
        assert self.fit.draws is not None
        low, high = SKEW_LIMITS["sech"]
        shape, scale = (
            np.quantile(self.fit.draws[name], [0.025, 0.975])
            for name in ("shape", "eye_slope_scale")
        )
        return bool(shape[0] < low + 0.01 or shape[1] > high - 0.01 or scale[0] < scale[1] / 10)


def deconvolve(prepared: Prepared, members: Flags, noise: str) -> Deconvolved:
    cohort = prepared.cohort.only_eyes(members)
    varying = noise == "varying" or (noise == "auto" and not noise_is_alike(cohort))
    variant = dataclasses.replace(prepared.variant("sech"), varying=varying)
    fit = estimate(cohort, variant, prepared.options)
    assert fit.draws is not None
    free = _unbounded(fit.draws)
    widened = _widened(free, _fellow_covariance(fit, cohort))
    mean, log_sd, logit = np.moveaxis(widened, -1, 0)
    draws = Secant(*published_form(mean, np.exp(log_sd), special.expit(logit), variant.direction))
    errors = slope_errors(cohort, fit.values["noise_scale"], fit.values.get("noise_df"))
    return Deconvolved(fit, draws, errors, float(mean.std() / free[..., 0].std()))


def noise_is_alike(cohort: Cohort) -> bool:
    """Whether the residuals show, with 95% confidence, that the eyes' noise hardly differs.

    An eye's residual sum of squares S, on d degrees of freedom, has E[S] = d E[σ²] and
    E[S²] = d (d + 2) E[σ⁴]. It is independent of the eye's slope.
    """
    df = cohort.reduced.visits - 2
    squares, df = cohort.reduced.squares[df > 0, 0, 0], df[df > 0]
    if len(df) < LEAST_TO_JUDGE:
        return False
    relative = squares / (squares.sum() / df.sum())
    terms = relative**2 / (df + 2)
    ratio = terms.sum() / df.sum()
    error = np.linalg.norm(terms - 2 * ratio * relative + ratio * df) / df.sum()
    return bool(ratio - 1 + 1.645 * error < ALIKE)


def slope_errors(cohort: Cohort, noise_scale: float, noise_df: float | None = None) -> Floats:
    """Quantiles of the least-squares slopes' true standard errors, over eyes and their noise."""
    levels = (np.arange(ERROR_QUANTILES) + 0.5) / ERROR_QUANTILES
    errors = np.quantile(noise_scale / cohort.reduced.design[:, 2], levels)
    if noise_df is None:
        return errors
    weights = special.gammaincinv(noise_df / 2, levels) / (noise_df / 2)
    return np.quantile(errors[:, None] / np.sqrt(weights), levels)


def _unbounded(draws: dict[str, Floats]) -> Floats:
    parts = draws["slope"], np.log(draws["eye_slope_scale"]), special.logit(draws["shape"])
    return np.stack(parts, axis=-1)


def _fellow_covariance(fit: Estimate, cohort: Cohort) -> Floats:
    """What the likeness of fellow eyes adds to the covariance of the three parameters.

    An eye's influence on an estimate is the posterior covariance of the parameter with the
    eye's log-likelihood. The model has the influences' squares; it lacks fellows' products.
    """
    paired = cohort.fellow >= 0
    if not paired.any():
        return np.zeros((3, 3))
    pairs = cohort.only_eyes(paired)

    def compute() -> Bundle:
        found = fit.population.summarise(pairs, log_likelihoods, "Allowing for fellow eyes")
        few = _unbounded(fit.few)
        influence = (few - few.mean(axis=0)).T @ found["log_likelihood"] / len(few)
        return {"covariance": influence @ influence[:, pairs.fellow].T}

    code = [*KERNEL, "distribution/deconvolve.py"]
    return cached("fellows", [pairs, fit.population], code, compute)[0]["covariance"]


def _widened(draws: Floats, extra: Floats) -> Floats:
    """Stretch the draws about their mean to add the covariance `extra`. Nothing narrows."""
    flat = draws.reshape(-1, 3)
    factor = np.linalg.cholesky(np.cov(flat.T))
    whiten = np.linalg.inv(factor)
    added, axes = np.linalg.eigh(whiten @ extra @ whiten.T)
    stretch = factor @ (axes * np.sqrt(1 + np.maximum(added, 0))) @ axes.T @ whiten
    return flat.mean(axis=0) + (draws - flat.mean(axis=0)) @ stretch.T
