"""The default analysis: every eye's slope and forecast, and each field predicted from the past."""

from __future__ import annotations

import dataclasses
from functools import partial

import numpy as np
import pandas as pd

from stanprog.analyses.structure.averaged import AveragedModel, fit_averaged, score
from stanprog.analyses.structure.lines import MIN_VISITS, last_visits, lines_up_to
from stanprog.analyses.structure.paper import FORECAST, forecast_times
from stanprog.analyses.structure.population import Fitting, default_variant
from stanprog.analyses.structure.posterior import least_squares_columns
from stanprog.analyses.structure.priors import Noise
from stanprog.analyses.structure.scaling import relation
from stanprog.analyses.structure.series import Series
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.bundle import Bundle
from stanprog.engine.context import progress
from stanprog.engine.fanout import spread
from stanprog.mixed.calibrate import calibrate
from stanprog.mixed.calibration import Calibration
from stanprog.mixed.model import measured_range
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

# The evaluation refits when the fields so far have grown by this factor, on so many patients.
REFIT_GROWTH = 1.2
MOST_PATIENTS = 1000


@dataclasses.dataclass(frozen=True)
class Plan:
    variant: Variant
    fitting: Fitting
    at: tuple[float, ...] = ()
    longest_series: int = 30
    valid_range: tuple[float, ...] | None = None
    window: float = 0.0
    scale: float | None = None


def analyse(series: Series, plan: Plan) -> Bundle:
    """Tables are indexed by eye, or by the last field that a prediction used."""
    fields, last = series.fields, last_visits(series.fields)
    with progress("Fitting the models of the fields and the images"):
        model = fit_averaged(series, plan.variant, plan.fitting)
    eye, years = forecast_times(fields.years[last], plan.at)
    limits = plan.valid_range or measured_range(fields.outcome)
    eyes, forecast = score(
        model, series, fields.at(eye, years), limits, _corrections(model, series)
    )
    plain = _least_squares(fields, last, fields.years[last]).filter(
        regex="slope|cept|_p$|collinear"
    )
    predictions, refits = rolling_forecasts(series, plan)
    figures = relation(*series.pairs(plan.window), plan.scale) | model.figures()
    figures["sampled"] = model.combined.sampled
    return {
        "figures": {"prior": "calibrated", **figures, "fallback": ""},
        "eyes": pd.DataFrame({"visits": fields.visits}).join([eyes, plain]),
        "forecast": forecast.assign(years=years)[FORECAST].set_axis(eye),
        "predictions": predictions,
        "calibration": pd.DataFrame([row for row, _ in refits]),
        "problems": model.problems + [text for _, problems in refits for text in problems],
    }


def _corrections(model: AveragedModel, series: Series) -> Calibration:
    """Those that `rates` makes to its forecasts, learnt from the fields only."""
    population = model.fields_only.population
    return calibrate(population, series.fields) if population.variant.varying else Calibration()


def _least_squares(fields: Cohort, ends: Ints, years: Floats) -> pd.DataFrame:
    """A line for each of `ends`, which is empty where the eye has under three fields by then."""
    enough = np.flatnonzero(fields.order[ends] + 1 >= MIN_VISITS)
    lines = lines_up_to(fields, ends[enough])
    noise = Noise.of(lines).variance if lines.collinear.any() else 0.0
    table = pd.DataFrame(least_squares_columns(lines, noise, years[enough]), enough)
    collinear = np.isin(np.arange(len(ends)), enough[lines.collinear])
    return table.reindex(range(len(ends))).assign(collinear=np.where(collinear, "field", "no"))


Refit = tuple[dict[str, float], list[str]]


def rolling_forecasts(series: Series, plan: Plan) -> tuple[pd.DataFrame, list[Refit]]:
    """Each field from the fourth on, predicted by a model of the cohort's earlier tests."""
    fields, spans, fitted = series.fields, list[list[int]](), 0
    for length in range(MIN_VISITS, min(plan.longest_series, fields.visits.max() - 1) + 1):
        known = np.minimum(fields.visits, length).sum()
        if known >= REFIT_GROWTH * fitted:
            spans.append([])
            fitted = known
        spans[-1].append(length)
    done = spread(partial(_predict_span, series, plan), spans, "Predicting each next field")
    found = [part for part in done if part]
    if not found:
        return pd.DataFrame(), []
    return pd.concat(table for table, _ in found).sort_index(), [refit for _, refit in found]


def _predict_span(
    series: Series, plan: Plan, lengths: list[int]
) -> tuple[pd.DataFrame, Refit] | None:
    """One fit, to every eye's tests before its first predicted field, serves all the `lengths`."""
    training = series.before(_next_years(series.fields, lengths[0]))
    limits = plan.valid_range or measured_range(training.fields.outcome)
    training = training.only_eyes(series.fields.sample(MOST_PATIENTS))
    if not (variant := default_variant(training.fields)):
        return None
    model = fit_averaged(training, variant, plan.fitting.approximate)
    tables = [_predict(series, model, length, limits) for length in lengths]
    applied = model.weight and model.weight * model.coefficient[0]
    figures = {"visits": lengths[0], "scale": applied, **model.figures()}
    problems = [f"From {lengths[0]} fields: {text}" for text in model.problems]
    return pd.concat(tables), (figures, problems)


def _next_years(fields: Cohort, length: int) -> Floats:
    """When each eye had the field that follows its first `length`. Infinite if it had none."""
    years = np.full(fields.eyes, np.inf)
    years[fields.visits > length] = fields.years[fields.order == length]
    return years


def _predict(
    series: Series, model: AveragedModel, length: int, limits: tuple[float, ...]
) -> pd.DataFrame:
    """Of fellow eyes whose next fields fall on different days, each is predicted in its turn."""
    fields, parts = series.fields, []
    began = (fields.years if fields.day is None else fields.day)[fields.starts]
    waiting = (began + _next_years(fields, length)).round(8)
    while np.isfinite(waiting).any():
        day = np.where(fields.fellow < 0, waiting, np.minimum(waiting, waiting[fields.fellow]))
        due = np.isfinite(day) & (waiting == day)
        parts.append(_predict_due(series.before(day - began), fields, due, model, length, limits))
        waiting[due] = np.inf
    table = pd.concat(parts).sort_index()
    end = table.index.to_numpy()
    years = fields.years[end + 1]
    return table.join(_least_squares(fields, end, years).set_axis(end)).assign(
        last_years=fields.years[end], years=years, observed=fields.outcome[end + 1]
    )


def _predict_due(
    history: Series,
    fields: Cohort,
    due: Flags,
    model: AveragedModel,
    length: int,
    limits: tuple[float, ...],
) -> pd.DataFrame:
    scored = np.isin(fields.patient, fields.patient[due])
    rows = due[fields.eye] & (fields.order == length)
    future = fields.only_visits(rows).only_eyes(scored)
    eyes, forecasts = score(model, history.only_eyes(scored), future, limits)
    table = pd.DataFrame({"visits": length}, forecasts.index).join(
        [
            eyes[due[scored]].set_axis(forecasts.index),
            forecasts.drop(columns=["lower_50", "upper_50"]),
        ]
    )
    return table.set_axis(np.flatnonzero(rows) - 1)
