"""The Box-Cox power of the default model, from the scatter of each eye about its own line.

The model's likelihood is that of the eyes' least-squares lines times that of their residuals. The
first factor rewards any λ that makes levels and rates look normal, so skewed ones bias it. The
second asks only that growth be straight and noise even, and λ is estimated from it alone. Its
Jacobian counts each visit by one less its leverage, as restricted maximum likelihood does.

Large and small lesions have great leverage on λ, so under normal noise one wrong digit could move
it by several standard errors. Each patient's likelihood is therefore a mixture: either all is well,
or their most extreme visit is a gross error. That component is measured in units of the noise, so
it favours no λ.

Where noise is even on one scale and growth is straight on another, that likelihood peaks between
the two. But onsets and forecasts extend the lines, so they need the straight one. If growth still
curves at the most likely λ, the λ that removes the curvature takes its place.
"""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.growth.options import HIGHEST_LAMBDA, LOWEST_LAMBDA, GrowthOptions
from stanprog.core.arrays import Floats, Z
from stanprog.core.errors import InputError
from stanprog.engine.cache import cached
from stanprog.engine.fanout import spread
from stanprog.mixed import boxcox
from stanprog.mixed.program import MAX_DF
from stanprog.mixed.residuals import residual_likelihood, shrunk_variances
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares, within_eyes

STEP = 0.02
# A standard error beyond this leaves every usual scale plausible.
MOST_SD = 1.0
# A gross error's prior chance, and its SD in units of the noise. Together they make a residual
# beyond about 3.4 SDs more likely an error than not.
GROSS_CHANCE, GROSS_SD = 0.1, 30.0
# The level of the two-sided test for curvature.
SIGNIFICANCE = 0.01


@dataclasses.dataclass(frozen=True)
class PowerEstimate:
    """λ is taken as normal. An `sd` of 0 fixes it.

    `overruled` is the most likely λ, where growth curved on that scale.
    """

    estimate: float
    sd: float = 0.0
    overruled: float | None = None

    @classmethod
    def of(cls, estimate: float, variance: float, df: float) -> "PowerEstimate":
        """The SD is widened to give the 95% interval of Student's t on `df`."""
        return cls(float(estimate), float(np.sqrt(variance) * special.stdtrit(df, 0.975) / Z))

    @property
    def limits(self) -> tuple[float, float]:
        return self.estimate - Z * self.sd, self.estimate + Z * self.sd

    def spaced(self, count: int) -> Floats:
        """Equally likely values, with exactly this mean and SD."""
        normal = special.ndtri((np.arange(count) + 0.5) / count)
        return self.estimate + self.sd * normal / (normal.std() or 1)


