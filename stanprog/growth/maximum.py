"""Maximum likelihood and the paper's iteration: one fit, or many related ones in a run of Stan."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from stanprog.arrays import Flags, Floats
from stanprog.engine import cmdstan
from stanprog.engine.build import expanded_source
from stanprog.engine.cache import cached
from stanprog.engine.mode import find_mode
from stanprog.engine.target import Target
from stanprog.growth.program import ANGLE, CODE, EFFECTS, LAMBDA, RATE, SCALES, SPAN, Program

# A fit has converged when a Newton step would raise its log-likelihood by less than this.
SHORTFALL = 0.002
ATTEMPTS = 3
# L-BFGS stops at this rise per fit. A bootstrap's estimates are then within 0.03 of an SE.
TOLERANCE, BOOTSTRAP_TOLERANCE = 1e-6, 2e-5
# The iteration ends when no covariate's effect moves by more than this many standard errors.
SETTLED, BOOTSTRAP_SETTLED = 0.01, 0.05
MAX_ITERATIONS = 50


@dataclasses.dataclass(frozen=True)
class Peak:
    """One fit. Its covariance is `root @ root.T`.

    `step_root` is the same within one step of the paper's iteration, and None for a direct fit.
    """

    point: Floats
    root: Floats
    log_likelihood: float
    converged: bool
    step_root: Floats | None = None

    def draws(self, rng: np.random.Generator, count: int) -> Floats:
        """From the normal approximation, with its mean and covariance met exactly."""
        size = self.root.shape[1]
        normal = rng.standard_normal((max(count, 4 * size), size))
        whitened = np.linalg.qr(normal - normal.mean(axis=0))[0] * np.sqrt(len(normal))
        return self.point + whitened[:count] @ self.root.T


def ingredients(program: Program) -> list[Any]:
    """What a cache key needs to know of a program."""
    target = program.target(np.zeros((1, 1)), np.zeros((1, 1)))
    return [expanded_source(target.program), program.data, program.log_unit, program.free]


def find_peak(program: Program, iterated: bool) -> tuple[Peak, bool]:
    """The fit, and whether it came from the cache. Without covariates nothing needs iterating."""
    iterated = iterated and bool(program.columns)

    def compute() -> dict[str, Any]:
        point, root, converged = _climb(program, *program.guess())
        peak = Peak(point, root, np.nan, converged)
        if iterated:
            start, working = _to_step(point[None])
            _, step_root, _ = _climb(program, start[0], program.guess()[1], working)
            peak = dataclasses.replace(peak, step_root=step_root)
            (point,), (converged,) = refit(program, peak, point[None])
        height = float(log_likelihoods(program, point[None])[0])
        converged = bool(converged and np.isfinite(height))
        return vars(peak) | {"point": point, "log_likelihood": height, "converged": converged}

    found, hit = cached(
        "growth-peak", [ingredients(program), program.power, iterated], CODE, compute
    )
    return Peak(**found), hit


def _climb(
    program: Program, start: Floats, steps: Floats, working: Floats | None = None
) -> tuple[Floats, Floats, bool]:
    target = program.target(start[None], steps, working=working)
    mode = find_mode(target, use_prior=False, tolerance=1e-4)
    root = steps @ np.linalg.cholesky(mode.covariance)
    return start + steps @ mode.point, root, mode.shortfall < SHORTFALL


def log_likelihoods(program: Program, points: Floats) -> Floats:
    size = points.shape[1]
    target = program.target(np.zeros((1, size)), np.eye(size))
    return cmdstan.log_densities(target, False, points) + program.log_jacobian


def refit(
    program: Program,
    peak: Peak,
    starts: Floats,
    weights: Floats | None = None,
    hold_power: bool = False,
) -> tuple[Floats, Flags]:
    """A fit like `peak` from each of `starts`, with a row of patient `weights` each.

    Returns the points and which of them converged.
    """
    root = peak.root if peak.step_root is None else peak.step_root
    if hold_power and root[LAMBDA].any():
        root = root @ np.linalg.svd(root[[LAMBDA]])[2][1:].T
        root[LAMBDA] = 0
    starts = _off_saddles(starts, root)
    if peak.step_root is None:
        return _maximise(program, starts, root, weights)
    return _iterate(program, starts, root, weights)


def _off_saddles(points: Floats, root: Floats) -> Floats:
    """Scales are signed, so zero is a stationary point that no optimiser would leave."""
    least = 0.5 * np.linalg.norm(root[SCALES], axis=1)
    points = points.copy()
    points[:, SCALES] = np.copysign(np.maximum(np.abs(points[:, SCALES]), least), points[:, SCALES])
    return points


def _rows(values: Floats | None, which: Flags) -> Floats | None:
    return None if values is None else values[which]


def _advance(target: Target, tolerance: float) -> Floats:
    """All of the target's fits climb together. Returns their points."""
    origin = target.data["origin"]
    moves = cmdstan.optimise(target, target.each("start"), False, tolerance * len(origin))
    return origin + moves.reshape(len(origin), -1) @ target.data["basis"].T


