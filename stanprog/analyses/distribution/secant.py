"""The modified hyperbolic secant, on arrays.

    f(x) = A / (B exp(-C (x - t)) + C exp(B (x - t)))

With k = B + C and a = C / k, z = k (x - t) + log(C / B) is the logit of a Beta(a, 1 - a)
variable. Each tail is computed from its own side, so neither loses digits.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats
from stanprog.mixed.sech import model_form
from stanprog.mixed.skew import Sech

# Below this z the tail is exponential to within rounding error.
FAR = -37.0


class Secant(NamedTuple):
    """B is the steepness of the right tail, C that of the left, and t the mode. They broadcast."""

    B: Any
    C: Any
    t: Any

    @property
    def k(self) -> Any:
        return self.B + self.C

    @property
    def a(self) -> Any:
        return self.C / self.k

    def mirrored(self) -> "Secant":
        """The distribution of -x."""
        return Secant(self.C, self.B, -self.t)

    def z(self, x: Any) -> Floats:
        return self.k * (x - self.t) + np.log(self.C / self.B)

    def from_z(self, z: Floats) -> Floats:
        return self.t + (z - np.log(self.C / self.B)) / self.k

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and SD."""
        return model_form(*self)[:2]

    def logpdf(self, x: Any) -> Floats:
        z = self.z(x)
        kernel = np.minimum(self.a * z, (self.a - 1) * z) - np.log1p(np.exp(-np.abs(z)))
        return np.log(self.k) + Sech(self.a).log_constant() + kernel

    def pdf(self, x: Any) -> Floats:
        return np.exp(self.logpdf(x))

    def log_outer_tail(self, x: Any) -> Floats:
        """The log probability below x where z is negative, and above x elsewhere."""
        z = self.z(x)
        return _log_tail(np.where(z < 0, self.a, self.B / self.k), -np.abs(z))

    def logcdf(self, x: Any) -> Floats:
        outer = self.log_outer_tail(x)
        return np.where(self.z(x) < 0, outer, np.log1p(-np.exp(outer)))

    def cdf(self, x: Any) -> Floats:
        return np.exp(self.logcdf(x))

    def sf(self, x: Any) -> Floats:
        return self.mirrored().cdf(-x)

    def ppf(self, probability: Any) -> Floats:
        with np.errstate(divide="ignore"):
            left = _tail_quantile(self.a, probability)
            right = -_tail_quantile(self.B / self.k, 1 - probability)
        return self.from_z(np.where(left < 0, left, right))

    def draw(self, rng: Any, size: Any) -> Floats:
        return self.from_z(Sech(self.a).draw(rng, size))


def _log_tail(a: Any, z: Floats) -> Floats:
    """log P(Z < z) for z <= 0."""
    near = np.log(special.betainc(a, 1 - a, special.expit(np.maximum(z, FAR))))
    return np.where(z > FAR, near, a * z + np.log(np.sinc(a)))


def _tail_quantile(a: Any, probability: Any) -> Floats:
    """The inverse of `_log_tail`. It is accurate where it is negative."""
    far = (np.log(probability) - np.log(np.sinc(a))) / a
    return np.where(far > FAR, special.logit(special.betaincinv(a, 1 - a, probability)), far)