class ResidualLikelihood:
    """Of a cohort of areas. Its noise has a scale and, if it varies, degrees of freedom."""

    def __init__(self, cohort: Cohort, variant: Variant, gross: float = GROSS_CHANCE) -> None:
        self.cohort, self.varying, lines = cohort, variant.varying, least_squares(cohort)
        self.log_unit = np.log(cohort.outcome).mean()
        cluster = cohort.patient if variant.nested else np.arange(cohort.eyes)
        first = np.unique(cluster, return_index=True)[1]
        self.patient, self.starts = cohort.patient[first], cohort.starts[first]
        self.df, self.freedom = np.add.reduceat(np.maximum(lines.df, 0), first), 1 - lines.leverage
        logs = self.freedom * (np.log(cohort.outcome) - self.log_unit)
        self.log_area = np.add.reduceat(logs, self.starts)
        self.fixed = within_eyes(cohort, variant.design.fixed(cohort)).T
        self.patient_df = max(int(np.count_nonzero(np.bincount(self.patient, self.df))) - 1, 1)
        self.prior = np.array([[1 - gross], [gross / GROSS_SD]])

    def __call__(self, power: float) -> Floats:
        """Each patient's log-likelihood, with the noise at its best for this power."""
        from scipy import optimize

        squares, df = self._squares(power), np.tile(self.df, 2)

        def mixture(point: Floats) -> tuple[Floats, Floats]:
            logs, scores = residual_likelihood(squares.ravel(), df, point)
            clean, gross = logs = logs.reshape(2, -1)
            top = np.maximum(clean, gross)
            parts = self.prior * np.exp(logs - top)
            total = parts.sum(axis=0)
            return top + np.log(total), (parts / total).ravel() @ scores

        def objective(point: Floats) -> tuple[float, Floats]:
            log_densities, gradient = mixture(point)
            return -log_densities.sum() / self.df.sum(), -gradient / self.df.sum()

        pooled, size = np.log(squares[0].sum() / self.df.sum()) / 2, 1 + self.varying
        bounds = [(pooled - 15, pooled + 2), (0, np.log(MAX_DF))][:size]
        best = optimize.minimize(objective, [pooled, 2][:size], jac=True, bounds=bounds, tol=1e-9)
        jacobian = (power - 1) * self.log_area - self.df * self.log_unit
        return np.bincount(self.patient, mixture(best.x)[0] + jacobian)

    def curvature_scores(self, power: float) -> Floats:
        """Each patient's score for curvature. Its mean is 0 where growth is straight.

        It is the residuals' product with the transformation's derivative in λ at the fitted areas,
        the constructed variable of Andrews's test. Dividing by the patient's own variance allows
        for uneven noise, and takes a gross error's weight away.
        """
        areas, left = self._residuals(power)
        fitted = boxcox.inverse(boxcox.transform(areas, power) - left, power)
        fitted = np.clip(fitted, areas.min() / 2, areas.max() * 2)
        change = boxcox.transform(fitted, power + STEP) - boxcox.transform(fitted, power - STEP)
        (constructed,) = within_eyes(self.cohort, change[:, None])
        products, squares = (np.add.reduceat(left * x, self.starts) for x in (constructed, left))
        return np.bincount(self.patient, products / shrunk_variances(squares, self.df))

    def _residuals(self, power: float) -> tuple[Floats, Floats]:
        """The areas over their geometric mean, and their residuals on this power's scale."""
        areas = self.cohort.outcome / np.exp(self.log_unit)
        (left,) = within_eyes(self.cohort, boxcox.transform(areas, power)[:, None])
        return areas, left - self.fixed @ np.linalg.lstsq(self.fixed, left, rcond=1e-9)[0]

    def _squares(self, power: float) -> Floats:
        """Each cluster's residual sum of squares: as it is, and given a gross error.

        Leaving a visit out lowers the sum by its squared residual over one less its leverage.
        """
        left = self._residuals(power)[1]
        whole = np.add.reduceat(left**2, self.starts)
        extreme = np.maximum.reduceat(left**2 / np.maximum(self.freedom, 1e-9), self.starts)
        return np.array([whole, whole - extreme * (1 - GROSS_SD**-2)])


def estimate_power(cohort: Cohort, variant: Variant) -> PowerEstimate:
    def compute() -> dict[str, Any]:
        likelihood = ResidualLikelihood(cohort, variant)
        likely, influences = _most_likely(likelihood)
        return vars(_straightening(likelihood, likely.estimate, influences) or likely)

    return PowerEstimate(**cached("growth-power", [cohort, variant], compute)[0])


def _most_likely(likelihood: ResidualLikelihood) -> tuple[PowerEstimate, Floats]:
    """With the patients' influences. The variance is the model's, or the sandwich's if larger."""
    from scipy import optimize

    best = optimize.minimize_scalar(
        lambda power: -likelihood(power).sum(),
        bounds=(LOWEST_LAMBDA, HIGHEST_LAMBDA),
        options={"xatol": 1e-4},
    ).x.round(4)
    below, at, above = (likelihood(best + step) for step in (-STEP, 0, STEP))
    information = max(float((2 * at - below - above).sum()) / STEP**2, 1e-12)
    scores = (above - below) / (2 * STEP)
    scatter = float(scores @ scores) * (1 + 1 / likelihood.patient_df)
    variance = max(information, scatter) / information**2
    return PowerEstimate.of(best, variance, likelihood.patient_df), scores / information


