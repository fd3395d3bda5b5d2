"""An eye's posterior, given the population, by expectation propagation.

Every factor that is not normal (a censored or heavy-tailed measurement, a location's chance of
standing out) is replaced by a normal pseudo-observation that gives the same posterior mean and
variance. Each is refitted in turn against its cavity: what all the other factors predict for it.
The eye's four scales are integrated by adaptive Gauss-Hermite quadrature.

Time is centred, so the tests' general heights split into three independent parts. Their mean
shifts every level, their trend shifts every slope, and the rest is estimated from the residuals.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from stanprog.analyses.fields.population import Model
from stanprog.core.arrays import Floats

ROUNDS = 4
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
    """Of normals. Each array is (components, locations)."""

    weight: Floats
    mean: Floats
    variance: Floats

    def below(self, value: Floats) -> Floats:
        z = (value[..., None, :] - self.mean) / np.sqrt(self.variance)
        return (self.weight * special.ndtr(z)).sum(axis=-2)

    def quantiles(self, shares: Floats) -> Floats:
        """By bisection between the components' own quantiles."""
        own = self.mean + special.ndtri(shares)[:, None, None] * np.sqrt(self.variance)
        low, width = own.min(axis=1), np.ptp(own, axis=1)
        for _ in range(12):
            width /= 2
            low += width * (self.below(low + width) < shares[:, None])
        return low + width / 2


@dataclasses.dataclass
class Scale:
    """The logarithm of one of an eye's scales: its normal prior, and its posterior so far."""

    prior_mean: float
    prior_sd: float
    mean: float
    sd: float

    @property
    def nodes(self) -> Floats:
        return self.mean + self.sd * NODES

    @property
    def mean_square(self) -> float:
        return math.exp(2 * self.mean + 2 * self.sd**2)

    def update(self, log_likelihood: Floats) -> Floats:
        """The present nodes' posterior weights. The nodes then move by a Newton step."""
        height = log_likelihood - ((self.nodes - self.prior_mean) / self.prior_sd) ** 2 / 2
        low, middle, high = height.tolist()
        step = self.sd * NODES[2]
        curvature = max((2 * middle - low - high) / step**2, self.prior_sd**-2)
        self.mean += min(max((high - low) / (2 * step) / curvature, -1), 1)
        self.sd = curvature**-0.5
        weights = np.exp(height - max(low, middle, high) + _LOG_WEIGHTS)
        return weights / weights.sum()


