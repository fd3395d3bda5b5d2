"""`predict`: rates and forecasts for eyes that the model never saw."""

from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.core.errors import InputError, counted
from stanprog.core.labels import scale_unit
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.mixed.model import RatesModel
from stanprog.mixed.request import Request
from stanprog.mixed.stored_visits import as_input
from stanprog.uses.predict.by_age import chance_by_age, patient_pages, require_few_pages
from stanprog.uses.predict.options import PredictOptions
from stanprog.uses.stored import (
    FittedModel,
    ModelSource,
    inherited,
    is_pointwise,
    open_model,
    read_model,
    stored_model,
)
from stanprog.visits.ages import baseline_ages
from stanprog.visits.covariates import complete_cases, per_visit
from stanprog.visits.files import Source
from stanprog.visits.options import CohortOptions
from stanprog.visits.reading import read_visits
from stanprog.visits.rules import apply_test_rules, quality_column
from stanprog.visits.table import Visits
from stanprog.visits.terms import parts_of

MAX_FORECASTS, MAX_TIMES = 5_000_000, 10_000
SHOWN_EYES = 12


@takes(PredictOptions)
def predict(model: ModelSource, data: Source, **options: Any) -> Result:
    """Score the eyes of `data` under a fitted rates, growth or fields model, without refitting.

    `model` is a result, a model.json or its folder. Rows whose outcome is empty are
    forecast, and so are the times in `at`. The tables are `eyes`, `forecast` and `excluded`.
    """
    contents, name = stored_model(model)
    if is_pointwise(contents):
        from stanprog.analyses.fields.fit import predict_fields

        return predict_fields(contents, data, options, name)
    stored = read_model(contents, name)
    with running(chosen := _options(stored, options)):
        request, notes = read_request(stored, data, options)
        if chosen.pages:
            require_few_pages(request)
        ages = baseline_ages(request.visits, chosen.age, request.years) if chosen.age else None
        eyes, forecast, remarks = stored.score(request)
        details: Bundle = {"shown": _shown(request, eyes, stored)}
        if isinstance(stored, RatesModel):
            details["scale_unit"] = scale_unit(stored.unit, stored.trajectory.transform)
        if ages is not None and chosen.by_age is not None:
            eyes["p_reached"] = chance_by_age(stored, request, ages, chosen.by_age)
            remarks += _age_notes(ages, chosen.by_age)
        if chosen.pages:
            details["pages"] = patient_pages(stored, request, ages, chosen.by_age)
    visits, wanted = request.visits, request.wanted
    rows = pd.array(np.append(visits.table["row"], 0)[wanted["line"]], dtype="Int64")
    rows[wanted["line"] < 0] = pd.NA
    names = visits.eyes[["patient", "eye"]].iloc[wanted["eye_index"]].reset_index(drop=True)
    forecast = pd.concat([names, wanted["years"], forecast], axis=1).assign(row=rows)
    if ages is not None:
        forecast["age"] = ages[wanted["eye_index"]] + wanted["years"]
    expected = {"expected_reached": eyes["p_reached"].sum()} if "p_reached" in eyes else {}
    problems, more = inherited(stored)
    return Result.of(
        "predict",
        chosen,
        _headline(eyes, forecast, chosen, stored.unit),
        visits.counts()
        | expected
        | {"visits": np.isfinite(request.outcome).sum(), "forecasts": len(forecast)}
        | {"kind": stored.kind, "unit": stored.unit},
        problems=problems,
        notes=more + visits.cohort_notes() + notes + remarks,
        tables={"eyes": eyes, "forecast": forecast, "excluded": visits.excluded},
        details=details,
    )


def forecast_from(result: Result, data: Source | None, options: dict[str, Any]) -> pd.DataFrame:
    """`Result.predict`. Without data, it forecasts the eyes that were fitted."""
    if is_pointwise(result.model):
        from stanprog.analyses.fields.fit import forecast_fields

        return forecast_fields(result, data, options)
    if data is None:
        open_model(result)
        if options.get("at") is None:
            raise InputError("Give the years to forecast, such as at=[1, 2, 5], or new data.")
        data, reading = as_input(result.details)
        options = reading | options
    return predict(result, data, **options).forecast


def _options(stored: FittedModel, given: dict[str, Any]) -> PredictOptions:
    given = {name: value for name, value in given.items() if value is not None}
    columns = dict(stored.columns)
    if given.get("time", columns["time"]) != columns["time"]:
        columns |= {"time_unit": None, "date_format": None}  # They belong to the model's column.
    return PredictOptions.given({k: None if _blank(v) else v for k, v in (columns | given).items()})


