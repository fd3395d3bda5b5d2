"""Censored visits, by expectation propagation. docs/likelihood.md has the equations.

A visit at a floor contributes Φ((floor - f) / s), where f is its expected value and s the noise's
SD. A *site* stands in for that factor: exp(-weight (value - f)² / 2s²) / (2πs²)^(count / 2). It has
the form of a measurement, so the kernel and Stan take it as one. Its three numbers are chosen so
that it moves the posterior of f, and of s, as the true factor does.
"""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats
from stanprog.mixed.blocks import Sites
from stanprog.mixed.design import Matrices
from stanprog.visits.cohort import Cohort

if TYPE_CHECKING:
    from stanprog.mixed.kernel.posterior import Chunk, Population, Summary

SWEEPS, DAMPING, TOLERANCE = 40, 0.7, 0.01
# The three-point Gauss-Hermite rule, along an axis in front of the components and the visits.
NODES = np.array([-1, 0, 1])[:, None, None] * 3**0.5
WEIGHTS = np.array([1, 4, 1])[:, None, None] / 6


def first_sites(side: Floats, cohort: Cohort) -> Sites:
    """Each censored visit as a measurement, of the weight that one exactly on its limit has."""
    return Sites(
        side, cohort.outcome, np.where(side, 2 / np.pi, 1), np.ones(len(side)), np.zeros(len(side))
    )


def find_sites(population: Population, cohort: Cohort, start: Sites, sweeps: int = SWEEPS) -> Sites:
    """Under the population's middle. A patient is left alone once their sites have settled."""
    population, found = population.middle(), np.array(start, float)
    unsettled = cohort.total(np.abs(start.side)) > 0
    for _ in range(sweeps):
        eyes = np.isin(cohort.patient, cohort.patient[unsettled])
        if not eyes.any():
            break
        some, rows = cohort.only_eyes(eyes), np.flatnonzero(eyes[cohort.eye])
        sites, censored = Sites(*found[:, rows]), found[0, rows] != 0
        at = some.only_visits(censored)
        at = dataclasses.replace(at, outcome=np.clip(at.outcome, *population.variant.bounds))
        update = partial(_updated, at, population.variant.design.matrices(at), sites.only(censored))
        *found[1:, rows[censored]], change = population.summarise(some, [update], sites=sites)[
            "sites"
        ]
        unsettled = np.bincount(cohort.eye[rows[censored]], change > TOLERANCE, cohort.eyes) > 0
    return Sites(*found)


def _updated(at: Cohort, matrices: Matrices, sites: Sites, chunk: Chunk) -> Summary:
    """Each site's value, weight, count and constant after a damped step, and the step's size."""
    rows, owner = chunk.rows(at.eye)
    side, value, weight, count, _ = sites.only(rows)
    share, mean, variance, df = chunk.expected(owner, matrices.random[rows].T, matrices.fixed[rows])
    noise = chunk.own.noise_variance[:, owner]
    if (df < 1e6).any():
        spread = np.exp(
            np.log(df / 2) - special.digamma(df / 2) + NODES * special.zeta(2, df / 2) ** 0.5
        )
        parts = share * WEIGHTS, mean + 0 * spread, variance * spread, noise * spread
        share, mean, variance, noise = (part.reshape(3 * len(mean), len(rows)) for part in parts)

    # Each normal component without the site, and then with the true factor.
    kept = np.maximum(1 - weight * variance / noise, 1e-9)
    free_mean, free_variance = value + (mean - value) / kept, variance / kept
    log_site = (
        np.log(kept)
        - count * np.log(2 * np.pi * noise)
        - weight * kept * (value - free_mean) ** 2 / noise
    )
    total = noise + free_variance
    z = side * (at.outcome[rows] - free_mean) / np.sqrt(total)
    log_chance = special.log_ndtr(z)
    hazard = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
    true_mean = free_mean - side * hazard * free_variance / np.sqrt(total)
    true_variance = free_variance * (
        1 - np.clip(hazard * (hazard + z), 0, 1) * free_variance / total
    )
    log_shares = np.log(share + 1e-300) + log_chance - log_site / 2
    constant = special.logsumexp(log_shares, axis=0)
    true_share = np.exp(log_shares - constant)

    _, centre, ratio = _moments(share, mean, variance, noise)
    precision, true_centre, true_ratio = _moments(true_share, true_mean, true_variance, noise)
    pull = weight * (value - true_centre) + (true_centre - centre) / ratio
    # A weight near 0 would put the value so far away that it seemed to measure the noise.
    new_weight = np.clip(
        weight + 1 / true_ratio - 1 / ratio, np.minimum(pull**2 * precision / 3 + 1e-9, 1), 1
    )
    new_count = (true_share * hazard * z * noise / total).sum(axis=0)
    new_count += pull**2 * precision / new_weight + new_weight * true_ratio

    old = np.array([weight * (value - true_centre), weight, count])
    step = DAMPING * (np.array([pull, new_weight, np.maximum(new_count, 0)]) - old)
    pull, weight, count = old + step
    change = np.abs(step * [np.sqrt(precision * true_ratio), true_ratio, np.ones(len(rows))]).max(
        axis=0
    )
    return {
        "sites": (rows, np.array([true_centre + pull / weight, weight, count, constant, change]))
    }


def _moments(
    share: Floats, mean: Floats, variance: Floats, noise: Floats
) -> tuple[Floats, Floats, Floats]:
    """The noise's mean precision and, weighted by it, f's mean and its variance ratio."""
    weighted = share / noise
    precision = weighted.sum(axis=0)
    centre = (weighted * mean).sum(axis=0) / precision
    return precision, centre, (weighted * (variance + (mean - centre) ** 2)).sum(axis=0)
