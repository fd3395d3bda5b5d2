"""Maximum likelihood and the paper's iteration: one fit, or many refits that start from it."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from stanprog.analyses.growth.paper.program import (
    ANGLE,
    EFFECTS,
    LAMBDA,
    RATE,
    SCALES,
    SPAN,
    Program,
)
from stanprog.analyses.growth.paper.starts import Slopes, distinct, may_change_sign, usable_power
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.engine import cmdstan
from stanprog.engine.cache import cached, fingerprint
from stanprog.engine.mode import find_mode

# A fit has converged when a Newton step would raise its log-likelihood by less than this.
SHORTFALL = 0.002
# A fixed point is no maximum, so its log-likelihood needs this closer approach.
TOLERANCE = 1e-6
# The iteration ends when no covariate's effect moves by more than this many standard errors.
SETTLED = 0.01
MAX_ITERATIONS, NEWTON_STEPS = 50, 30
# Where there may be several optima: the most rounds of the search, and the searches in each.
SEARCHES, STARTS = 5, 4


@dataclasses.dataclass(frozen=True)
class Optimum:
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
    return [program.data, program.log_unit]


def find_optimum(program: Program, iterated: bool) -> tuple[Optimum, bool]:
    """The fit, and whether it came from the cache. Without covariates nothing needs iterating."""
    iterated = iterated and bool(program.columns)

    def compute() -> dict[str, Any]:
        point, root, converged = _global_maximum(program)
        optimum = Optimum(point, root, np.nan, converged)
        if iterated:
            start, working = _to_step(point[None])
            _, step_root, _ = _maximise(program, start[0], working=working)
            optimum = dataclasses.replace(optimum, step_root=step_root)
            (point,), (converged,) = refit(program, optimum, point[None])
        height = float(log_likelihoods(program, point[None])[0])
        converged = bool(converged and np.isfinite(height))
        return vars(optimum) | {"point": point, "log_likelihood": height, "converged": converged}

    key = fingerprint([ingredients(program), iterated])
    if key not in program.optima:
        program.optima[key] = cached("growth-optimum", key, compute)
    found, hit = program.optima[key]
    return Optimum(**found), hit


def _global_maximum(program: Program) -> tuple[Floats, Floats, bool]:
    """If one search fails or a rate may change sign, others start until none ends higher."""
    best, rng = _maximise(program, program.guess()), np.random.default_rng(0)
    for _ in range(SEARCHES if not best[2] or may_change_sign(program, best[0]) else 0):
        candidates = Slopes.of(program, usable_power(program, best[0])).candidates(rng)
        ranked = candidates[np.argsort(-log_likelihoods(program, candidates))]
        ends = [_optimised(program, start) for start in distinct(program, ranked, STARTS)]
        log_densities = np.nan_to_num(
            log_likelihoods(program, np.array([best[0], *ends])), nan=-np.inf
        )
        if not log_densities[1:].max() > log_densities[0] + SHORTFALL:
            break
        best = _maximise(program, ends[log_densities[1:].argmax()])
    return best


def _optimised(program: Program, start: Floats, **refit: Any) -> Floats:
    target = program.target(start, **refit)
    return program.points(cmdstan.optimise(target, target.each("start"), False, TOLERANCE / 10))


def _maximise(program: Program, start: Floats, **refit: Any) -> tuple[Floats, Floats, bool]:
    """The maximum, a root of its covariance, and whether it was reached."""
    target = program.target(start, **refit)
    mode = find_mode(target, use_prior=False, tolerance=1e-4)
    root = np.zeros((len(start), len(mode.point)))
    root[program.order] = target.each("multiplier")[:, None] * np.linalg.cholesky(mode.covariance)
    return program.points(mode.point), root, mode.shortfall < SHORTFALL


def log_likelihoods(program: Program, points: Floats) -> Floats:
    found = cmdstan.log_densities(program.target(points[0]), False, points[:, program.order])
    return found + program.log_jacobian


def refit(
    program: Program,
    optimum: Optimum,
    starts: Floats,
    weights: Floats | None = None,
    hold_power: bool = False,
) -> tuple[Floats, Flags]:
    """A fit like `optimum` from each of `starts`, with a row of patient `weights` each.

    Returns the points and which of them converged.
    """
    root = optimum.root if optimum.step_root is None else optimum.step_root
    if hold_power and root[LAMBDA].any():
        root = root @ np.linalg.svd(root[[LAMBDA]])[2][1:].T
        root[LAMBDA] = 0
    starts, iterated = _away_from_zero(starts, root), optimum.step_root is not None
    near = _expected_given_power(optimum, starts) if hold_power else starts
    points, converged = _quasi_newton(program, near, root, weights, iterated)
    for left in np.flatnonzero(~converged):
        own = dataclasses.replace(program, power=starts[left, LAMBDA]) if hold_power else program
        start, drawn = starts[left], _rows(weights, np.array([left]))
        if iterated:
            points[left], converged[left] = _iterate(own, start, root, drawn)
        else:
            points[left], _, converged[left] = _maximise(own, start, weights=drawn)
    return points, converged


def _expected_given_power(optimum: Optimum, starts: Floats) -> Floats:
    """Where the normal approximation expects the other parameters, given each start's λ."""
    covariance = optimum.root @ optimum.root[LAMBDA]
    slope = covariance / (covariance[LAMBDA] or 1)
    slope[LAMBDA] = 0
    return starts + np.outer(starts[:, LAMBDA] - optimum.point[LAMBDA], slope)


