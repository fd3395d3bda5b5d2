"""Maximum likelihood and the paper's iteration: one fit, or many related ones in a run of Stan."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from stanprog.analyses.growth.program import ANGLE, EFFECTS, LAMBDA, RATE, SCALES, SPAN, Program
from stanprog.analyses.growth.starts import Slopes, apart, usable_power, walled
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.engine import cmdstan
from stanprog.engine.build import expanded_source
from stanprog.engine.cache import cached, fingerprint
from stanprog.engine.mode import find_mode
from stanprog.engine.target import Target

# A fit has converged when a Newton step would raise its log-likelihood by less than this.
SHORTFALL = 0.002
ATTEMPTS = 3
# L-BFGS stops at this rise per fit. A bootstrap's estimates are then within 0.03 of an SE.
TOLERANCE, BOOTSTRAP_TOLERANCE = 1e-6, 2e-5
# The iteration ends when no covariate's effect moves by more than this many standard errors.
SETTLED, BOOTSTRAP_SETTLED = 0.01, 0.05
MAX_ITERATIONS = 50
# Among walls: the most rounds of the search, and the climbs in each.
SEARCHES, RIVALS = 5, 4
# From this many patients, refits have nearly the peak's curvature, so Newton's steps serve.
NEWTON_PATIENTS, NEWTON_STEPS = 300, 25
# The most visits whose gradients Stan holds at once, which take about 0.5 kB each.
VISITS_AT_ONCE = 300_000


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
        point, root, converged = _highest(program)
        peak = Peak(point, root, np.nan, converged)
        if iterated:
            start, working = _to_step(point[None])
            _, step_root, _ = _climb(program, start[0], program.steps(point), working)
            peak = dataclasses.replace(peak, step_root=step_root)
            (point,), (converged,) = refit(program, peak, point[None])
        height = float(log_likelihoods(program, point[None])[0])
        converged = bool(converged and np.isfinite(height))
        return vars(peak) | {"point": point, "log_likelihood": height, "converged": converged}

    key = fingerprint([ingredients(program), program.power, iterated])
    if key not in program.peaks:
        program.peaks[key] = cached("growth-peak", key, compute)
    found, hit = program.peaks[key]
    return Peak(**found), hit


def _highest(program: Program) -> tuple[Floats, Floats, bool]:
    """One climb serves unless there are walls. Then rivals start among them until none wins."""
    best, rng = _climb(program, *program.guess()), np.random.default_rng(0)
    for _ in range(SEARCHES if walled(program, best[0]) else 0):
        candidates = Slopes.of(program, usable_power(program, best[0])).candidates(rng)
        ranked = candidates[np.argsort(-log_likelihoods(program, candidates))]
        ends = [
            _advance(program.target(start[None], program.steps(start)), TOLERANCE)[0]
            for start in apart(program, ranked, RIVALS)
        ]
        heights = np.nan_to_num(log_likelihoods(program, np.array([best[0], *ends])), nan=-np.inf)
        if not heights[1:].max() > heights[0] + SHORTFALL:
            break
        end = ends[heights[1:].argmax()]
        best = _climb(program, end, program.steps(end))
    return best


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
    iterated, converged = peak.step_root is not None, np.zeros(len(starts), bool)
    if program.patients >= NEWTON_PATIENTS:
        near = _along_ridge(peak, starts) if hold_power else starts
        points, converged = _newton(program, near, root, weights, iterated)
        starts[converged] = points[converged]
    left, climb = np.flatnonzero(~converged), _iterate if iterated else _maximise
    size = max(VISITS_AT_ONCE // (len(program.cohort.outcome) * (1 + program.random_slope)), 1)
    for at in range(0, len(left), size):
        own = left[at : at + size]
        starts[own], converged[own] = climb(program, starts[own], root, _rows(weights, own))
    return starts, converged


def _along_ridge(peak: Peak, starts: Floats) -> Floats:
    """Where the normal approximation expects the other parameters, given each start's λ."""
    covariance = peak.root @ peak.root[LAMBDA]
    slope = covariance / (covariance[LAMBDA] or 1)
    slope[LAMBDA] = 0
    return starts + np.outer(starts[:, LAMBDA] - peak.point[LAMBDA], slope)


def _off_saddles(points: Floats, root: Floats) -> Floats:
    """Scales are signed, so zero is a stationary point that no optimiser would leave."""
    least = 0.5 * np.linalg.norm(root[SCALES], axis=1)
    points = points.copy()
    points[:, SCALES] = np.copysign(np.maximum(np.abs(points[:, SCALES]), least), points[:, SCALES])
    return points


def _rows(values: Floats | None, which: Flags | Ints) -> Floats | None:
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


@np.errstate(all="ignore")
def _newton(
    program: Program, starts: Floats, root: Floats, weights: Floats | None, iterated: bool
) -> tuple[Floats, Flags]:
    """Quasi-Newton steps for each fit, from the peak's curvature, which `root` whitens.

    A fit is given up when its gradient grows tenfold. The iteration's working covariate
    follows each step, so a gradient of zero marks its fixed point.
    """
    points, working = _to_step(starts) if iterated else (starts.copy(), None)
    count, size = len(starts), root.shape[1]
    inverse, (step, slope) = np.tile(np.eye(size), (count, 1, 1)), np.zeros((2, count, size))
    limit, moving = None, np.arange(count)
    # A fixed point is no maximum, so its log-likelihood needs a closer approach.
    aim = TOLERANCE if iterated and weights is None else SHORTFALL
    for _ in range(NEWTON_STEPS):
        posed = partial(program.target, weights=_rows(weights, moving), singly=True)
        target = posed(points[moving], root, working=_rows(working, moving))
        each = np.column_stack([np.zeros((len(moving), size)), 1 + np.arange(len(moving))])
        found = cmdstan.gradients(target, False, each)[:, 1:-1]
        inverse[moving] = _bfgs(inverse[moving], step[moving], slope[moving] - found)
        slope[moving], step[moving] = found, np.einsum("fij,fj->fi", inverse[moving], found)
        points[moving] += step[moving] @ root.T
        working = None if working is None else _rework(points, working)
        shortfall = np.maximum(slope**2, step**2).sum(axis=1) / 2
        limit = 100 * shortfall if limit is None else limit
        if not len(moving := np.flatnonzero((shortfall >= aim) & (shortfall < limit))):
            break
    return _from_step(points) if iterated else points, shortfall < SHORTFALL


def _bfgs(inverse: Floats, step: Floats, fall: Floats) -> Floats:
    """Each fit's inverse curvature, updated by the `fall` in its gradient over a `step`."""
    bend = (step * fall).sum(axis=1)
    scaled = step[:, :, None] / np.where(bend > 0, bend, np.inf)[:, None, None]
    left = np.eye(step.shape[1]) - scaled * fall[:, None]
    return left @ inverse @ left.swapaxes(1, 2) + scaled * step[:, None]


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
        updated = _rework(points, working)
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


def _rework(step: Floats, working: Floats) -> Floats:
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
