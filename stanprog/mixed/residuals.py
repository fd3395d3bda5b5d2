"""The likelihood of the scatter about the eyes' own lines, which depends on the noise alone."""

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints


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
