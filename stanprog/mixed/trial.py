"""One simulated trial from a rates model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.mixed.simulate import draw_effects, draw_noise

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
