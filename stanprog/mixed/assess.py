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
from stanprog.mixed.design import CHANGE
from stanprog.mixed.estimate import Estimate
from stanprog.mixed.eyes import Judgement, summarise_eyes
from stanprog.mixed.kernel.posterior import Chunk, Population, Summariser, Summary
from stanprog.mixed.options import PRIORS, ModelOptions
from stanprog.mixed.program import Program
from stanprog.visits.cohort import Cohort


def assess(found: Estimate, cohort: Cohort, judgement: Judgement) -> Bundle:
    """The columns of `summarise_eyes`, with `mean_slope` and `shares` as estimates and limits.

    The entries `*_by_draw` and `patient_log_likelihood` serve other averages. A Bayesian fit adds
    `waic`, and each patient's `elpd` and `pareto_k`.
    """

    def compute() -> Bundle:
        population, variant = found.population, found.variant
        sites = population.sites(cohort)
        own: list[Summariser] = [partial(summarise_eyes, judgement), partial(_below, judgement)]
        by_draw: list[Summariser] = [partial(_by_draw, judgement), log_likelihoods]
        if found.draws:
            own += [*by_draw, partial(waic_terms, cohort, variant.design.matrices(cohort), variant)]
        eyes: Bundle = population.summarise(cohort, own, "Scoring the eyes", sites)
        if found.draws:
            eyes["waic"] = float(-2 * eyes["waic"].sum())
            program, by_eye = Program(cohort, variant, PRIORS, sites=sites), eyes["log_likelihood"]
            eyes["elpd"], eyes["pareto_k"] = leave_patient_out(program, found.draws, by_eye)
        else:
            eyes |= Population(variant, found.wide).summarise(cohort, by_draw, sites=sites)
        return _with_averages(eyes, cohort, judgement)

    ingredients = [cohort, found.variant, found.few, found.wide, found.draws, judgement]
    return cached("eyes", ingredients, compute)[0]


def _below(judgement: Judgement, chunk: Chunk) -> Summary:
    rate = chunk.rate()
    return {"below": (chunk.eyes, np.array([rate.cdf(edge) for edge in judgement.edges]))}


def _by_draw(judgement: Judgement, chunk: Chunk) -> Summary:
    """Slopes, and totals of chances, under each draw.

    Only the totals' variation counts, so normal components serve.
    """
    weight, centre, variance, _ = rate = chunk.rate_by_draw()
    kept = weight > 1e-4
    draw, draws = np.nonzero(kept)[1], weight.shape[1]
    share, middle, sd = weight[kept], centre[kept], np.sqrt(variance[kept])
    totals = [
        np.bincount(draw, share * special.ndtr((e - middle) / sd), draws) for e in judgement.edges
    ]
    effects = [chunk.effect_by_draw(effect) for effect in range(len(chunk.own.mean))]
    found = {"slope_by_draw": rate.mean(), "effects_by_draw": np.array([e.mean() for e in effects])}
    if len(effects) > CHANGE:
        faster = effects[CHANGE].cdf(0)
        found["p_slowed_by_draw"] = 1 - faster if judgement.direction > 0 else faster
    return {name: (chunk.eyes, values) for name, values in found.items()} | {
        "totals": (chunk.eyes[:1], np.array(totals)[..., None])
    }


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
    return np.clip(
        course + found.population.visit_shift(design.fixed(cohort))[0], *found.variant.bounds
    )
