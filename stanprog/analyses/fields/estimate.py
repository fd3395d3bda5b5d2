"""The population's posterior: Stan climbs the density that the eyes' approximations define."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from stanprog.analyses.fields.population import (
    KNOTS,
    REFERENCE,
    Geometry,
    Model,
    Population,
    bounds,
)
from stanprog.analyses.fields.posterior import Eye
from stanprog.analyses.fields.series import Series
from stanprog.core.arrays import Floats, Ints
from stanprog.core.bundle import Bundle
from stanprog.engine import cmdstan
from stanprog.engine.build import STAN
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.engine.mode import Maximum, examine, wald_table
from stanprog.engine.target import Parameter, Target

PROGRAM = STAN / "fields.stan"
_PARTS, _RATIOS = ("field", "sector", "own"), [f"{knot:g}" for knot in np.delete(KNOTS, REFERENCE)]
MAX_STEPS, LONGEST_STEP, EM_EYES = 40, 0.5, 40
# The fit ends when a Newton step would raise the log density by less than this.
TOLERANCE = 0.05
# The Hessian must have been taken within this much log density of the mode.
NEAR = 3


def fit_population(series: Sequence[Series], geometry: Geometry, start: Population) -> Bundle:
    """`parameters` at the posterior mode, their `table` by the normal approximation, `problems`."""

    def fit() -> Bundle:
        with progress("Fitting the population"):
            target, found = climb(series, geometry, start)
        table = wald_table(target, found, _reported)[["parameter", "estimate", "lower", "upper"]]
        values = {name: value.tolist() for name, value in target.named(found.point).items()}
        return {"parameters": values, "table": table, "problems": found.problems}

    fitted, stored = cached("fields", [series, geometry, start], fit)
    return fitted | {"from_cache": stored}


def climb(
    series: Sequence[Series], geometry: Geometry, start: Population
) -> tuple[Target, Maximum]:
    """Quasi-Newton steps, with the eyes' approximations renewed at each.

    Stan's own optimiser would leave the region in which they hold. Its Hessian starts the BFGS
    updates, is taken again near the mode, and gives the covariance.
    """
    target = target_at(series, Model(_rescaled(series, geometry, start), geometry))
    mode = examine(target, target.each("start"), True)
    covariance, gradient, shortfall, travelled = mode.covariance, mode.gradient, mode.shortfall, 0.0
    longest = LONGEST_STEP * np.where(np.isfinite(target.each("lower")), 1, 4)
    for _ in range(MAX_STEPS):
        step = covariance @ gradient
        step /= max(np.abs(step / longest).max(), 1)
        point = target.constrain(target.unconstrain(target.each("start")) + step)[0]
        target = target_at(series, Model(Population.of(target.named(point)), geometry))
        before, gradient = gradient, cmdstan.gradients(target, True, point[None])[0, 1:]
        covariance = _bfgs(covariance, step, before - gradient)
        travelled = max(travelled, shortfall)
        shortfall = gradient @ covariance @ gradient / 2
        if shortfall < TOLERANCE and travelled < NEAR:
            break
        if shortfall < 1 and travelled >= NEAR:
            mode = examine(target, point, True)
            covariance, shortfall, travelled = mode.covariance, mode.shortfall, 0
    problems = []
    if not shortfall < 10 * TOLERANCE:
        problems.append(
            f"The population's fit stopped about {shortfall:.2g} short of its mode. Check the "
            "fields for errors, or use --population shipped."
        )
    slope = target.constrain(target.unconstrain(point))[1]
    covariance = mode.covariance * np.outer(slope, slope)
    return target, Maximum(point, covariance, np.nan, problems, mode.flat)


def _rescaled(series: Sequence[Series], geometry: Geometry, population: Population) -> Population:
    """Two EM steps for the eyes' scales, since far from them the density is not concave."""
    for _ in range(2):
        eyes = [Eye(Model(population, geometry), *one).refine() for one in series[:EM_EYES]]
        scales = [(e.levels.scale, e.slopes.scale, e.noise, e.height) for e in eyes]
        changes = {}
        for name, own in zip(
            ("level", "slope", "noise", "height"), zip(*scales, strict=True), strict=True
        ):
            mean, sd = np.array([(scale.mean, scale.sd) for scale in own]).T
            changes[f"{name}_scale"] = np.exp(mean.mean())
            changes[f"{name}_spread"] = np.sqrt(mean.var() + np.mean(sd**2))
        population = dataclasses.replace(population, **changes)
    return population


