"""The levels, or the slopes, of all the locations of some eyes, given an estimate of each.

Arrays have the eyes along their first axis and the locations along their last.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from stanprog.core.arrays import Floats

# Three-point Gauss-Hermite quadrature.
NODES = np.array([-math.sqrt(3), 0, math.sqrt(3)])
_LOG_WEIGHTS = np.log([1 / 6, 2 / 3, 1 / 6]) + NODES**2 / 2
# A factor that is not log-concave can ask for a negative precision. It keeps this share of its
# components' curvature: with less, its pseudo-observation lies so far out that the scales diverge.
LEAST_PRECISION = 0.4
VAGUE = 1e6


class Normal(NamedTuple):
    mean: Floats
    variance: Floats


class Joint(NamedTuple):
    mean: Floats
    covariance: Floats


class Mixture(NamedTuple):
    """Of normals. The components are the last axis but one."""

    weight: Floats
    centre: Floats
    variance: Floats

    def mean(self) -> Floats:
        return (self.weight * self.centre).sum(axis=-2)

    def below(self, value: Floats) -> Floats:
        z = (value[..., None, :] - self.centre) / np.sqrt(self.variance)
        return (self.weight * special.ndtr(z)).sum(axis=-2)

    def quantile(self, share: float) -> Floats:
        """By bisection between the components' own quantiles."""
        own = self.centre + special.ndtri(share) * np.sqrt(self.variance)
        low, width = own.min(axis=-2), np.ptp(own, axis=-2)
        for _ in range(12):
            width /= 2
            low += width * (self.below(low + width) < share)
        return low + width / 2


@dataclasses.dataclass
class Scale:
    """The logarithm of one of each eye's scales: its normal prior, and its posterior so far."""

    prior_mean: float
    prior_sd: float
    mean: Floats
    sd: Floats

    @property
    def nodes(self) -> Floats:
        return self.mean[:, None] + self.sd[:, None] * NODES

    @property
    def mean_square(self) -> Floats:
        return np.exp(2 * self.mean + 2 * self.sd**2)

    def update(self, log_likelihood: Floats) -> Floats:
        """The present nodes' posterior weights. The nodes then move by a Newton step."""
        height = log_likelihood - ((self.nodes - self.prior_mean) / self.prior_sd) ** 2 / 2
        (low, middle, high), step = height.T, self.sd * NODES[2]
        curvature = np.maximum((2 * middle - low - high) / step**2, self.prior_sd**-2)
        self.mean = self.mean + np.clip((high - low) / (2 * step) / curvature, -1, 1)
        self.sd = curvature**-0.5
        return special.softmax(height + _LOG_WEIGHTS, axis=1)


