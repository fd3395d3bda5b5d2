"""Simulated atrophy that shares no code with stanprog, and breaks its model's assumptions.

A lesion's radius grows steadily, so the true Box-Cox power is 0.5. At another power, a lesion of
5 mm² grows as fast and is measured as precisely. Rates are log-normal, alike in
fellow eyes, and unrelated to the size at entry, which is log-normal too. Smoking multiplies the
rate, and hypertension does nothing. Noise has heavy tails and differs between patients. Patients
leave at random, and sooner once a lesion has been measured large.
"""

import numpy as np
import pandas as pd
from scipy import special

MEAN_RATE, LOG_SD, FELLOW_CORRELATION = 0.26, 0.45, 0.6  # mm/year in √area, without smoking
SMOKERS, SMOKING = 0.3, 1.25
COHORT_RATE = MEAN_RATE * (1 + SMOKERS * (SMOKING - 1))
NOISE, ONSET_AREA, USUAL_AREA = 0.05, 0.05, 5.0


def _fellows(rng, patients, correlation):
    shared, own = rng.standard_normal((patients, 1)), rng.standard_normal((patients, 2))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def true_eyes(rng, patients):
    """Smoking and the noise's SD by patient, and √area at entry and its rate by eye."""
    smoker = rng.random((patients, 1)) < SMOKERS
    logs = LOG_SD * _fellows(rng, patients, FELLOW_CORRELATION) - LOG_SD**2 / 2
    root = np.sqrt(5 * np.exp(0.75 * _fellows(rng, patients, 0.5)))
    noise = NOISE * np.exp(0.25 * rng.standard_normal((patients, 1)) - 0.25**2)
    return smoker, noise, root, MEAN_RATE * SMOKING**smoker * np.exp(logs)


def errors(rng, shape):
    """Student's t with 8 degrees of freedom, and variance 1."""
    return rng.standard_t(8, shape) * np.sqrt(6 / 8)


def on_scale(area, power):
    """√area at a power of 0.5. At any other, it has the slope of √area at the usual area."""
    return np.sqrt(USUAL_AREA) * (1 + special.boxcox(area / USUAL_AREA, power) / 2)


def as_area(value, power):
    relative = special.inv_boxcox(2 * (value / np.sqrt(USUAL_AREA) - 1), power)
    return USUAL_AREA * np.nan_to_num(relative)


def cohort(patients, seed, years=4, power=0.5, noise_power=None):
    """Half-yearly visits. `area_at_5` is a further measurement, five years after entry.

    Growth is straight at `power`. Noise is even at `noise_power`, which is by default the same.
    """
    rng, count = np.random.default_rng(seed), 2 * years + 1
    smoker, noise, root, rate = true_eyes(rng, patients)
    root = on_scale(root**2, power)
    times = np.arange(count) / 2 + rng.normal(0, 0.04, (patients, count)) * (np.arange(count) > 0)
    times = np.column_stack([times, np.full(patients, 5)]).round(3)
    trend = root[..., None] + rate[..., None] * times[:, None]
    noise_power = power if noise_power is None else noise_power
    trend = on_scale(as_area(trend, power), noise_power)
    area = as_area(trend + noise[..., None] * errors(rng, trend.shape), noise_power).round(2)
    enrolled = np.column_stack([np.ones(patients, bool), rng.random(patients) < 0.55])
    large = (area[..., :count] * enrolled[..., None]).max(axis=1) > 17.5
    leaves = rng.random((patients, count)) < np.where(large, 0.15, 0.04)
    attends = np.cumsum(leaves, axis=1) - leaves == 0
    patient, eye, visit = np.nonzero(enrolled[..., None] & attends[:, None])
    age = rng.normal(76, 6, patients).round(1)[patient]
    grown = (root - on_scale(ONSET_AREA, power)) / rate
    return pd.DataFrame(
        {
            "patient": np.char.mod("SIM%05d", patient),
            "eye": np.where(eye, "OS", "OD"),
            "years": times[patient, visit],
            "area": area[patient, eye, visit],
            "age": age + times[patient, visit],
            "smoker": smoker[patient, 0].astype(int),
            "hypertension": rng.integers(2, size=patients)[patient],
            "true_onset_age": age - grown[patient, eye],
            "true_rate": rate[patient, eye],
            "area_at_5": area[patient, eye, count],
            "simulated": True,
        }
    )