def _away_from_zero(points: Floats, root: Floats) -> Floats:
    """Scales are signed, so zero is a stationary point that no optimiser would leave."""
    least = 0.5 * np.linalg.norm(root[SCALES], axis=1)
    points = points.copy()
    points[:, SCALES] = np.copysign(np.maximum(np.abs(points[:, SCALES]), least), points[:, SCALES])
    return points


def _rows(values: Floats | None, which: Flags | Ints) -> Floats | None:
    return None if values is None else values[which]


def _gradients(
    program: Program, points: Floats, weights: Floats | None, working: Floats | None
) -> tuple[Floats, Floats]:
    """Each refit's log-likelihood and its gradient, from one run of Stan."""
    target, size = program.target(points[0], weights=weights, working=working), len(program.order)
    numbered = np.column_stack([points[:, program.order], 1 + np.arange(len(points))])
    found = cmdstan.gradients(target, False, numbered[:, : len(target.columns)])
    gradients = np.zeros_like(points)
    gradients[:, program.order] = (found[:, 1:] / target.each("multiplier"))[:, :size]
    return found[:, 0], gradients


@np.errstate(all="ignore")
def _quasi_newton(
    program: Program, starts: Floats, root: Floats, weights: Floats | None, iterated: bool
) -> tuple[Floats, Flags]:
    """BFGS for all refits at once, from the optimum's curvature, which `root` whitens.

    Stan's own optimiser needs a process for each refit and cannot be given that curvature. A
    step that loses height is cut back. The iteration's working covariate follows each step, so a
    gradient of zero marks its fixed point, and a step is cut back if the gradient grows.
    """
    points, working = _to_step(starts) if iterated else (starts.copy(), None)
    count, size = len(starts), root.shape[1]
    inverse, (step, slope) = np.tile(np.eye(size), (count, 1, 1)), np.zeros((2, count, size))
    merit, shortfall, moving = np.full(count, -np.inf), np.full(count, np.inf), np.arange(count)
    for _ in range(NEWTON_STEPS):
        tried = points[moving] + step[moving] @ root.T
        held = None if working is None else _next_working(tried, working[moving])
        log_densities, found = _gradients(program, tried, _rows(weights, moving), held)
        found = found @ root
        merits = -(found**2).sum(axis=1) if iterated else log_densities
        better = merits >= (4 * merit[moving] if iterated else merit[moving] - TOLERANCE)
        taken, found = moving[better], found[better]
        step[moving[~better]] /= 4
        points[taken], merit[taken] = tried[better], merits[better]
        if working is not None and held is not None:
            working[taken] = held[better]
        inverse[taken] = _bfgs(inverse[taken], step[taken], slope[taken] - found)
        slope[taken], step[taken] = found, np.einsum("fij,fj->fi", inverse[taken], found)
        shortfall[taken] = np.maximum(found**2, step[taken] ** 2).sum(axis=1) / 2
        aim = SHORTFALL if weights is not None else TOLERANCE if iterated else SHORTFALL / 10
        if not len(moving := np.flatnonzero((shortfall >= aim) & np.isfinite(shortfall))):
            break
    points += step @ root.T
    return _from_step(points) if iterated else points, shortfall < SHORTFALL


def _bfgs(inverse: Floats, step: Floats, fall: Floats) -> Floats:
    """Each fit's inverse curvature, updated by the `fall` in its gradient over a `step`."""
    curvature = (step * fall).sum(axis=1)
    scaled = step[:, :, None] / np.where(curvature > 0, curvature, np.inf)[:, None, None]
    left = np.eye(step.shape[1]) - scaled * fall[:, None]
    return left @ inverse @ left.swapaxes(1, 2) + scaled * step[:, None]


def _iterate(
    program: Program, start: Floats, root: Floats, weights: Floats | None
) -> tuple[Floats, bool]:
    """Fit a linear mixed model given the working covariate, update that, and repeat."""
    point, working = _to_step(start[None])
    settled = SETTLED * np.linalg.norm(root[EFFECTS], axis=1)
    for _ in range(MAX_ITERATIONS):
        point = _optimised(program, point[0], weights=weights, working=working)[None]
        before, working = working, _next_working(point, working)
        if (np.abs((working - before) * point[:, RATE]) <= settled).all():
            slope = _gradients(program, point, weights, working)[1] @ root
            if (slope**2).sum() / 2 < SHORTFALL:
                return _from_step(point)[0], True
    return _from_step(point)[0], False


def _next_working(step: Floats, working: Floats) -> Floats:
    """The next working coefficients. Where they turn round, `step`'s own coefficient does too."""
    updated = step[:, EFFECTS] / step[:, [RATE]]
    step[:, ANGLE] *= np.where((updated * working).sum(axis=1) < 0, -1, 1)
    return updated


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
