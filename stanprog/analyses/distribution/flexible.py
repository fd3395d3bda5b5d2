"""The flexible fit: true rates as a mixture of B-splines, by penalised likelihood.

The splines are equally spaced in the grid's asinh scale. The second differences of their log
weights have a normal penalty, so a tail that the data say little about falls as a power law.
Intervals come from the profile of the penalised likelihood. Here lower is always worse.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import special

from stanprog.analyses.distribution.grid import TINY, RateGrid, SlopeLikelihood
from stanprog.core.arrays import Flags, Floats, Ints, Z
from stanprog.core.newton import Objective, minimise

KNOT_SPACING = 0.2
MOST_SPLINES = 80
# The penalty's SD for the change in the log density's gradient, over one asinh unit.
ROUGHNESS = 20.0
# The log weights' own SD. It only keeps them finite.
WEIGHT_SD = 100.0
TOLERANCE, LEAST_GAIN = 1e-4, 1e-3
# A profile's point is held to its target by a normal penalty with this many standard errors.
SLACK = 0.25
MOST_ROUNDS = 30
# A share is profiled as logit(share + FLOOR), which stays well behaved as it vanishes.
FLOOR = 1e-7


@dataclasses.dataclass(frozen=True)
class FlexibleFit:
    """`limits` has a row for the mean, the SD and each share: estimate, lower and upper.

    `widening` is the factor that fellow eyes put on the width of the mean's interval.
    """

    masses: Floats
    limits: Floats
    widening: float
    converged: bool


class SplineMixture:
    """The objective and the reported quantities, for rows of log weights."""

    def __init__(self, likelihood: SlopeLikelihood, regions: Sequence[Floats]) -> None:
        grid = likelihood.grid
        knots, self.splines = _splines(grid)
        self.counts, self.matrix = likelihood.counts, likelihood.matrix @ self.splines
        x = (grid.rates - grid.centre) / grid.unit
        self.moments = np.array([x, x**2, *regions]) @ self.splines
        second = np.diff(np.eye(len(knots)), 2, axis=0)
        variance = ROUGHNESS**2 * (knots[1] - knots[0]) ** 3
        self.penalty = second.T @ second / variance + np.eye(len(knots)) / WEIGHT_SD**2
        self.start = -2 * np.log(np.cosh(knots))

    def objective(self, points: Floats, _: Ints | None = None) -> tuple[Floats, Floats, Floats]:
        """Minus the penalised log-likelihood, its gradient, and a positive definite curvature."""
        weights = special.softmax(points, axis=1)
        density = weights @ self.matrix.T + TINY
        root = np.sqrt(self.counts)
        scores = (self.matrix / density[:, :, None] - 1) * weights[:, None] * root[:, None]
        gradient, pull = -root @ scores, points @ self.penalty
        curvature = scores.mT @ scores + self.penalty
        diagonal = np.arange(points.shape[1])
        curvature[:, diagonal, diagonal] += np.maximum(gradient, 0)
        value = np.vecdot(points, pull) / 2 - np.log(density) @ self.counts
        return value, gradient + pull, curvature

    def quantities(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean, log SD and logit shares (rows, quantities), and their gradients."""
        weights = special.softmax(points, axis=1)
        linear = weights @ self.moments.T
        gradients = (self.moments - linear[:, :, None]) * weights[:, None]
        mean, variance = linear[:, 0], linear[:, 1] - linear[:, 0] ** 2
        inside, outside = linear[:, 2:] + FLOOR, 1 - linear[:, 2:] + FLOOR
        gradients[:, 1] = (gradients[:, 1] / 2 - mean[:, None] * gradients[:, 0]) / variance[
            :, None
        ]
        gradients[:, 2:] *= (1 / inside + 1 / outside)[:, :, None]
        return np.column_stack([mean, np.log(variance) / 2, np.log(inside / outside)]), gradients


