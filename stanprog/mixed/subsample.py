"""A registry's likelihood from a weighted subsample, corrected by the whole cohort's gradient.

The subsample gives the log-likelihood's shape to a few per cent. Its peak is some standard errors
out, so a linear term is added that makes its gradient the whole cohort's. The peak and the term are
found in turn. This is the surrogate likelihood of Jordan, Lee and Yang (2019); docs/likelihood.md
has the equations. The whole cohort is only ever held as Stan data a part at a time.
"""

import dataclasses

import numpy as np

from stanprog.core.arrays import Flags, Floats
from stanprog.core.errors import FitError
from stanprog.engine import cmdstan
from stanprog.engine.context import progress
from stanprog.engine.fanout import spread
from stanprog.engine.mode import find_mode
from stanprog.mixed.censoring import with_sites
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.program import Correction, Program

# A cohort of over twice this many eyes is fitted through a subsample of about this many.
SUBSAMPLE = 20_000
MOST_PASSES = 8
# The peak has settled when it is within this many posterior SDs, in all directions together.
SETTLED = 0.15


def ready(program: Program, use_prior: bool) -> Program:
    """The program as it is maximised or sampled."""
    if program.cohort.eyes <= 2 * SUBSAMPLE:
        return with_sites(program, use_prior)
    weights = sampling_weights(program, SUBSAMPLE)
    part = dataclasses.replace(program.part(weights > 0), weights=weights[weights > 0])
    part = with_sites(part, use_prior)
    with progress(f"Fitting a subsample of {part.cohort.eyes:,} eyes"):
        mode = find_mode(part.target(), use_prior=use_prior, tolerance=1)
    point, before, last_move = mode.point, 0 * mode.point, 0.0
    for number in range(1, MOST_PASSES + 1):
        label = f"Correcting it by all {program.cohort.eyes:,} eyes, pass {number}"
        excess = _whole(program, point, label) - _value_and_gradient(part, point)
        change = excess[1:] - before
        before, move = excess[1:], np.sqrt(change @ mode.covariance @ change)
        # Twenty times the correction's usual rise between the two peaks.
        limit = 20 * len(point) * program.cohort.eyes / SUBSAMPLE
        fitted = dataclasses.replace(part, correction=_correction(part, point, excess, limit))
        point = cmdstan.optimise(fitted.target(), point, use_prior, 0.001)
        # The moves shrink by a steady ratio, which predicts the next.
        if move * move < SETTLED * max(last_move, move):
            return dataclasses.replace(fitted, start=point)
        last_move = move
    raise FitError(_misfit(part))


def strayed(fitted: Program, draws: dict[str, Floats]) -> list[str]:
    """The correction holds near its peak, so draws that all lie to one side of that are false."""
    if fitted.correction is None or fitted.start is None:
        return []
    peak = fitted.report(fitted.named(fitted.start))
    around = all(values.min() <= peak[name] <= values.max() for name, values in draws.items())
    return [] if around else [_misfit(fitted)]


def _misfit(part: Program) -> str:
    return (
        f"A subsample of {part.cohort.eyes:,} eyes does not stand for the whole cohort under this "
        f"model. Try a simpler one, or fit at most {2 * SUBSAMPLE:,} eyes at a time."
    )


def sampling_weights(program: Program, size: int) -> Floats:
    """For each eye, the eyes that it stands for, or 0 when it is left out.

    Patients are drawn in proportion to their leverage, so a rare category is kept whole. The
    chances are rounded to powers of two, and each such stratum is sampled systematically.
    """
    cohort = program.cohort
    _, random, fixed, by_eye = program.variant.design.matrices(cohort)
    leverage = cohort.total(_leverage(np.column_stack([random, fixed])))
    leverage += _leverage(np.column_stack([np.ones(cohort.eyes), by_eye]))
    of_patient = np.bincount(cohort.patient, leverage + 1 / cohort.eyes)
    chance = of_patient / of_patient.sum() * len(of_patient) * size / cohort.eyes
    strides = 2 ** np.maximum(np.round(-np.log2(chance)), 0).astype(int)
    weights, rng = np.zeros(len(chance)), np.random.default_rng(0)
    for stride in np.unique(strides):
        stratum = rng.permutation(np.flatnonzero(strides == stride))
        weights[stratum[::stride]] = len(stratum) / len(stratum[::stride])
    return weights[cohort.patient]


def _leverage(columns: Floats) -> Floats:
    """Each row's share of the total."""
    inverse = np.linalg.pinv(columns.T @ columns, hermitian=True)
    return np.einsum("ij,ij->i", columns @ inverse, columns) / columns.shape[1]


def _value_and_gradient(program: Program, point: Floats) -> Floats:
    found = cmdstan.gradients(program.target(), False, point[None])[0]
    found[0] += program.log_jacobian
    return found


def _whole(program: Program, point: Floats, label: str) -> Floats:
    """The log-likelihood and its gradient, summed over parts of the cohort."""
    cohort = program.cohort
    population = Population(program.variant, program.report(program.named(point[None])))
    part_of = cohort.patient * (2 + cohort.eyes // SUBSAMPLE) // (cohort.patient[-1] + 1)

    def of_part(number: int) -> Floats:
        eyes: Flags = part_of == number
        part = program.part(eyes)
        return _value_and_gradient(
            dataclasses.replace(part, sites=population.sites(part.cohort)), point
        )

    return np.sum(spread(of_part, range(part_of[-1] + 1), label, "here"), axis=0)


def _correction(part: Program, point: Floats, excess: Floats, limit: float) -> Correction:
    """Linear in variances and covariances, in which the likelihood stays smooth at a zero."""
    blank = Correction(0 * point, 0 * point, limit, excess[0])
    target = dataclasses.replace(part, correction=blank).target()
    steps = 1e-5 * np.vstack([0 * point, np.eye(len(point))])
    nearby = target.constrain(target.unconstrain(point) + steps)[0]
    found = cmdstan.generated(target, False, nearby).filter(like="natural_parameters").to_numpy()
    gradient = np.linalg.lstsq((found[1:] - found[0]) / 1e-5, excess[1:], rcond=1e-9)[0]
    return blank._replace(origin=found[0], gradient=gradient)