class Surface:
    """estimate = unit · (s · (z - shift) + local) + common + error, at each location.

    Here z has the `covariance`, and s is the eye's `scale`. `local` is 0 or, with the chance
    `share`, normal(-size, size): a small scotoma, or a fast location. `common`, from the general
    heights, is the same everywhere. The nodes of s are the second axis of the arrays that have it.
    """

    def __init__(
        self, covariance: Floats, shift: float, scale: Scale, share: float, size: float
    ) -> None:
        self.covariance, self.shift, self.scale = covariance, shift, scale
        self.shares, self.sizes = np.array([[1 - share], [share]]), np.array([[0], [size]])
        self.local: Normal | None = None

    def condition(self, estimate: Normal, unit: Floats, common: Floats) -> Normal:
        """What the other locations predict for each estimate, apart from its error.

        `common` is the variance of that term.
        """
        size = self.sizes * unit[:, None]
        self.exact = Mixture(self.shares, -size, size**2)
        self.counted = self.local or Normal(0 * unit, self.shares[1] * size[:, 1] ** 2)
        net = Normal(estimate.mean - self.counted.mean, estimate.variance + self.counted.variance)
        others = self._left_out(net, unit, common)
        self.excess = Normal(estimate.mean - others.mean, estimate.variance + others.variance)
        self.local = _local_site(self.excess, self.exact)
        return Normal(others.mean + self.local.mean, others.variance + self.local.variance)

    def _left_out(self, estimate: Normal, unit: Floats, common: Floats) -> Normal:
        self.common, self.estimate, self.scales = common, estimate, np.exp(self.scale.nodes)
        self.shape = self.covariance * (unit[:, None] * unit[..., None])
        self.centre = -self.shift * self.scales[..., None] * unit[:, None]
        total = self._prior()
        total += common[:, None, None, None]
        diagonal(total)[:] += estimate.variance[:, None]
        self.roots = inverse_roots(total)
        white = self.roots @ (estimate.mean[:, None] - self.centre)[..., None]
        log_roots = np.log(diagonal(self.roots)).sum(axis=2)
        self.weights = self.scale.update(log_roots - (white**2).sum(axis=(2, 3)) / 2)
        self.solved = (white.swapaxes(2, 3) @ self.roots)[:, :, 0]
        precision = _column_products(self.roots, self.roots)
        # A left-out residual is (C⁻¹ gap) / diag(C⁻¹). The nodes are reweighted without it too.
        residual = self.solved / precision
        log_weights = (residual * self.solved - np.log(precision)) / 2
        weights = special.softmax(log_weights + np.log(self.weights + 1e-300)[..., None], axis=1)
        self.left_out = Mixture(weights, residual, 1 / precision)
        mean = self.left_out.mean()
        variance = (weights * (1 / precision + (residual - mean[:, None]) ** 2)).sum(axis=1)
        return Normal(estimate.mean - mean, np.maximum(variance - estimate.variance, 1e-8))

    def _prior(self) -> Floats:
        return self.scales[..., None, None] ** 2 * self.shape[:, None]

    def posterior(self) -> Joint:
        local, prior, weights = self.counted, self._prior(), self.weights[..., None]
        diagonal(prior)[:] += local.variance[:, None]
        means = (prior @ self.solved[..., None])[..., 0] + local.mean[:, None] + self.centre
        mean, explained = (weights * means).sum(axis=1), self.roots @ prior
        prior -= explained.swapaxes(2, 3) @ explained
        apart = means - mean[:, None]
        within = np.einsum("ek,ekij->eij", self.weights, prior)
        return Joint(mean, within + (weights * apart).swapaxes(1, 2) @ apart)

    def error_covariance(self, errors: Floats) -> Floats:
        """The covariance that the posterior mean gets from `errors`, that of the estimates.

        That mean is G times the estimates, so this is the sandwich G · errors · G'.
        """
        prior = self._prior()
        diagonal(prior)[:] += self.counted.variance[:, None]
        gains = (self.roots @ prior).swapaxes(2, 3) @ self.roots
        gain = np.einsum("ek,ekij->eij", self.weights, gains)
        return gain @ errors @ gain.swapaxes(1, 2)

    def marginals(self) -> Mixture:
        """Each location's posterior, with the exact prior of its own local term restored."""
        prior = self._prior()
        explained = self.roots @ prior
        gain = _column_products(explained, self.roots)
        fitted = (prior @ self.solved[..., None])[..., 0] + self.centre
        variance = diagonal(prior) - _column_products(explained, explained)
        # The axes become (eye, node, component of the local term, location).
        weight, residual, total, gain, fitted, variance = (
            part[:, :, None] for part in (*self.left_out, gain, fitted, variance)
        )
        local = Normal(*(part[:, None, None] for part in self.counted))
        exact = Normal(self.exact.centre[:, None], self.exact.variance[:, None])
        # Remove the location's own estimate, then condition on it under each exact component.
        mean = fitted - gain * residual + exact.mean
        variance = variance + gain**2 * total + exact.variance
        covariance = gain * total + exact.variance
        residual = residual + local.mean - exact.mean
        total = total - local.variance + exact.variance
        log_prior = np.log(weight * self.shares + 1e-300)
        parts = (
            special.softmax(log_prior - (residual**2 / total + np.log(total)) / 2, axis=(1, 2)),
            mean + covariance / total * residual,
            np.maximum(variance - covariance**2 / total, 1e-12),
        )
        return Mixture(*(part.reshape(len(part), -1, part.shape[-1]) for part in parts))


def diagonal(matrices: Floats) -> Floats:
    """A view that can be written to."""
    return np.einsum("...ii->...i", matrices)


def _column_products(first: Floats, second: Floats) -> Floats:
    return np.einsum("...ij,...ij->...j", first, second)


def inverse_roots(covariances: Floats) -> Floats:
    """The inverses of the lower Cholesky factors. They take the place of the `covariances`."""
    matrices = covariances.reshape(-1, *covariances.shape[-2:])
    for matrix in matrices:  # To LAPACK, which reads by columns, the triangle is the upper one.
        lapack.dtrtri(lapack.dpotrf(matrix.T, overwrite_a=1)[0], overwrite_c=1)
    return matrices.reshape(covariances.shape)


def matched_site(cavity: Normal, share: Floats, first: Floats, second: Floats) -> Normal:
    """The pseudo-observation that stands for a mixture of two factors, the second with `share`.

    `first` and `second` hold each factor's first and minus its second derivative of log Z, its
    integral over the cavity, with respect to the cavity's mean. A normal observation y with the
    variance v has (y - mean) / (v + variance) and 1 / (v + variance), which is solved for y and v.
    """
    difference = first[1] - first[0]
    gradient = first[0] + share * difference
    curvature = second[0] + share * (second[1] - second[0])
    curvature = np.maximum(
        curvature - share * (1 - share) * difference**2, LEAST_PRECISION * curvature + 1 / VAGUE**2
    )
    return Normal(
        cavity.mean + gradient / curvature, np.maximum(1 / curvature - cavity.variance, 1e-8)
    )


def _local_site(excess: Normal, exact: Mixture) -> Normal:
    """The normal prior that stands for the `exact` one of two components."""
    total = excess.variance + exact.variance.swapaxes(0, 1)
    gap = exact.centre.swapaxes(0, 1) - excess.mean
    log_density = np.log(exact.weight[:, None]) - (gap**2 / total + np.log(total)) / 2
    share = special.expit(log_density[1] - log_density[0])
    return matched_site(excess, share, gap / total, 1 / total)
