"""The paper's analysis: profile λ, fit, resample, check."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth import sentences
from stanprog.analyses.growth.data import Fit, GrowthData, is_indicator
from stanprog.analyses.growth.eyes import disease_ages
from stanprog.analyses.growth.impute import impute
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.paper import bootstrap, checks, grid
from stanprog.analyses.growth.paper.estimate import Estimate, bayesian, by_likelihood
from stanprog.analyses.growth.paper.maximum import Optimum, find_optimum
from stanprog.analyses.growth.paper.npml import best_powers
from stanprog.analyses.growth.paper.posterior import (
    PaperModel,
    fitted_lines,
    fitted_visits,
    patient_log_likelihoods,
)
from stanprog.analyses.growth.paper.program import Program
from stanprog.analyses.growth.summaries import describe, risk_factors, with_clinical
from stanprog.core.arrays import Floats
from stanprog.engine.context import progress
from stanprog.engine.fanout import spread
from stanprog.mixed import boxcox
from stanprog.mixed.trial import rates_by_moments
from stanprog.visits import covariates
from stanprog.visits.cohort import Cohort

# The share of bootstrap samples that may fail before its intervals are in doubt.
MOST_FAILURES = 0.02


def uncentred(data: GrowthData) -> GrowthData:
    """A 0/1 covariate is not centred, so that `rate` is that of eyes without it."""
    prepared = data.prepared
    terms = [
        dataclasses.replace(term, centre=0.0) if is_indicator(values) else term
        for term, values in zip(prepared.eye_terms, data.values, strict=True)
    ]
    design = covariates.design(terms, data.values, prepared.cohort.eyes)
    cohort = dataclasses.replace(prepared.cohort, eye_design=design)
    prepared = dataclasses.replace(prepared, eye_terms=terms, cohort=cohort)
    return dataclasses.replace(data, prepared=prepared)


def programs_for(data: GrowthData, options: GrowthOptions) -> list[Program]:
    """One for each imputation."""
    cohort, columns = data.prepared.cohort, covariates.column_names(data.prepared.eye_terms)
    covariates.require_independent(cohort.eye_design[cohort.visits > 1], columns)
    program = Program(cohort, columns, bool(options.random_slope), options.lambda_)

    def refit(complete: Cohort, rng: np.random.Generator) -> Callable[[Cohort], Floats]:
        current = program.with_design(complete.eye_design)
        optimum, _ = find_optimum(current, False)
        drawn = current.population(optimum.draws(rng, 1), optimum.point)
        return lambda other: patient_log_likelihoods(other, drawn)

    model = [program.random_slope, program.power]
    cohorts = impute(cohort, data.blocks, refit, model, options.imputations, options.seed)
    return [program.with_design(each.eye_design) for each in cohorts]


def fit_paper(data: GrowthData, options: GrowthOptions, area: float) -> Fit:
    programs = programs_for(data, options)
    cohorts, columns = [program.cohort for program in programs], programs[0].columns
    found = spread(partial(find_optimum, iterated=options.method == "iterated"), programs)
    searched = grid.search(programs, options)
    likelihood, figures = _likelihood_fit(programs, [p for p, _ in found], searched, options, area)
    estimate = bayesian(programs, options, area) if options.bayesian else likelihood
    fixed = (estimate.table["parameter"] == "lambda") & (options.lambda_ is not None)
    tables = {"population": estimate.table[~fixed].reset_index(drop=True)}
    tables["lambda_profile"] = searched.table
    if columns:
        tables["risk_factors"] = risk_factors(likelihood.points.values, likelihood.many, area)
    with progress("Cross-checks"):
        tables |= _checks(programs, searched, options)
    hits = [*(hit for _, hit in found), estimate.from_cache, likelihood.from_cache]
    own = tables["comparison"].query("chosen").iloc[0]
    figures |= {
        "method": estimate.method,
        **({} if options.bayesian else own[["log_likelihood", "aic"]]),
        "profile": {
            "best": searched.best,
            "lower": searched.limits[0],
            "upper": searched.limits[1],
            "widened": searched.widened,
        },
        "sampler": estimate.sampler,
        "checks": estimate.checks,
        "from_cache": all(hits) and not searched.computed,
    }
    details: dict[str, Any] = {"untransformed": searched.untransformed}
    if columns:
        ages = _ages_without_covariates(programs[0], options.onset_area)
        details["disease_age_no_covariates"] = ages - data.delays
    return Fit(
        PaperModel(estimate.points, estimate.draws, estimate.method),
        cohorts,
        options,
        tables,
        fitted_visits(cohorts, estimate.points),
        figures,
        _stored(cohorts, estimate, area),
        estimate.problems + (likelihood.problems if options.bayesian and columns else []),
        estimate.chains,
        details,
        sentences=sentences.effects(tables["risk_factors"]) if columns else [],
    )


def _likelihood_fit(
    programs: Sequence[Program],
    optima: Sequence[Optimum],
    searched: grid.Grid,
    options: GrowthOptions,
    area: float,
) -> tuple[Estimate, dict[str, Any]]:
    """Intervals are the bootstrap's when there is one, and for λ the profile's."""
    estimate = by_likelihood(programs, optima, options.seed, area)
    table, many, problems, hit = estimate.table, estimate.many, list(estimate.problems), True
    count = (
        bootstrap.default_samples(programs[0]) if options.bootstrap is None else options.bootstrap
    )
    counts = {"bootstrap": count, "bootstrap_failed": 0, "bootstrap_incomplete": 0}
    if count:
        samples, hit = bootstrap.resample(programs, optima, count, options.seed)
        converged, whole = samples.pop("converged"), samples.pop("whole")
        failed = int((whole & ~converged).sum())
        counts |= {"bootstrap_failed": failed, "bootstrap_incomplete": int((~whole).sum())}
        if failed > MOST_FAILURES * count or not whole.any():
            problems.append(
                f"Only {(whole & converged).sum():,} of {count:,} bootstrap samples could be "
                "fitted. Fit a simpler model, or use --bootstrap 0."
            )
        if len(sound := samples[whole & converged]):
            many = with_clinical({name: v.to_numpy() for name, v in sound.items()}, area)
            table.update(describe(table.set_index("parameter")["estimate"].to_dict(), many))
    if options.lambda_ is None:
        table.loc[table["parameter"] == "lambda", ["lower", "upper"]] = searched.limits
    method = "iterated" if options.method == "iterated" else "ml"
    estimate = dataclasses.replace(
        estimate, method=method, problems=problems, from_cache=hit, many=many
    )
    return estimate, counts


def _checks(
    programs: Sequence[Program], searched: grid.Grid, options: GrowthOptions
) -> dict[str, pd.DataFrame]:
    tasks = [partial(checks.compare_models, programs, options)]
    if options.checks:
        powers = searched.table["lambda"].to_numpy()
        tasks += [partial(checks.holdout, programs[0], options)]
        tasks += [partial(checks.npml, programs[0], powers, options)]
    comparison, held, npml = [*spread(operator.call, tasks), None, None][:3]
    tables = {"comparison": comparison} | ({} if held is None else {"holdout": held})
    return tables | ({} if npml is None else {"npml": best_powers(npml), "npml_profile": npml})


def _ages_without_covariates(program: Program, onset_area: float) -> Floats:
    bare = program.without_covariates()
    points = bare.population(find_optimum(bare, False)[0].point)
    level, rate = fitted_lines([bare.cohort], points)
    return disease_ages(level, rate, points["lambda"].item(), onset_area)


def _stored(cohorts: Sequence[Cohort], estimate: Estimate, area: float) -> dict[str, Any]:
    """The model may have no spread of rates, so a trial takes it from the eyes' own slopes."""
    design = np.concatenate([cohort.eye_design for cohort in cohorts])
    centred, power = design - design.mean(axis=0), estimate.points["lambda"].mean()
    values = boxcox.transform(cohorts[0].outcome, power) * boxcox.to_root(area, power)
    return {
        "covariate_mean": design.mean(axis=0),
        "covariate_covariance": centred.T @ centred / len(design),
        "parameters": {name: value.mean() for name, value in estimate.points.values.items()},
        "draws": estimate.draws.values,
        "true_rates": rates_by_moments(dataclasses.replace(cohorts[0], outcome=values)),
    }
