"""The default model's draws of the population: pooled, moved along λ, and under public names."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanprog.analyses.growth.joint import Draws, Joint, link
from stanprog.analyses.growth.summaries import (
    TABLE_DRAWS,
    describe,
    public_names,
    with_clinical,
    worst_diagnostics,
)
from stanprog.core.arrays import Floats, Z
from stanprog.core.bundle import Bundle
from stanprog.mixed.design import LEVEL, SLOPE
from stanprog.mixed.estimate import Estimate
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

# The draws share this many values of λ, so that their log-likelihoods need few transformations.
DRAWN_POWERS = 200


class Part(NamedTuple):
    """One imputation's cohort on the working scale, its fit, and what `assess` makes of that."""

    cohort: Cohort
    found: Estimate
    assessed: Bundle


def _expected(variant: Variant, draws: Draws, design: Floats) -> Floats:
    """Level and slope at the mean of the design's rows, in the shape of the draws."""
    flat = Population(variant, {name: np.ravel(values) for name, values in draws.items()})
    return flat.expected(design.mean(axis=0, keepdims=True)).reshape(-1, *np.shape(draws["slope"]))


def joint_draws(joint: Joint, parts: Sequence[Part], seed: int) -> tuple[Draws, Draws | None]:
    """Draws on the working scale with `lambda` and `mean_rate`, and any likelihood estimates."""
    rng, variant, each = np.random.default_rng(seed), joint.variant, []
    for cohort, found, assessed in parts:
        few, log_densities = found.wide or found.few, assessed["patient_log_likelihood"]
        draws = _with_sandwich(_many_draws(found, rng), few, log_densities)
        shape, size = draws["slope"].shape, draws["slope"].size
        which = ((rng.permutation(size) + 0.5) * DRAWN_POWERS / size).astype(int)
        powers = joint.power.spaced(DRAWN_POWERS)[which].reshape(shape)
        moved = joint.moved(draws, powers)
        # The mean of the eyes' true rates has its own estimate and error, whatever their family.
        before, after = (_expected(variant, d, cohort.eye_design)[SLOPE] for d in (draws, moved))
        mean, _, upper = assessed["mean_slope"]
        own = mean + (before - before.mean()) * (upper - mean) / (Z * before.std())
        each.append(moved | {"lambda": powers, "mean_rate": own + after - before})
    length = min(len(draws["slope"][0]) for draws in each)
    pooled = {name: np.hstack([draws[name][:, :length] for draws in each]) for name in each[0]}
    if parts[0].found.draws:
        return pooled, None
    estimates = {n: np.mean([p.found.values[n] for p in parts]) for n in variant.parameters}
    return pooled, estimates | {name: pooled[name].mean() for name in ("lambda", "mean_rate")}


def in_public_form(
    joint: Joint, reference: Floats, at_area: float, draws: Draws
) -> dict[str, Floats]:
    """On the Box-Cox scale, with `rate` and `intercept` those of the `reference` eye."""
    power, names = draws["lambda"], public_names(joint.variant)
    scaled = joint.on_box_cox(draws, power)
    line = _expected(joint.variant, scaled, reference)
    scaled |= {"intercept": line[LEVEL], "slope": line[SLOPE]}
    named = {names[name]: values for name, values in scaled.items()}
    order = sorted(named, key=lambda n: {"rate": 0, "intercept": 1}.get(n.partition(":")[0], 2))
    mean_rate = draws["mean_rate"] / joint.scale.per_box_cox(power)
    named = {"lambda": power, **{name: named[name] for name in order}, "mean_rate": mean_rate}
    return with_clinical(named, at_area)


def population_table(
    joint: Joint, parts: Sequence[Part], estimates: Draws, draws: Draws
) -> pd.DataFrame:
    """The diagnostics are the sampled parameters', and the worst over the imputations."""
    own = pd.concat(part.found.table for part in parts)
    own["parameter"] = own["parameter"].map(public_names(joint.variant))
    table = describe(estimates, draws).join(worst_diagnostics(own), on="parameter")
    on_boundary = table["parameter"].isin(own["parameter"][own["sd"].isna()])
    table.loc[on_boundary, ["sd", "lower", "upper"]] = np.nan
    if not joint.power.sd:
        return table[1:].reset_index(drop=True)
    table.loc[0, ["lower", "upper"]] = joint.power.limits
    return table


def _many_draws(found: Estimate, rng: np.random.Generator) -> dict[str, Floats]:
    """Shaped (chains, draws). Under maximum likelihood they are the normal approximation's."""
    names = found.variant.parameters
    if found.draws:
        return {name: found.draws[name] for name in names}
    wide = np.column_stack([link(name)[0](found.wide[name]) for name in names])
    normal = rng.standard_normal((TABLE_DRAWS, len(wide))) / np.sqrt(len(wide))
    moves = (normal @ (wide - wide.mean(axis=0))).T[:, None]
    return {
        name: link(name)[1](link(name)[0](found.values[name]) + move)
        for name, move in zip(names, moves, strict=True)
    }


def _with_sandwich(draws: Draws, few: Draws, log_likelihood: Floats) -> dict[str, Floats]:
    """The effects on the rate, spread out wherever patients vary more than the model expects.

    A risk factor that multiplies rates also spreads them, which the model leaves out. A patient's
    influence is the covariance of the coefficients with their `log_likelihood`, which is (`few`
    draws, patients): see `mixed.averages`.
    """
    names = [name for name in draws if name.partition(":")[0] == "slope"]
    scatter = np.column_stack([few[name] - few[name].mean() for name in names])
    white, root = np.linalg.qr(scatter / np.sqrt(len(scatter)))
    influence = white.T @ (log_likelihood - log_likelihood.mean(axis=1, keepdims=True))
    ratios, axes = np.linalg.eigh(influence @ influence.T / len(scatter))
    stretch = np.linalg.solve(root, axes * np.sqrt(np.maximum(ratios, 1)) @ axes.T @ root)
    values = np.stack([draws[name] for name in names], axis=-1)
    centre = values.mean(axis=(0, 1))
    return {
        **draws,
        **dict(zip(names, np.moveaxis(centre + (values - centre) @ stretch, -1, 0), strict=True)),
    }
