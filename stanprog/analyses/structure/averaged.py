"""The default: the fields' mixed model, with each eye's structural slope as a covariate.

The covariate is the posterior mean m of the eye's true structural slope, from the same mixed model
fitted to the images. Its error is independent of m, so noisy imaging does not attenuate the
coefficient (regression calibration). docs/structure.md gives the formulas.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.structure.population import (
    Fitting,
    Posterior,
    default_variant,
    fit_population,
    fit_quickly,
    slope_sd,
)
from stanprog.analyses.structure.posterior import LIMITS
from stanprog.analyses.structure.series import Series
from stanprog.core.arrays import Flags, Floats
from stanprog.mixed.calibration import QUANTILES, Calibration
from stanprog.mixed.design import LEVEL, SLOPE
from stanprog.mixed.eyes import Judgement, summarise_eyes
from stanprog.mixed.forecast import Forecaster
from stanprog.mixed.kernel.posterior import Chunk, Population, Summariser, Summary
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

COVARIATE = "structure"
COEFFICIENT = f"slope:{COVARIATE}"
# A smaller weight is taken as none.
LEAST_WEIGHT = 0.05
SLOPES = ("slope", "slope_sd", "slope_lower", "slope_upper", "p_progressing")


class StructuralSlopes(NamedTuple):
    """The posterior of each eye's true structural slope. Without a model of the images, NaN."""

    mean: Floats
    variance: Floats

    @classmethod
    def of(cls, imaging: Posterior | None, images: Cohort) -> StructuralSlopes:
        """At the population's medians: the coefficient absorbs any error in their shrinkage."""
        if imaging is None:
            return cls(*np.full((2, images.eyes), np.nan))
        population = Population(imaging.population.variant, imaging.draws).middle()
        return cls(*population.summarise(_from_first(images), [_moments])["moments"])


class Scores(NamedTuple):
    """A line per eye, and a line per forecast."""

    eyes: pd.DataFrame
    forecasts: pd.DataFrame


@dataclasses.dataclass(frozen=True)
class AveragedModel:
    """`combined` averages the models with and without the covariate, the first with `weight`.

    At a weight of 0 it has `fields_only`'s draws. `coefficient` is the first model's, with its
    limits. `usual` holds the means, over the fitted eyes, of their `StructuralSlopes`.
    """

    imaging: Posterior | None
    fields_only: Posterior
    combined: Posterior
    weight: float = 0.0
    coefficient: Sequence[float] = (np.nan,) * 3
    usual: Sequence[float] = (0.0, 0.0)

    @property
    def problems(self) -> list[str]:
        parts = {"images": self.imaging, "fields only": self.fields_only}
        parts["fields with imaging"] = self.combined if self.imaging else None
        fitted = {name: part for name, part in parts.items() if part}
        return [f"The model of the {n}: {text}" for n, p in fitted.items() for text in p.problems]

    def with_covariate(self, fields: Cohort, slopes: StructuralSlopes) -> Cohort:
        return _with_covariate(fields, slopes.mean - self.usual[0]) if self.weight else fields

    def populations(self, variance: Floats) -> list[tuple[Flags, Population]]:
        """Groups of eyes whose structural slopes are about equally sure, and each one's prior.

        Part of the slopes' fitted variance comes from what the images leave unknown of the
        structural slope. An eye with fewer images than usual, or none, has more of that part.
        """
        population = self.combined.population
        if not self.weight:
            return [(np.ones(len(variance), bool), population)]
        fitted, squared = slope_sd(population.draws) ** 2, population.draws[COEFFICIENT] ** 2
        unexplained = np.maximum(fitted - squared * self.usual[1], 0)
        group = np.log2(variance / self.usual[1]).round().clip(-2, None)
        return [
            (eyes, _rescaled(population, (unexplained + squared * variance[eyes].mean()) / fitted))
            for eyes in (group == value for value in np.unique(group))
        ]

    def figures(self) -> dict[str, float]:
        draws = self.combined.draws
        applied = draws.get(COEFFICIENT, np.zeros(1))
        offset, mismatch = draws["slope"] - applied * self.usual[0], slope_sd(draws)
        limits = ("", "_lower", "_upper")
        figures = {
            **{f"imaging_coefficient{n}": v for n, v in zip(limits, self.coefficient, strict=True)},
            "imaging_weight": self.weight,
            **{f"mismatch_sd{n}": v for n, v in zip(limits, _interval(mismatch), strict=True)},
            "offset": offset.mean(),
            "offset_se": offset.std(),
        }
        for name, part in {"field": self.combined, "structure": self.imaging}.items():
            for key, parameter in {"noise": "noise_scale", "noise_df": "noise_df"}.items():
                known = part.draws if part else {}
                figures[f"{name}_{key}"] = np.median(known.get(parameter, np.nan))
        return {name: float(value) for name, value in figures.items()}


def fit_averaged(series: Series, variant: Variant, fitting: Fitting) -> AveragedModel:
    """`variant` is the fields' model without imaging. Where it stands alone, it is `rates`."""
    imaged = _from_first(series.images).only_eyes(series.images.visits > 0)
    if not (imaging_variant := default_variant(imaged, learning=False)):
        fields_only = fit_population(series.fields, variant, fitting)
        return AveragedModel(None, fields_only, fields_only)
    imaging = fit_population(imaged, imaging_variant, fitting.approximate)
    slopes = StructuralSlopes.of(imaging, series.images)
    usual = float(slopes.mean.mean()), float(slopes.variance.mean())

    design = dataclasses.replace(variant.design, eye_columns=[COVARIATE], rate_only=[COVARIATE])
    cohort = _with_covariate(series.fields, slopes.mean - usual[0])
    full = fit_quickly(cohort, dataclasses.replace(variant, design=design), fitting)
    fields_only = fit_quickly(series.fields, variant, fitting)
    plausible = slope_sd(fields_only.draws).mean() / slope_sd(imaging.draws).mean()
    weight = model_weight(full.draws[COEFFICIENT], plausible)
    if not weight and fitting.method == "auto" and not fields_only.sampled:
        fields_only = fit_population(series.fields, variant, fitting)
    combined = _averaged(full, fields_only, weight, fitting, cohort.eyes)
    coefficient = _interval(full.draws[COEFFICIENT])
    return AveragedModel(imaging, fields_only, combined, weight, coefficient, usual)


