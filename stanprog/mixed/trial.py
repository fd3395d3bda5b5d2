"""One simulated trial from a rates model."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.engine.mode import Z
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.simulate import draw_effects, draw_noise
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares

if TYPE_CHECKING:
    from stanprog.mixed.model import RatesModel


class Trial(NamedTuple):
    """`patients` are those of one arm. `limits` replaces the model's range."""

    patients: int
    times: Floats
    slowing: float
    scale_each: bool = False
    assurance: bool = False
    limits: Sequence[float] | None = None


def simulate_trial(model: RatesModel, rng: np.random.Generator, trial: Trial) -> Floats:
    """Measurements shaped (control and treated, patients, 2 eyes, visits), within the range."""
    patients, times, slowing, scale_each, assurance, limits = trial
    parameters: Mapping[str, Any] = model.estimates
    variant, mix, (low, high) = model.variant, model.case_mix, limits or model.limits
    if assurance:
        pick = rng.integers(len(model.population))
        parameters = {name: draws[pick] for name, draws in model.draws.items()}
    effects = draw_effects(
        rng, 2 * patients, variant.family, parameters, variant.direction, variant.skewed_level
    )
    level, slope, noise = (values.reshape(2, patients, 2, 1) for values in effects)
    if variant.design.eye_columns:
        extra = rng.multivariate_normal(mix["mean"], mix["covariance"], (2, patients, 1, 1))
        level, slope = level + extra[..., 0], slope + extra[..., 1]
    slope[1] -= slowing * (slope[1] if scale_each else parameters["slope"] + mix["mean"][1])
    measured = draw_noise(rng, (2, patients, 2, len(times)), parameters)
    measured *= noise
    measured += np.clip(level, low, high) + slope * times
    measured[..., 0] += parameters.get("first_visit", 0)
    return np.clip(measured, low, high, out=measured)


def true_rates(population: Population, cohort: Cohort, assessed: Bundle) -> dict[str, float]:
    """The cohort's own mean and SD of true rates, and its noise, which a trial must share.

    The SD adds the doubt about each eye to the spread of the estimates, which are shrunken.
    """
    mean, lower, upper = assessed["mean_slope"]
    shift = population.visit_shift(population.variant.design.fixed(cohort))[0]
    lines = least_squares(dataclasses.replace(cohort, outcome=cohort.outcome - shift))
    noise = lines.pooled_noise if (lines.df > 0).any() else population.draws["noise_scale"].mean()
    return {
        "mean": mean,
        "mean_se": (upper - lower) / (2 * Z),
        "sd": float(np.sqrt(assessed["slope"].var() + np.mean(assessed["slope_sd"] ** 2))),
        "noise_sd": float(noise),
    }
