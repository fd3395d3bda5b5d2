"""Coordinates in which the log-likelihood of `stan/rates.stan` is nearly quadratic.

In a balanced cohort the eyes' least-squares lines inform two covariance matrices apart: that
of the difference between fellow eyes, and that of their sum. Each includes the sampling error
of a line, so neither is ever near singular, even where a scale is near zero.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.visits.cohort import Cohort


@dataclasses.dataclass(frozen=True)
class Orthogonal:
    """`error` is a typical line's sampling covariance (11, 12, 22) per unit of noise variance."""

    error: Floats

    @classmethod
    def of(cls, cohort: Cohort) -> Orthogonal:
        r11, r12, r22 = cohort.reduced.design.T
        a, b, c = np.mean([r11**2, r11 * r12, r12**2 + r22**2], axis=1)
        return cls(np.array([[c], [-b], [a]]) / (a * c - b * b))

    def __call__(self, stan: dict[str, Floats]) -> Floats:
        s0, s1, rho = (stan[name].T for name in ("intercept_scale", "slope_scale", "correlation"))
        total, columns = self.error * stan["noise_scale"] ** 2, []
        for level, times in zip(range(len(s0)), (1, 2), strict=False):
            total = total + times * np.array([s0**2, s0 * s1 * rho, s1**2])[:, level]
            lean = total[1] / total[0]
            columns += [np.log(total[0]), lean, np.log(total[2] - lean * total[1])]
        columns += [np.log(stan["noise_scale"]), stan["tail_df"] ** -0.5, stan["noise_df"] ** -0.5]
        return np.column_stack([*columns, stan["skew"]])
