"""Hard clusters and extreme parameters, evaluated by Stan, by the kernel and by brute force."""

import numpy as np
from mixed import brute_force

from stanprog.mixed.comparison import log_likelihoods
from stanprog.mixed.design import Design
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.options import PRIORS
from stanprog.mixed.program import Program
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

# Per patient: each eye's (visits, level, slope, noise), where a typical eye has 0, 0 and 3.
PATIENTS = [
    [(6, 5, 0.3, 3), (6, -4, -0.5, 3)],
    [(1, 2, 0, 3)],
    [(1, -60, 0, 3), (2, 8, 0, 3)],
    [(7, 0, -9, 3), (5, 3, 0, 3)],
    [(7, 0, 7, 3), (7, 10, 6, 3)],
    [(5, 0, 0, 40)],
    [(30, 90, -1, 0.3), (3, 0, 0, 0.3)],
    [(3, 0, 25, 3)],
]
TYPICAL = {
    "coefficients": [0.0, 0.0, -0.05],
    "scales": [0.4, 0.08, 0.5, 0.06],
    "correlations": [-0.3, 0.2],
    "same_day_share": 0.45,
    "noise_scale": 0.12,
}
# Standardised parameters that differ from TYPICAL. Each variant takes those that it has.
SETTINGS = {
    "typical": {"tail_df": 5, "noise_df": 6, "loggamma": 0.8, "sech": 0.23},
    "heavy": {"tail_df": 1.001, "noise_df": 1.001, "loggamma": 3.16, "sech": 0.031},
    "light": {"tail_df": 999, "noise_df": 999, "loggamma": 0.0011, "sech": 0.969},
    "no variance": {
        **{"tail_df": 4, "noise_df": 30, "loggamma": 2, "sech": 0.5},
        **{"scales": [0.4, 1e-7, 0.5, 1e-7], "correlations": [0.999999, -0.999999]},
    },
    "alike fellows": {
        **{"tail_df": 30, "noise_df": 3, "loggamma": 1.5, "sech": 0.1},
        **{"scales": [0.4, 0.2, 0.5, 0.6], "noise_scale": 0.05, "same_day_share": 0.9},
    },
}


def with_both_terms(family, nested, varying, direction=1):
    return Variant(family, nested, varying, 1, direction, Design(first_visit=True), nested)


def hard_cohort(seed=0):
    rng = np.random.default_rng(seed)
    eyes = [(patient, *eye) for patient, both in enumerate(PATIENTS) for eye in both]
    patient, visits, level, slope, noise = map(np.array, zip(*eyes, strict=True))
    eye = np.repeat(np.arange(len(eyes)), visits)
    years = np.concatenate([np.arange(n) * min(1.1, 9 / n) for n in visits])
    outcome = 80 + level[eye] + slope[eye] * years + noise[eye] * rng.standard_normal(len(eye))
    return Cohort(eye, years, outcome, np.empty((len(eye), 0)), patient, np.empty((len(eyes), 0)))


def point(program, setting):
    chosen = TYPICAL | setting | {"skew": setting.get(program.variant.family)}
    values = [
        np.resize(chosen.get(p.name, 0.0), np.size(p.start)) for p in program.target().parameters
    ]
    return np.concatenate(values).astype(float)


def per_cluster(program, at):
    """Each cluster's eyes, its log-likelihood by Stan and by the kernel, and the parameters."""
    cohort = program.cohort
    owner = cohort.patient if program.variant.nested else np.arange(cohort.eyes)
    clusters = sorted(
        np.split(np.arange(cohort.eyes), np.flatnonzero(np.diff(owner)) + 1), key=len, reverse=True
    )
    draws = program.report(program.target().named(at[None]))
    by_kernel = Population(program.variant, draws).summarise(cohort, [log_likelihoods])[
        "log_likelihood"
    ][0]
    stan, kernel = (
        np.array([by_eye[eyes].sum() for eyes in clusters])
        for by_eye in (program.log_likelihoods(draws)[0], by_kernel)
    )
    return clusters, stan, kernel, {name: value[0] for name, value in draws.items()}


def errors(family, nested, varying, setting, seed=0, clusters=slice(None)):
    """Per cluster, Stan's and the kernel's log-likelihood less that by brute force."""
    cohort = hard_cohort(seed)
    program = Program(cohort, with_both_terms(family, nested, varying), PRIORS)
    members, stan, kernel, parameters = per_cluster(program, point(program, SETTINGS[setting]))
    exact = []
    for eyes in members[clusters]:
        rows = np.isin(cohort.eye, eyes)
        series = cohort.eye[rows] - eyes[0], cohort.years[rows], cohort.outcome[rows]
        exact.append(brute_force.log_likelihood(*series, family, parameters))
    return stan[clusters] - exact, kernel[clusters] - exact
