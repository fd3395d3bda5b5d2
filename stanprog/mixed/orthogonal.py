"""Coordinates in which the log-likelihood of `stan/mixed.stan` is nearly quadratic.

In a balanced cohort the eyes' least-squares lines inform two covariance matrices apart: that
of the difference between fellow eyes, and that of their sum. Each includes the sampling error
of a line, so neither is ever near singular, even where a scale is near zero.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.mixed.variant import Variant, correlation_names, scale_names


@dataclasses.dataclass(frozen=True)
class Orthogonal:
    """`error` is a typical line's sampling covariance, per unit of noise variance.

    `shared` is the share of visits that are on the same day as the fellow eye's.
    """

    variant: Variant
    error: Floats
    shared: float

    def __call__(self, stan: dict[str, Floats]) -> Floats:
        levels = self.variant.levels
        names = [
            n for f in (scale_names, correlation_names) for both in levels.items() for n in f(*both)
        ]
        named = dict(zip(names, [*stan["scales"].T, *stan["correlations"].T], strict=True))
        noise, share = stan["noise_scale"][:, None], stan["same_day_share"]
        excess = self.shared * share.sum(axis=1)[:, None, None]
        between, columns = 0, []
        factors = self.variant.factors(named)
        for factor, own, times, sign in zip(
            factors, levels.values(), (1, 2), (-1, 1), strict=False
        ):
            between = between + times * factor @ factor.swapaxes(1, 2)
            root = np.linalg.cholesky(
                between + self.error * noise[..., None] ** 2 * (1 + sign * excess)
            )
            diagonal = np.einsum("kii->ki", root)[:, : len(own)]
            rows, earlier = np.tril_indices(len(own), -1)
            columns += [np.log(diagonal), root[:, rows, earlier] / diagonal[:, earlier]]
        columns += [
            np.log(noise) + np.log1p(-(share**2)).sum(axis=1, keepdims=True) * self.shared / 4
        ]
        columns += [np.arctanh(share), stan["tail_df"] ** -0.5, stan["noise_df"] ** -0.5]
        return np.column_stack([*columns, stan["skew"]])
