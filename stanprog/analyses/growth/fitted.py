"""Fitted and held-out visits: residuals, and the area expected without back-transformation bias."""

import numpy as np
import pandas as pd

from stanprog.analyses.growth.eyes import Question, score
from stanprog.analyses.growth.samples import EyeModel
from stanprog.core.arrays import Flags, Floats
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort

RESIDUAL_BINS, KNOTS = 128, 400
# The paper holds out the last visit of eyes that have more than this many.
HELD_OUT_BEYOND = 3


def fitted_columns(area: Floats, fitted: Floats, power: float) -> dict[str, Floats]:
    """`fitted` and `residual` are on the Box-Cox scale."""
    residual = boxcox.transform(area, power) - fitted
    return {"fitted": fitted, "residual": residual, "expected": expected(fitted, residual, power)}


def expected(fitted: Floats, residuals: Floats, power: float) -> Floats:
    """The mean of f⁻¹(fitted + residual) over the residuals; for a negative power, the median.

    The paper samples 10,000 residuals. Here all count, through the means of equal bins.
    """
    if power < 0:
        return boxcox.inverse(fitted + np.median(residuals), power)
    bins = min(RESIDUAL_BINS, len(residuals))
    edges = np.linspace(0, len(residuals), bins + 1).astype(int)
    sizes = np.diff(edges)
    means = np.add.reduceat(np.sort(residuals), edges[:-1]) / sizes
    knots = np.linspace(fitted.min(), fitted.max(), KNOTS)
    smeared = np.average(boxcox.inverse(knots[:, None] + means, power), axis=1, weights=sizes)
    return np.interp(fitted, knots, smeared)


def root_mean_square(errors: Floats | pd.Series) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def last_visits(cohort: Cohort) -> Flags:
    return (np.diff(cohort.eye, append=-1) != 0) & (cohort.order >= HELD_OUT_BEYOND)


def forecast_held_out(model: EyeModel, cohort: Cohort, held: Flags) -> pd.DataFrame:
    """`naive` is the fitted line transformed back, and `line` each visit's place in the cohort."""
    future = cohort.only_visits(held)
    eyes, forecast = score(model, [cohort.only_visits(~held)], Question(future=future))
    level, rate = eyes[["intercept", "rate"]].to_numpy()[future.eye].T
    return forecast.loc[:, :"median"].assign(
        naive=boxcox.inverse(level + rate * future.years, model.power),
        area=future.outcome,
        line=np.flatnonzero(held),
    )


def holdout_figures(held: pd.DataFrame) -> dict[str, float]:
    area = held["area"]
    return {
        "eyes": len(held),
        "rmse": root_mean_square(held["predicted"] - area),
        "bias": (held["predicted"] - area).mean(),
        "naive_bias": (held["naive"] - area).mean(),
        "coverage": area.between(held["lower"], held["upper"]).mean(),
    }