def model_weight(coefficient: Floats, prior_sd: float) -> float:
    """The share of the coefficient that remains under a prior that is half 0 and half normal.

    `coefficient` are draws under a vague prior, which stand for a normal likelihood.
    """
    error = coefficient.var()
    kept = prior_sd**2 / (prior_sd**2 + error)
    log_bayes_factor = (kept * coefficient.mean() ** 2 / error - np.log1p(prior_sd**2 / error)) / 2
    weight = float(kept * special.expit(log_bayes_factor))
    return weight if weight >= LEAST_WEIGHT else 0.0


def _averaged(
    full: Posterior, plain: Posterior, weight: float, fitting: Fitting, eyes: int
) -> Posterior:
    """Draws from both models, in proportion to their weights."""
    if not weight:
        return dataclasses.replace(plain, problems=full.problems)
    counts = [len(part.draws["slope"]) for part in (full, plain)]
    own, other = (
        np.linspace(0, count - 1, round(share * min(counts))).astype(int)
        for count, share in zip(counts, (weight, 1 - weight), strict=True)
    )
    variant, absent = full.population.variant, np.zeros(counts[1])
    draws = {
        name: np.append(full.draws[name][own], plain.draws.get(name, absent)[other])
        for name in variant.parameters
    }
    return Posterior(draws, fitting.few(variant, draws, eyes), full.problems, full.sampled)


def score(
    model: AveragedModel,
    history: Series,
    future: Cohort,
    limits: Sequence[float],
    calibration: Calibration | None = None,
) -> Scores:
    """Each eye's slope and its `future` fields, with imaging and from the fields only."""
    slopes = StructuralSlopes.of(model.imaging, history.images)
    fields, wanted = (model.with_covariate(c, slopes) for c in (history.fields, future))
    score_group = partial(_score_group, limits, calibration or Calibration())
    groups = [score_group(fields, wanted, *group) for group in model.populations(slopes.variance)]
    combined = Scores(*(pd.concat(tables).sort_index() for tables in zip(*groups, strict=True)))
    plain, everyone = combined, np.ones(fields.eyes, bool)
    if model.weight:
        plain = score_group(history.fields, future, everyone, model.fields_only.population)
    eyes = combined.eyes.join(
        plain.eyes[["intercept", "slope", "slope_lower", "slope_upper"]].add_prefix("fields_only_")
    )
    eyes = eyes.assign(
        images=history.images.visits,
        structure_slope=slopes.mean,
        structure_slope_sd=np.sqrt(slopes.variance),
    )
    compared = plain.forecasts[["predicted", "lower", "upper"]].add_prefix("fields_only_")
    return Scores(eyes, combined.forecasts.join(compared))


def _score_group(
    limits: Sequence[float],
    calibration: Calibration,
    fields: Cohort,
    future: Cohort,
    eyes: Flags,
    population: Population,
) -> Scores:
    """The flagged eyes, each scored with its fellow. The tables keep the cohorts' indices."""
    scored = np.isin(fields.patient, fields.patient[eyes])
    history, own = fields.only_eyes(scored), eyes[scored]
    later, rows = future.only_visits(eyes[future.eye]).only_eyes(scored), eyes[future.eye]
    summaries: list[Summariser] = [partial(summarise_eyes, Judgement())]
    if rows.any():
        summaries.append(Forecaster(population, history, later, calibration, limits).scores)
    found = population.summarise(history, summaries)
    expected = population.expected(history.eye_design)[SLOPE]
    columns = {
        "intercept": found["effects"][LEVEL],
        **{name: found[name] for name in SLOPES},
        "prior_mean": expected.mean(axis=0),
        "prior_sd": np.sqrt(expected.var(axis=0) + np.mean(slope_sd(population.draws) ** 2)),
    }
    forecasts = {name: found.get(name, np.empty(0)) for name in QUANTILES}
    return Scores(
        pd.DataFrame(columns, np.flatnonzero(scored))[own],
        pd.DataFrame(forecasts, np.flatnonzero(rows)),
    )


def _rescaled(population: Population, ratio: Floats) -> Population:
    """With the slopes' variances times `ratio`. What they gain is unrelated to the level."""
    draws, factor = dict(population.draws), np.sqrt(ratio)
    for level in population.variant.levels:
        draws[f"{level}_slope_scale"] = draws[f"{level}_slope_scale"] * factor
        draws[f"{level}_correlation"] = draws[f"{level}_correlation"] / np.maximum(factor, 1)
    return Population(population.variant, draws)


def _with_covariate(cohort: Cohort, values: Floats) -> Cohort:
    return dataclasses.replace(cohort, eye_design=values[:, None])


def _from_first(images: Cohort) -> Cohort:
    """The mixed model counts an eye's years from its first test of that kind."""
    first = images.years[images.starts[images.eye]]
    return dataclasses.replace(images, years=(images.years - first).round(10))


def _moments(chunk: Chunk) -> Summary:
    rate = chunk.rate()
    return {"moments": (chunk.eyes, np.array([rate.mean(), rate.sd() ** 2]))}


def _interval(draws: Floats) -> list[float]:
    return [float(draws.mean()), *np.quantile(draws, LIMITS).tolist()]
