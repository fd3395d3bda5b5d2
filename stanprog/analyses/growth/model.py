"""model.json: the population alone, with no identifier, date or value of any patient."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from stanprog.analyses.growth.population import Population
from stanprog.core.bundle import plain
from stanprog.core.errors import InputError
from stanprog.visits import covariates
from stanprog.visits.covariates import Term

if TYPE_CHECKING:
    from stanprog.analyses.growth.estimate import Estimate
    from stanprog.analyses.growth.options import GrowthOptions
    from stanprog.analyses.growth.study import GrowthData


def stored_model(study: GrowthData, estimate: Estimate, options: GrowthOptions) -> dict[str, Any]:
    design = np.concatenate([cohort.eye_design for cohort in study.cohorts])
    centred = design - design.mean(axis=0)
    model = {
        "format_version": 1,
        "kind": "growth",
        **options.for_new_data(),
        "method": estimate.method,
        "converged": not estimate.problems,
        "simulated": study.visits.simulated,
        "unit": "mm²",
        "from_zero": study.visits.from_zero,
        "onset_area": options.onset_area,
        "covariates": covariates.stored(study.terms),
        "covariate_mean": design.mean(axis=0),
        "covariate_covariance": centred.T @ centred / len(design),
        "parameters": {name: value.mean() for name, value in estimate.points.values.items()},
        "draws": estimate.draws.values,
    }
    return plain(model)


def terms_of(model: Mapping[str, Any]) -> list[Term]:
    return [Term(**entry) for entry in model["covariates"]]


def population_of(model: Mapping[str, Any], part: str) -> Population:
    """`part` is "parameters" or "draws"."""
    try:
        population = Population.of(model[part], covariates.column_names(terms_of(model)))
        population.expected_lines(np.zeros((1, len(population.columns))))
        values = np.array([population["noise_scale"], *population.values.values()])
    except (KeyError, TypeError, ValueError, AttributeError):
        values = np.array([])
    if not (values.size and np.isfinite(values).all()):
        raise InputError(f"The growth model's '{part}' are damaged. Run 'stanprog growth' again.")
    return population


def plugs_in(method: str, population: Population) -> bool:
    """A random slope near zero leaves onset without a finite mean, so it needs the median."""
    return method in ("ml", "iterated") and not population.random_slope
