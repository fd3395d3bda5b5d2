"""The default fit: the mixed model of `rates` on the Box-Cox scale."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanprog.analyses.growth import sentences, transformation
from stanprog.analyses.growth.data import Fit, GrowthData
from stanprog.analyses.growth.fitted import fitted_columns, forecast_held_out, last_visits
from stanprog.analyses.growth.impute import impute
from stanprog.analyses.growth.joint import Draws, Joint, WorkingScale, many_draws, with_sandwich
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.posterior import MixedModel
from stanprog.analyses.growth.summaries import (
    describe,
    public_names,
    risk_factors,
    with_clinical,
    worst_diagnostics,
)
from stanprog.analyses.growth.transformation import PowerEstimate
from stanprog.core.arrays import Flags, Floats, Z
from stanprog.core.bundle import Bundle
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.engine.fanout import spread
from stanprog.mixed.assess import assess, fitted_values
from stanprog.mixed.averages import by_patient
from stanprog.mixed.comparison import log_likelihoods
from stanprog.mixed.design import LEVEL, SLOPE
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
# The draws share this many values of λ, so that their log-likelihoods need few transformations.
DRAWN_POWERS = 200


class Part(NamedTuple):
    """One imputation's cohort on the working scale, its fit, and what `assess` makes of that."""

    cohort: Cohort
    found: Estimate
    assessed: Bundle


def fit_mixed(data: GrowthData, options: GrowthOptions, at_area: float) -> Fit:
    prepared = data.prepared.suited_to([("", data.prepared.cohort)])
    areas, variant, area = prepared.cohort, prepared.variant(options.family[0]), data.usual_area
    best = transformation.estimate_power(areas, variant)
    power = _chosen(best, options)
    profile, profile_figures = transformation.profile(areas, variant, best, options)

    working = WorkingScale(area, float((at_area / area) ** (0.5 - power.estimate)))
    scale = partial(working.of, power=power.estimate)
    refit = partial(_refit, scale, variant, _by_likelihood(options))
    cohorts = impute(areas, data.blocks, refit, [variant, power], options.imputations, options.seed)
    parts = spread(partial(_fit_part, variant, options), map(scale, cohorts))
    sampled = _sampled(cohorts[0], options.seed)
    sample = cohorts[0].only_eyes(sampled)
    joint = Joint.of(sample, variant, working, power, options)
    model, first = _eye_model(joint, [part.found for part in parts], areas.eyes), parts[0].found

    public = partial(_public, joint, data.reference, at_area)
    draws, estimates = _joint_draws(joint, parts, options.seed)
    draws, estimates = public(draws), public(estimates) if estimates else None
    tables = {"population": _population(joint, parts, estimates or draws, draws)}
    tables["lambda_profile"] = profile
    in_per_cent = []
    if variant.design.eye_columns:
        tables["risk_factors"] = risk_factors(estimates or draws, draws, at_area)
        in_per_cent = sentences.in_per_cent(tables["risk_factors"], prepared)
    with progress("Checking forecasts of the last visits" * options.checks):
        held = _holdout(sample, joint, options) if options.checks else None
    if held is not None:
        tables["holdout"] = held.assign(line=np.flatnonzero(sampled[areas.eye])[held["line"]])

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
        [*prepared.notes[len(data.prepared.notes) :], *answers.notes],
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


def _expected(variant: Variant, draws: Draws, design: Floats) -> Floats:
    """Level and slope at the mean of the design's rows, in the shape of the draws."""
    flat = Population(variant, {name: np.ravel(values) for name, values in draws.items()})
    return flat.expected(design.mean(axis=0, keepdims=True)).reshape(-1, *np.shape(draws["slope"]))


def _joint_draws(joint: Joint, parts: Sequence[Part], seed: int) -> tuple[Draws, Draws | None]:
    """Draws on the working scale with `lambda` and `mean_rate`, and any likelihood estimates."""
    rng, variant, each = np.random.default_rng(seed), joint.variant, []
    for cohort, found, assessed in parts:
        few, log_densities = found.wide or found.few, assessed["patient_log_likelihood"]
        draws = with_sandwich(many_draws(found, rng), few, log_densities)
        shape, size = draws["slope"].shape, draws["slope"].size
        which = ((rng.permutation(size) + 0.5) * DRAWN_POWERS / size).astype(int)
        powers = joint.power.spaced(DRAWN_POWERS)[which].reshape(shape)
        moved = joint.moved(draws, powers)
        # The mean of the eyes' true rates has its own estimate and error, whatever their family.
        before, after = (_expected(variant, d, cohort.eye_design)[SLOPE] for d in (draws, moved))
        mean, _, upper = assessed["mean_slope"]
        own = mean + (before - before.mean()) * (upper - mean) / (Z * before.std())
        each.append(moved | {"lambda": powers, "mean_rate": own + after - before})
    length = min(len(draws["slope"][0]) for draws in each)
    pooled = {name: np.hstack([draws[name][:, :length] for draws in each]) for name in each[0]}
    if parts[0].found.draws:
        return pooled, None
    estimates = {n: np.mean([p.found.values[n] for p in parts]) for n in variant.parameters}
    return pooled, estimates | {name: pooled[name].mean() for name in ("lambda", "mean_rate")}


def _public(joint: Joint, reference: Floats, at_area: float, draws: Draws) -> dict[str, Floats]:
    """On the Box-Cox scale, with `rate` and `intercept` those of the `reference` eye."""
    power, names = draws["lambda"], public_names(joint.variant)
    scaled = joint.on_box_cox(draws, power)
    line = _expected(joint.variant, scaled, reference)
    scaled |= {"intercept": line[LEVEL], "slope": line[SLOPE]}
    named = {names[name]: values for name, values in scaled.items()}
    order = sorted(named, key=lambda n: {"rate": 0, "intercept": 1}.get(n.partition(":")[0], 2))
    mean_rate = draws["mean_rate"] / joint.scale.per_box_cox(power)
    named = {"lambda": power, **{name: named[name] for name in order}, "mean_rate": mean_rate}
    return with_clinical(named, at_area)


def _population(
    joint: Joint, parts: Sequence[Part], estimates: Draws, draws: Draws
) -> pd.DataFrame:
    """The diagnostics are the sampled parameters', and the worst over the imputations."""
    own = pd.concat(part.found.table for part in parts)
    own["parameter"] = own["parameter"].map(public_names(joint.variant))
    table = describe(estimates, draws).join(worst_diagnostics(own), on="parameter")
    on_boundary = table["parameter"].isin(own["parameter"][own["sd"].isna()])
    table.loc[on_boundary, ["sd", "lower", "upper"]] = np.nan
    if not joint.power.sd:
        return table[1:].reset_index(drop=True)
    table.loc[0, ["lower", "upper"]] = joint.power.limits
    return table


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


def _figures(joint: Joint, parts: Sequence[Part], areas: Cohort) -> dict[str, Any]:
    fits = [part.found for part in parts]
    slowest = max(fits, key=lambda fit: fit.method == "nuts")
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
