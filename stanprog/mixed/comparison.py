"""WAIC per visit given the eye's effects, as in the paper, and LOO that leaves out a patient."""

from __future__ import annotations

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats
from stanprog.engine.diagnostics import smooth_weights
from stanprog.mixed.averages import by_patient
from stanprog.mixed.kernel.censored import NODES, WEIGHTS
from stanprog.mixed.kernel.posterior import Chunk, Population, Summary
from stanprog.mixed.program import Program
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

# A patient whose log-likelihood varies less over the posterior needs no Pareto smoothing:
# the representative draws give its LOO to second order, as closely as `PSIS_DRAWS` would.
INFLUENTIAL = 0.5
PSIS_DRAWS = 480


def waic_terms(cohort: Cohort, variant: Variant, chunk: Chunk) -> Summary:
    """Each eye's sum over visits of log E[p] - Var[log p], over its line and noise weight.

    Within a component the weight is Gamma(m, rate m), with m = df / 2. With d the
    squared residual and s the line's variance, both over the noise variance,
    Var[log p] = trigamma(m) / 4 + d (d - 2) / (4 m) + d s + s² / 2, to which the
    noise scale's own uncertainty adds its first-order term, taking s as unchanged by it.
    """
    rows, owner = chunk.rows(cohort.eye)
    own, (outcome, random, fixed, _) = chunk.own, variant.design.matrices(cohort.only_visits(rows))
    trend = chunk.expected(owner, random.T, fixed)
    noise, m = own.noise_variance[:, owner], trend.df / 2
    d, s = (outcome - trend.centre) ** 2 / noise, trend.squared_scale / noise
    mean = (special.digamma(m) - np.log(m) - np.log(noise) - d - s) / 2
    variance = special.zeta(2, m) / 4 + d * (d - 2) / (4 * m) + d * s + s * s / 2
    variance += own.noise_spread[:, owner] * ((d - 1) ** 2 + d * s) / 4
    variance += (mean - (trend.weight * mean).sum(axis=0)) ** 2
    density = trend._replace(squared_scale=trend.squared_scale + noise).pdf(outcome)
    term = np.log(np.maximum(density, 1e-300)) - (trend.weight * variance).sum(axis=0)
    if (side := variant.censored(outcome)).any():
        limit = np.clip(outcome, *variant.bounds)
        logs = special.log_ndtr(
            side * (limit - trend.centre - NODES * trend.squared_scale**0.5) / noise**0.5
        )
        share = WEIGHTS * trend.weight
        spread = (share * (logs - (share * logs).sum(axis=(0, 1))) ** 2).sum(axis=(0, 1))
        term = np.where(side, special.logsumexp(logs, (0, 1), share) - spread, term)
    return {"waic": (chunk.eyes, np.bincount(owner, term, len(chunk.eyes)))}


def log_likelihoods(chunk: Chunk) -> Summary:
    return {"log_likelihood": (chunk.eyes, chunk.log_likelihood)}


def leave_patient_out(
    program: Program, draws: dict[str, Floats], pointwise: Floats
) -> tuple[Floats, Floats]:
    """Each patient's expected log predictive density, and Pareto k (NaN where not needed).

    `pointwise` is each patient's log-likelihood at the population's representative draws.
    """
    cohort = program.cohort
    # Summed draw by draw: `logsumexp` would make several copies, which a registry has no room for.
    least = pointwise.min(axis=0)
    elpd = least - np.log(sum(np.exp(least - draw) for draw in pointwise) / len(pointwise))
    pareto_k = np.full(len(elpd), np.nan)
    influential = pointwise.var(axis=0) > INFLUENTIAL
    if influential.any():
        eyes = influential[cohort.patient]
        picks = np.linspace(0, draws["slope"].size - 1, PSIS_DRAWS).astype(int)
        many = program.part(eyes).log_likelihoods({n: v.ravel()[picks] for n, v in draws.items()})
        pointwise = by_patient(cohort.patient[eyes], many).T
        weights, pareto_k[influential] = smooth_weights(-pointwise)
        elpd[influential] = special.logsumexp(weights + pointwise, axis=1)
    return elpd, pareto_k


def first_visits_left_out(population: Population, cohort: Cohort) -> Floats:
    """Each patient's log predictive density of their first visits alone, when they are left out.

    LOO less this is LOO given the first visits, which the baselines' shape cannot decide.
    """
    whole, first = (
        by_patient(cohort.patient, population.summarise(c, [log_likelihoods])["log_likelihood"])
        for c in (cohort, cohort.only_visits(cohort.order == 0))
    )
    return special.logsumexp(first + special.log_softmax(-whole, axis=0), axis=0)
