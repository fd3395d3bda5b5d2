"""New eyes scored from a rates model."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanprog.mixed.eyes import eye_table, summarise_eyes
from stanprog.mixed.forecast import Forecaster, years_until
from stanprog.mixed.kernel.posterior import Chunk, Summary
from stanprog.mixed.model import RatesModel
from stanprog.mixed.request import Request
from stanprog.visits import covariates
from stanprog.visits.cohort import Cohort

FORECAST = [
    "predicted",
    "lower_50",
    "upper_50",
    "lower",
    "upper",
    "trend",
    "trend_lower",
    "trend_upper",
]


def score(stored: Mapping[str, Any], request: Request) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The eye table, and a forecast for each of `request.wanted`."""
    model, wanted = RatesModel.read(stored), request.wanted
    history, future = _cohorts(model, request, wanted)
    population, until = model.population, request.options.until
    summaries = [partial(summarise_eyes, model.judgement)]
    if len(wanted):
        summaries.append(
            partial(Forecaster(population, history, future).forecasts, model.calibration)
        )
    if until is not None:
        summaries.append(partial(years_until, until, model.variant.direction))
    found = population.summarise(history, partial(_together, summaries), "Scoring the eyes")
    eyes = eye_table(request.visits.eyes, history, found, model.judgement)
    eyes = eyes.assign(**{name: found[name] for name in found if name.startswith("years_until")})
    return eyes, pd.DataFrame({name: found.get(name, np.empty(0)) for name in FORECAST})


def _together(summaries: Sequence[Callable[[Chunk], Summary]], chunk: Chunk) -> Summary:
    return {name: value for summary in summaries for name, value in summary(chunk).items()}


def _cohorts(model: RatesModel, request: Request, wanted: pd.DataFrame) -> tuple[Cohort, Cohort]:
    """What was measured, and what to forecast. Unknown visit covariates are at their reference."""
    visits, terms = request.visits, model.visit_covariates
    known = request.known()
    history = Cohort.of(known, known.numbers(request.name), model.covariates, terms)
    history = history.only_visits(np.isfinite(history.outcome))
    design = covariates.design(
        terms, [covariates.per_visit(visits, t) for t in terms], len(visits.table)
    )
    future = dataclasses.replace(
        history,
        eye=wanted["eye_index"].to_numpy(),
        years=wanted["years"].to_numpy(),
        outcome=np.full(len(wanted), np.nan),
        visit_design=np.vstack([design, np.zeros(design.shape[1])])[wanted["line"]],
    )
    return history, future
