"""The likelihood over a grid of powers, and the interval for λ that it gives."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from stanprog.analyses.growth.paper import maximum
from stanprog.analyses.growth.paper.maximum import Optimum
from stanprog.analyses.growth.paper.program import LAMBDA, Program
from stanprog.core.arrays import Flags, Floats, Z
from stanprog.engine.cache import cached
from stanprog.engine.fanout import spread

# Grid points are multiples of the step, fitted and cached in runs of this many, so that a wider
# grid repeats few. Starting Stan is most of a small cohort's cost, so its runs are longer.
RUN, SMALL_RUN, SMALL_COHORT = 7, 21, 1000


@dataclasses.dataclass(frozen=True)
class Profile:
    """A row per power. `computed` counts the fits that were not in the cache."""

    points: Floats
    log_likelihood: Floats
    converged: Flags
    computed: int

    @property
    def powers(self) -> Floats:
        return self.points[:, LAMBDA]


def fit_powers(program: Program, optimum: Optimum, powers: Floats) -> Profile:
    def compute() -> dict[str, Any]:
        starts = np.tile(optimum.point, (len(powers), 1))
        starts[:, LAMBDA] = powers
        points, converged = maximum.refit(program, optimum, starts, hold_power=True)
        log_densities = maximum.log_likelihoods(program, points)
        return {"points": points, "log_likelihood": log_densities, "converged": converged}

    found, hit = cached("growth-grid", [maximum.ingredients(program), optimum, powers], compute)
    return Profile(**found, computed=0 if hit else len(powers))


def fit_grids(
    programs: Sequence[Program], optima: Sequence[Optimum], places: range, step: float
) -> list[Profile]:
    """Each program's fits at the powers `places` × `step`."""
    length, wanted = SMALL_RUN if programs[0].cohort.eyes < SMALL_COHORT else RUN, np.array(places)
    runs = np.split((wanted * step).round(10), np.flatnonzero(np.diff(wanted // length)) + 1)
    tasks = [(*model, run) for model in zip(programs, optima, strict=True) for run in runs]
    parts = spread(_fit_run, tasks)
    return [_joined(parts[i : i + len(runs)]) for i in range(0, len(parts), len(runs))]


def _fit_run(task: tuple[Program, Optimum, Floats]) -> Profile:
    return fit_powers(*task)


def _joined(parts: Sequence[Profile]) -> Profile:
    points, log_densities, converged = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("points", "log_likelihood", "converged")
    )
    return Profile(points, log_densities, converged, sum(part.computed for part in parts))


def interval(profile: Profile, optimum: Optimum) -> Floats:
    """Where the log-likelihood has fallen by 1.92; NaN for a limit beyond the grid.

    The signed root of the deviance is almost straight, so interpolating it is accurate
    even when the whole interval lies between two grid points.
    """
    best = optimum.point[LAMBDA]
    root = np.sqrt(2 * np.maximum(optimum.log_likelihood - profile.log_likelihood, 0))
    limits = []
    for way in (-1, 1):
        side = np.flatnonzero(way * (profile.powers - best) > 0)[::way]
        rising = np.maximum.accumulate(np.append(0, root[side]))
        limits.append(np.interp(Z, rising, np.append(best, profile.powers[side]), right=np.nan))
    return np.array(limits)
