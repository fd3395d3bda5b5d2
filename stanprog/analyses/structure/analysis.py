"""One structural measure against one outcome: scale, priors, posteriors and forecasts."""

from __future__ import annotations

import dataclasses
import math

import numpy as np
import pandas as pd

from stanprog.analyses.structure.lines import MIN_PAIRS, Lines, running_lines
from stanprog.analyses.structure.posterior import Prior, summarise
from stanprog.analyses.structure.priors import MIN_CALIBRATION_EYES, Calibration
from stanprog.analyses.structure.scaling import Kendall, kendall, median_slope, passing_bablok
from stanprog.core.arrays import Floats, Ints
from stanprog.core.bundle import Bundle

SCALE_FIGURES = (
    "scale",
    "scale_lower",
    "scale_upper",
    "scale_lower_by_patient",
    "scale_upper_by_patient",
    "scale_intercept",
)
_FORECAST = ["predicted", "lower", "upper", "ols_predicted", "ols_lower", "ols_upper"]


@dataclasses.dataclass(frozen=True)
class Series:
    """A line per pair, sorted by eye and time. Every eye has at least three."""

    patient: Ints
    eye: Ints
    years: Floats
    outcome: Floats
    image_years: Floats
    structure: Floats

    def bounds(self) -> tuple[Ints, Ints]:
        """Each eye's first and last line."""
        first = np.flatnonzero(np.diff(self.eye, prepend=-1))
        return first, np.append(first[1:], len(self.eye)) - 1

    def lines(self) -> tuple[Lines, Lines]:
        return (
            running_lines(self.eye, self.years, self.outcome),
            running_lines(self.eye, self.image_years, self.structure),
        )


@dataclasses.dataclass(frozen=True)
class Plan:
    rule: str = "calibrated"
    scale: float | None = None
    at: tuple[float, ...] = ()
    longest_series: int = 30


def analyse(series: Series, plan: Plan) -> Bundle:
    """Tables refer to eyes by their index, and to pairs by their line in `series`."""
    relation = kendall(series.structure, series.outcome, series.patient)
    scaling = dict.fromkeys(SCALE_FIGURES, math.nan) | _scaling(series, plan, relation)
    last = series.bounds()[1]
    fallback = _fallback(plan, relation, scaling["scale"], len(last))
    if fallback:
        plan = dataclasses.replace(plan, rule="none", scale=1.0)
    scale = plan.scale or scaling["scale"]
    field, structure = series.lines()
    field, structure = field[last], structure[last].scaled(scale)
    calibration = Calibration.of(plan.rule, field, structure)
    prior = calibration.prior(field, structure)
    noise = np.full(len(last), calibration.field_noise.variance)
    eyes = _estimates(field, structure, prior, noise, series.years[last])
    if plan.rule == "calibrated" and plan.scale is None:
        scale = _early_scale(series)
    predictions, calibrations = rolling_forecasts(series, plan, scale)
    figures = {f"kendall_{name}": value for name, value in vars(relation).items()}
    return {
        "figures": {"prior": plan.rule, **scaling, **figures, **calibration.figures()},
        "fallback": fallback,
        "eyes": eyes.drop(columns=_FORECAST),
        "forecast": _forecast(field, prior, series.years[last], plan.at),
        "predictions": predictions,
        "calibration": calibrations,
    }


def _scaling(series: Series, plan: Plan, relation: Kendall) -> dict[str, float]:
    x, y = series.structure, series.outcome
    if plan.scale is not None:
        return {"scale": plan.scale, "scale_intercept": float(np.median(y - plan.scale * x))}
    return passing_bablok(x, y, series.patient) if relation.positive else {}


def _fallback(plan: Plan, relation: Kendall, scale: float, eyes: int) -> str:
    """Why there can be no structural prior, or ''."""
    if plan.scale is None and not relation.positive:
        return (
            f"The two measures are not positively related (Kendall's τ = {relation.tau:.2f}, "
            f"p = {relation.p:.2g}). If the scale is known, give it with --scale."
        )
    if math.isnan(scale):
        return "Most values are tied, so no scale can be estimated. Give one with --scale."
    if plan.rule == "calibrated" and eyes < MIN_CALIBRATION_EYES:
        return (
            f"Calibration needs at least {MIN_CALIBRATION_EYES} eyes. Add eyes, or use "
            "--prior paper."
        )
    return ""


def _early_scale(series: Series) -> float:
    """From each eye's first three pairs, which the evaluation never predicts."""
    early = (series.bounds()[0][:, None] + np.arange(MIN_PAIRS)).ravel()
    scale = median_slope(series.structure[early], series.outcome[early])
    # At 0 the prior is the cohort's own distribution of slopes, which is still sound.
    return scale if math.isfinite(scale) else 0.0


def rolling_forecasts(
    series: Series, plan: Plan, scale: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each field predicted from the pairs before it, and the calibration used at each length.

    The prior for series of k pairs is calibrated on no more than the first k of any eye.
    """
    field, structure = series.lines()
    structure, (first, last) = structure.scaled(scale), series.bounds()
    longest = min(plan.longest_series, int((last - first).max()))
    ends, priors, noises, calibrations = [], [], [], []
    for length in range(MIN_PAIRS, longest + 1):
        known = np.minimum(first + length - 1, last)
        calibration = Calibration.of(plan.rule, field[known], structure[known])
        ends.append(known[known < last])
        priors.append(calibration.prior(field[ends[-1]], structure[ends[-1]]))
        noises.append(np.full(len(ends[-1]), calibration.field_noise.variance))
        calibrations.append({"visits": length, "scale": scale, **calibration.figures()})
    if not ends:
        return pd.DataFrame(), pd.DataFrame()
    end, prior = np.concatenate(ends), Prior.joined(priors)
    target = series.years[end + 1]
    table = _estimates(field[end], structure[end], prior, np.concatenate(noises), target)
    table = table.assign(
        last_years=series.years[end], years=target, observed=series.outcome[end + 1]
    )
    return table.set_axis(end).sort_index(), pd.DataFrame(calibrations)


def _estimates(
    field: Lines, structure: Lines, prior: Prior, noise: Floats, years: Floats
) -> pd.DataFrame:
    """The posterior beside least squares, for the slope and for a measurement at `years`."""
    posterior = summarise(field, prior, years)
    plain = summarise(field.mended(noise), Prior.flat(len(field)), years)
    plain["p"] = 1 - plain.pop("p_progressing")
    del plain["slope_sd"]
    collinear = np.array(["no", "field", "structure", "both"])
    return pd.DataFrame(
        {
            "visits": field.count,
            "intercept": field.mean - posterior["slope"] * field.mean_time,
            **posterior,
            "ols_intercept": field.mean - field.slope * field.mean_time,
            **{f"ols_{name}": values for name, values in plain.items()},
            "prior_mean": prior.mean,
            "prior_sd": prior.sd,
            "prior_c0": prior.c0,
            "prior_d0": prior.d0,
            "collinear": collinear[field.collinear + 2 * structure.collinear],
        }
    )


def _forecast(field: Lines, prior: Prior, follow_up: Floats, at: tuple[float, ...]) -> pd.DataFrame:
    eye = np.repeat(np.arange(len(field)), max(len(at), 1))
    years = np.tile(at, len(field)) if at else follow_up + 1
    columns = summarise(field[eye], prior[eye], years, quartiles=True)
    table = pd.DataFrame(columns, eye).assign(years=years)
    return table[["years", "predicted", "lower_50", "upper_50", "lower", "upper"]]
