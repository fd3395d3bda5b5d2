"""Learn how the straight-line model's forecasts err, from the fitted eyes' own later visits.

Each correction is shrunk to nothing unless the errors clearly call for it, so a cohort
that follows the model keeps the model's forecasts.
"""

import numpy as np

from stanprog.core.arrays import Floats, Ints
from stanprog.mixed.forecast import MEDIAN, QUANTILES, Calibration, Forecaster, Plain
from stanprog.mixed.kernel.posterior import Population
from stanprog.visits.cohort import Cohort

HISTORIES = (2, 3, 5, 8)
MOST_PATIENTS = 1500
MOST_FORECASTS = 6000
LEAST_PATIENTS = 40
HORIZON_BINS = 4


def calibrate(population: Population, cohort: Cohort) -> Calibration:
    cohort = cohort.only_eyes(_evenly(cohort.patient.max() + 1, MOST_PATIENTS)[cohort.patient])
    if len(np.unique(cohort.patient[cohort.reduced.visits > min(HISTORIES)])) < LEAST_PATIENTS:
        return Calibration()
    plain, outcome, patient = _rehearsal(population, cohort)
    old, edges = plain.quantiles, np.linspace(0, 1, HORIZON_BINS + 1)[1:-1]
    band = np.searchsorted(np.quantile(plain.horizon, edges), plain.horizon)
    band = np.unique(band, return_inverse=True)[1]
    horizons = [float(plain.horizon[band == b].mean()) for b in range(band.max() + 1)]

    scale = (old[3] - old[1]) / 2
    carry = _carry(plain.leads / scale, (outcome - old[MEDIAN]) / scale, patient)
    error = outcome - old[MEDIAN] - carry @ plain.leads
    offset = _by_horizon(error / scale, 0.5, 0.0, band, patient)
    error -= np.interp(plain.horizon, horizons, offset) * scale
    stretch = [[1.0] * len(horizons) for _ in QUANTILES]
    for i, p in enumerate(QUANTILES.values()):
        if i != MEDIAN:
            ratio = error / (old[i] - old[MEDIAN])
            stretch[i] = np.maximum(
                _by_horizon(ratio, max(p, 1 - p), 1, band, patient), 0.1
            ).tolist()
    return Calibration(carry.tolist(), horizons, offset.tolist(), stretch)


def _evenly(count: int, most: int) -> Floats:
    """Flags for at most `most` of `count` items, spread evenly."""
    flags = np.zeros(count, bool)
    flags[np.linspace(0, count - 1, min(count, most)).round().astype(int)] = True
    return flags


def _rehearsal(population: Population, cohort: Cohort) -> tuple[Plain, Floats, Ints]:
    """Forecasts of later visits from the first few, with what was measured and in whom."""
    population, parts = population.middle(), []
    for visits in (k for k in HISTORIES if (cohort.order >= k).any()):
        followed = np.isin(cohort.patient, cohort.patient[cohort.reduced.visits > visits])
        some = cohort.only_eyes(followed)
        history, future = (
            some.only_visits(some.order < visits),
            some.only_visits(some.order >= visits),
        )
        future = future.only_visits(_evenly(len(future.eye), MOST_FORECASTS))
        found = population.summarise(history, Forecaster(population, history, future).plain)
        parts.append([*Plain(**found), future.outcome, cohort.patient[followed][future.eye]])
    *plain, outcome, patient = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    return Plain(*plain), outcome, patient


def _carry(leads: Floats, error: Floats, patient: Ints) -> Floats:
    """Least absolute deviations, by iterated weights. The slope is at most wholly discounted."""
    carry: Floats = np.zeros(len(leads))
    for _ in range(30):
        weighted = leads / np.maximum(np.abs(error - carry @ leads), 0.05)
        carry = np.linalg.solve(weighted @ leads.T + 1e-9 * np.eye(2), weighted @ error)
    return np.clip(carry, -1, 1) * _trust(leads * np.sign(error), patient)


def _by_horizon(ratio: Floats, p: float, expected: float, band: Ints, patient: Ints) -> Floats:
    """The p quantile of `ratio` in each band, which is `expected` if the model is right."""
    bands = band == np.arange(band.max() + 1)[:, None]
    found = np.array([np.quantile(ratio[inside], p) for inside in bands])
    return expected + (found - expected) * _trust(bands * ((ratio < expected) - p), patient, p)


def _trust(scores: Floats, patient: Ints, p: float | None = None) -> float:
    """A James-Stein weight, from score tests that allow for repeats within a patient.

    It is 0 unless the tests' squares sum to over 12, as 2% of well-behaved cohorts' do.
    """
    totals = np.array([np.bincount(patient, score) for score in scores])
    variance = (totals**2).sum(axis=1)
    if p is not None:
        variance = np.maximum(variance, p * (1 - p) * (scores != 0).sum(axis=1))
    evidence = (totals.sum(axis=1) ** 2 / (variance + 1e-300)).sum()
    return float(1 - 12 / max(evidence, 12))