class Surface:
    """The levels or the slopes of all locations, given a normal estimate of each.

    estimate = unit · (s · (z - shift) + local) + common + error. Here z has the `covariance`, and s
    is the eye's `scale`. `local` is 0 or, with the chance `share`, normal(-size, size): a small
    scotoma, or a fast location. `common`, from the general heights, is the same everywhere.
    """

    def __init__(
        self, covariance: Floats, shift: float, scale: Scale, share: float, size: float
    ) -> None:
        self.covariance, self.shift, self.scale = covariance, shift, scale
        self.shares, self.sizes = np.array([[1 - share], [share]]), np.array([[0], [size]])
        self.local: Normal | None = None

    def condition(self, estimate: Normal, unit: Floats, common: float) -> Normal:
        """What the other locations predict for each estimate, apart from its error.

        `common` is the variance of that term.
        """
        size = self.sizes * unit
        self.exact = Mixture(self.shares, -size, size**2)
        self.counted = self.local or Normal(0 * unit, self.shares[1] * size[1] ** 2)
        net = Normal(estimate.mean - self.counted.mean, estimate.variance + self.counted.variance)
        others = self._left_out(net, unit, common)
        self.excess = Normal(estimate.mean - others.mean, estimate.variance + others.variance)
        self.local = _local_site(self.excess, self.exact)
        return Normal(others.mean + self.local.mean, others.variance + self.local.variance)

    def _left_out(self, estimate: Normal, unit: Floats, common: float) -> Normal:
        self.common = common
        self.estimate, self.unit, self.scales = estimate, unit, np.exp(self.scale.nodes)
        self.shape = self.covariance * unit * unit[:, None]
        total = self.scales[:, None, None] ** 2 * self.shape + self.common
        total.reshape(len(NODES), -1)[:, :: len(unit) + 1] += estimate.variance
        self.roots = np.array([inverse_root(matrix) for matrix in total])
        gap = estimate.mean + self.shift * self.scales[:, None] * unit
        white = self.roots @ gap[:, :, None]
        log_roots = np.log(self.roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        self.weights = self.scale.update(log_roots - (white**2).sum(axis=(1, 2)) / 2)
        self.pull = (white.swapaxes(1, 2) @ self.roots)[:, 0]
        precision = np.einsum("kij,kij->kj", self.roots, self.roots)
        # A left-out residual is (C⁻¹ gap) / diag(C⁻¹). The nodes are reweighted without it too.
        residual = self.pull / precision
        log_weights = (residual * self.pull - np.log(precision)) / 2
        log_weights += np.log(self.weights + 1e-300)[:, None]
        weights = np.exp(log_weights - log_weights.max(axis=0))
        weights /= weights.sum(axis=0)
        self.left_out = Mixture(weights, residual, 1 / precision)
        mean = (weights * residual).sum(axis=0)
        variance = (weights * (1 / precision + (residual - mean) ** 2)).sum(axis=0)
        return Normal(estimate.mean - mean, np.maximum(variance - estimate.variance, 1e-8))

    def posterior(self) -> Joint:
        local = self.counted
        prior = self.scales[:, None, None] ** 2 * self.shape + np.diag(local.variance)
        means = (prior @ self.pull[:, :, None])[:, :, 0] + local.mean
        means -= self.shift * self.scales[:, None] * self.unit
        explained = self.roots @ prior
        mean = self.weights @ means
        within = np.einsum("k,kij->ij", self.weights, prior - explained.swapaxes(1, 2) @ explained)
        return Joint(mean, within + (means - mean).T * self.weights @ (means - mean))

    def marginals(self) -> Mixture:
        """Each location's posterior, with the exact prior of its own local term restored."""
        local, exact = self.counted, self.exact
        prior = self.scales[:, None, None] ** 2 * self.shape
        explained = self.roots @ prior
        weight, residual, total = (part[:, None] for part in self.left_out)
        gain = np.einsum("kij,kij->kj", explained, self.roots)[:, None]
        fitted = (prior @ self.pull[:, :, None])[:, :, 0]
        fitted -= self.shift * self.scales[:, None] * self.unit
        variance = prior.diagonal(axis1=1, axis2=2) - np.einsum("kij,kij->kj", explained, explained)
        # Remove the location's own estimate, then condition on it under each exact component.
        mean = fitted[:, None] - gain * residual + exact.mean
        variance = variance[:, None] + gain**2 * total + exact.variance
        covariance = gain * total + exact.variance
        residual = residual + local.mean - exact.mean
        total = total - local.variance + exact.variance
        log_weight = (
            np.log(weight * exact.weight + 1e-300) - (residual**2 / total + np.log(total)) / 2
        )
        weight = np.exp(log_weight - log_weight.max(axis=(0, 1)))
        parts = (
            weight / weight.sum(axis=(0, 1)),
            mean + covariance / total * residual,
            np.maximum(variance - covariance**2 / total, 1e-12),
        )
        return Mixture(*(part.reshape(-1, len(self.unit)) for part in parts))


def inverse_root(covariance: Floats) -> Floats:
    """The inverse of the lower Cholesky factor."""
    root, _ = lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)
    return lapack.dtrtri(root, lower=1, overwrite_c=1)[0]


