"""`rates`: from a file of visits to every eye's rate of change."""

from functools import partial
from typing import Any

import pandas as pd

from stanprog.analyses.rates.options import DemoOptions, RatesOptions
from stanprog.analyses.rates.sentences import comparison_notes, headline, percent_per_year
from stanprog.analyses.rates.tables import category_table, comparison_table, share_table
from stanprog.core.bundle import Bundle
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.mixed.assess import assess, calibration, fitted_values
from stanprog.mixed.estimate import Estimate, estimate
from stanprog.mixed.eyes import Judgement, eye_table
from stanprog.mixed.model import RatesModel, case_mix, forecast_limits
from stanprog.mixed.outcomes import for_each_outcome
from stanprog.mixed.prepare import Prepared, prepare
from stanprog.mixed.questions import answer, cohort_tables
from stanprog.mixed.shares import rate_shares
from stanprog.mixed.simulate import simulate_rnfl
from stanprog.mixed.stored_visits import stored_visits
from stanprog.mixed.trial import true_rates
from stanprog.visits.describe import implausible_notes
from stanprog.visits.files import Source

MEAN = ("mean_eye_slope", "mean_eye_slope_lower", "mean_eye_slope_upper")


@takes(RatesOptions)
def fit_rates(data: Source, **options: Any) -> Result:
    """Fit mixed models to a DataFrame or file with one row per test of one eye.

    The result's tables are `population`, `eyes`, `shares`, `comparison`, `baseline`, `flow`,
    `categories` and `excluded`; covariates add `effects`, and groups add `groups` and `contrasts`.
    With several families, all but `comparison` and `categories` describe the best one. With
    several outcomes the tables are combined, and `result[outcome]` is each one's own result.
    """
    keys = (*MEAN, "progressing", "slowing", "slowing_lower", "slowing_upper")
    return for_each_outcome(partial(_fit_one, data), RatesOptions, options, keys)


def _fit_one(data: Source, **options: Any) -> Result:
    chosen = RatesOptions.given(options)
    judgement = Judgement(chosen.direction, chosen.threshold, chosen.certainty, chosen.categories)
    with running(chosen):
        prepared = prepare(data, chosen)
        visits, cohort = prepared.visits, prepared.cohort
        included = cohort_tables(prepared, chosen.describe)
        fits = {str(f): estimate(cohort, prepared.variant(f), chosen) for f in chosen.family}
        assessed = {family: assess(fit, cohort, judgement) for family, fit in fits.items()}
        comparison = comparison_table(list(fits.values()), list(assessed.values()), cohort)
        family = comparison["family"][0]
        best, model = fits[family], _model(prepared, fits[family], assessed[family], judgement)
        fitted = fitted_values(best, cohort, assessed[family])
        shares = rate_shares(best.population, cohort, judgement)
        answers = answer(prepared, best, assessed[family], fitted, chosen.univariable, chosen.at)

    eyes = eye_table(visits.eyes, best.population, cohort, assessed[family], judgement)
    eyes = prepared.trajectory.with_percent(eyes)
    rates = {"least_squares": (eyes["ols_slope"], eyes["ols_p"] < 1 - chosen.certainty)}
    rates |= {f: (e["slope"], e["p_progressing"] > chosen.certainty) for f, e in assessed.items()}
    problems = [f"The {f.name}: {text}" for f in fits.values() for text in f.problems]
    fitting = dict.fromkeys(note for f in fits.values() for note in f.notes)
    return Result.of(
        "rates",
        prepared.options,
        headline(best, assessed[family], eyes, chosen, answers.sentences),
        visits.counts()
        | _figures(best, assessed[family], eyes)
        | answers.figures
        | (percent_per_year(assessed[family]) if chosen.transform == "log" else {})
        | {"from_cache": all(f.from_cache for f in fits.values())},
        problems=problems + answers.problems,
        notes=[
            *prepared.notes,
            *implausible_notes(visits, included["baseline"]),
            *fitting,
            *comparison_notes(comparison),
            *answers.notes,
        ],
        tables={
            "population": best.table,
            "eyes": eyes,
            "shares": share_table(shares, judgement),
            **answers.tables,
            "comparison": comparison,
            "categories": category_table(rates, judgement),
            **included,
        },
        model=model.stored(),
        draws=best.draws,
        details=_details(prepared, fits, assessed) | {"fitted": fitted},
    )


@takes(DemoOptions)
def demo(**options: Any) -> Result:
    """`fit_rates` on a simulated nerve-fibre cohort."""
    chosen = vars(DemoOptions.given(options)).copy()
    cohort = simulate_rnfl(chosen.pop("eyes"), chosen["seed"])
    return fit_rates(cohort, outcome="rnfl", preset="rnfl", quality=(), **chosen)


def _model(
    prepared: Prepared, best: Estimate, assessed: Bundle, judgement: Judgement
) -> RatesModel:
    options = prepared.options
    return RatesModel(
        variant=best.variant,
        estimates=best.values,
        draws=best.few,
        calibration=calibration(best, prepared.cohort, options),
        judgement=judgement,
        covariates=prepared.eye_terms,
        visit_covariates=prepared.visit_terms,
        case_mix=case_mix(best.population, prepared.cohort.eye_design),
        true_rates=true_rates(best.population, prepared.cohort, assessed),
        **options.for_new_data(),
        unit=options.unit,
        limits=forecast_limits(prepared.visits.numbers(options.outcome), prepared.beyond),
        trajectory=prepared.trajectory,
        from_zero=prepared.visits.from_zero,
        converged=not best.problems,
        simulated=prepared.visits.simulated,
    )


def _figures(best: Estimate, assessed: Bundle, eyes: pd.DataFrame) -> dict[str, Any]:
    return {
        "family": best.variant.family,
        "method": "ml" if best.draws is None else "nuts" if best.method == "nuts" else "auto",
        "sampler": None if best.draws is None else best.method,
        **dict(zip(MEAN, assessed["mean_slope"], strict=True)),
        "progressing": eyes["progressing"].sum(),
        **best.checks,
    }


def _details(prepared: Prepared, fits: dict[str, Estimate], assessed: dict[str, Bundle]) -> Bundle:
    return {
        **stored_visits(prepared),
        "slopes": pd.DataFrame({name: eyes["slope"] for name, eyes in assessed.items()}),
        "families": {
            name: {"population": fit.table, "method": fit.method, "checks": fit.checks}
            for name, fit in fits.items()
        },
        "priors": prepared.options.priors(),
    }
