"""Fitting with censored visits: their sites and the population's mode, found in turn."""

import dataclasses

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.errors import FitError
from stanprog.engine import cmdstan
from stanprog.engine.context import progress
from stanprog.engine.mode import find_mode
from stanprog.mixed.blocks import Sites
from stanprog.mixed.kernel.censored import find_sites, first_sites
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.program import Program

ROUNDS, SWEEPS_PER_ROUND = 40, 6
# The mode has settled when it moves by under this many posterior SDs, squared and summed.
SETTLED = 0.01


def with_sites(program: Program, use_prior: bool) -> Program:
    """The program with the sites of its own mode, from which it also starts."""
    cohort, variant = program.cohort, program.variant
    if not (side := variant.censored(cohort.outcome)).any():
        return program
    target = program.layout

    def at(point: Floats, sites: Sites | None) -> Program:
        population = Population(variant, program.report(target.named(point[None])))
        sites = find_sites(population, cohort, sites or first_sites(side, cohort), SWEEPS_PER_ROUND)
        return dataclasses.replace(program, sites=sites, start=point)

    with progress("Allowing for the censored visits"):
        # The first sites are never fitted: they would give some eyes no noise at all.
        ready = at(target.each("start"), None)
        mode = find_mode(ready.target(), use_prior=use_prior, tolerance=1)
        point = mode.point
        precision = np.linalg.inv(mode.covariance[np.ix_(~mode.flat, ~mode.flat)])
        for _ in range(ROUNDS):
            ready = at(point, ready.sites)
            before, point = point, cmdstan.optimise(ready.target(), point, use_prior, 0.001)
            move = target.unconstrain(point) - target.unconstrain(before)
            if move[~mode.flat] @ precision @ move[~mode.flat] < SETTLED:
                return dataclasses.replace(ready, start=point)
    raise FitError(
        f"With {abs(side).mean():.0%} of the visits censored, the fit did not settle. Leave out "
        "the eyes that never leave the limit, or try --noise constant."
    )
