"""What follows from a fitted population: the eyes' rates, WAIC, LOO and forecast calibration."""

import dataclasses
from functools import partial

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.mixed.calibrate import calibrate
from stanprog.mixed.comparison import leave_patient_out, log_likelihoods, waic_terms
from stanprog.mixed.estimate import Estimate
from stanprog.mixed.eyes import Judgement, summarise_eyes
from stanprog.mixed.forecast import Calibration
from stanprog.mixed.kernel.posterior import Chunk, Summary
from stanprog.mixed.options import PRIORS, ModelOptions
from stanprog.mixed.program import Program
from stanprog.visits.cohort import Cohort


def assess(found: Estimate, cohort: Cohort, judgement: Judgement) -> Bundle:
    """The columns of `summarise_eyes`; and for a Bayesian fit `waic`, `elpd` and `pareto_k`."""

    def compute() -> Bundle:
        population = found.population
        shift = population.visit_shift(cohort.visit_design) if found.draws else None
        summary = partial(_summary, cohort, judgement, shift)
        eyes: Bundle = population.summarise(cohort, summary, "Scoring the eyes")
        if found.draws:
            by_eye, program = eyes.pop("log_likelihood"), Program(cohort, found.variant, PRIORS)
            eyes["waic"] = float(-2 * eyes["waic"].sum())
            eyes["elpd"], eyes["pareto_k"] = leave_patient_out(program, found.draws, by_eye)
        return eyes

    ingredients = [cohort, found.variant, found.few, found.draws, judgement.threshold]
    return cached("eyes", ingredients, compute)[0]


def _summary(cohort: Cohort, judgement: Judgement, shift: Floats | None, chunk: Chunk) -> Summary:
    eyes = summarise_eyes(judgement, chunk)
    if shift is None:
        return eyes
    return {**eyes, **waic_terms(cohort, shift, chunk), **log_likelihoods(chunk)}


def calibration(found: Estimate, cohort: Cohort, options: ModelOptions) -> Calibration:
    if not (found.variant.varying if options.calibrate is None else options.calibrate):
        return Calibration()

    def compute() -> Bundle:
        with progress("Calibrating the forecasts"):
            return dataclasses.asdict(calibrate(found.population, cohort))

    return Calibration(**cached("calibration", [cohort, found.population], compute)[0])


def fitted_values(found: Estimate, cohort: Cohort, eyes: Bundle) -> Floats:
    line = eyes["intercept"][cohort.eye] + eyes["slope"][cohort.eye] * cohort.years
    return np.asarray(line + found.population.visit_shift(cohort.visit_design)[0])