def _arrived(target: Target) -> Flags:
    """Whether each fit's origin is its maximum, judged by its own whitened gradient."""
    slope = cmdstan.gradients(target, False, target.each("start")[None])[0, 1:]
    return (slope.reshape(target.data["fits"], -1) ** 2).sum(axis=1) / 2 < SHORTFALL


def _maximise(
    program: Program, starts: Floats, root: Floats, weights: Floats | None
) -> tuple[Floats, Flags]:
    """Stragglers go on by themselves, to a finer tolerance."""
    points, short = starts.copy(), np.ones(len(starts), bool)
    tolerance = TOLERANCE if weights is None else BOOTSTRAP_TOLERANCE
    for attempt in range(ATTEMPTS):
        posed = partial(program.target, basis=root, weights=_rows(weights, short))
        points[short] = _advance(posed(points[short]), tolerance / 10**attempt)
        short[short] = ~_arrived(posed(points[short]))
        if not short.any():
            break
    return points, ~short


def _iterate(
    program: Program, starts: Floats, root: Floats, weights: Floats | None
) -> tuple[Floats, Flags]:
    """Fit a linear mixed model given the working covariate, update that, and repeat."""
    points, working = _to_step(starts)
    moving = np.ones(len(starts), bool)
    tolerance = TOLERANCE if weights is None else BOOTSTRAP_TOLERANCE
    settled = (SETTLED if weights is None else BOOTSTRAP_SETTLED) * np.linalg.norm(
        root[EFFECTS], axis=1
    )
    for _ in range(MAX_ITERATIONS):
        posed = partial(program.target, basis=root, weights=_rows(weights, moving))
        points[moving] = _advance(posed(points[moving], working=working[moving]), tolerance)
        updated = points[:, EFFECTS] / points[:, [RATE]]
        points[:, ANGLE] *= np.where((updated * working).sum(axis=1) < 0, -1, 1)
        moving = (np.abs((updated - working) * points[:, [RATE]]) > settled).any(axis=1)
        working = updated
        if not moving.any():
            moving = ~_arrived(program.target(points, root, weights=weights, working=working))
            tolerance /= 10
        if not moving.any():
            break
    else:
        moving |= ~_arrived(program.target(points, root, weights=weights, working=working))
    return _from_step(points), ~moving


def _to_step(points: Floats) -> tuple[Floats, Floats]:
    """Points in the coordinates of one step of the iteration, and their working coefficients."""
    step, angle = points.copy(), points[:, ANGLE]
    step[:, EFFECTS] *= np.cos(angle)[:, None]
    size = np.linalg.norm(step[:, EFFECTS], axis=1)
    step[:, ANGLE] = SPAN * np.tan(angle) * size * np.sign(points[:, RATE])
    return step, step[:, EFFECTS] / step[:, [RATE]]


def _from_step(step: Floats) -> Floats:
    points, size = step.copy(), np.linalg.norm(step[:, EFFECTS], axis=1)
    points[:, ANGLE] = np.arctan2(step[:, ANGLE] * np.sign(step[:, RATE]), SPAN * size)
    points[:, EFFECTS] /= np.cos(points[:, [ANGLE]])
    return points
