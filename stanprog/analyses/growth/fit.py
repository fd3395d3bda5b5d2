"""`stanprog growth`: read the areas, fit a model, and say what it makes of each eye."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

from stanprog.analyses.growth import sentences
from stanprog.analyses.growth.data import Fit, GrowthData, read_areas
from stanprog.analyses.growth.default import fit_mixed
from stanprog.analyses.growth.eyes import Question, score
from stanprog.analyses.growth.fitted import holdout_figures, root_mean_square
from stanprog.analyses.growth.model import direction_of, stored_model
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.paper.fit import fit_paper, uncentred
from stanprog.analyses.growth.stored_visits import visits_for_predict
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.cache import cached
from stanprog.engine.context import running
from stanprog.mixed.outcomes import for_each_outcome
from stanprog.mixed.questions import cohort_tables
from stanprog.visits.ages import OLDEST
from stanprog.visits.describe import baseline_table, implausible_notes, usual_characteristics
from stanprog.visits.files import Source


@takes(GrowthOptions)
def fit_growth(data: Source, **options: Any) -> Result:
    """Growth of atrophy on a Box-Cox scale, its risk factors and each eye's age of onset.

    `data` is a DataFrame or a path, with a row per visit. The main tables are
    `population`, `eyes`, `lambda_profile` and `risk_factors`; groups add `groups` and `contrasts`.
    """
    keys = ("lambda", "lambda_lower", "lambda_upper", "slowing", "slowing_lower", "slowing_upper")
    return for_each_outcome(partial(_fit_one, data), GrowthOptions, options, keys)


def _fit_one(data: Source, **options: Any) -> Result:
    chosen = GrowthOptions.given(options)
    with running(chosen):
        areas = read_areas(data, chosen)
        at_area = chosen.at_area or areas.usual_area
        if chosen.model == "paper":
            areas = uncentred(areas)
        fit = (fit_paper if chosen.model == "paper" else fit_mixed)(areas, chosen, at_area)
        tables = _tables(areas, fit, at_area)
    figures = _figures(areas, fit, tables) | {"at_area": at_area}
    return Result.of(
        "growth",
        fit.options,
        "\n".join([sentences.headline(figures, tables["population"]), *fit.sentences]),
        figures,
        problems=fit.problems,
        notes=[
            *sentences.notes(areas, figures, tables, chosen),
            *fit.notes,
            *implausible_notes(areas.visits, tables["baseline"]),
        ],
        tables=tables,
        model=stored_model(areas, fit, at_area),
        draws=fit.draws,
        details=fit.details | {"visits": visits_for_predict(areas, fit)},
    )


def _tables(data: GrowthData, fit: Fit, at_area: float) -> dict[str, pd.DataFrame]:
    cohort, direction = fit.cohorts[0], direction_of(fit.stored["parameters"])
    asked = Question(
        fit.options.onset_area,
        at_area,
        direction,
        data.delays,
        data.ages,
        since_zero=data.since_zero,
    )
    key = fit.model, fit.cohorts, asked
    label = "Estimating each eye's rate and onset"
    eyes, _ = cached("growth-eyes", list(key), lambda: {"table": score(*key, label)[0]})
    visits = data.visits.table[["patient", "eye"]].assign(
        years=(cohort.years + data.delays[cohort.eye]).round(10)
    )
    tables = fit.tables | {
        "eyes": data.visits.eyes[["patient", "eye", "visits"]].join(eyes["table"]),
        "fitted": visits.assign(area=cohort.outcome, **fit.fitted),
        **cohort_tables(data.prepared, fit.options.describe),
    }
    if fit.options.describe is None:
        tables["baseline"] = _characteristics(data, fit.options)
    if (held := tables.get("holdout")) is not None:
        tables["holdout"] = visits.iloc[held.pop("line")].reset_index(drop=True).join(held)
    return tables


def _figures(data: GrowthData, fit: Fit, tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    eyes, fitted, options = tables["eyes"], tables["fitted"], fit.options
    power = {"estimate": options.lambda_, "lower": None, "upper": None}
    if options.lambda_ is None:
        power = tables["population"].set_index("parameter").loc["lambda"]
    if options.random_slope:
        # A rate near 0 puts onset centuries back, and would decide a mean alone.
        eyes = eyes[~(eyes["disease_age"] > eyes.get("age", OLDEST))]
    onset = [name for name in ("disease_age", "onset_age") if name in eyes]
    return {
        **data.visits.counts(),
        "model": options.model,
        "lambda": power["estimate"],
        "lambda_lower": power["lower"],
        "lambda_upper": power["upper"],
        **fit.figures,
        **{f"{n}_{s}": eyes[n].dropna().agg(s) for n in onset for s in ("mean", "median")},
        **{f"{name}_sd": eyes[name].std() for name in onset},
        "rmse": root_mean_square(fitted["expected"] - fitted["area"]),
        "holdout": holdout_figures(tables["holdout"]) if "holdout" in tables else None,
        "eyes_imputed": data.eyes_imputed,
        "imputations": len(fit.cohorts) if data.eyes_imputed else 0,
    }


def _characteristics(data: GrowthData, options: GrowthOptions) -> pd.DataFrame:
    """The paper's Table 1."""
    more = usual_characteristics(data.visits, data.prepared.eye_terms)
    if data.ages is not None:
        more[str(options.age)] = pd.Series(data.ages)
    return baseline_table(data.visits, options.outcome, more)
