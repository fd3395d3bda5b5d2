"""The normal part of the model for one eye and its fellow, as two Kalman updates.

Everything is in units of the noise scale. Vectors and 2 x 2 matrices are tuples of
arrays, which is several times faster than NumPy's stacked linear algebra.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stanprog.core.arrays import Floats

Pair: TypeAlias = tuple[Any, Any]
Triple: TypeAlias = tuple[Any, Any, Any]  # A symmetric or upper triangular matrix: 11, 12, 22.


class Series(NamedTuple):
    """An eye's reduced visits: the design R, the residuals Q'y, and what they leave."""

    visits: Floats
    design: Triple
    residual: Pair
    within: Floats


def times(design: Triple, vector: Pair) -> Pair:
    return design[0] * vector[0] + design[1] * vector[1], design[2] * vector[1]


def dot(a: tuple[Any, ...], b: tuple[Any, ...]) -> Floats:
    total = a[0] * b[0]
    for x, y in zip(a[1:], b[1:], strict=True):
        total = total + x * y
    return total


def _seen(design: Triple, covariance: Triple) -> tuple[Pair, Pair, Triple]:
    """The covariance of the reduced visits with the level, with the slope, and with themselves."""
    level, slope = times(design, covariance[:2]), times(design, covariance[1:])
    return level, slope, (*times(design, (level[0], slope[0])), design[2] * slope[1])


class _Update:
    """Learning about (level, slope) from reduced visits whose noise has covariance `noise`."""

    def __init__(self, design: Triple, prior: Triple, noise: Triple) -> None:
        level, slope, spread = _seen(design, prior)
        first, both, second = (a + b for a, b in zip(spread, noise, strict=True))
        self.lean = both / first
        second = np.maximum(second - self.lean * both, 1)
        self.determinant = first * second
        self.scale = 1 / np.sqrt(first), 1 / np.sqrt(second)
        self.gain = k, g = self.whiten(level), self.whiten(slope)
        self.posterior = prior[0] - dot(k, k), prior[1] - dot(k, g), prior[2] - dot(g, g)

    def whiten(self, residual: Pair) -> Pair:
        return residual[0] * self.scale[0], (residual[1] - self.lean * residual[0]) * self.scale[1]

    def shift(self, whitened: Pair) -> Pair:
        return dot(self.gain[0], whitened), dot(self.gain[1], whitened)


class Cluster(NamedTuple):
    """An eye, its fellow if that shares effects with it, and the effects' covariances."""

    own: Series
    fellow: Series | None
    eye: Triple
    patient: Triple

    @property
    def visits(self) -> Floats:
        return self.own.visits + (self.fellow.visits if self.fellow else 0)

    @property
    def within(self) -> Floats:
        return self.own.within + (self.fellow.within if self.fellow else 0)


class Conditional:
    """The cluster's normal effects, with both covariances multiplied by `weight`."""

    def __init__(self, cluster: Cluster, weight: Any) -> None:
        self.design = cluster.own.design
        eye, patient = (tuple(weight * c for c in part) for part in (cluster.eye, cluster.patient))
        self.first: _Update | None = None
        if cluster.fellow:
            a, b, c = _seen(cluster.fellow.design, eye)[2]
            self.first = _Update(cluster.fellow.design, patient, (1 + a, b, 1 + c))
            patient = self.first.posterior
        prior = eye[0] + patient[0], eye[1] + patient[1], eye[2] + patient[2]
        self.second = _Update(self.design, prior, (1, 0, 1))
        self.covariance = self.second.posterior
        self.log_determinant = np.log(
            self.second.determinant * (self.first.determinant if self.first else 1)
        )

    def given(self, own: Pair, fellow: Pair) -> tuple[tuple[Any, ...], Pair]:
        """The whitened residuals, and the mean of the eye's (level, slope). Both are linear."""
        if self.first is None:
            whitened = self.second.whiten(own)
            return whitened, self.second.shift(whitened)
        earlier = self.first.whiten(fellow)
        mean = self.first.shift(earlier)
        expected = times(self.design, mean)
        whitened = self.second.whiten((own[0] - expected[0], own[1] - expected[1]))
        shift = self.second.shift(whitened)
        return (*earlier, *whitened), (mean[0] + shift[0], mean[1] + shift[1])
