"""Each eye's own line on the Box-Cox scale, given the population and both eyes' visits.

Small matrices lead their arrays, as (rows, columns, eyes, draws), so that all
arithmetic runs along the long axes. They are 1 × 1 without a random slope.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.analyses.growth.population import LEVELS, Population
from stanprog.core.arrays import Floats
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort


@dataclasses.dataclass(frozen=True)
class Lines:
    """The normal posterior of level and rate: `mean` (2, eyes, draws) and its `covariance`."""

    mean: Floats
    covariance: Floats


def eye_lines(cohort: Cohort, population: Population) -> Lines:
    """The fellow eye informs the patient's effect, which is the prior for the eye's own visits."""
    level, rate, pace = population.expected_lines(cohort.eye_design)
    _, information, score = _evidence(cohort, population)
    (own, shared), size = _covariances(population), len(score)

    passed, paired = _damping(information, own), (cohort.fellow >= 0)[:, None]
    told, hint = (paired * _times(passed, x)[:, :, cohort.fellow] for x in (information, score))
    patient = _times(shared, _damping(told, shared))
    centre, prior = _times(patient, hint), patient + own
    covariance = _times(prior, _damping(information, prior))
    effect = centre + _times(covariance, score - _times(information, centre))

    lines = Lines(np.stack([level, rate]), np.zeros((2, 2, *level.shape)))
    lines.mean[:size] += pace * effect[:, 0]
    lines.covariance[:size, :size] = pace**2 * covariance
    return lines


def patient_log_likelihoods(cohort: Cohort, population: Population) -> Floats:
    """(patients, draws). The eyes' effects are integrated out, and then the patient's."""
    residuals, information, score = _evidence(cohort, population)
    noise, (own, shared) = population["noise_scale"], _covariances(population)
    jacobian = (population["lambda"] - 1) * np.log(cohort.outcome)[:, None]
    per_visit = jacobian - 0.5 * ((residuals / noise) ** 2 + np.log(2 * np.pi * noise**2))
    passed = _damping(information, own)
    by_eye = _sums(cohort, per_visit) + _gain(score, own, passed)
    first = np.flatnonzero(np.diff(cohort.patient, prepend=-1))
    told, hint = (np.add.reduceat(_times(passed, x), first, axis=2) for x in (information, score))
    return np.add.reduceat(by_eye, first) + _gain(hint, shared, _damping(told, shared))


def _gain(score: Floats, covariance: Floats, damping: Floats) -> Floats:
    """What integrating over a normal effect adds to the log-likelihood of an effect of zero."""
    form = _times(score.swapaxes(0, 1), _times(covariance, _times(damping, score)))[0, 0]
    return 0.5 * (form + np.linalg.slogdet(np.moveaxis(damping, (0, 1), (-2, -1)))[1])


def _covariances(population: Population) -> list[Floats]:
    """Of the eye's effects, and of the patient's."""
    size = 1 + population.random_slope
    factors = (population.factor(name)[:size, :size, None] for name in LEVELS)
    return [_times(factor, factor.swapaxes(0, 1)) for factor in factors]


def _evidence(cohort: Cohort, population: Population) -> tuple[Floats, Floats, Floats]:
    """The visits' residuals without any effects, and each eye's information and score there."""
    level, rate, pace = population.expected_lines(cohort.eye_design)
    size, times = 1 + population.random_slope, cohort.years[:, None] ** np.arange(3)
    residuals = boxcox.transform(cohort.outcome[:, None], population["lambda"])
    residuals -= level[cohort.eye] + rate[cohort.eye] * times[:, [1]]
    count, total, squares = _sums(cohort, times).T[:, :, None]
    moments = np.array([[count, total], [total, squares]])[:size, :size]
    observed = np.array([[_sums(cohort, residuals * times[:, [k]])] for k in range(size)])
    gain = pace / population["noise_scale"] ** 2
    return residuals, gain * pace * moments, gain * observed


def _sums(cohort: Cohort, per_visit: Floats) -> Floats:
    """Within each eye. Unlike `Cohort.total`, it is quick for hundreds of columns."""
    sums = np.zeros((cohort.eyes, per_visit.shape[1]))
    seen, first = np.unique(cohort.eye, return_index=True)
    sums[seen] = np.add.reduceat(per_visit, first)
    return sums


def _times(a: Floats, b: Floats) -> Floats:
    product = a[:, :1] * b[:1]
    return product if len(b) == 1 else product + a[:, 1:] * b[1:]


def _damping(a: Floats, b: Floats) -> Floats:
    """The inverse of I + ab, which exists even when a variance is zero or an eye has no visits."""
    product = _times(a, b)
    if len(product) == 1:
        return 1 / (1 + product)
    (p, q), (r, s) = product
    return np.array([[1 + s, -q], [-r, 1 + p]]) / ((1 + p) * (1 + s) - q * r)
