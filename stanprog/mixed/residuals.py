"""The likelihood of the scatter about the eyes' own lines, which depends on the noise alone."""

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints

# In `shrunk_variances`, the cohort's noise counts as this many of a cluster's own residuals.
PRIOR_DF = 4


def residual_likelihood(squares: Floats, df: Ints, point: Floats) -> tuple[Floats, Floats]:
    """The log density of each set of `df` residual contrasts with this sum of `squares`, and its
    gradient in `point`, as (sets, parameters).

    `point` is the log of the noise's scale and, if the noise varies, of its degrees of freedom κ.
    The contrasts are then multivariate Student, and squares / (df scale²) follows F(df, κ).
    """
    variance = np.exp(2 * point[0])
    if len(point) == 1:
        ratio = squares / variance
        return -(df * np.log(2 * np.pi * variance) + ratio) / 2, (ratio - df)[:, None]
    kappa = np.exp(point[1])
    ratio, halves = squares / (kappa * variance), (kappa + np.arange(df.max() + 1)) / 2
    log_ratio, gamma, digamma = np.log1p(ratio), special.gammaln(halves), special.digamma(halves)
    constant = gamma[df] - gamma[0] - df / 2 * np.log(np.pi * kappa * variance)
    by_scale = (kappa + df) * ratio / (1 + ratio) - df
    by_kappa = (by_scale + kappa * (digamma[df] - digamma[0] - log_ratio)) / 2
    return constant - (kappa + df) / 2 * log_ratio, np.column_stack([by_scale, by_kappa])


def shrunk_variances(squares: Floats, df: Ints) -> Floats:
    """Each cluster's noise variance, drawn towards the cohort's median, for use as a weight."""
    noisy = (df > 0) & (squares > 1e-20)
    usual = np.median(squares[noisy] / df[noisy]) if noisy.any() else 1.0
    return (PRIOR_DF * usual + squares) / (PRIOR_DF + df)
