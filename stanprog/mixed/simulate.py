"""Eyes and cohorts drawn from the rates model, with known truth."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.mixed.design import Design
from stanprog.mixed.families import FAMILIES
from stanprog.mixed.variant import covariance_factor

# Level, rate and spread follow the Gaussian and Student rows of Swaminathan's Table 4.
RNFL = {
    "intercept": 81.7,
    "slope": -0.40,
    "eye_intercept_scale": 6.4,
    "eye_slope_scale": 0.33,
    "eye_correlation": -0.15,
    "patient_intercept_scale": 8.0,
    "patient_slope_scale": 0.33,
    "patient_correlation": -0.15,
    "noise_scale": 2.7,
    "tail_df": 5.0,
    "noise_df": 8.0,
}
FIELD = {
    "intercept": -6.0,
    "slope": -0.2,
    "eye_intercept_scale": 2.2,
    "eye_slope_scale": 0.2,
    "eye_correlation": 0.15,
    "patient_intercept_scale": 2.2,
    "patient_slope_scale": 0.2,
    "patient_correlation": 0.15,
    "noise_scale": 1.2,
    "tail_df": 5.0,
    "noise_df": 5.0,
    "same_day_share": 0.47,
    "first_visit": -0.35,
}
# The same nerve-fibre spread under the paper's own model: independent eyes, constant noise.
RNFL_PAPER = {
    "intercept": 81.7,
    "slope": -0.40,
    "eye_intercept_scale": 10.3,
    "eye_slope_scale": 0.47,
    "eye_correlation": -0.15,
    "noise_scale": 3.1,
    "tail_df": 5.0,
}
PATIENTS_PER_EYE = 3491 / 5766


class Effects(NamedTuple):
    """True values, each shaped (patients, 2 eyes)."""

    intercept: Floats
    slope: Floats
    noise_scale: Floats


def draw_effects(
    rng: np.random.Generator,
    patients: int,
    family: str,
    parameters: Mapping[str, Any],
    direction: int = 1,
    skewed_level: bool = False,
) -> Effects:
    """Both eyes of each patient. `direction` is -1 when higher values are worse.

    The model's variant follows from which parameters are present. Each is a
    number or a (patients, 1) array.
    """
    nested = "patient_slope_scale" in parameters
    eyes = (patients, 2)
    clusters = (patients, 1) if nested else eyes
    kind = FAMILIES[family]
    if kind.skew:
        skew = kind.skew(np.asarray(parameters["shape"]))
        mean, sd = skew.moments()
        z = direction * (skew.draw(rng, eyes) - mean) / sd
    else:
        z = rng.standard_normal(eyes)
    effects = _correlated(rng, z, parameters, "eye", skewed_level or not kind.skew)
    if nested:
        effects = effects + _correlated(
            rng, rng.standard_normal(clusters), parameters, "patient", True
        )
    if kind.heavy_tailed:
        effects = effects * _mixing_scale(rng, parameters["tail_df"], clusters)
    noise = parameters["noise_scale"] * np.ones(eyes)
    if "noise_df" in parameters:
        noise = noise * _mixing_scale(rng, parameters["noise_df"], clusters)
    return Effects(parameters["intercept"] + effects[0], parameters["slope"] + effects[1], noise)


def _correlated(
    rng: np.random.Generator,
    z: Floats,
    parameters: Mapping[str, Any],
    level: str,
    slope_first: bool,
) -> Floats:
    factor = covariance_factor(parameters, level, Design().effects, slope_first)
    return np.einsum("...ij,j...->i...", factor, [rng.standard_normal(z.shape), z])


def draw_noise(
    rng: np.random.Generator, shape: tuple[int, ...], parameters: Mapping[str, Any]
) -> Floats:
    """Standard normal noise, shaped (..., 2 eyes, days), that fellow eyes share in part."""
    noise, share = rng.standard_normal(shape), parameters.get("same_day_share", 0)
    noise[..., 1, :] = share * noise[..., 0, :] + np.sqrt(1 - share**2) * noise[..., 1, :]
    return noise


def _mixing_scale(rng: np.random.Generator, df: Any, size: tuple[int, int]) -> Floats:
    return 1 / np.sqrt(rng.gamma(df / 2, 2 / df, size))


def simulate_cohort(
    eyes: int,
    seed: int,
    parameters: Mapping[str, float],
    family: str = "student",
    outcome: str = "rnfl",
) -> pd.DataFrame:
    """A cohort with the paper's follow-up: 6.2 visits over 7 years, 65% with both eyes.

    `age` and `sex` have no effect on the outcome.
    """
    rng = np.random.default_rng(seed)
    patients = max(round(eyes * PATIENTS_PER_EYE), (eyes + 1) // 2)
    effects = draw_effects(rng, patients, family, parameters)
    present = np.ones((patients, 2), bool)
    single = rng.permutation(patients)[: 2 * patients - eyes]
    present[single, rng.integers(2, size=len(single))] = False

    visits = 5 + rng.negative_binomial(2, 2 / 3.2, patients)
    gaps = rng.gamma(4, size=(patients, visits.max()))
    gaps[:, 0] = 0
    elapsed = gaps.cumsum(axis=1)
    follow_up = np.clip(rng.gamma(9.3, 7 / 9.3, patients), 2.05, 14)
    schedule = elapsed * (follow_up / elapsed[np.arange(patients), visits - 1])[:, None]

    attended = np.arange(visits.max()) < visits[:, None]
    patient, side, visit = np.nonzero(present[:, :, None] & attended[:, None, :])
    years = schedule[patient, visit].round(4)
    intercept, slope, noise = (values[patient, side] for values in effects)
    errors = rng.standard_normal(len(years))
    if "same_day_share" in parameters:
        errors = draw_noise(rng, (patients, 2, visits.max()), parameters)[patient, side, visit]
    measured = intercept + slope * years + noise * errors
    measured += parameters.get("first_visit", 0) * (visit == 0)
    return pd.DataFrame(
        {
            "patient": np.char.mod("SIM%06d", np.arange(1, patients + 1))[patient],
            "eye": np.array(["OD", "OS"])[side],
            "years": years,
            outcome: measured.round(2),
            "age": (np.clip(rng.normal(65.9, 12.7, patients), 18, 95)[patient] + years).round(2),
            "sex": np.where(rng.random(patients) < 0.618, "F", "M")[patient],
            "true_intercept": intercept.round(4),
            "true_slope": slope.round(4),
            "simulated": True,
        }
    )


def simulate_rnfl(eyes: int, seed: int) -> pd.DataFrame:
    return simulate_cohort(eyes, seed, RNFL)


def simulate_field(eyes: int, seed: int) -> pd.DataFrame:
    return simulate_cohort(eyes, seed, FIELD, outcome="md")
