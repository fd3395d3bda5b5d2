"""What follows from a fitted population: the eyes' rates and their averages, WAIC and LOO."""

import dataclasses
from functools import partial

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.mixed.averages import Average, by_patient
from stanprog.mixed.calibrate import calibrate
from stanprog.mixed.calibration import Calibration
from stanprog.mixed.comparison import leave_patient_out, log_likelihoods, waic_terms
from stanprog.mixed.design import CHANGE
from stanprog.mixed.estimate import Estimate
from stanprog.mixed.eyes import Judgement, summarise_eyes
from stanprog.mixed.kernel.posterior import Chunk, Population, Summariser, Summary
from stanprog.mixed.options import PRIORS, ModelOptions
from stanprog.mixed.program import Program
from stanprog.visits.cohort import Cohort


def assess(found: Estimate, cohort: Cohort, judgement: Judgement) -> Bundle:
    """The columns of `summarise_eyes`, with `mean_slope` as an estimate and its limits.

    The entries `*_by_draw` and `patient_log_likelihood` serve other averages. A Bayesian fit adds
    `waic`, and each patient's `elpd` and `pareto_k`.
    """

    def compute() -> Bundle:
        population, variant = found.population, found.variant
        sites = population.sites(cohort)
        own: list[Summariser] = [partial(summarise_eyes, judgement)]
        by_draw: list[Summariser] = [partial(_by_draw, judgement), log_likelihoods]
        if found.draws:
            own += [*by_draw, partial(waic_terms, cohort, variant)]
        eyes: Bundle = population.summarise(cohort, own, "Estimating the rates", sites)
        if not found.draws:
            eyes |= Population(variant, found.wide).summarise(cohort, by_draw, sites=sites)
        pointwise = by_patient(cohort.patient, eyes.pop("log_likelihood"))
        if found.draws:
            eyes["waic"] = float(-2 * eyes["waic"].sum())
            program = Program(cohort, variant, PRIORS, sites=sites)
            eyes["elpd"], eyes["pareto_k"] = leave_patient_out(program, found.draws, pointwise)
        slopes = eyes["slope"], eyes["slope_by_draw"].mean(axis=1, dtype=float)
        mean = Average.of(*slopes, cohort.patient, pointwise)
        return eyes | {"patient_log_likelihood": pointwise, "mean_slope": list(mean.interval())}

    ingredients = [cohort, found.variant, found.few, found.wide, found.draws, judgement]
    return cached("eyes", ingredients, compute)[0]


def _by_draw(judgement: Judgement, chunk: Chunk) -> Summary:
    """How the eyes' slopes and effects vary with the draw.

    They are most of a large fit's memory, and single precision serves for deviations.
    """
    rate = chunk.rate_by_draw()
    effects = [chunk.effect_by_draw(effect) for effect in range(len(chunk.own.mean))]
    found = {"slope_by_draw": rate.mean(), "effects_by_draw": np.array([e.mean() for e in effects])}
    if len(effects) > CHANGE:
        faster = effects[CHANGE].cdf(0)
        found["p_slowed_by_draw"] = 1 - faster if judgement.direction > 0 else faster
    return {
        name: (chunk.eyes, (values - values.mean(axis=-2, keepdims=True)).astype(np.float32))
        for name, values in found.items()
    }


def calibration(found: Estimate, cohort: Cohort, options: ModelOptions) -> Calibration:
    if not (found.variant.varying if options.calibrate is None else options.calibrate):
        return Calibration()

    def compute() -> Bundle:
        with progress("Calibrating the forecasts"):
            return dataclasses.asdict(calibrate(found.population, cohort))

    return Calibration(**cached("calibration", [cohort, found.population], compute)[0])


def fitted_values(found: Estimate, cohort: Cohort, eyes: Bundle) -> Floats:
    design = found.variant.design
    course = (design.random(cohort) * eyes["effects"].T[cohort.eye]).sum(axis=1)
    return np.clip(
        course + found.population.visit_shift(design.fixed(cohort))[0], *found.variant.bounds
    )
