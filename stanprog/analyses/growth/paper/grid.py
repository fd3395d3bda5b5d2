"""The table of lambda_profile.csv: likelihood and error against λ, averaged over imputations."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from stanprog.analyses.growth.fitted import root_mean_square
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.paper import profile
from stanprog.analyses.growth.paper.maximum import find_optimum
from stanprog.analyses.growth.paper.posterior import fitted_visits
from stanprog.analyses.growth.paper.program import LAMBDA, Program
from stanprog.analyses.growth.transformation import grid_places
from stanprog.core.arrays import Floats
from stanprog.engine.context import progress
from stanprog.engine.fanout import spread


@dataclasses.dataclass(frozen=True)
class Grid:
    """`best` is λ refined between the grid's points. `untransformed` are the visits fitted at 1."""

    table: pd.DataFrame
    best: float
    limits: Floats
    computed: int
    widened: bool
    untransformed: dict[str, Floats]


def search(programs: Sequence[Program], options: GrowthOptions) -> Grid:
    """With covariates, the model without them is profiled too, as in the paper."""
    models, count = [dataclasses.replace(p, power=None) for p in programs], len(programs)
    if models[0].columns:
        models.append(models[0].without_covariates())
    step, iterated = options.lambda_step, options.method == "iterated"
    with progress("Comparing the Box-Cox powers"):
        optima = [
            optimum for optimum, _ in spread(partial(find_optimum, iterated=iterated), models)
        ]
        places = grid_places(
            options, [(p.point[LAMBDA], float(np.linalg.norm(p.root[LAMBDA]))) for p in optima]
        )
        found = profile.fit_grids(models, optima, places, step)
    powers, own = found[0].powers, found[:count]
    table = pd.DataFrame({"lambda": powers, **_fit_columns(models[0], own, "")})
    # The error hardly depends on the imputation, so the first one serves.
    first, cohorts = models[0], [models[0].cohort]
    fits = [fitted_visits(cohorts, first.population(point)) for point in found[0].points]
    table["rmse"] = [root_mean_square(fit["expected"] - first.cohort.outcome) for fit in fits]
    if first.columns:
        table = table.assign(**_fit_columns(models[-1], found[-1:], "_no_covariates"))
    if 1 not in powers:
        linear = profile.fit_powers(first, optima[0], np.ones(1)).points
        fits.append(fitted_visits(cohorts, first.population(linear)))
    return Grid(
        table.assign(converged=np.all([each.converged for each in found], axis=0)),
        float(np.mean([optimum.point[LAMBDA] for optimum in optima[:count]])),
        np.mean([profile.interval(*pair) for pair in zip(own, optima, strict=False)], axis=0),
        sum(each.computed for each in found),
        places != grid_places(options, []),
        fits[[*powers, 1].index(1)],
    )


def _fit_columns(
    program: Program, profiles: Sequence[profile.Profile], suffix: str
) -> dict[str, Floats]:
    height = np.mean([each.log_likelihood for each in profiles], axis=0)
    aic = 2 * (program.parameter_count - height)
    return {f"log_likelihood{suffix}": height, f"aic{suffix}": aic}
