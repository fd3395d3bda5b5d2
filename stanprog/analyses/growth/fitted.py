"""The fitted visits: residuals, and the area expected without back-transformation bias."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.analyses.growth.lines import eye_lines
from stanprog.analyses.growth.population import Population
from stanprog.core.arrays import Floats
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort

RESIDUAL_BINS, KNOTS = 128, 400


def fitted_visits(cohorts: Sequence[Cohort], points: Population) -> dict[str, Floats]:
    """`fitted` and `residual` are on the Box-Cox scale. Each imputation has one of `points`."""
    cohort, power = cohorts[0], float(points["lambda"].mean())
    each = [eye_lines(c, points.take([i])).mean[..., 0] for i, c in enumerate(cohorts)]
    level, rate = np.mean(each, axis=0)[:, cohort.eye]
    fitted = level + rate * cohort.years
    residual = boxcox.transform(cohort.outcome, power) - fitted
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
