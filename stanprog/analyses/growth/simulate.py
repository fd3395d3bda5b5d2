"""Cohorts of atrophy with known truth, the size and follow-up of Behning's."""

import numpy as np
import pandas as pd

from stanprog.analyses.growth.options import ONSET_AREA
from stanprog.analyses.growth.paper.population import Parameters, draw_lines
from stanprog.mixed import boxcox

POWER = 0.45
TYPICAL_AREA = 5.0
PATIENTS_PER_EYE = 101 / 150
# Each covariate's prevalence, and its effect on the rate at the power above.
COVARIATES = {
    "hypercholesterolemia": (0.36, -0.11),
    "hypertension": (0.6, 0.09),
    "smoker": (0.3, 0),
}


def true_parameters(power: float = POWER, slope_spread: float = 0.0) -> dict[str, float]:
    """At every power a lesion of typical size grows alike, and is measured as precisely.

    `slope_spread` is the SD of the eyes' own rates, as a share of the mean rate.
    """
    unit = TYPICAL_AREA ** (power - POWER)
    effects = {name: unit * effect for name, (_, effect) in COVARIATES.items()}
    rate = 0.44 * unit
    mean_rate = rate + sum(COVARIATES[name][0] * effect for name, effect in effects.items())
    typical = float(boxcox.transform(TYPICAL_AREA, power))
    age = min(9.0, (typical - float(boxcox.transform(ONSET_AREA, power))) / mean_rate)
    truth = {"lambda": power, "rate": rate, "mean_rate": mean_rate, "noise_scale": 0.22 * unit}
    truth["intercept"] = typical + age * (rate - mean_rate)
    for name, effect in effects.items():
        truth |= {f"rate:{name}": effect, f"intercept:{name}": age * effect}
    for level, share in (("eye", 0.6), ("patient", 0.8)):
        truth[f"{level}_intercept_scale"] = share * 0.3 * age * mean_rate
        if slope_spread:
            truth[f"{level}_slope_scale"] = share * slope_spread * mean_rate
            truth[f"{level}_correlation"] = 0.3
    return truth


def simulate_atrophy(
    eyes: int, seed: int, power: float = POWER, slope_spread: float = 0.0
) -> pd.DataFrame:
    """4.7 visits over 3.4 years, and half of patients with both eyes. `smoker` has no effect."""
    rng = np.random.default_rng(seed)
    patients = max(round(eyes * PATIENTS_PER_EYE), (eyes + 1) // 2)
    truth = true_parameters(power, slope_spread)
    factors = rng.random((patients, len(COVARIATES))) < [p for p, _ in COVARIATES.values()]
    lines = draw_lines(rng, Parameters.of(truth, list(COVARIATES)), factors)

    sides = np.where(rng.permutation(patients) < eyes - patients, 2, rng.integers(2, size=patients))
    visits = 2 + rng.binomial(7, rng.beta(3, 4.8, patients))
    gaps = rng.uniform(0.5, 1.35, (patients, 9))
    seen = (sides[:, None] != [1, 0])[:, :, None] & (np.arange(9) < visits[:, None, None])
    patient, side, visit = np.nonzero(seen)
    years = (gaps.cumsum(axis=1) - gaps[:, :1])[patient, visit].round(3)

    level, rate = lines[:, patient, side]
    trend = level + rate * years
    measured = trend + truth["noise_scale"] * rng.standard_normal(len(years))
    age = np.clip(rng.normal(75.7, 7, patients), 50, 95).round(2)[patient]
    grown = level - boxcox.transform(ONSET_AREA, power)
    return pd.DataFrame(
        {
            "patient": np.char.mod("SIM%06d", patient + 1),
            "eye": np.where(side, "OS", "OD"),
            "years": years,
            "age": (age + years).round(2),
            "area": boxcox.inverse(measured, power).round(3),
            **dict(zip(COVARIATES, factors[patient].T.astype(int), strict=True)),
            "true_lambda": power,
            "true_intercept": level.round(4),
            "true_rate": rate.round(4),
            "true_onset_age": (age - grown / np.where(rate > 0, rate, np.nan)).round(3),
            "simulated": True,
        }
    )
