"""The true rates' distribution: the `sech` family of `rates`, with each eye on its own."""

import dataclasses

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.distribution.secant import Secant
from stanprog.core.arrays import Flags, Floats
from stanprog.core.bundle import Bundle
from stanprog.engine.cache import cached
from stanprog.mixed.estimate import Estimate, estimate
from stanprog.mixed.prepare import Prepared
from stanprog.mixed.program import SKEW_LIMITS, Program
from stanprog.mixed.sech import published_form
from stanprog.visits.cohort import Cohort

# The squared coefficient of variation of the eyes' noise variances, up to which one noise
# serves for all. Their noise SDs then differ by about 14%.
ALIKE = 0.08
LEAST_TO_JUDGE = 100
ERROR_QUANTILES = 200
MEANINGFUL = ("slope", "eye_slope_scale", "shape", "noise_scale", "noise_df")
LEVEL_SDS = 5
# Holds the correlation of level and slope within 0.02 of 0.
UNCORRELATED = "correlation=10000"
# In posterior SDs, for the slope of an eye's log-likelihood.
STEP = 0.25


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
    def table(self) -> pd.DataFrame:
        """The model's parameters, less those of the stand-in levels."""
        return self.fit.table[self.fit.table["parameter"].isin(MEANINGFUL)]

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
    cohort = without_levels(prepared.cohort.only_eyes(members))
    options = dataclasses.replace(prepared.options, prior=(*prepared.options.prior, UNCORRELATED))
    varying = noise == "varying" or (noise == "auto" and not noise_is_alike(cohort))
    variant = dataclasses.replace(prepared.variant("sech"), varying=varying)
    fit = estimate(cohort, variant, options)
    assert fit.draws is not None
    free = _unbounded(fit.draws)
    program = Program(cohort, variant, options.priors())
    widened = _widened(free, _fellow_covariance(fit.draws, program))
    mean, log_sd, logit = np.moveaxis(widened, -1, 0)
    draws = Secant(*published_form(mean, np.exp(log_sd), special.expit(logit), variant.direction))
    errors = slope_errors(cohort, fit.values["noise_scale"], fit.values.get("noise_df"))
    return Deconvolved(fit, draws, errors, float(mean.std() / free[..., 0].std()))


def without_levels(cohort: Cohort) -> Cohort:
    """The same slopes and residuals, about levels that say nothing.

    The model lets the skewed variable drive the level too. Where levels are skewed, as in
    any glaucoma clinic, it then fits them and not the slopes. So each eye is centred in
    time and outcome, and set far above or below 0 in turn. At one SD from their mean, those
    levels have no pull on an eye's noise either.
    """

    def centred(values: Floats) -> Floats:
        return values - (cohort.total(values) / cohort.reduced.visits)[cohort.eye]

    change = centred(cohort.outcome)
    level = LEVEL_SDS * change.std() * (-1) ** cohort.eye
    return dataclasses.replace(cohort, years=centred(cohort.years), outcome=level + change)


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
    # The estimate is skewed: in simulations, 95% confidence takes 2 errors and not 1.645.
    return bool(ratio - 1 + 2 * error < ALIKE)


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


def _fellow_covariance(draws: dict[str, Floats], program: Program) -> Floats:
    """What the likeness of fellow eyes adds to the covariance of the three parameters.

    An eye's influence on an estimate is the posterior covariance of the parameter with the
    eye's log-likelihood, which is that log-likelihood's slope along the parameter's
    regression line. The model has the influences' squares; it lacks fellows' products.
    """
    fellow = program.cohort.fellow
    if (fellow < 0).all():
        return np.zeros((3, 3))
    free = _unbounded(draws).reshape(-1, 3)
    sd = free.std(axis=0)
    tilts = np.column_stack([np.zeros(len(free)), STEP * (free - free.mean(axis=0)) / sd])
    points = {name: values.ravel() @ (1 + tilts) / len(free) for name, values in draws.items()}

    def compute() -> Bundle:
        at_mean, *moved = program.log_likelihoods(points)
        influence = (moved - at_mean) * sd[:, None] / STEP * (fellow >= 0)
        return {"covariance": influence @ influence[:, fellow].T}

    ingredients = [program.cohort, program.variant, points, sd]
    return cached("fellows", ingredients, compute)[0]["covariance"]


def _widened(draws: Floats, extra: Floats) -> Floats:
    """Stretch the draws about their mean to add the covariance `extra`. Nothing narrows."""
    flat = draws.reshape(-1, 3)
    factor = np.linalg.cholesky(np.cov(flat.T))
    whiten = np.linalg.inv(factor)
    added, axes = np.linalg.eigh(whiten @ extra @ whiten.T)
    stretch = factor @ (axes * np.sqrt(1 + np.maximum(added, 0))) @ axes.T @ whiten
    return flat.mean(axis=0) + (draws - flat.mean(axis=0)) @ stretch.T
