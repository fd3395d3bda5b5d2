"""Forecasts against age: who passes a threshold by a given age, and each patient's course."""

import dataclasses

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.core.errors import InputError
from stanprog.mixed.request import Request
from stanprog.uses.stored import FittedModel

MOST_PAGES = 500
# A page looks this far past the patient's last visit, unless asked to look further.
YEARS_AHEAD = 5.0
POINTS = 16


def _forecast(model: FittedModel, request: Request, years: Floats) -> pd.DataFrame:
    """At `years`, which has a row per eye."""
    eye = np.repeat(np.arange(len(years)), years.shape[1])
    times = pd.DataFrame({"eye_index": eye, "years": years.ravel()})
    return times.join(model.score(dataclasses.replace(request, times=times)).forecast)


def chance_by_age(model: FittedModel, request: Request, ages: Floats, age: float) -> Floats:
    """That each eye's trend is past `request.until` at that age, or was at its first visit."""
    years = np.nan_to_num(np.maximum(age - ages, 0))[:, None] * [0, 1]
    chances = _forecast(model, request, years)["p_past"].to_numpy().reshape(-1, 2)
    return np.where(np.isnan(ages), np.nan, chances.max(axis=1))


def require_few_pages(request: Request) -> None:
    if (patients := request.visits.eyes["patient"].nunique()) > MOST_PAGES:
        raise InputError(
            f"--pages draws up to {MOST_PAGES} patients, and the data have {patients:,}. Choose "
            "some with --subgroup, or give a file of fewer."
        )


def patient_pages(
    model: FittedModel, request: Request, ages: Floats | None, age: float | None
) -> Bundle:
    """What the pages draw. `time` is age where that is known, and otherwise years."""
    eye, measured = request.visits.table["eye_index"].to_numpy(), np.isfinite(request.outcome)
    start = np.zeros(len(request.visits.eyes)) if ages is None else np.nan_to_num(ages)
    last = pd.Series(request.years * measured).groupby(eye).max().to_numpy()
    end = np.fmax(last + YEARS_AHEAD, max(request.at, default=0))
    end = end if age is None else np.fmax(end, np.where(start > 0, age - start, 0))
    shares = np.linspace(0, 1, POINTS // 2)
    years = np.hstack(
        [last[:, None] * shares, last[:, None] + (end - last)[:, None] * (shares + 0.1) / 1.1]
    )
    course = _forecast(model, request, years)
    course = course.assign(
        time=start[course["eye_index"]] + course["years"],
        ahead=course["years"] > last[course["eye_index"]],
    )
    visits = pd.DataFrame(
        {"eye_index": eye, "time": start[eye] + request.years, "measured": request.outcome}
    )
    return {"course": course, "visits": visits[measured], "by_age": start > 0}