class Eye:
    """The state of one eye's approximation. `values` is (tests, locations), with NaN for none."""

    def __init__(self, model: Model, years: Floats, values: Floats) -> None:
        p = model.population
        self.model, self.middle = model, years.mean()
        self.time = years - self.middle
        self.measured = np.isfinite(values)
        self.values = np.where(self.measured, np.maximum(values, 0), 0)
        self.censored = np.nonzero(self.measured & (self.values == 0))
        self.squares = self.time @ self.time if len(years) > 1 else np.inf
        self.powers = self.time ** np.arange(3)[:, None]
        self.contrasts = np.linalg.svd(self.powers[:2])[2][2:]

        count = self.measured.sum(axis=0)
        level = np.where(count, self.values.sum(axis=0) / np.maximum(count, 1), model.hill)
        roughness = math.log((level - model.hill).std() + 0.5)
        level_scale = Scale(math.log(p.level_scale), p.level_spread, roughness, 0.2)
        self.levels = Surface(
            model.level_covariance, p.level_shift, level_scale, p.scotoma_share, p.scotoma_depth
        )
        slope_scale = _undecided(p.slope_scale, p.slope_spread, 0.6)
        self.slopes = Surface(
            model.slope_covariance, p.slope_shift, slope_scale, p.fast_share, p.fast_rate
        )
        self.noise = _undecided(p.noise_scale, p.noise_spread, 0.1)
        self.height = _undecided(p.height_scale, p.height_spread, 0.3)

        zeros = np.zeros(len(level))
        self.level_prior = Normal(level, zeros + 25)
        self.slope_prior = Normal(zeros, zeros + 4)
        self.heights = Normal(0 * years, 0 * years)
        self.pseudo = self.values
        self.precision = self.measured / (p.noise_scale * p.relative_noise(level)) ** 2
        self._fit_lines()

    def refine(self, rounds: int = ROUNDS) -> Eye:
        for _ in range(rounds):
            self._update_heights()
            self._update_measurements()
            self._update_surfaces()
        return self

    def _fit_lines(self) -> None:
        """Each location's line, from its pseudo-observations and what the others predict for it."""
        s0, s1, s2 = self.powers @ self.precision
        adjusted = self.precision * (self.pseudo - self.heights.mean[:, None])
        r0, r1 = self.powers[:2] @ adjusted
        (a, var_a), (b, var_b) = self.level_prior, self.slope_prior
        p0, p2, q0, q1 = s0 + 1 / var_a, s2 + 1 / var_b, r0 + a / var_a, r1 + b / var_b
        self.level_estimate = _from_precision(s0 - s1**2 / p2, r0 - s1 * q1 / p2)
        self.slope_estimate = _from_precision(s2 - s1**2 / p0, r1 - s1 * q0 / p0)
        determinant = p0 * p2 - s1**2
        self.line = np.array([p2 * q0 - s1 * q1, p0 * q1 - s1 * q0]) / determinant
        self.line_variance = np.array([p2, -2 * s1, p0]) / determinant

    def _update_heights(self) -> None:
        residual = self.pseudo - self.powers[:2].T @ self.line
        total = self.precision.sum(axis=1) + 1 / VAGUE
        variance, axes = np.linalg.eigh(self.contrasts / total @ self.contrasts.T)
        basis = self.contrasts.T @ axes
        estimate = (self.precision * residual).sum(axis=1) / total @ basis
        self.height_estimate = Normal(estimate, variance)
        total = variance + np.exp(2 * self.height.nodes)[:, None]
        self.height.update(-(estimate**2 / total + np.log(total)).sum(axis=1) / 2)
        kept = 1 / (1 + variance / self.height.mean_square)
        self.heights = Normal(basis @ (kept * estimate), basis**2 @ (kept * variance))

    def _update_measurements(self) -> None:
        p = self.model.population
        fitted = self.powers[:2].T @ self.line + self.heights.mean[:, None]
        variance = self.powers.T @ self.line_variance + self.heights.variance[:, None]
        left = np.maximum(1 - variance * self.precision, 0.01)
        cavity = Normal(self.pseudo + (fitted - self.pseudo) / left, variance / left)
        self.cavity = cavity
        noise = p.relative_noise(cavity.mean) ** 2 * np.exp(2 * self.noise.nodes)[:, None, None]
        # The axes are (usual or outlying, node, test, location).
        total = noise + cavity.variance + np.array([0, p.outlier_sd**2]).reshape(2, 1, 1, 1)
        gap = self.values - cavity.mean
        density = np.exp(-0.5 * gap**2 / total) / np.sqrt(total)
        first, second = gap / total[:, 1], 1 / total[:, 1]
        if len(self.censored[0]):
            at = np.s_[..., self.censored[0], self.censored[1]]
            z = np.maximum(gap[at] / np.sqrt(total[at]), -30)
            density[at] = special.ndtr(z)
            hazard = np.exp(-0.5 * z[:, 1] ** 2) / math.sqrt(2 * math.pi) / density[at][:, 1]
            first[at] = -hazard * np.sqrt(second[at])
            second[at] *= hazard * (hazard + z[:, 1])
        usual, outlying = (1 - p.outlier_share) * density[0], p.outlier_share * density[1] + 1e-300
        either = usual + outlying
        self.noise.update((np.log(either) * self.measured).sum(axis=(1, 2)))
        site = _site(cavity, outlying[1] / either[1], first, second)
        self.pseudo, self.precision = _damped(site, self.pseudo, self.precision, self.measured)
        self._fit_lines()

    def _update_surfaces(self) -> None:
        p, hill = self.model.population, self.model.hill
        level, slope = self.level_estimate, self.slope_estimate
        depth, height = Normal(level.mean - hill, level.variance), self.height.mean_square
        others = self.levels.condition(depth, np.ones(len(hill)), height / len(self.time))
        self.level_prior = Normal(others.mean + hill, others.variance)
        self.level = (others.mean + hill - level.mean) / (1 + others.variance / level.variance)
        self.level += level.mean
        unit = p.relative_slope(self.level)
        self.slope_prior = self.slopes.condition(slope, unit, height / self.squares)
        self._fit_lines()

    def posterior(self) -> Posterior:
        level = self.levels.posterior()
        level_variance, twice_covariance, slope_variance = self.line_variance
        return Posterior(
            self.middle,
            Joint(level.mean + self.model.hill, level.covariance),
            self.slopes.posterior(),
            self.slopes.marginals(),
            twice_covariance / 2 / np.sqrt(level_variance * slope_variance),
            math.exp(self.noise.mean),
            self.height.mean_square,
        )


