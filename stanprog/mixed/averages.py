"""Averages over the eyes' true slopes, with intervals that allow for the sampling of patients.

A patient moves an average twice: directly, through their own eyes, and through the population
parameters that score every eye. The second part is the posterior covariance of the average with
the patient's log-likelihood, as in the infinitesimal jackknife of Giordano and Broderick. The
squares of these influences sum to a sandwich variance, which does not need the model to be right.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints, Z


@dataclasses.dataclass(frozen=True)
class Average:
    """`direct` and `indirect` are each patient's influences. `by_draw` is centred."""

    estimate: float
    direct: Floats
    indirect: Floats
    by_draw: Floats

    @classmethod
    def of(cls, values: Floats, by_draw: Floats, patient: Ints, log_likelihood: Floats) -> Average:
        """`values` are the eyes' posterior means, and `by_draw` their mean under each draw.

        `log_likelihood` is (draws, patients).
        """
        estimate, by_draw = float(values.mean()), by_draw - by_draw.mean()
        direct = np.bincount(patient, values - estimate, log_likelihood.shape[1]) / len(values)
        indirect = by_draw @ log_likelihood / len(by_draw)
        return cls(estimate, direct, indirect - indirect.mean(), by_draw)

    @classmethod
    def of_draws(cls, by_draw: Floats, patients: int) -> Average:
        """A function of the population alone, whose posterior is taken as it is."""
        return cls(
            float(by_draw.mean()), np.zeros(patients), np.zeros(patients), by_draw - by_draw.mean()
        )

    def __add__(self, other: Average) -> Average:
        return Average(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __mul__(self, factor: float) -> Average:
        return Average(*(factor * part for part in vars(self).values()))

    def __sub__(self, other: Average) -> Average:
        return self + other * -1

    @property
    def sd(self) -> float:
        """Posterior doubt that no patient accounts for is the prior's, and is added."""
        patients = len(self.direct)
        sandwich = ((self.direct + self.indirect) ** 2).sum() * patients / max(patients - 1, 1)
        return float(np.sqrt(sandwich + max(self.by_draw.var() - (self.indirect**2).sum(), 0)))

    @property
    def _margin(self) -> float:
        return _multiplier(len(self.direct)) * self.sd

    def interval(self) -> tuple[float, float, float]:
        return self.estimate, self.estimate - self._margin, self.estimate + self._margin

    def ratio(self, other: Average) -> tuple[float, float, float]:
        """With Fieller's limits, which do not exist when `other` could be 0."""
        ratio = self.estimate / other.estimate
        # Around the estimate: the ratios r for which self - r other is within its margin of 0.
        rest = self - other * ratio
        spare = other.estimate**2 - other._margin**2
        if not spare > 0:
            return ratio, np.nan, np.nan
        cross = ((rest + other)._margin ** 2 - (rest - other)._margin ** 2) / 4
        root = np.sqrt(cross**2 + spare * rest._margin**2)
        return ratio, ratio - (cross + root) / spare, ratio - (cross - root) / spare

    def share_interval(self) -> tuple[float, float, float]:
        return share_interval(self.estimate, self.sd, len(self.direct))


def _multiplier(patients: int) -> float:
    """Standard errors from an estimate to its 95% limits, by Student's t."""
    return float(special.stdtrit(max(patients - 1, 1), 0.975))


def share_interval(
    share: float, sd: float, patients: int, most: float = np.inf
) -> tuple[float, float, float]:
    """Jeffreys's interval for a count among as many eyes as give this SD, but at most `most`."""
    share = min(max(share, 0), 1)
    count = share * (1 - share) * (Z / max(_multiplier(patients) * sd, 1e-150)) ** 2
    count = min(count or patients, most)
    shapes = count * share + 0.5, count * (1 - share) + 0.5
    lower, upper = special.betaincinv(*shapes, [0.025, 0.975])
    return share, min(lower, share), max(upper, share)


def by_patient(patient: Ints, by_eye: Floats) -> Floats:
    """Sums along the last axis, over eyes that are sorted by patient."""
    return np.add.reduceat(by_eye, np.flatnonzero(np.diff(patient, prepend=-1)), axis=-1)
