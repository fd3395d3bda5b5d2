"""Eyes' posteriors, given the population, by expectation propagation.

Every factor that is not normal (a censored or heavy-tailed measurement, a location's chance of
standing out) is replaced by a normal pseudo-observation that gives the same posterior mean and
variance. Each is refitted in turn against its cavity: what all the other factors predict for it.
An eye's four scales are integrated by adaptive Gauss-Hermite quadrature.

Time is centred, so the tests' general heights split into three independent parts. Their mean
shifts every level, their trend shifts every slope, and the rest is estimated from the residuals.

Eyes with the same number of tests are computed side by side, along the first axis of every array.
None affects another.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from stanprog.analyses.fields.population import Model
from stanprog.analyses.fields.surface import (
    VAGUE,
    Joint,
    Mixture,
    Normal,
    Scale,
    Surface,
    diagonal,
    matched_site,
)
from stanprog.core.arrays import Floats

ROUNDS = 4


class Eyes:
    """The state of the approximation. `values` is (eyes, tests, locations), with NaN for none."""

    def __init__(self, model: Model, years: Floats, values: Floats) -> None:
        p = model.population
        self.model, self.middle = model, years.mean(axis=1)
        time = years - self.middle[:, None]
        self.measured = np.isfinite(values)
        self.values = np.where(self.measured, np.maximum(values, 0), 0)
        self.censored = self.measured & (self.values == 0)
        self.squares = (time**2).sum(axis=1) + (np.inf if years.shape[1] == 1 else 0)
        self.powers = time[:, None] ** np.arange(3)[:, None]
        self.contrasts = np.linalg.svd(self.powers[:, :2])[2][:, 2:]

        count, ones = self.measured.sum(axis=1), np.ones(len(years))
        level = np.where(count, self.values.sum(axis=1) / np.maximum(count, 1), model.hill)

        def at_prior(median: float, spread: float, widest: float) -> Scale:
            centre = math.log(median)
            return Scale(centre, spread, centre * ones, min(spread, widest) * ones)

        roughness = np.log((level - model.hill).std(axis=1) + 0.5)
        level_scale = Scale(math.log(p.level_scale), p.level_spread, roughness, 0.2 * ones)
        self.levels = Surface(
            model.level_covariance, p.level_shift, level_scale, p.scotoma_share, p.scotoma_depth
        )
        slope_scale = at_prior(p.slope_scale, p.slope_spread, 0.6)
        self.slopes = Surface(
            model.slope_covariance, p.slope_shift, slope_scale, p.fast_share, p.fast_rate
        )
        self.noise = at_prior(p.noise_scale, p.noise_spread, 0.1)
        self.height = at_prior(p.height_scale, p.height_spread, 0.3)

        zeros = np.zeros_like(level)
        self.level_prior, self.slope_prior = Normal(level, zeros + 25), Normal(zeros, zeros + 4)
        self.heights = Normal(*np.zeros((2, *years.shape, 1)))
        self.pseudo = self.values
        self.precision = self.measured / (p.noise_scale * p.relative_noise(level[:, None])) ** 2
        self._fit_lines()

    def refine(self, rounds: int = ROUNDS) -> Eyes:
        for _ in range(rounds):
            self._update_heights()
            self._update_measurements()
            self._update_surfaces()
        return self

    def _fit_lines(self) -> None:
        """Each location's line, from its pseudo-observations and what the others predict for it."""
        s0, s1, s2 = (self.powers @ self.precision).swapaxes(0, 1)
        adjusted = self.precision * (self.pseudo - self.heights.mean)
        r0, r1 = (self.powers[:, :2] @ adjusted).swapaxes(0, 1)
        (a, var_a), (b, var_b) = self.level_prior, self.slope_prior
        p0, p2, q0, q1 = s0 + 1 / var_a, s2 + 1 / var_b, r0 + a / var_a, r1 + b / var_b
        self.level_estimate = _from_precision(s0 - s1**2 / p2, r0 - s1 * q1 / p2)
        self.slope_estimate = _from_precision(s2 - s1**2 / p0, r1 - s1 * q0 / p0)
        determinant = (p0 * p2 - s1**2)[:, None]
        line = np.stack([p2 * q0 - s1 * q1, p0 * q1 - s1 * q0], axis=1) / determinant
        self.fitted = self.powers[:, :2].swapaxes(1, 2) @ line
        self.line_variance = np.stack([p2, -2 * s1, p0], axis=1) / determinant

    def _update_heights(self) -> None:
        total = self.precision.sum(axis=2)[:, None] + 1 / VAGUE
        residual = (self.precision * (self.pseudo - self.fitted)).sum(axis=2)[:, None] / total
        columns = self.contrasts.swapaxes(1, 2)
        variance, axes = np.linalg.eigh(self.contrasts / total @ columns)
        basis = columns @ axes
        estimate = (residual @ basis)[:, 0]
        self.height_estimate = Normal(estimate, variance)
        total = variance[:, None] + np.exp(2 * self.height.nodes)[..., None]
        self.height.update(-(estimate[:, None] ** 2 / total + np.log(total)).sum(axis=2) / 2)
        kept = 1 / (1 + variance / self.height.mean_square[:, None])
        self.heights = Normal(
            basis @ (kept * estimate)[..., None], basis**2 @ (kept * variance)[..., None]
        )

    def _update_measurements(self) -> None:
        p, fitted = self.model.population, self.fitted + self.heights.mean
        variance = self.powers.swapaxes(1, 2) @ self.line_variance + self.heights.variance
        left = np.maximum(1 - variance * self.precision, 0.01)
        cavity = Normal(self.pseudo + (fitted - self.pseudo) / left, variance / left)
        self.cavity = cavity
        scales = np.exp(2 * self.noise.nodes).T[..., None, None]
        noise = p.relative_noise(cavity.mean) ** 2 * scales
        # The axes are (usual or outlying, node, eye, test, location).
        total = noise + cavity.variance + np.array([0, p.outlier_sd**2]).reshape(2, 1, 1, 1, 1)
        gap = self.values - cavity.mean
        density = np.exp(-0.5 * gap**2 / total) / np.sqrt(total)
        first, second = gap / total[:, 1], 1 / total[:, 1]
        at: Any = np.s_[..., *np.nonzero(self.censored)]
        z = np.maximum(gap[at] / np.sqrt(total[at]), -30)
        density[at] = special.ndtr(z)
        hazard = np.exp(-0.5 * z[:, 1] ** 2) / math.sqrt(2 * math.pi) / density[at][:, 1]
        first[at] = -hazard * np.sqrt(second[at])
        second[at] *= hazard * (hazard + z[:, 1])
        usual, outlying = (1 - p.outlier_share) * density[0], p.outlier_share * density[1] + 1e-300
        either = usual + outlying
        self.noise.update((np.log(either) * self.measured).sum(axis=(2, 3)).T)
        site = matched_site(cavity, outlying[1] / either[1], first, second)
        # Most of the way to the new sites, since updating them all at once can overshoot.
        new, old = 0.75 / site.variance, 0.25 * self.precision
        self.pseudo = (new * site.mean + old * self.pseudo) / (new + old)
        self.precision = (new + old) * self.measured
        self._fit_lines()

    def _update_surfaces(self) -> None:
        p, hill = self.model.population, self.model.hill
        level, slope = self.level_estimate, self.slope_estimate
        depth, height = Normal(level.mean - hill, level.variance), self.height.mean_square
        tests = self.values.shape[1]
        others = self.levels.condition(depth, np.ones_like(depth.mean), height / tests)
        self.level_prior = Normal(others.mean + hill, others.variance)
        self.level = (others.mean + hill - level.mean) / (1 + others.variance / level.variance)
        self.level += level.mean
        unit = p.relative_slope(self.level)
        self.slope_prior = self.slopes.condition(slope, unit, height / self.squares)
        self._fit_lines()

    def _shared_noise_covariance(self) -> Floats:
        """What the slopes' covariance gains if neighbours share noise, as they do in real fields.

        The share is the eye's own: the regression of the products of two locations' standardised
        residuals on `noise_pattern`. Its intercept takes up the general heights.
        """
        pattern = self.model.geometry.noise_pattern
        apart = 1 - np.eye(len(pattern))
        centred = apart * (pattern - np.average(pattern, weights=apart))
        residual = np.sqrt(self.precision) * (self.pseudo - self.fitted - self.heights.mean)
        residual = self.contrasts @ residual
        products = (residual @ centred * residual).sum(axis=(1, 2)) * len(pattern)
        share = products / ((residual**2).sum(axis=(1, 2)) * (centred**2).sum() + 1e-12)
        sd = np.sqrt(share.clip(0, 1)[:, None] * self.slope_estimate.variance)
        return self.slopes.error_covariance(apart * pattern * sd[:, None] * sd[..., None])

    def posterior(self) -> Posterior:
        level, slope = self.levels.posterior(), self.slopes.posterior()
        each, extra = self.slopes.marginals(), self._shared_noise_covariance()
        level_variance, twice_covariance, slope_variance = self.line_variance.swapaxes(0, 1)
        return Posterior(
            self.middle,
            Joint(level.mean + self.model.hill, level.covariance),
            slope._replace(covariance=slope.covariance + extra),
            each._replace(variance=each.variance + np.maximum(diagonal(extra), 0)[:, None]),
            twice_covariance / 2 / np.sqrt(level_variance * slope_variance),
            np.exp(self.noise.mean),
            self.height.mean_square,
        )


class Posterior(NamedTuple):
    """Levels are at the times `middle`. `correlation` is of each level with its own slope."""

    middle: Floats
    level: Joint
    slope: Joint
    each_slope: Mixture
    correlation: Floats
    noise: Floats
    height_variance: Floats


def _from_precision(precision: Floats, weighted: Floats) -> Normal:
    variance = 1 / (precision + 1 / VAGUE)
    return Normal(weighted * variance, variance)
