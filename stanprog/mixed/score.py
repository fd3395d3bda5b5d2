"""New eyes scored and forecast from a fitted mixed model."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanprog.mixed.eyes import eye_table, summarise_eyes
from stanprog.mixed.forecast import Forecaster
from stanprog.mixed.kernel.posterior import Summariser
from stanprog.mixed.request import Request, Scored
from stanprog.visits import covariates
from stanprog.visits.cohort import Cohort

if TYPE_CHECKING:
    from stanprog.mixed.model import RatesModel

MEASUREMENT = ["predicted", "lower_50", "upper_50", "lower", "upper"]
TREND = ["trend", "trend_lower", "trend_upper"]


def score_eyes(model: RatesModel, request: Request) -> Scored:
    history, future = cohorts(model, request)
    population, until, limits = model.population, request.until, request.limits or model.limits
    forecaster = Forecaster(population, history, future, model.calibration, limits)
    summaries: list[Summariser] = [partial(summarise_eyes, model.judgement)]
    if len(future.eye):
        summaries.append(partial(forecaster.forecasts, until))
    if until is not None and request.times is None:
        summaries.append(partial(forecaster.years_until, until))
    found = population.summarise(history, summaries, "Scoring the eyes")
    eyes = eye_table(request.visits.eyes, population, history, found, model.judgement)
    eyes = eyes.assign(**{name: found[name] for name in found if name.startswith("years_until")})
    columns = [*MEASUREMENT, *TREND, *["p_past"] * (until is not None)]
    forecast = pd.DataFrame({name: found.get(name, np.empty(0)) for name in columns})
    notes = []
    if not (request.limits or model.rules.get("valid_range")) and forecast[MEASUREMENT].isin(
        limits
    ).any(axis=None):
        notes.append(
            f"Forecasts are held within {limits[0]:g} to {limits[1]:g}, the range that the fit "
            "saw, rounded outwards. If the measure has another range, give it with --valid-range."
        )
    return Scored(eyes, forecast, notes)


def cohorts(model: RatesModel, request: Request) -> tuple[Cohort, Cohort]:
    """What was measured, and what to forecast. Unknown visit covariates are at their reference."""
    visits, terms, wanted = request.visits, model.visit_covariates, request.wanted
    known = request.known()
    history = Cohort.of(known, known.numbers(request.name), model.covariates, terms)
    history = history.only_visits(np.isfinite(history.outcome))
    design = covariates.design(
        terms, [covariates.per_visit(visits, t) for t in terms], len(visits.table)
    )
    future = dataclasses.replace(
        history.at(wanted["eye_index"].to_numpy(), wanted["years"].to_numpy()),
        visit_design=np.vstack([design, np.zeros(design.shape[1])])[wanted["line"]],
        day=np.append(visits.table["time"], np.nan)[wanted["line"]],
    )
    return history, future