def fit_flexible(likelihood: SlopeLikelihood, regions: Sequence[Floats]) -> FlexibleFit:
    """Each of `regions` says how much of each of the grid's intervals counts towards a share."""
    model, grid = SplineMixture(likelihood, regions), likelihood.grid
    mode, converged = _minimise(model.objective, model.start[None], LEAST_GAIN / 10)
    (estimates,), (gradients,) = model.quantities(mode)
    covariances = np.linalg.solve(model.objective(mode)[2][0], gradients.T)
    variances = np.vecdot(gradients, covariances.T)

    weights = special.softmax(mode[0])
    masses = model.splines @ weights
    directions = (model.splines - masses[:, None]) * weights @ covariances
    fellows, shifts = likelihood.extra_variation(masses, directions)
    by_fellows = np.maximum(np.diag(fellows), 0) / variances
    critical = Z * np.sqrt(1 + by_fellows + (shifts**2).sum(axis=0) / variances)

    ends, found = _profile_limits(model, mode, np.sqrt(variances), critical)
    mean, log_sd, *logits = np.column_stack([estimates, ends])
    shares = np.clip(special.expit(logits) * (1 + 2 * FLOOR) - FLOOR, 0, 1)
    limits = np.vstack([grid.centre + grid.unit * mean, grid.unit * np.exp(log_sd), shares])
    return FlexibleFit(masses, limits, float(np.sqrt(1 + by_fellows[0])), converged[0] and found)


def _minimise(objective: Objective, start: Floats, least_gain: float) -> tuple[Floats, Flags]:
    unbounded = np.full(start.shape[1], np.inf)
    return minimise(objective, start, -unbounded, unbounded, TOLERANCE, least_gain)


def _splines(grid: RateGrid) -> tuple[Floats, Floats]:
    """The centres of cubic B-splines, and the mass that each puts in each interval."""
    count = min(round((grid.high - grid.low) / KNOT_SPACING), MOST_SPLINES)
    knots, spacing = np.linspace(grid.low, grid.high, count, retstep=True)
    distance = np.abs(grid.u[:, None] - knots) / spacing
    heights = np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3
    return knots, heights / heights.sum(axis=0)


def _profile_limits(
    model: SplineMixture, mode: Floats, errors: Floats, critical: Floats
) -> tuple[Floats, bool]:
    """Where each quantity's profile deviance reaches `critical`², below and above the estimate.

    A fit that is drawn towards a target lies on the profile wherever it ends. Each target
    moves until the deviance is nearly right, and the rest of the way is linear in its root.
    """
    quantity, side = np.repeat(np.arange(len(errors)), 2), np.tile([-1, 1], len(errors))
    least, estimate = model.objective(mode)[0][0], model.quantities(mode)[0][0, quantity]
    unit, wanted = side * errors[quantity], critical[quantity]
    # In standard errors from the estimate: the targets, and those known to be short or long.
    target = np.minimum(wanted, 2 / errors[quantity])
    short, long = np.zeros(len(side)), np.full(len(side), np.inf)
    points, ends = np.repeat(mode, len(side), axis=0), estimate.copy()
    left = np.arange(len(side))

    def offsets(at: Floats, rows: Ints) -> tuple[Floats, Floats]:
        values, gradients = (x[np.arange(len(rows)), quantity[rows]] for x in model.quantities(at))
        return (values - estimate[rows]) / unit[rows], gradients / unit[rows, None]

    def drawn(at: Floats, among: Ints) -> tuple[Floats, Floats, Floats]:
        (value, gradient, curvature), rows = model.objective(at), left[among]
        offset, towards = offsets(at, rows)
        gap, towards = (offset - target[rows]) / SLACK, towards / SLACK
        curvature += towards[:, :, None] * towards[:, None]
        return value + gap**2 / 2, gradient + gap[:, None] * towards, curvature

    for _ in range(MOST_ROUNDS):
        points[left] = _minimise(drawn, points[left], LEAST_GAIN)[0]
        offset = offsets(points[left], left)[0]
        rise = np.maximum(model.objective(points[left])[0] - least, 1e-9)
        ratio = np.minimum(wanted[left] / np.sqrt(2 * rise), 3)
        reached = estimate[left] + unit[left] * offset
        # A share that can vanish, or reach 1, within the deviance has that as its limit.
        extreme = (quantity[left] > 1) & (side[left] * reached > -np.log(10 * FLOOR)) & (ratio > 1)
        ends[left] = estimate[left] + unit[left] * offset * ratio
        ends[left[extreme]] = side[left[extreme]] * np.inf
        short[left] = np.where(ratio > 1, target[left], short[left])
        long[left] = np.where(ratio > 1, long[left], target[left])
        guess = target[left] * ratio
        bracketed = (short[left] < guess) & (guess < long[left])
        target[left] = np.where(bracketed, guess, (short[left] + long[left]) / 2)
        narrow = long[left] - short[left] < 0.02 * short[left]
        left = left[~(extreme | narrow | (np.abs(ratio - 1) < 0.04))]
        if not len(left):
            break
    return ends.reshape(-1, 2), not len(left)