def _bfgs(covariance: Floats, step: Floats, fall: Floats) -> Floats:
    """The inverse Hessian after a `step` over which the gradient fell by `fall`."""
    if (curvature := step @ fall) <= 0:
        return covariance
    projection = np.eye(len(step)) - np.outer(step, fall) / curvature
    return projection @ covariance @ projection.T + np.outer(step, step) / curvature


def target_at(series: Sequence[Series], model: Model) -> Target:
    eyes = [_eye_data(Eye(model, *one).refine()) for one in series]
    names = eyes[0] if eyes else ()
    data = {name: np.concatenate([eye[name] for eye in eyes]).round(5).tolist() for name in names}
    sizes = {"locations": len(model.hill), "eyes": len(eyes)}
    parameters = tuple(
        Parameter(name, value, *bounds(name))
        for name, value in dataclasses.asdict(model.population).items()
    )
    return Target(PROGRAM, sizes | vars(model.geometry) | data, parameters)


def _eye_data(eye: Eye) -> dict[str, Any]:
    """The eye's part of each of the program's arrays."""
    seen = eye.values > 0
    gap, variance, expected = (
        np.concatenate([part[seen], part[eye.censored]])
        for part in (eye.values - eye.cavity.mean, eye.cavity.variance, eye.cavity.mean)
    )
    knot, beyond = _between_knots(eye.level)
    one_row = {
        "level_common": eye.levels.common,
        "slope_common": eye.slopes.common,
        "height_nodes": eye.height.nodes,
        "contrasts": len(eye.contrasts),
        "level_nodes": eye.levels.scale.nodes,
        "slope_nodes": eye.slopes.scale.nodes,
        "noise_nodes": eye.noise.nodes,
        "level": eye.levels.estimate.mean + eye.model.hill,
        "level_variance": eye.levels.estimate.variance,
        "slope": eye.slopes.estimate.mean,
        "slope_variance": eye.slopes.estimate.variance,
        "level_excess": eye.levels.excess.mean,
        "level_excess_variance": eye.levels.excess.variance,
        "slope_excess": eye.slopes.excess.mean,
        "slope_excess_variance": eye.slopes.excess.variance,
        "level_knot": knot,
        "level_beyond": beyond,
        "counts": len(gap),
        "seen": seen.sum(),
    }
    # Three nodes can stand for a third of the gap's variance. The rest stays within each node.
    noise = np.exp(eye.noise.mean) * eye.model.population.relative_noise(expected)
    step = np.sqrt(np.minimum(3 * variance, variance + noise**2))
    knot, beyond = _between_knots(expected[:, None] + step[:, None] * [-1, 0, 1])
    return {name: [value] for name, value in one_row.items()} | {
        "gap": gap,
        "gap_variance": variance,
        "gap_step": step,
        "gap_knot": knot,
        "gap_beyond": beyond,
        "height": eye.height_estimate.mean,
        "height_variance": eye.height_estimate.variance,
    }


def _between_knots(sensitivity: Floats) -> tuple[Ints, Floats]:
    """The knot below, counted from 1, and the share of the way to the next."""
    position = np.interp(sensitivity, KNOTS, np.arange(len(KNOTS)))
    below = np.minimum(position.astype(int), len(KNOTS) - 2)
    return below + 1, position - below


def _reported(values: dict[str, Floats]) -> dict[str, Floats]:
    named: dict[str, Floats] = {}
    for name, value in values.items():
        labels = {"parts": _PARTS, "ratio": _RATIOS}.get(name.rpartition("_")[2])
        named |= (
            {f"{name}:{label}": value[..., i] for i, label in enumerate(labels)}
            if labels
            else {name: value}
        )
    return named
