"""The eyes that a fitted model offers to a simulated trial."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from stanprog.core.arrays import Floats, Z
from stanprog.core.bundle import Bundle
from stanprog.core.errors import InputError
from stanprog.core.labels import scale_unit
from stanprog.mixed.eyes import own_lines
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.simulate import Effects, draw_effects
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares

if TYPE_CHECKING:
    from stanprog.mixed.model import RatesModel

# Eyes that are rescaled to a cohort's SDs need tails light enough for a sample to have one.
LEAST_DF = 4.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrialEyes:
    """`draw` gives both eyes of so many patients, on the scale on which a trial is analysed.

    They are to be rescaled to `rates` (see `true_rates`), which older models lack. `mean_se` and
    `log_sd_se` are the standard errors of the mean rate and of the log of the rates' SD. `to_scale`
    takes a measurement, or one of its `limits`, from `measured_unit` to the trial's `unit`.
    """

    draw: Callable[[np.random.Generator, int], Effects]
    rates: Mapping[str, float] | None
    unit: str = ""
    measured_unit: str = ""
    mean_se: float = 0.0
    log_sd_se: float = 0.0
    same_day_share: float = 0.0
    first_visit: float = 0.0
    limits: Sequence[float] = (-np.inf, np.inf)
    to_scale: Callable[[float], float] = float
    nested: bool = True


def eyes_of(model: RatesModel) -> TrialEyes:
    if model.variant.design.knots:
        raise InputError(
            "This model's mean is curved, so it has no one rate for a trial to slow. Fit a "
            "straight stretch with --curve 1, or give published figures without a model."
        )
    eyes = mixed_eyes(model.variant, model.estimates, model.draws, model.case_mix, model.true_rates)
    return dataclasses.replace(
        eyes,
        unit=scale_unit(model.unit, model.trajectory.transform),
        measured_unit=model.unit,
        limits=model.limits,
        to_scale=model.trajectory.forward,
    )


def mixed_eyes(
    variant: Variant,
    estimates: Mapping[str, float],
    draws: Mapping[str, Floats],
    case_mix: Mapping[str, Any],
    rates: Mapping[str, float] | None,
) -> TrialEyes:
    if rates:
        heavy = {n: max(estimates[n], LEAST_DF) for n in ("tail_df", "noise_df") if n in estimates}
        estimates = {**estimates, **heavy}
    variances = sum(draws[f"{level}_slope_scale"] ** 2 for level in variant.levels)
    return TrialEyes(
        draw=partial(_draw, variant, estimates, case_mix),
        rates=rates,
        mean_se=rates["mean_se"] if rates else float(draws["slope"].std()),
        log_sd_se=float(np.log(variances).std() / 2),
        same_day_share=estimates.get("same_day_share", 0.0),
        first_visit=estimates.get("first_visit", 0.0),
        nested=variant.nested,
    )


def _draw(
    variant: Variant,
    estimates: Mapping[str, float],
    mix: Mapping[str, Any],
    rng: np.random.Generator,
    patients: int,
) -> Effects:
    level, slope, noise = draw_effects(
        rng, patients, variant.family, estimates, variant.direction, variant.skewed_level
    )
    if variant.design.eye_columns:
        extra = rng.multivariate_normal(mix["mean"], mix["covariance"], (patients, 1))
        level, slope = level + extra[..., 0], slope + extra[..., 1]
    return Effects(level, slope, noise)


def true_rates(population: Population, cohort: Cohort, assessed: Bundle) -> dict[str, float]:
    """The cohort's own mean and SD of true rates, and its noise, which a trial must share.

    The SD adds each eye's posterior variance to the spread of the estimates, which are shrunken.
    """
    mean, lower, upper = assessed["mean_slope"]
    lines = own_lines(population, cohort)
    noise = lines.pooled_noise if (lines.df > 0).any() else population.draws["noise_scale"].mean()
    return {
        "mean": mean,
        "mean_se": (upper - lower) / (2 * Z),
        "sd": float(np.sqrt(assessed["slope"].var() + np.mean(assessed["slope_sd"] ** 2))),
        "noise_sd": float(noise),
    }


def rates_by_moments(cohort: Cohort) -> dict[str, float] | None:
    """The same from the eyes' least-squares lines, with the correlation of fellow eyes' rates.

    Without a third visit, noise and rates cannot be told apart, and there is no answer.
    """
    lines = least_squares(cohort)
    if not (lines.df > 0).any():
        return None
    slopes, variance = np.nan_to_num(lines.slope), 0.0
    precision = lines.sxx / lines.pooled_noise**2
    for _ in range(10):
        weights = precision / (1 + variance * precision)
        mean = np.average(slopes, weights=weights)
        scores = weights * (slopes - mean)
        variance = max((scores @ scores - weights.sum()) / (weights @ weights) + variance, 0)
    paired = cohort.fellow >= 0
    shared, most = ((v * v[cohort.fellow])[paired].sum() for v in (scores, weights))
    moments = {
        "mean": float(mean),
        "mean_se": float(np.linalg.norm(np.bincount(cohort.patient, scores)) / weights.sum()),
        "sd": float(np.sqrt(variance)),
        "noise_sd": lines.pooled_noise,
    }
    correlation = np.clip(shared / (most * variance), 0, 1) if most * variance else 0
    return moments | {"fellow_correlation": float(correlation)}
