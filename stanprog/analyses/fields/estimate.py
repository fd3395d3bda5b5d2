"""The population's posterior: the mode of the density that the eyes' approximations define."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.fields.population import (
    KNOTS,
    REFERENCE,
    Geometry,
    Model,
    Population,
    bounds,
)
from stanprog.analyses.fields.posterior import ROUNDS, Eyes
from stanprog.analyses.fields.series import Series, batches
from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.engine import cmdstan
from stanprog.engine.build import STAN
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.engine.fanout import by_rows
from stanprog.engine.mode import WIDEST, Maximum, Mode, wald_table
from stanprog.engine.target import Parameter, Target

PROGRAM = STAN / "fields.stan"
_PARTS, _RATIOS = ("field", "sector", "own"), [f"{knot:g}" for knot in np.delete(KNOTS, REFERENCE)]
MAX_STEPS, LONGEST_STEP, EM_EYES = 40, 0.5, 40
# The fit ends when a Newton step would raise the log density by less than this.
TOLERANCE = 0.05
# The Hessian must have been taken within this much log density of the mode.
NEAR = 3
# Levels below the floor settle slowly. That hardly moves an eye's slopes, but it biases the noise
# at 0 dB, so an eye with over this share of its points at the floor gets more rounds here.
FLOOR_SHARE, FLOOR_ROUNDS = 0.25, 12
# Given the cavities, the density is a sum of terms that share no parameter but `across_midline`.
# A parameter's term is the first word of its name, or what that word stands for here.
_TERMS = {"fast": "slope", "outlier": "noise"}


def fit_population(series: Sequence[Series], geometry: Geometry, start: Population) -> Bundle:
    """`parameters` at the posterior mode, their `table` by the normal approximation, `problems`."""

    def fit() -> Bundle:
        with progress("Fitting the population"):
            target, found = posterior_mode(series, geometry, start)
        table = wald_table(target, found, _reported)[["parameter", "estimate", "lower", "upper"]]
        values = {name: value.tolist() for name, value in target.named(found.point).items()}
        return {"parameters": values, "table": table, "problems": found.problems}

    fitted, stored = cached("fields", [series, geometry, start], fit)
    return fitted | {"from_cache": stored}


def posterior_mode(
    series: Sequence[Series], geometry: Geometry, start: Population
) -> tuple[Target, Maximum]:
    """Quasi-Newton steps, with the eyes' approximations renewed at each.

    Stan's own optimiser would leave the region in which they hold. Its Hessian starts the BFGS
    updates, is taken again near the mode, and gives the covariance.
    """
    target = target_at(series, Model(_rescaled(series, geometry, start), geometry))
    mode = curvature(target)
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
            mode = curvature(target)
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


def curvature(target: Target) -> Mode:
    """At the start, from differences of gradients that move a parameter of every term at once.

    That takes 15 gradients in place of 36 (Curtis, Powell and Reid's method).
    """
    words = pd.Series(target.columns).str.partition("_")[0].replace(_TERMS)
    term, shared = words.to_numpy(str), (words == "across").to_numpy()
    turn = words.groupby(words).cumcount().to_numpy()
    turn = np.where(shared, turn.max() + 1, turn)
    point, step = target.each("start"), 1e-3
    moves = step * (np.arange(-1, turn.max() + 1)[:, None] == turn)
    points = target.constrain(target.unconstrain(point) + moves)[0]
    found = by_rows(partial(cmdstan.gradients, target, True), points, 3)
    hessian = (found[0, 1:] - found[1 + turn, 1:]) / step
    hessian = np.where(term[:, None] == term, hessian, 2 * hessian * shared[:, None])
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian + hessian.T, posinf=0, neginf=0) / 2)
    covariance = (vectors / np.maximum(np.abs(values), WIDEST**-2)) @ vectors.T
    return Mode(point, found[0, 0], found[0, 1:], covariance)


def _rescaled(series: Sequence[Series], geometry: Geometry, population: Population) -> Population:
    """Two EM steps for the eyes' scales, since far from them the density is not concave."""
    for _ in range(2):
        eyes = _approximated(series[:EM_EYES], Model(population, geometry))
        scales = [(e.levels.scale, e.slopes.scale, e.noise, e.height) for e in eyes]
        changes = {}
        for name, own in zip(
            ("level", "slope", "noise", "height"), zip(*scales, strict=True), strict=True
        ):
            mean, sd = np.hstack([(scale.mean, scale.sd) for scale in own])
            changes[f"{name}_scale"] = np.exp(mean.mean())
            changes[f"{name}_spread"] = np.sqrt(mean.var() + np.mean(sd**2))
        population = dataclasses.replace(population, **changes)
    return population


def _bfgs(covariance: Floats, step: Floats, fall: Floats) -> Floats:
    """The inverse Hessian after a `step` over which the gradient fell by `fall`."""
    if (bend := step @ fall) <= 0:
        return covariance
    projection = np.eye(len(step)) - np.outer(step, fall) / bend
    return projection @ covariance @ projection.T + np.outer(step, step) / bend


def _approximated(series: Sequence[Series], model: Model) -> list[Eyes]:
    groups: dict[int, list[Series]] = {}
    for eye in series:
        rounds = FLOOR_ROUNDS if np.mean(eye[1] <= 0) > FLOOR_SHARE else ROUNDS
        groups.setdefault(rounds, []).append(eye)
    return [
        Eyes(model, years, values).refine(rounds)
        for rounds, group in groups.items()
        for _, years, values in batches(group)
    ]


def target_at(series: Sequence[Series], model: Model) -> Target:
    parts = list(map(_stan_data, _approximated(series, model)))
    names = parts[0] if parts else ()
    data = {name: np.concatenate([part[name] for part in parts]).round(5) for name in names}
    sizes = {"locations": len(model.hill), "eyes": len(series), "knots": KNOTS}
    parameters = tuple(
        Parameter(name, value, *bounds(name))
        for name, value in dataclasses.asdict(model.population).items()
    )
    return Target(PROGRAM, sizes | vars(model.geometry) | data, parameters)


def _stan_data(eyes: Eyes) -> dict[str, Any]:
    """These eyes' part of each of the program's arrays. An eye's censored points come last."""
    eye = np.nonzero(eyes.measured)[0]
    order = np.argsort(2 * eye + eyes.censored[eyes.measured], kind="stable")
    gap, variance, expected = (
        part[eyes.measured][order]
        for part in (eyes.values - eyes.cavity.mean, eyes.cavity.variance, eyes.cavity.mean)
    )
    # Three nodes can stand for a third of the gap's variance. The rest stays within each node.
    noise = np.exp(eyes.noise.mean)[eye] * eyes.model.population.relative_noise(expected)
    step = np.sqrt(np.minimum(3 * variance, variance + noise**2))
    return {
        "level_common": eyes.levels.common,
        "slope_common": eyes.slopes.common,
        "level_nodes": eyes.levels.scale.nodes,
        "slope_nodes": eyes.slopes.scale.nodes,
        "noise_nodes": eyes.noise.nodes,
        "height_nodes": eyes.height.nodes,
        "level": eyes.levels.estimate.mean + eyes.model.hill,
        "level_variance": eyes.levels.estimate.variance,
        "slope": eyes.slopes.estimate.mean,
        "slope_variance": eyes.slopes.estimate.variance,
        "level_excess": eyes.levels.excess.mean,
        "level_excess_variance": eyes.levels.excess.variance,
        "slope_excess": eyes.slopes.excess.mean,
        "slope_excess_variance": eyes.slopes.excess.variance,
        "fitted_level": eyes.level,
        "counts": eyes.measured.sum(axis=(1, 2)),
        "seen": (eyes.values > 0).sum(axis=(1, 2)),
        "gap": gap,
        "gap_variance": variance,
        "gap_step": step,
        "expected": expected,
        "contrasts": np.full(len(eyes.values), eyes.contrasts.shape[1]),
        "height": eyes.height_estimate.mean.ravel(),
        "height_variance": eyes.height_estimate.variance.ravel(),
    }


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
