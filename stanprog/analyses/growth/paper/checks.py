"""Cross-checks of a fit: other models, each eye's last visit left out, and NPML."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth.data import can_fit
from stanprog.analyses.growth.fitted import forecast_held_out, last_visits
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.paper.estimate import by_likelihood
from stanprog.analyses.growth.paper.maximum import find_optimum
from stanprog.analyses.growth.paper.npml import npml_profile
from stanprog.analyses.growth.paper.posterior import PaperModel
from stanprog.analyses.growth.paper.program import LAMBDA, Program
from stanprog.core.arrays import Floats
from stanprog.engine.cache import cached
from stanprog.engine.fanout import spread


def compare_models(programs: Sequence[Program], options: GrowthOptions) -> pd.DataFrame:
    """The chosen model, without its covariates, and with the other kind of slope; best first."""
    first, models = programs[0], [programs]
    if first.columns:
        models.append([first.without_covariates()])
    if options.checks and can_fit(first.cohort, len(first.columns), not first.random_slope):
        models.append([dataclasses.replace(p, random_slope=not p.random_slope) for p in programs])
    rows = [_judged(model, options.method == "iterated") for model in models]
    table = pd.DataFrame(rows).assign(chosen=np.arange(len(rows)) == 0)
    return table.sort_values("aic", ignore_index=True)


def _judged(programs: Sequence[Program], iterated: bool) -> dict[str, Any]:
    optima = [optimum for optimum, _ in spread(partial(find_optimum, iterated=iterated), programs)]
    height, first = np.mean([optimum.log_likelihood for optimum in optima]), programs[0]
    return {
        "covariates": bool(first.columns),
        "random_slope": first.random_slope,
        "lambda": np.mean([optimum.point[LAMBDA] for optimum in optima]),
        "log_likelihood": height,
        "parameters": first.parameter_count,
        "aic": 2 * (first.parameter_count - height),
        "converged": all(optimum.converged for optimum in optima),
    }


def holdout(program: Program, options: GrowthOptions) -> pd.DataFrame | None:
    """Refit by likelihood without the last visits, and forecast them. None if that fails."""
    cohort, held = program.cohort, last_visits(program.cohort)
    if not held.any():
        return None
    shorter = dataclasses.replace(program, cohort=cohort.only_visits(~held))
    optimum, _ = find_optimum(shorter, options.method == "iterated")
    if not optimum.converged:
        return None

    def compute() -> dict[str, Any]:
        estimate = by_likelihood([shorter], [optimum], options.seed)
        model = PaperModel(estimate.points, estimate.draws, "ml")
        return {"table": forecast_held_out(model, cohort, held)}

    key = [cohort, program.free, optimum, options.seed]
    return cached("growth-holdout", key, compute)[0]["table"]


def npml(program: Program, powers: Floats, options: GrowthOptions) -> pd.DataFrame:
    """EM is slow on a large cohort, so that is sampled, taking eyes with follow-up first."""
    cohort = program.without_covariates().cohort
    if cohort.eyes > options.npml_eyes:
        shuffled = np.random.default_rng(options.seed).permutation(cohort.eyes)
        followed_first = shuffled[np.argsort(cohort.visits[shuffled] < 2, kind="stable")]
        sample = np.isin(np.arange(cohort.eyes), followed_first[: options.npml_eyes])
        cohort = cohort.only_eyes(sample)

    def compute() -> dict[str, Any]:
        return {"table": npml_profile(cohort, powers, options.mass_points)}

    return cached("growth-npml", [cohort, powers, options.mass_points], compute)[0]["table"]
