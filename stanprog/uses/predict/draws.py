"""What a fit gives on request, since it would be large to store: the eyes' and patients' draws."""

from functools import partial

import numpy as np
import pandas as pd

from stanprog.analyses.growth.model import GrowthModel
from stanprog.analyses.growth.pointwise import growth_log_likelihoods
from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError
from stanprog.core.options import Options
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.mixed.averages import by_patient
from stanprog.mixed.eyes import draw_slopes
from stanprog.mixed.model import RatesModel
from stanprog.mixed.options import PRIORS
from stanprog.mixed.program import Program
from stanprog.mixed.score import cohorts
from stanprog.mixed.stored_visits import as_input
from stanprog.uses.predict.predict import read_request
from stanprog.uses.stored import open_model
from stanprog.visits.cohort import Cohort

MOST_VALUES = 200_000_000


def _fitted(result: Result) -> tuple[RatesModel, Cohort]:
    model = open_model(result)
    if not isinstance(model, RatesModel):
        raise InputError("Only a fit of 'rates' or 'growth' has the patients' log-likelihood.")
    return model, cohorts(model, read_request(model, *as_input(result.details))[0])[0]


def slope_draws(result: Result, draws: int, seed: int) -> pd.DataFrame:
    model, eyes = open_model(result), result.eyes[["patient", "eye"]]
    if not 0 < draws * len(eyes) <= MOST_VALUES:
        raise InputError(
            f"draws must be from 1 to {MOST_VALUES // len(eyes):,} for so many eyes, not {draws}."
        )
    with running(Options(progress=False)):
        if isinstance(model, GrowthModel):
            found = model.rate_draws(read_request(model, *as_input(result.details))[0], draws, seed)
        else:
            rates, cohort = _fitted(result)
            found = rates.population.summarise(cohort, [partial(draw_slopes, draws, seed)])["draws"]
    return pd.DataFrame(found, columns=pd.MultiIndex.from_frame(eyes))


def patient_log_likelihood(result: Result) -> tuple[list[str], Floats]:
    """The patients, and their marginal log-likelihoods as (chain, draw, patient)."""
    patients = list(result.eyes["patient"].unique())
    if isinstance(growth := open_model(result), GrowthModel):
        with running(Options(progress=False)):
            request = read_request(growth, *as_input(result.details))[0]
            return patients, growth_log_likelihoods(result, growth, request)
    model, cohort = _fitted(result)
    if result.draws is None or model.variant.skewed_level:
        raise InputError(
            "The log-likelihood needs a Bayesian fit by this release. Refit with --method auto."
        )
    draws = {name: values.ravel() for name, values in result.draws.items()}
    with running(Options(progress=False)):
        by_eye = Program(cohort, model.variant, PRIORS).log_likelihoods(draws)
    values = by_patient(cohort.patient, by_eye).reshape(*result.draws["slope"].shape, -1)
    return patients, np.asarray(values)
