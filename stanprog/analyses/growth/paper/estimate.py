"""The population's estimates and draws, Bayesian or by likelihood, pooled over imputations."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.paper.maximum import Optimum, find_optimum
from stanprog.analyses.growth.paper.population import Parameters
from stanprog.analyses.growth.paper.program import ANGLE, EFFECTS, EYE, PATIENT, SCALES, Program
from stanprog.analyses.growth.paper.starts import may_change_sign
from stanprog.analyses.growth.summaries import (
    CLINICAL,
    DIAGNOSTICS,
    TABLE_DRAWS,
    describe,
    with_clinical,
    worst_diagnostics,
)
from stanprog.core.arrays import Floats
from stanprog.engine.cache import cached
from stanprog.engine.fanout import spread
from stanprog.engine.mode import find_mode
from stanprog.engine.posterior import Posterior
from stanprog.engine.sampling import sample
from stanprog.engine.target import Target

# Draws that go on to the eyes and into model.json.
KEPT_DRAWS = 400
# The data fix the angle when its standard error is below this, half of its prior's.
KNOWN_ANGLE = 0.2


@dataclasses.dataclass(frozen=True)
class Estimate:
    """With m imputations, `points` has one draw for each, and draw i belongs to number i mod m.

    `many` are the draws behind the intervals of a likelihood fit.
    """

    points: Parameters
    draws: Parameters
    table: pd.DataFrame
    method: str
    problems: list[str]
    chains: dict[str, Floats] | None = None
    sampler: str | None = None
    checks: dict[str, Any] | None = None
    from_cache: bool = True
    many: Mapping[str, Floats] = dataclasses.field(default_factory=dict)


def _interleaved(parts: Sequence[Mapping[str, Floats]]) -> dict[str, Floats]:
    return {name: np.stack([np.ravel(p[name]) for p in parts], 1).ravel() for name in parts[0]}


def _thinned(draws: Mapping[str, Floats], count: int) -> dict[str, Floats]:
    """`count` evenly spaced draws along the last axis."""
    size = next(iter(draws.values())).shape[-1]
    which = np.linspace(0, size - 1, count).round().astype(int)
    return {name: values[..., which] for name, values in draws.items()}


def by_likelihood(
    programs: Sequence[Program], optima: Sequence[Optimum], seed: int, area: float = 1.0
) -> Estimate:
    """Intervals come from the normal approximation. Mixing the imputations' is Rubin's rule."""
    rng, fits = np.random.default_rng(seed), list(zip(programs, optima, strict=True))

    def draws(count: int) -> dict[str, Floats]:
        each = -(-count // len(fits))
        return _interleaved(
            [p.report(optimum.draws(rng, each), optimum.point) for p, optimum in fits]
        )

    points = _interleaved([program.report(optimum.point) for program, optimum in fits])
    kept = Parameters(draws(KEPT_DRAWS), programs[0].columns)
    many = with_clinical(draws(TABLE_DRAWS), area)
    table = describe(with_clinical(points, area), many)
    failure = "The fit did not reach its maximum. Use --method auto, or a simpler model."
    return Estimate(
        Parameters(points, kept.columns),
        kept,
        table.assign(**dict.fromkeys(DIAGNOSTICS, np.nan)),
        "ml",
        [] if all(optimum.converged for optimum in optima) else [failure],
        many=many,
    )


def bayesian(programs: Sequence[Program], options: GrowthOptions, area: float) -> Estimate:
    """The imputations' draws are mixed. Each is checked alone, and the table shows the worst."""
    found = spread(partial(_sample, options, area), programs)
    posteriors = [posterior for posterior, _ in found]
    slowest = max(posteriors, key=lambda posterior: posterior.method == "nuts")
    length = min(posterior.draws["rate"].shape[1] for posterior in posteriors)
    parts = [_thinned(posterior.draws, length) for posterior in posteriors]
    if options.lambda_ is not None:
        parts = [{"lambda": np.full_like(p["rate"], options.lambda_), **p} for p in parts]
    chains = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
    checks = worst_diagnostics(pd.concat(p.table for p in posteriors))
    flat = [{n: v.ravel() for n, v in part.items() if n not in CLINICAL} for part in parts]
    kept = [_thinned(part, -(-KEPT_DRAWS // len(parts))) for part in flat]
    means = [{name: values.mean() for name, values in part.items()} for part in flat]
    return Estimate(
        Parameters(_interleaved(means), programs[0].columns),
        Parameters(_interleaved(kept), programs[0].columns),
        describe(chains, chains).join(checks, on="parameter"),
        "nuts" if slowest.method == "nuts" else "auto",
        list(dict.fromkeys(problem for p in posteriors for problem in p.problems)),
        {n: v for n, v in chains.items() if n != "lambda" or options.lambda_ is None},
        slowest.method,
        slowest.checks,
        all(hit for _, hit in found),
    )


def _sample(options: GrowthOptions, area: float, program: Program) -> tuple[Posterior, bool]:
    def compute() -> dict[str, Any]:
        target = _posterior_target(program)

        def report(stan: dict[str, Floats]) -> dict[str, Floats]:
            flat = np.concatenate([np.atleast_3d(values) for values in stan.values()], axis=2)
            named = with_clinical(program.report(program.points(flat)), area)
            return {n: v for n, v in named.items() if n != "lambda" or program.power is None}

        cheap = TABLE_DRAWS if program.cohort.eyes <= 2000 else 0
        return vars(sample(target, report, options, nuts=options.method == "nuts", at_least=cheap))

    settings = [options.method, options.chains, options.min_ess, options.seed, program.power]
    units = [program.log_unit, program.cohort.eye_design, list(program.columns), area]
    key = [_from(program, program.guess()).ingredients(), units, settings]
    found, hit = cached("growth-posterior", key, compute)
    return Posterior(**found), hit


def _from(program: Program, point: Floats) -> Target:
    """The posterior, starting at `point`. Its scales are positive; an optimum's are signed."""
    start = point.copy()
    for first in (EYE.start, PATIENT.start):
        start[first + 1] *= np.copysign(1, start[first])
    start[SCALES] = np.maximum(np.abs(start[SCALES]), program.guess()[SCALES] / 10)
    return program.target(start, least_scale=0)


def _posterior_target(program: Program) -> Target:
    """Half a turn of the angle with the effects reversed has the same likelihood and another prior.

    A search from no effect may end half a turn from the prior's centre, so where the data fix the
    angle the start is the likelihood's maximum. Where a rate may change sign (see starts.py) it is
    whichever start's mode holds the most mass.
    """
    plain = program.guess()
    if not program.columns:
        return _from(program, plain)
    optimum, _ = find_optimum(program, False)
    turns = (plain[ANGLE] - optimum.point[ANGLE]) / np.pi

    def turned(halves: float) -> Target:
        point = optimum.point.copy()
        point[ANGLE] += halves * np.pi
        point[EFFECTS] *= (-1) ** halves
        return _from(program, point)

    if not may_change_sign(program, optimum.point):
        known = optimum.converged and np.linalg.norm(optimum.root[ANGLE]) < KNOWN_ANGLE
        return turned(np.round(turns)) if known else _from(program, plain)
    targets = [_from(program, plain), turned(np.floor(turns)), turned(np.ceil(turns))]

    def log_mass(target: Target) -> float:
        mode = find_mode(target, use_prior=True, tolerance=0.1)
        volume = np.linalg.slogdet(mode.covariance)[1] / 2
        return np.nan_to_num(mode.height + volume, nan=-np.inf)

    return max(targets, key=log_mass)
