"""The peak of a density and its curvature: the start of sampling, or maximum likelihood itself."""

import dataclasses
from functools import partial

import numpy as np
import pandas as pd

from stanprog.arrays import Flags, Floats
from stanprog.engine import cmdstan
from stanprog.engine.build import executable
from stanprog.engine.context import progress
from stanprog.engine.fanout import spread
from stanprog.engine.target import Report, Target

# Steps of the differences. A bounded parameter is on a log scale; a free one may be tiny.
BOUNDED_STEP, FREE_STEP = 0.002, 1e-6
# A flat direction, such as a correlation whose variance is zero, gets this SD when unbounded.
WIDEST = 3.0
RESTARTS = 3
Z = 1.959963984540054


@dataclasses.dataclass(frozen=True)
class Mode:
    """`covariance` is on Stan's unbounded scale. `shortfall` is the rise a Newton step predicts."""

    point: Floats
    covariance: Floats
    shortfall: float


@dataclasses.dataclass(frozen=True)
class Maximum:
    """The estimates end to end (see `Target.named`), and their covariance by the delta method.

    `flat` marks those that the likelihood hardly depends on, as at a boundary: they
    have no standard error.
    """

    point: Floats
    covariance: Floats
    log_likelihood: float
    problems: list[str]
    flat: Flags


def find_mode(target: Target, *, use_prior: bool, tolerance: float) -> Mode:
    """L-BFGS, restarted while the objective could still rise by more than `tolerance`."""
    executable(target.program)
    start = target.each("start").astype(float)
    for _ in range(RESTARTS):
        point = cmdstan.optimise(target, start, use_prior, tolerance / 100)
        free = target.unconstrain(point)
        gradient, covariance = _curvature(target, free, use_prior)
        shortfall = float(gradient @ covariance @ gradient / 2)
        if shortfall < tolerance:
            break
        # L-BFGS stalls when the parameters' scales differ widely. A short Newton step does not.
        start, _ = target.constrain(free + covariance @ gradient / max(shortfall / 10, 1) ** 0.5)
    return Mode(point, covariance, shortfall)


def _curvature(target: Target, free: Floats, use_prior: bool) -> tuple[Floats, Floats]:
    """The gradient, and the inverse of minus the Hessian from central differences of gradients."""
    steps = np.where(np.isfinite(target.each("lower")), BOUNDED_STEP, FREE_STEP)
    shifts = np.diag(steps)
    sides = [target.constrain(free + sign * shifts)[0] for sign in (1, -1)]
    found = spread(partial(cmdstan.gradients, target, use_prior), sides)
    up, down = (np.nan_to_num(side[:, 1:], posinf=0, neginf=0) for side in found)
    hessian = (down - up) / (2 * steps[:, None])
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    covariance = (vectors / np.maximum(np.abs(values), WIDEST**-2)) @ vectors.T
    return np.median(up + down, axis=0) / 2, (covariance + covariance.T) / 2


def maximise(target: Target, label: str = "") -> Maximum:
    """Maximum likelihood, to well within 0.01 of the log-likelihood."""
    with progress(label):
        mode = find_mode(target, use_prior=False, tolerance=0.001)
        log_likelihood = float(cmdstan.log_densities(target, False, mode.point[None])[0])
    _, slope = target.constrain(target.unconstrain(mode.point))
    problems = []
    if not (mode.shortfall < 0.01 and np.isfinite(log_likelihood)):
        problems.append(
            f"The optimiser stopped about {mode.shortfall:.2g} short of the maximum "
            "log-likelihood. Use --method auto, or a simpler model."
        )
    covariance = mode.covariance * np.outer(slope, slope)
    flat = np.diag(mode.covariance) > WIDEST**2 / 2
    return Maximum(mode.point, covariance, log_likelihood, problems, flat)


def wald_table(target: Target, found: Maximum, report: Report) -> pd.DataFrame:
    """The population table under maximum likelihood, with standard errors by the delta method.

    A bounded parameter's interval is formed on the unbounded scale, so it respects the bounds.
    """

    def named(points: Floats) -> Floats:
        return np.stack(list(report(target.named(points)).values()), axis=-1)

    free, bounded = target.unconstrain(found.point), np.isfinite(target.each("lower"))
    slope = target.constrain(free)[1]
    step = 1e-3 * np.diag(slope)
    jacobian = (named(found.point + step) - named(found.point - step)).T / np.diag(2 * step)
    values, sd = named(found.point), np.sqrt(np.diag(jacobian @ found.covariance @ jacobian.T))
    margin = Z * np.sqrt(np.diag(found.covariance)) / slope
    ends = [named(target.constrain(free + sign * margin)[0]) for sign in (-1, 1)]
    depends = jacobian != 0
    alone = (depends.sum(axis=1) == 1) & depends[:, bounded].any(axis=1)
    names = list(report(target.named(found.point)))
    table = pd.DataFrame({"parameter": names, "estimate": values, "sd": sd})
    table["lower"] = np.where(alone, np.minimum(*ends), values - Z * sd)
    table["upper"] = np.where(alone, np.maximum(*ends), values + Z * sd)
    table.loc[depends[:, found.flat & bounded].any(axis=1), ["sd", "lower", "upper"]] = np.nan
    return table.assign(ess_bulk=np.nan, ess_tail=np.nan, r_hat=np.nan)