def _straightening(
    likelihood: ResidualLikelihood, likely: float, influences: Floats
) -> PowerEstimate | None:
    """The nearest λ without curvature. None if growth is straight at `likely`, or at no λ.

    `likely` was fitted to the same residuals, so the test takes its `influences` out of the scores.
    """
    from scipy import optimize

    def total(power: float) -> float:
        return float(likelihood.curvature_scores(power).sum())

    def gradients(power: float) -> Floats:
        above, below = (likelihood.curvature_scores(power + step) for step in (STEP, -STEP))
        return (above - below) / (2 * STEP)

    scores = likelihood.curvature_scores(likely)
    error = np.linalg.norm(scores + gradients(likely).sum() * influences)
    if not abs(scores.sum()) > -special.stdtrit(likelihood.patient_df, SIGNIFICANCE / 2) * error:
        return None
    # A positive score means that growth curves upwards, which a lower power corrects.
    way = -np.sign(scores.sum())
    ends = np.arange(likely, HIGHEST_LAMBDA if way > 0 else LOWEST_LAMBDA, way / 4)
    beyond = next((end for end in ends if way * total(end) > 0), None)
    if beyond is None:
        return None
    best = round(optimize.brentq(total, beyond - way / 4, beyond, xtol=1e-5), 4)
    # A few fast or small lesions hold most of the information. So the variance is the one-step
    # jackknife's (HC3), and its degrees of freedom are the effective number of patients.
    information = gradients(best)
    leverage = information / information.sum()
    moves = likelihood.curvature_scores(best) / information.sum() / np.maximum(1 - leverage, 0.5)
    found = PowerEstimate.of(best, moves @ moves, max(1 / (leverage @ leverage), 1))
    return dataclasses.replace(found, overruled=likely) if found.sd < MOST_SD else None


def require_known(power: PowerEstimate) -> None:
    if not (power.sd < MOST_SD and abs(power.estimate) < HIGHEST_LAMBDA - STEP):
        raise InputError(
            "These areas do not say which Box-Cox power suits them. Fix it with --lambda: 0.5 is "
            "usual for atrophy that grows, and 0 for areas that shrink."
        )


def profile(
    cohort: Cohort, variant: Variant, best: PowerEstimate, options: GrowthOptions
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table of lambda_profile.csv, and its part of the summary."""
    shown = [best.estimate] if best.overruled is None else [best.estimate, best.overruled]
    places = grid_places(options, [(power, best.sd) for power in shown])
    powers = (np.array(places) * options.lambda_step).round(10)

    def compute() -> dict[str, Any]:
        total = partial(_total, ResidualLikelihood(cohort, variant))
        return {"totals": np.array(spread(total, powers))}

    totals = cached("growth-profile", [cohort, variant, powers], compute)[0]["totals"]
    parameters = 1 + variant.varying + len(variant.design.fixed_names)
    table = {"lambda": powers, "log_likelihood": totals, "aic": 2 * (parameters - totals)}
    figures = dict(zip(("best", "lower", "upper"), (best.estimate, *best.limits), strict=True))
    more = {"widened": places != grid_places(options, []), "overruled": best.overruled}
    return pd.DataFrame(table | {"converged": np.isfinite(totals)}), figures | more


def _total(likelihood: ResidualLikelihood, power: float) -> float:
    return float(likelihood(power).sum())


def grid_places(options: GrowthOptions, estimates: Sequence[tuple[float, float]]) -> range:
    """The user's grid in steps, widened until each estimate lies three of its SDs inside."""
    ends, step = options.lambda_grid, options.lambda_step
    low, high = math.floor(ends[0] / step + 1e-6), math.ceil(ends[1] / step - 1e-6)
    for power, sd in estimates:
        limits = np.clip(power + np.array([-1, 1]) * (3 * sd + step), LOWEST_LAMBDA, HIGHEST_LAMBDA)
        low, high = min(low, math.floor(limits[0] / step)), max(high, math.ceil(limits[1] / step))
    return range(low, high + 1)
