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
from stanprog.visits.terms import parts_of

if TYPE_CHECKING:
    from stanprog.mixed.model import RatesModel

MEASUREMENT = ["predicted", "lower_50", "upper_50", "lower", "upper"]
TREND = ["trend", "trend_lower", "trend_upper"]


def score_eyes(model: RatesModel, request: Request) -> Scored:
    history, future = cohorts(model, request)
    population, until, limits = model.population, request.until, request.limits or model.limits
    forecaster = Forecaster(
        population, history, future, model.calibration, limits, model.trajectory
    )
    summaries: list[Summariser] = [partial(summarise_eyes, model.judgement)]
    if len(future.eye):
        summaries.append(partial(forecaster.forecasts, until))
    if until is not None and request.times is None:
        summaries.append(partial(forecaster.years_until, until))
    found = population.summarise(
        history,
        summaries,
        "Estimating the rates",
        rows_per_eye=len(future.eye) // history.eyes,
    )
    eyes = eye_table(request.visits.eyes, population, history, found, model.judgement)
    eyes = eyes.assign(**{name: found[name] for name in found if name.startswith("years_until")})
    eyes = model.trajectory.with_percent(eyes)
    columns = [*MEASUREMENT, *TREND, *["p_past"] * (until is not None)]
    forecast = pd.DataFrame({name: found.get(name, np.empty(0)) for name in columns})
    notes = []
    if not (
        request.limits
        or model.rules.get("valid_range")
        or model.variant.floor in limits
        or model.variant.ceiling in limits
    ) and forecast[MEASUREMENT].isin(limits).any(axis=None):
        notes.append(
            f"Forecasts are held within {limits[0]:g} to {limits[1]:g}, the range that the fit "
            "saw, rounded outwards. If the measure has another range, give it with --valid-range."
        )
    return Scored(eyes, forecast, notes)


def cohorts(model: RatesModel, request: Request) -> tuple[Cohort, Cohort]:
    """What was measured, and what to forecast. Unknown visit covariates are at their reference."""
    visits, terms, wanted = request.visits, model.visit_covariates, request.wanted
    known = request.known()
    trajectory, floor = model.trajectory, model.variant.floor
    floor = floor if floor is None else trajectory.back(floor)
    history = trajectory.cohort(known, request.name, model.covariates, terms, floor)
    history = history.only_visits(np.isfinite(history.outcome))
    design = covariates.design(
        terms, [covariates.per_visit(visits, t) for t in terms], len(visits.table)
    )
    future = dataclasses.replace(
        history.at(wanted["eye_index"].to_numpy(), wanted["years"].to_numpy()),
        visit_design=np.vstack([design, np.zeros(design.shape[1])])[wanted["line"]],
        day=np.append(visits.table["time"], np.nan)[wanted["line"]],
    )
    if (stated := trajectory.exposure(visits)) is not None:
        # A row that states its rate covariates is forecast under them, not the eye's mean.
        given = [
            covariates.per_visit(visits, term).notna() for term in parts_of(trajectory.exposures)
        ]
        states = np.append(np.all(given, axis=0), False)[wanted["line"], None]
        future = dataclasses.replace(
            future, exposure=np.where(states, stated[wanted["line"]], np.asarray(future.exposure))
        )
    return history, future