class Posterior(NamedTuple):
    """Levels are at the time `middle`. `correlation` is of each level with its own slope."""

    middle: float
    level: Joint
    slope: Joint
    each_slope: Mixture
    correlation: Floats
    noise: float
    height_variance: float


def _undecided(median: float, spread: float, widest: float) -> Scale:
    return Scale(math.log(median), spread, math.log(median), min(spread, widest))


def _from_precision(precision: Floats, weighted: Floats) -> Normal:
    variance = 1 / (precision + 1 / VAGUE)
    return Normal(weighted * variance, variance)


def _site(cavity: Normal, share: Floats, first: Floats, second: Floats) -> Normal:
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


def _damped(
    site: Normal, pseudo: Floats, precision: Floats, measured: Floats
) -> tuple[Floats, Floats]:
    """Most of the way to the new sites, since updating them all at once can overshoot."""
    new, old = 0.75 / site.variance, 0.25 * precision
    return (new * site.mean + old * pseudo) / (new + old), (new + old) * measured


def _local_site(excess: Normal, exact: Mixture) -> Normal:
    """The normal prior that stands for the `exact` one of two components."""
    total, gap = excess.variance + exact.variance, exact.mean - excess.mean
    log_density = np.log(exact.weight) - (gap**2 / total + np.log(total)) / 2
    return _site(excess, special.expit(log_density[1] - log_density[0]), gap / total, 1 / total)
