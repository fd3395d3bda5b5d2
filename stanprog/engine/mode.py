"""The peak of a density and its curvature: the start of sampling, or maximum likelihood itself."""

import dataclasses
from functools import partial

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats, Z
from stanprog.engine import cmdstan
from stanprog.engine.build import executable
from stanprog.engine.context import progress
from stanprog.engine.fanout import by_rows
from stanprog.engine.target import Report, Target

# Steps of the differences. A bounded parameter is on a log scale; a free one may be tiny.
BOUNDED_STEP, FREE_STEP = 0.001, 1e-6
# A flat direction, such as a correlation whose variance is zero, gets this SD when unbounded.
WIDEST = 3.0
RESTARTS = 8
# A restart takes the best of these multiples of Newton's step, on the unbounded scale.
NEWTON_LENGTHS, LONGEST_STEP = (0.01, 0.1, 0.25, 0.5, 1, 2), 1.5


@dataclasses.dataclass(frozen=True)
class Mode:
    """The objective's `height`, and its `gradient` and `covariance` on Stan's unbounded scale."""

    point: Floats
    height: float
    gradient: Floats
    covariance: Floats

    @property
    def shortfall(self) -> float:
        """The rise that a Newton step predicts."""
        return float(self.gradient @ self.covariance @ self.gradient / 2)

    @property
    def flat(self) -> Flags:
        return np.diag(self.covariance) > WIDEST**2 / 2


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
    first = target.each("start").astype(float)

    def climb(start: Floats, least_gain: float = tolerance / 1000) -> Mode:
        return examine(target, cmdstan.optimise(target, start, use_prior, least_gain), use_prior)

    # The last digits cost many steps and seldom matter, so only a restart insists on them.
    mode = climb(first, tolerance / 30)
    stranded = mode.flat & np.isfinite(target.each("lower"))
    if stranded.any():
        # An overshoot can leave a scale where its logarithm has no slope, which looks like a peak.
        mode = max(mode, climb(np.where(stranded, first, mode.point)), key=lambda m: m.height)
    for _ in range(RESTARTS):
        if mode.shortfall < tolerance:
            break
        # L-BFGS stalls when the parameters' scales differ widely. Newton's direction does not.
        steps = np.outer(NEWTON_LENGTHS, mode.covariance @ mode.gradient)
        steps = np.clip(steps, -LONGEST_STEP, LONGEST_STEP)
        points = target.constrain(target.unconstrain(mode.point) + steps)[0]
        heights = by_rows(partial(cmdstan.gradients, target, use_prior), points, 3)[:, 0]
        if not (heights > mode.height).any():
            break
        mode = climb(points[np.nanargmax(heights)])
    return mode


def examine(target: Target, point: Floats, use_prior: bool) -> Mode:
    """The covariance is the inverse of minus the Hessian, from differences of gradients."""
    steps = np.where(np.isfinite(target.each("lower")), BOUNDED_STEP, FREE_STEP)
    points = target.constrain(target.unconstrain(point) + np.vstack([0 * steps, np.diag(steps)]))[0]
    found = by_rows(partial(cmdstan.gradients, target, use_prior), points, 3)
    hessian = np.nan_to_num(found[0, 1:] - found[1:, 1:], posinf=0, neginf=0) / steps[:, None]
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    covariance = (vectors / np.maximum(np.abs(values), WIDEST**-2)) @ vectors.T
    return Mode(point, found[0, 0], found[0, 1:], (covariance + covariance.T) / 2)


def normal_approximation(target: Target) -> Maximum:
    """Of the posterior: one Newton step from near its mode, with the curvature there."""
    mode = find_mode(target, use_prior=True, tolerance=0.3)
    point, slope = target.constrain(
        target.unconstrain(mode.point) + mode.covariance @ mode.gradient
    )
    problems = ["The posterior's mode was not found. Try a simpler model."] * (
        not mode.shortfall < 1
    )
    return Maximum(point, mode.covariance * np.outer(slope, slope), np.nan, problems, mode.flat)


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
    return Maximum(mode.point, covariance, log_likelihood, problems, mode.flat)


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
    flat = found.flat & bounded
    doubtful = (jacobian[:, flat] ** 2 @ np.diag(found.covariance)[flat]) > sd**2 / 2
    table.loc[doubtful | alone & depends[:, flat].any(axis=1), ["sd", "lower", "upper"]] = np.nan
    return table.assign(ess_bulk=np.nan, ess_tail=np.nan, r_hat=np.nan)