def _blank(value: Any) -> bool:
    return isinstance(value, str) and not value


def read_request(
    stored: FittedModel, data: Source, given: dict[str, Any]
) -> tuple[Request, list[str]]:
    options = _options(stored, given)
    name = str(options.outcome)
    visits = read_visits(data, options, [name], keep_empty=True)
    visits, notes = _measured_as_fitted(stored, visits, name)
    measured = pd.Series(np.isfinite(visits.numbers(name)))
    by_eye = measured.groupby(visits.table["eye_index"])
    early = by_eye.transform("any") & ~by_eye.cummax()
    visits = visits.without_visits(early.to_numpy(), "empty, and before the first measurement")

    known = Request(visits, name).known()
    reasons = complete_cases(known, stored.covariates, []).rows["reason"]
    for reason in reasons[reasons != known.rows["reason"]].unique():
        lacking = visits.rows["eye_key"].isin(visits.rows["eye_key"][reasons == reason])
        visits = visits.without_rows(lacking.to_numpy(), reason)
    visits.require_eyes(1, "a prediction")
    if len(options.at) > min(MAX_TIMES, MAX_FORECASTS / len(visits.eyes)):
        raise InputError(
            f"The limit is {MAX_TIMES:,} times, and {MAX_FORECASTS:,} forecasts in all. Give fewer "
            "--at."
        )
    return Request(
        visits,
        name,
        stored.from_zero,
        options.at,
        options.until,
        options.age,
        options.valid_range,
        started=stored.started,
    ), notes


def _measured_as_fitted(stored: FittedModel, visits: Visits, name: str) -> tuple[Visits, list[str]]:
    """Measurements face the fit's rules for single tests. Rows to be forecast face none."""
    sheet, rules = visits.sheet, stored.rules
    outcome = sheet.numbers(name)
    quality = [rule for rule in rules.get("quality") or () if sheet.has(quality_column(rule))]
    stops = [column for column in rules.get("stop_after", ()) if sheet.has(column)]
    applied = {"valid_range": rules.get("valid_range"), "quality": quality, "stop_after": stops}
    judged = apply_test_rules(visits, CohortOptions.given({"outcome": name} | applied))
    for term in parts_of(stored.visit_covariates):
        if np.isfinite(outcome).any() or sheet.has(term.column):
            lacking = per_visit(judged, term).isna().to_numpy()
            judged = judged.without_visits(lacking, f"no '{term.column}' value")
    judged = stored.usable(judged, name)
    for reason in judged.rows["reason"][judged.rows["reason"] != ""].unique():
        failed = (judged.rows["reason"] == reason).to_numpy() & np.isfinite(outcome)
        visits = visits.without_rows(failed, reason)
    skipped = [r for r in rules.get("quality") or () if r not in quality]
    notes = [f"The fit's rule {rule} was not applied: there is no such column." for rule in skipped]
    return visits, notes


def _age_notes(ages: Floats, age: float) -> list[str]:
    older = f"first seen after age {age:g}, the chance by that age is the one at the first visit"
    cases = {older: ages > age, "with no age, no chance by age is given": np.isnan(ages)}
    return [f"For {counted(n.sum(), 'eye')} {text}." for text, n in cases.items() if n.any()]


def _headline(
    eyes: pd.DataFrame, forecast: pd.DataFrame, options: PredictOptions, unit: str
) -> str:
    text = f"Scored {counted(len(eyes), 'eye')}"
    if "progressing" in eyes:
        text += f", of which {counted(eyes['progressing'].sum(), 'is', 'are')} progressing"
    text += f". Made {counted(len(forecast), 'forecast')}." if len(forecast) else "."
    if "p_reached" in eyes:
        chances, until = eyes["p_reached"], f"{options.until:g} {unit}".rstrip()
        text += (
            f" By age {options.by_age:g}, {chances.sum():,.1f} eyes ({chances.mean():.1%}) are "
            f"expected to pass {until}, if all patients live so long."
        )
    return text


def _shown(request: Request, eyes: pd.DataFrame, stored: FittedModel) -> pd.DataFrame:
    """The measurements of the few eyes that a report draws: the fastest, where that is known."""
    order = np.arange(len(eyes))
    if "slope" in eyes:
        order = np.argsort(stored.direction * eyes["slope"].to_numpy(), kind="stable")
    table = request.visits.table[["patient", "eye", "eye_index"]]
    table = table.assign(years=request.years, measured=request.outcome)
    return table.set_index("eye_index").loc[order[:SHOWN_EYES]].reset_index()
