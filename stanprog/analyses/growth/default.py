"""The default fit: the mixed model of `rates` on the Box-Cox scale."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth import sentences, transformation
from stanprog.analyses.growth.data import Fit, GrowthData
from stanprog.analyses.growth.draws import Part, in_public_form, joint_draws, population_table
from stanprog.analyses.growth.fitted import fitted_columns, forecast_held_out, last_visits
from stanprog.analyses.growth.impute import impute
from stanprog.analyses.growth.joint import Joint, WorkingScale
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.posterior import MixedModel
from stanprog.analyses.growth.summaries import (
    risk_factors,
)
from stanprog.analyses.growth.transformation import PowerEstimate
from stanprog.core.arrays import Flags, Floats
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.engine.fanout import in_background, spread
from stanprog.mixed.assess import assess, fitted_values
from stanprog.mixed.averages import by_patient
from stanprog.mixed.comparison import log_likelihoods
from stanprog.mixed.estimate import Estimate, estimate
from stanprog.mixed.eyes import Judgement
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.model import case_mix
from stanprog.mixed.prepare import Prepared
from stanprog.mixed.questions import Answers, answer
from stanprog.mixed.representative import SMALL_COHORT, representative
from stanprog.mixed.trial import true_rates
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares

# Values of λ at which eyes are scored. A large cohort fixes λ well, and needs fewer.
NODES, LARGE_COHORT_NODES = 8, 2
# A sample of about this many eyes serves to follow the fit along λ, and to check its forecasts.
SAMPLED_EYES = 1000


def fit_mixed(data: GrowthData, options: GrowthOptions, at_area: float) -> Fit:
    prepared = data.prepared.suited_to([("", data.prepared.cohort)])
    areas, variant, area = prepared.cohort, prepared.variant(options.family[0]), data.usual_area
    best = transformation.estimate_power(areas, variant)
    power = _chosen(best, options)

    working = WorkingScale(area, float((at_area / area) ** (0.5 - power.estimate)))
    scale = partial(working.of, power=power.estimate)
    refit = partial(_refit, scale, variant, _by_likelihood(options))
    cohorts = impute(areas, data.blocks, refit, [variant, power], options.imputations, options.seed)

    def along_lambda() -> tuple[tuple[pd.DataFrame, dict[str, Any]], Joint, pd.DataFrame | None]:
        """What needs nothing from the main fit, whose search for the mode leaves a core free."""
        profile = transformation.profile(areas, variant, best, options)
        sampled = _sampled(cohorts[0], options.seed)
        sample = cohorts[0].only_eyes(sampled)
        joint = Joint.of(sample, variant, working, power, options)
        held = _holdout(sample, joint, options) if options.checks else None
        if held is not None:
            held = held.assign(line=np.flatnonzero(sampled[areas.eye])[held["line"]])
        return profile, joint, held

    label = "Allowing for the uncertainty of λ" if power.sd else "Comparing the Box-Cox powers"
    with in_background(along_lambda) as finished:
        parts = spread(partial(_fit_part, variant, options), map(scale, cohorts))
        with progress(label + ", and checking forecasts" * options.checks):
            (profile, profile_figures), joint, held = finished()
    model, first = _eye_model(joint, [part.found for part in parts], areas.eyes), parts[0].found

    public = partial(in_public_form, joint, data.reference, at_area)
    draws, estimates = joint_draws(joint, parts, options.seed)
    draws, estimates = public(draws), public(estimates) if estimates else None
    tables = {"population": population_table(joint, parts, estimates or draws, draws)}
    tables["lambda_profile"] = profile
    in_per_cent = []
    if variant.design.eye_columns:
        tables["risk_factors"] = risk_factors(estimates or draws, draws, at_area)
        in_per_cent = sentences.in_per_cent(tables["risk_factors"], prepared)
    if held is not None:
        tables["holdout"] = held

    answers = _answers(prepared, parts[0], tables, options)
    fitted = np.mean([fitted_values(p.found, p.cohort, p.assessed) for p in parts], axis=0)
    problems = [problem for part in parts for problem in part.found.problems]
    raw = least_squares(areas).residual
    followed = (areas.visits > 2)[areas.eye]
    return Fit(
        model,
        cohorts,
        prepared.options,  # type: ignore[arg-type]
        tables | answers.tables,
        fitted_columns(areas.outcome, working.to_box_cox(fitted, power.estimate), power.estimate),
        _figures(joint, parts, areas) | {"profile": profile_figures} | answers.figures,
        _stored(joint, model, parts[0], tables["population"]) | {"reference": data.reference},
        list(dict.fromkeys(problems + answers.problems)),
        {n: draws[n] for n in tables["population"]["parameter"]} if first.draws else None,
        {"untransformed": {"fitted": (areas.outcome - raw)[followed], "residual": raw[followed]}},
        [*prepared.notes[len(data.prepared.notes) :], *_slowest(parts).notes, *answers.notes],
        answers.sentences + in_per_cent,
    )


def _answers(
    prepared: Prepared, part: Part, tables: dict[str, pd.DataFrame], options: GrowthOptions
) -> Answers:
    """Groups, trials and effects in mm/year. Adjusted effects are those of the other tables."""
    known = [tables["population"]]
    if (effects := tables.get("risk_factors")) is not None:
        limits = effects.filter(like="mm_per_year").set_axis(["estimate", "lower", "upper"], axis=1)
        known.append(limits.assign(parameter="slope" + effects["parameter"].str[len("rate") :]))
    found = dataclasses.replace(part.found, table=pd.concat(known))
    scaled = dataclasses.replace(prepared, cohort=part.cohort)
    fitted = fitted_values(found, part.cohort, part.assessed)
    answers = answer(scaled, found, part.assessed, fitted, options.univariable)
    if not prepared.grouping:
        del answers.tables["visit_means"]
    return answers


def _sampled(cohort: Cohort, seed: int) -> Flags:
    """The eyes of random patients. It is all of them where a sample would lose a covariate."""
    chances = np.random.default_rng(seed).random(cohort.patient[-1] + 1)
    sampled = chances[cohort.patient] < SAMPLED_EYES / cohort.eyes
    for rows in (
        cohort.eye_design[sampled & (cohort.visits > 2)],
        cohort.visit_design[sampled[cohort.eye]],
    ):
        design = np.column_stack([np.ones(len(rows)), rows])
        if len(rows) < SAMPLED_EYES / 2 or np.linalg.matrix_rank(design) < design.shape[1]:
            return np.ones(cohort.eyes, bool)
    return sampled


def _chosen(best: PowerEstimate, options: GrowthOptions) -> PowerEstimate:
    if options.lambda_ is not None:
        return PowerEstimate(options.lambda_)
    transformation.require_known(best)
    return best


def _by_likelihood(options: GrowthOptions) -> GrowthOptions:
    return dataclasses.replace(options, method="ml")


def _refit(
    scale: Callable[[Cohort], Cohort],
    variant: Variant,
    options: GrowthOptions,
    cohort: Cohort,
    rng: np.random.Generator,
) -> Callable[[Cohort], Floats]:
    few = estimate(scale(cohort), variant, options).few
    pick = rng.integers(len(few["slope"]))
    population = Population(variant, {name: values[[pick]] for name, values in few.items()})

    def by_patients(other: Cohort) -> Floats:
        by_eye = population.summarise(scale(other), [log_likelihoods])["log_likelihood"]
        return by_patient(other.patient, by_eye)

    return by_patients


def _fit_part(variant: Variant, options: GrowthOptions, cohort: Cohort) -> Part:
    found = estimate(cohort, variant, options)
    # Without draws `assess` leaves out WAIC and LOO, which nothing here compares.
    light = dataclasses.replace(found, draws=None, wide=found.wide or found.few)
    return Part(cohort, found, assess(light, cohort, Judgement(variant.direction)))


def _eye_model(joint: Joint, fits: Sequence[Estimate], eyes: int) -> MixedModel:
    """Each imputation gets as many values of λ, in an order unrelated to its own."""
    variant = joint.variant
    wanted = (NODES if eyes < SMALL_COHORT else LARGE_COHORT_NODES) if joint.power.sd else 1
    powers = joint.power.spaced(len(fits) * -(-wanted // len(fits)))
    few = [fit.few for fit in fits]
    if len(powers) > 1:
        few = [representative(draws, variant.distribution, SMALL_COHORT) for draws in few]
    moved = (joint.on_box_cox(joint.moved(few[k % len(few)], p), p) for k, p in enumerate(powers))
    return MixedModel(powers, [Population(variant, draws) for draws in moved])


def _holdout(cohort: Cohort, joint: Joint, options: GrowthOptions) -> pd.DataFrame | None:
    """Refit by likelihood without the last visits, and forecast them. None if that fails."""
    held, variant = last_visits(cohort), joint.variant
    if not held.any():
        return None
    shorter = cohort.only_visits(~held)
    power = transformation.estimate_power(shorter, variant) if joint.power.sd else joint.power
    if not power.sd < transformation.MOST_SD:
        return None
    scaled = joint.scale.of(shorter, power.estimate)
    found = estimate(scaled, variant, _by_likelihood(options))
    if found.problems:
        return None
    model = _eye_model(dataclasses.replace(joint, power=power), [found], cohort.eyes)
    kept, _ = cached(
        "growth-holdout", [cohort, model], lambda: {"table": forecast_held_out(model, cohort, held)}
    )
    return kept["table"]


def _slowest(parts: Sequence[Part]) -> Estimate:
    return max((part.found for part in parts), key=lambda fit: fit.method == "nuts")


def _figures(joint: Joint, parts: Sequence[Part], areas: Cohort) -> dict[str, Any]:
    fits, slowest = [part.found for part in parts], _slowest(parts)
    figures: dict[str, Any] = {
        "method": slowest.method if slowest.method in ("ml", "nuts") else "auto",
        "sampler": slowest.method if slowest.draws else None,
        "checks": slowest.checks if slowest.draws else None,
        "from_cache": all(fit.from_cache for fit in fits),
    }
    if not slowest.draws:
        power = joint.power.estimate
        jacobian = np.log(areas.outcome ** (power - 1) * joint.scale.per_box_cox(power)).sum()
        mean = pd.DataFrame([fit.checks for fit in fits]).mean()
        figures["log_likelihood"] = mean["log_likelihood"] + jacobian
        figures["aic"] = mean["aic"] - 2 * jacobian
    return figures | dict.fromkeys(("bootstrap", "bootstrap_failed", "bootstrap_incomplete"), 0)


def _stored(
    joint: Joint, model: MixedModel, part: Part, population: pd.DataFrame
) -> dict[str, Any]:
    power = joint.power.estimate
    estimates = joint.on_box_cox(part.found.values, power)
    middle = Population(joint.variant, {name: np.array([v]) for name, v in estimates.items()})
    parameters = dict(zip(population["parameter"], population["estimate"], strict=True))
    return {
        "parameters": {"lambda": power} | parameters,
        "variant": dataclasses.asdict(joint.variant),
        "estimates": estimates,
        "case_mix": case_mix(middle, part.cohort.eye_design),
        "true_rates": true_rates(part.found.population, part.cohort, part.assessed),
        "powers": model.powers,
        "populations": [each.draws for each in model.populations],
    }
