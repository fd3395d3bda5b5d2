"""One simulated trial from a rates model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.mixed.simulate import draw_effects


def simulate_trial(
    model: Mapping[str, Any],
    rng: np.random.Generator,
    patients: int,
    times: Floats,
    slowing: float,
    scale_each: bool,
    assurance: bool,
) -> Floats:
    """Measurements shaped (control and treated, patients, 2 eyes, visits), within the range."""
    parameters, variant, mix = model["estimates"], model["variant"], model["case_mix"]
    if assurance:
        pick = rng.integers(len(model["draws"]["slope"]))
        parameters = {name: draws[pick] for name, draws in model["draws"].items()}
    effects = draw_effects(rng, 2 * patients, variant["family"], parameters, variant["direction"])
    level, slope, noise = (values.reshape(2, patients, 2, 1) for values in effects)
    if variant["eye_columns"]:
        extra = rng.multivariate_normal(mix["mean"], mix["covariance"], (2, patients, 1, 1))
        level, slope = level + extra[..., 0], slope + extra[..., 1]
    slope[1] -= slowing * (slope[1] if scale_each else parameters["slope"] + mix["mean"][1])
    measured = rng.standard_normal((2, patients, 2, len(times)))
    measured *= noise
    measured += np.clip(level, *model["limits"]) + slope * times
    return np.clip(measured, *model["limits"], out=measured)
