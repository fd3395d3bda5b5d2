"""The two skewed distributions of eye slopes, on their natural scale x.

The model uses z = (x - mean) / sd. Both densities are log-concave, which the
quadrature relies on. `stan/skew.stanfunctions` holds the same densities.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats


@dataclass(frozen=True)
class LogGamma:
    """x = log(G / k) with G ~ Gamma(k, 1), where `shape` is k."""

    shape: Floats

    def moments(self) -> tuple[Floats, Floats]:
        k = self.shape
        return special.digamma(k) - np.log(k), np.sqrt(special.zeta(2, k))

    def log_constant(self) -> Floats:
        return self.shape * (np.log(self.shape) - 1) - special.gammaln(self.shape)

    def log_kernel(self, x: Floats) -> Floats:
        return self.shape * (x + 1 - np.exp(np.minimum(x, 200)))

    def derivatives(self, x: Floats) -> tuple[Floats, Floats]:
        """The log density's slope, and minus its second derivative."""
        curvature = self.shape * np.exp(x)
        return self.shape - curvature, curvature

    def start(self, pull: Floats, precision: Floats) -> Floats:
        """A point from which Newton's method approaches the tilted mode without overshoot."""
        cliff = np.log1p(np.maximum(pull, 0) / self.shape)
        return np.minimum(pull / (precision + self.shape), cliff)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return np.log(rng.gamma(self.shape, size=size) / self.shape)


@dataclass(frozen=True)
class Sech:
    """x = log(G1 / G2) with G1 ~ Gamma(a), G2 ~ Gamma(1 - a), where `shape` is a = C / (B + C)."""

    shape: Floats

    def moments(self) -> tuple[Floats, Floats]:
        angle = np.pi * self.shape
        return -np.pi / np.tan(angle), np.pi / np.sin(angle)

    def log_constant(self) -> Floats:
        return np.log(np.sin(np.pi * self.shape) / np.pi)

    def log_kernel(self, x: Floats) -> Floats:
        return self.shape * x - np.maximum(x, 0) - np.log1p(np.exp(-np.abs(x)))

    def derivatives(self, x: Floats) -> tuple[Floats, Floats]:
        share = special.expit(x)
        return self.shape - share, share * (1 - share)

    def start(self, pull: Floats, precision: Floats) -> Floats:
        least, most = ((pull + self.shape - edge) / (precision + 1e-9) for edge in (1, 0))
        return np.clip((pull + self.shape - 0.5) / (precision + 0.25), least, most)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return _log_gamma(rng, self.shape, size) - _log_gamma(rng, 1 - self.shape, size)


def _log_gamma(rng: np.random.Generator, shape: Floats, size: tuple[int, ...]) -> Floats:
    """Log of a gamma draw, which itself would underflow at small shapes."""
    return np.log(rng.gamma(shape + 1, size=size)) - rng.exponential(size=size) / shape


Skew = LogGamma | Sech
