"""What follows from a fitted population: the eyes' rates and their averages, WAIC and LOO."""

import dataclasses
from functools import partial

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.mixed.averages import Average, by_patient
from stanprog.mixed.calibrate import calibrate
from stanprog.mixed.calibration import Calibration
from stanprog.mixed.comparison import leave_patient_out, log_likelihoods, waic_terms
from stanprog.mixed.estimate import Estimate
from stanprog.mixed.eyes import Judgement, summarise_eyes
from stanprog.mixed.kernel.posterior import Chunk, Population, Summariser, Summary
from stanprog.mixed.options import PRIORS, ModelOptions
from stanprog.mixed.program import Program
from stanprog.visits.cohort import Cohort


def assess(found: Estimate, cohort: Cohort, judgement: Judgement) -> Bundle:
    """The columns of `summarise_eyes`, with `mean_slope` and `shares` as estimates and limits.

    `slope_by_draw` and `patient_log_likelihood` serve other averages. A Bayesian fit adds `waic`,
    and each patient's `elpd` and `pareto_k`.
    """

    def compute() -> Bundle:
        population, design = found.population, found.variant.design
        own: list[Summariser] = [partial(summarise_eyes, judgement), partial(_below, judgement)]
        by_draw: list[Summariser] = [partial(_by_draw, judgement), log_likelihoods]
        if found.draws:
            matrices = design.matrices(cohort)
            waic = partial(waic_terms, cohort, matrices, population.visit_shift(matrices.fixed))
            eyes: Bundle = population.summarise(cohort, [*own, *by_draw, waic], "Scoring the eyes")
            eyes["waic"] = float(-2 * eyes["waic"].sum())
            program, by_eye = Program(cohort, found.variant, PRIORS), eyes["log_likelihood"]
            eyes["elpd"], eyes["pareto_k"] = leave_patient_out(program, found.draws, by_eye)
        else:
            eyes = population.summarise(cohort, own, "Scoring the eyes")
            eyes |= Population(found.variant, found.wide).summarise(cohort, by_draw)
        return _with_averages(eyes, cohort, judgement)

    ingredients = [cohort, found.variant, found.few, found.wide, found.draws, judgement]
    return cached("eyes", ingredients, compute)[0]


def _below(judgement: Judgement, chunk: Chunk) -> Summary:
    rate = chunk.mixture.rate()
    return {"below": (chunk.eyes, np.array([rate.cdf(edge) for edge in judgement.edges]))}


def _by_draw(judgement: Judgement, chunk: Chunk) -> Summary:
    """Slopes, and totals of chances, under each draw.

    Only the totals' variation counts, so normal components serve.
    """
    weight, centre, variance, _ = chunk.rate_by_draw
    kept = weight > 1e-4
    draw, draws = np.nonzero(kept)[1], weight.shape[1]
    share, middle, sd = weight[kept], centre[kept], np.sqrt(variance[kept])
    totals = [
        np.bincount(draw, share * special.ndtr((e - middle) / sd), draws) for e in judgement.edges
    ]
    slopes = {"slope_by_draw": (chunk.eyes, chunk.rate_by_draw.mean())}
    return slopes | {"totals": (chunk.eyes[:1], np.array(totals)[..., None])}


def _with_averages(eyes: Bundle, cohort: Cohort, judgement: Judgement) -> Bundle:
    below_by_draw = eyes.pop("totals").sum(axis=-1) / cohort.eyes
    log_likelihood = by_patient(cohort.patient, eyes.pop("log_likelihood"))
    eyes["patient_log_likelihood"] = log_likelihood
    average = partial(Average.of, patient=cohort.patient, log_likelihood=log_likelihood)
    chances = (np.diff(b, axis=0, prepend=0, append=1) for b in (eyes.pop("below"), below_by_draw))
    shares = [average(*both).share_interval() for both in zip(*chances, strict=True)]
    mean_slope = average(eyes["slope"], eyes["slope_by_draw"].mean(axis=1)).interval()
    return eyes | {
        "mean_slope": list(mean_slope),
        "shares": np.array(shares[:: judgement.direction]),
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
    return np.asarray(course + found.population.visit_shift(design.fixed(cohort))[0])
