"""Learn how the straight-line model's forecasts err, from the fitted eyes' own later visits.

Each correction is a quantile regression of those errors. It is shrunk to nothing unless they
clearly call for it, so a cohort that follows the model keeps the model's forecasts.
"""

import dataclasses

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints
from stanprog.mixed.calibration import MEDIAN, QUANTILES, Calibration, Situation, interpolating
from stanprog.mixed.forecast import Forecaster
from stanprog.mixed.kernel.posterior import Population
from stanprog.visits.cohort import Cohort, evenly

HISTORIES = (2, 3, 5, 8)
MOST_PATIENTS = 1500
MOST_FORECASTS = 6000
LEAST_PATIENTS = 40
# Knots, as quantiles. The outcome is signed so that the levels' low end is the worse.
HORIZON_KNOTS = np.array([0.125, 0.375, 0.625, 0.875])
LEVEL_KNOTS = np.array([0.04, 0.12, 0.3, 0.55, 0.9])
# With fewer patients, the knots of the levels would each rest on too few.
PATIENTS_FOR_LEVELS = 250
# The share of cohorts that follow the model and still get a correction.
FALSE_ALARMS = 0.02


def calibrate(population: Population, cohort: Cohort) -> Calibration:
    cohort = cohort.only_eyes(cohort.sample(MOST_PATIENTS))
    patients = len(np.unique(cohort.patient[cohort.visits > min(HISTORIES)]))
    if patients < LEAST_PATIENTS:
        return Calibration()
    plain, at, outcome, patient = _later_visits(population.middle(), cohort)
    if len(np.unique(patient)) < LEAST_PATIENTS:
        return Calibration()
    shares = LEVEL_KNOTS if population.variant.direction > 0 else 1 - LEVEL_KNOTS
    levels = _rounded_quantiles(at.level, shares if patients >= PATIENTS_FOR_LEVELS else [0.5])
    horizons = np.unique(np.quantile(at.horizon, HORIZON_KNOTS))
    found = Calibration(horizons=horizons.tolist(), levels=levels.tolist())

    columns, error = found.shift_columns(at) / at.spread, outcome - plain[MEDIAN]
    own_slope, last_residual, *rest = _regression(columns, error / at.spread, 0.5, patient)
    if own_slope < -1:  # An eye's own slope is at most wholly discounted.
        left = error / at.spread + columns[0]
        own_slope, last_residual, *rest = -1, *_regression(columns[1:], left, 0.5, patient)
    offset, drift = rest[: len(horizons)], rest[len(horizons) :]
    found = dataclasses.replace(
        found, own_slope=own_slope, last_residual=last_residual, offset=offset, drift=drift
    )

    error = error - found.shift(at)
    by_level = interpolating(at.level, found.levels)
    centre = by_level.mean(axis=1, keepdims=True)
    columns = np.vstack(
        [
            interpolating(at.horizon, found.horizons),
            by_level - centre,
            at.own_noise,
            at.cluster_noise,
        ]
    )
    logs = np.zeros((len(QUANTILES), len(columns)))
    for i, p in enumerate(QUANTILES.values()):
        if i != MEDIAN:
            ratio = np.maximum(error / (plain[i] - plain[MEDIAN]), 0.05)
            logs[i] = _regression(columns, np.log(ratio), max(p, 1 - p), patient)
    of_horizon, of_level, of_noise = np.split(logs, [len(horizons), -2], axis=1)
    return dataclasses.replace(
        found,
        stretch=np.exp(of_horizon).tolist(),
        level_stretch=np.exp(of_level - of_level @ centre).tolist(),
        noise_powers=of_noise.tolist(),
    )


def _rounded_quantiles(values: Floats, shares: Floats | list[float]) -> Floats:
    """Rounded to about a tenth of the values' SD, so that none is a patient's own."""
    step = 10.0 ** np.round(np.log10(values.std() / 10 + 1e-300))
    return np.unique(np.round(np.quantile(values, shares) / step) * step)


def _later_visits(population: Population, cohort: Cohort) -> tuple[Floats, Situation, Floats, Ints]:
    """Forecasts of later visits from the first few, with what was measured and in whom."""
    parts = []
    for visits in (k for k in HISTORIES if (cohort.order >= k).any()):
        followed = np.isin(cohort.patient, cohort.patient[cohort.visits > visits])
        some = cohort.only_eyes(followed)
        history, future = (some.only_visits(f) for f in (some.order < visits, some.order >= visits))
        future = future.only_visits(evenly(len(future.eye), MOST_FORECASTS))
        found = population.summarise(history, [Forecaster(population, history, future).uncorrected])
        patient = cohort.patient[followed][future.eye]
        parts.append([found["quantiles"], found["situation"], future.outcome, patient])
    plain, at, outcome, patient = (np.concatenate(p, axis=-1) for p in zip(*parts, strict=True))
    # A limit within the interval would hide how far the errors reach.
    low, high = population.variant.bounds
    clear = (plain[0] > low) & (plain[-1] < high)
    return plain[:, clear], Situation(*at[:, clear]), outcome[clear], patient[clear]


def _regression(columns: Floats, values: Floats, p: float, patient: Ints) -> list[float]:
    """The coefficients of the p quantile, by iterated weights, shrunk towards zero."""
    coefficients, trust = np.zeros(len(columns)), _trust(columns, values, p, patient)
    # A prior worth about one forecast settles columns that repeat one another.
    ridge = np.diag((columns**2).mean(axis=1) + 1e-300)
    for _ in range(25 if trust else 0):
        weighted = columns / np.maximum(np.abs(values - coefficients @ columns), 0.04)
        tilted = weighted @ values + (2 * p - 1) * columns.sum(axis=1)
        coefficients = np.linalg.solve(weighted @ columns.T + ridge, tilted)
    return (trust * coefficients).tolist()


def _trust(columns: Floats, values: Floats, p: float, patient: Ints) -> float:
    """A James-Stein weight, from a score test that allows for repeats within a patient.

    The scores' covariance gets a part of what independent forecasts would have, since a tail
    that no error reached would otherwise look certain.
    """
    totals = np.array([np.bincount(patient, score) for score in columns * (p - (values < 0))])
    covariance = totals @ totals.T + p * (1 - p) * columns @ columns.T / 4
    solved, _, rank, _ = np.linalg.lstsq(covariance, totals.sum(axis=1), rcond=1e-9)
    critical = special.chdtri(rank, FALSE_ALARMS)
    return float(1 - (critical / max(solved @ totals.sum(axis=1), critical)) ** 2)
