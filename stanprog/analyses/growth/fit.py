"""`stanprog growth`: read the visits, profile λ, fit, resample, check."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth import bootstrap, checks, findings, grid
from stanprog.analyses.growth.estimate import (
    Estimate,
    bayesian,
    by_likelihood,
    describe,
    with_clinical,
)
from stanprog.analyses.growth.fitted import fitted_visits, root_mean_square
from stanprog.analyses.growth.maximum import Peak, find_peak
from stanprog.analyses.growth.model import plugs_in, stored_model
from stanprog.analyses.growth.npml import best_powers
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.outlook import Outlook
from stanprog.analyses.growth.program import Program
from stanprog.analyses.growth.study import GrowthData, read_study
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.cache import cached
from stanprog.engine.context import progress, running
from stanprog.engine.fanout import spread
from stanprog.visits.files import Source

# The share of bootstrap samples that may fail before its intervals are in doubt.
MOST_FAILURES = 0.02


@takes(GrowthOptions)
def fit_growth(data: Source, **options: Any) -> Result:
    """Growth of atrophy on a Box-Cox scale, its risk factors and each eye's age of onset.

    `data` is a DataFrame or a path, with a row per visit. The main tables are
    `population`, `eyes`, `lambda_profile` and `risk_factors`.
    """
    chosen = GrowthOptions.given(options)
    with running(chosen):
        study = read_study(data, chosen)
        programs = study.programs
        first_areas = study.cohorts[0].outcome[study.cohorts[0].order == 0]
        area = chosen.at_area or float(f"{np.median(first_areas):.1g}")
        found = spread(partial(find_peak, iterated=chosen.method == "iterated"), programs)
        peaks = [peak for peak, _ in found]
        searched = grid.search(programs, chosen)
        likelihood, resampled = _likelihood_fit(programs, peaks, searched, chosen, area)
        estimate = bayesian(programs, chosen, area) if chosen.bayesian else likelihood
        if chosen.bayesian:
            estimate.problems.extend(likelihood.problems if study.columns else [])
        tables = _tables(study, estimate, chosen) | {"lambda_profile": searched.table}
        if study.columns:
            effects = likelihood.table["parameter"].str.match("rate(:|$)")
            tables["risk_factors"] = likelihood.table.loc[effects, :"upper"].reset_index(drop=True)
        with progress("Cross-checks"):
            tables |= _checks(study, programs, searched, chosen)
        details = _details(study, programs[0], searched, chosen)
    hit = all(hit for _, hit in found) and estimate.from_cache and not searched.computed
    figures = _figures(study, estimate, tables, searched, chosen) | resampled
    figures |= {"at_area": area, "from_cache": hit and likelihood.from_cache}
    return Result.of(
        "growth",
        chosen,
        findings.headline(figures, tables["population"]),
        figures,
        problems=estimate.problems,
        notes=findings.notes(study, figures, tables, chosen),
        tables=tables | {"excluded": study.visits.excluded},
        model=stored_model(study, estimate, chosen),
        draws=estimate.chains,
        details=details,
    )


def _likelihood_fit(
    programs: Sequence[Program],
    peaks: Sequence[Peak],
    searched: grid.Grid,
    options: GrowthOptions,
    area: float,
) -> tuple[Estimate, dict[str, int]]:
    """Intervals are the bootstrap's when there is one, and for λ the profile's."""
    estimate = by_likelihood(programs, peaks, options.seed, area)
    table, problems, hit = estimate.table, list(estimate.problems), True
    count = (
        bootstrap.default_samples(programs[0]) if options.bootstrap is None else options.bootstrap
    )
    counts = {"bootstrap": count, "bootstrap_failed": 0, "bootstrap_incomplete": 0}
    if count:
        samples, hit = bootstrap.resample(programs, peaks, count, options.seed)
        converged, whole = samples.pop("converged"), samples.pop("whole")
        failed = int((whole & ~converged).sum())
        counts |= {"bootstrap_failed": failed, "bootstrap_incomplete": int((~whole).sum())}
        if failed > MOST_FAILURES * count or not whole.any():
            problems.append(
                f"Only {(whole & converged).sum():,} of {count:,} bootstrap samples could be "
                "fitted. Fit a simpler model, or use --bootstrap 0."
            )
        if len(sound := samples[whole & converged]):
            draws = with_clinical({name: v.to_numpy() for name, v in sound.items()}, area)
            table.update(describe(table.set_index("parameter")["estimate"].to_dict(), draws))
    if options.lambda_ is None:
        table.loc[table["parameter"] == "lambda", ["lower", "upper"]] = searched.limits
    method = "iterated" if options.method == "iterated" else "ml"
    estimate = dataclasses.replace(estimate, method=method, problems=problems, from_cache=hit)
    return estimate, counts


def _tables(
    study: GrowthData, estimate: Estimate, options: GrowthOptions
) -> dict[str, pd.DataFrame]:
    plug_in = plugs_in(estimate.method, estimate.points)
    outlook = Outlook(study.cohorts, estimate.points, estimate.draws, plug_in)
    asked = (options.onset_area, study.ages, None)
    eyes, _ = cached("growth-eyes", [outlook, asked], lambda: {"table": outlook.eyes(*asked)})
    population = estimate.table
    if options.lambda_ is not None:
        population = population.query("parameter != 'lambda'").reset_index(drop=True)
    fitted = study.visits.table[["patient", "eye", "years"]].assign(
        area=study.cohorts[0].outcome, **fitted_visits(study.cohorts, estimate.points)
    )
    return {
        "population": population,
        "eyes": study.visits.eyes[["patient", "eye", "visits"]].join(eyes["table"]),
        "fitted": fitted,
        "baseline": findings.characteristics(study, options),
    }


def _checks(
    study: GrowthData, programs: Sequence[Program], searched: grid.Grid, options: GrowthOptions
) -> dict[str, pd.DataFrame]:
    tasks = [partial(checks.compare_models, programs, options)]
    if options.checks:
        powers = searched.table["lambda"].to_numpy()
        tasks += [partial(checks.last_visits, programs[0], options)]
        tasks += [partial(checks.npml, programs[0], powers, options)]
    comparison, held, npml = [*spread(operator.call, tasks), None, None][:3]
    tables = {"comparison": comparison}
    if held is not None:
        visits = study.visits.table[["patient", "eye", "years"]].iloc[held.pop("line")]
        tables["holdout"] = visits.reset_index(drop=True).join(held)
    if npml is not None:
        tables |= {"npml": best_powers(npml), "npml_profile": npml}
    return tables


def _figures(
    study: GrowthData,
    estimate: Estimate,
    tables: dict[str, pd.DataFrame],
    searched: grid.Grid,
    options: GrowthOptions,
) -> dict[str, Any]:
    population, eyes, fitted = tables["population"], tables["eyes"], tables["fitted"]
    power = {"estimate": options.lambda_, "lower": None, "upper": None}
    if options.lambda_ is None:
        power = population.set_index("parameter").loc["lambda"]
    own = tables["comparison"].query("chosen").iloc[0]
    onset = [name for name in ("disease_age", "onset_age") if name in eyes]
    return {
        **study.visits.counts(),
        "method": estimate.method,
        "lambda": power["estimate"],
        "lambda_lower": power["lower"],
        "lambda_upper": power["upper"],
        **({} if options.bayesian else own[["log_likelihood", "aic"]]),
        "profile": {
            "best": searched.best,
            "lower": searched.limits[0],
            "upper": searched.limits[1],
            "widened": searched.widened,
        },
        **{f"{n}_{s}": eyes[n].dropna().agg(s) for n in onset for s in ("mean", "median")},
        **{f"{name}_sd": eyes[name].std() for name in onset},
        "rmse": root_mean_square(fitted["expected"] - fitted["area"]),
        "holdout": checks.holdout_figures(tables["holdout"]) if "holdout" in tables else None,
        "eyes_imputed": study.eyes_imputed,
        "imputations": len(study.cohorts) if study.eyes_imputed else 0,
        "sampler": estimate.sampler,
        "checks": estimate.checks,
    }


def _details(
    study: GrowthData, program: Program, searched: grid.Grid, options: GrowthOptions
) -> dict[str, Any]:
    table, cohort = study.visits.table, program.cohort
    columns = (
        {} if study.ages is None else {f"{options.age}": study.ages[cohort.eye] + cohort.years}
    )
    columns |= {
        t.column: v.to_numpy()[cohort.eye] for t, v in zip(study.terms, study.baseline, strict=True)
    }
    details = {
        "visits": table[["patient", "eye", "years"]].assign(
            **columns, **{options.outcome: cohort.outcome}
        ),
        "untransformed": searched.untransformed,
    }
    if program.columns:
        bare = program.without_covariates()
        points = bare.population(find_peak(bare, False)[0].point)
        plain = Outlook([bare.cohort], points, points, plug_in=True).fitted(options.onset_area)
        details["disease_age_no_covariates"] = plain["disease_age"]
    return details
