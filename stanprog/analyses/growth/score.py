"""New eyes under a saved growth model."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth.model import plugs_in, population_of, terms_of
from stanprog.analyses.growth.outlook import Outlook
from stanprog.core.errors import InputError
from stanprog.mixed.request import Request
from stanprog.visits import covariates
from stanprog.visits.ages import baseline_ages
from stanprog.visits.cohort import Cohort


def score(model: dict[str, Any], request: Request) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A line per eye, and a line per forecast of `request.wanted`."""
    visits = request.visits
    if request.until is not None and request.until <= 0:
        raise InputError(f"--until must be a positive area in mm², not {request.until:g}.")
    terms, known = terms_of(model), request.known()
    baseline = [covariates.per_eye(known, term) for term in terms]
    cohort = dataclasses.replace(
        Cohort.of(visits, request.outcome, [], []),
        years=request.years,
        eye_design=covariates.design(terms, baseline, len(visits.eyes)),
    ).only_visits(~np.isnan(request.outcome))
    points, draws = population_of(model, "parameters"), population_of(model, "draws")
    outlook = Outlook([cohort], points, draws, plugs_in(model["method"], points))
    ages = baseline_ages(visits, request.age, request.years) if request.age else None
    eyes = visits.eyes[["patient", "eye"]].assign(
        visits=np.bincount(cohort.eye, minlength=cohort.eyes)
    )
    wanted = request.wanted
    return (
        eyes.join(outlook.eyes(model["onset_area"], ages, request.until)),
        outlook.forecast(wanted["eye_index"].to_numpy(int), wanted["years"].to_numpy(float)),
    )
