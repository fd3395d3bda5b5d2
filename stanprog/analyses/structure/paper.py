"""The paper's method, on pairs of a field and an image: scale, priors, posteriors and forecasts."""

from __future__ import annotations

import dataclasses
import math

import numpy as np
import pandas as pd

from stanprog.analyses.structure.lines import MIN_VISITS, LineStatistics, last_visits, lines_up_to
from stanprog.analyses.structure.posterior import Prior, least_squares_columns, summarise
from stanprog.analyses.structure.priors import PriorRule
from stanprog.analyses.structure.scaling import is_positive, relation
from stanprog.analyses.structure.series import Series
from stanprog.core.arrays import Floats, Ints
from stanprog.core.bundle import Bundle
from stanprog.core.digits import p_statement

NEXT_FIELD = ["predicted", "lower", "upper", "ols_predicted", "ols_lower", "ols_upper"]
FORECAST = ["years", "predicted", "lower_50", "upper_50", "lower", "upper"]


@dataclasses.dataclass(frozen=True)
class Plan:
    """A `fallback` says why there can be no structural prior."""

    scale: float | None = None
    at: tuple[float, ...] = ()
    longest_series: int = 30
    fallback: str = ""


def analyse(series: Series, plan: Plan) -> Bundle:
    """The fields and images match line for line. Tables are indexed by eye, or by last field."""
    fields, last = series.fields, last_visits(series.fields)
    figures = relation(
        series.images.outcome, fields.outcome, fields.patient[fields.eye], plan.scale
    )
    fallback = plan.fallback or _fallback(plan, figures)
    scale = 1.0 if fallback else figures["scale"]
    field, structure = _lines(series, last, scale)
    rule = PriorRule.of("none" if fallback else "paper", field, structure)
    prior = rule.prior(field, structure)
    eyes = _estimates(field, structure, prior, rule.field_noise.variance, fields.years[last])
    rolling = pd.DataFrame(), pd.DataFrame()
    if not fallback:
        rolling = rolling_forecasts(series, plan.longest_series, scale)
    return {
        "figures": {"prior": rule.rule, **figures, **rule.figures(), "fallback": fallback},
        "eyes": eyes.drop(columns=NEXT_FIELD),
        "forecast": _forecast(field, prior, *forecast_times(fields.years[last], plan.at)),
        "predictions": rolling[0],
        "calibration": rolling[1],
    }


def _fallback(plan: Plan, figures: dict[str, float]) -> str:
    tau, p = figures["kendall_tau"], figures["kendall_p"]
    if plan.scale is None and not is_positive(tau, p):
        return (
            f"The two measures are not positively related (Kendall's τ = {tau:.2f}, "
            f"{p_statement(p)}). If the scale is known, give it with --scale."
        )
    if math.isnan(figures["scale"]):
        return "Most values are tied, so no scale can be estimated. Give one with --scale."
    return ""


def _lines(series: Series, ends: Ints, scale: float) -> tuple[LineStatistics, LineStatistics]:
    return lines_up_to(series.fields, ends), lines_up_to(series.images, ends).scaled(scale)


def rolling_forecasts(
    series: Series, longest_series: int, scale: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each field predicted from the pairs before it, and the cohort's noise at each length."""
    fields, last = series.fields, last_visits(series.fields)
    longest, count = min(longest_series, fields.visits.max() - 1), fields.order + 1
    if longest < MIN_VISITS:
        return pd.DataFrame(), pd.DataFrame()
    lined = np.flatnonzero((count >= MIN_VISITS) & (count <= longest))
    field, structure = _lines(series, lined, scale)
    lines, priors, noises, figures = [], [], [], []
    for length in range(MIN_VISITS, longest + 1):
        known = np.searchsorted(lined, np.minimum(fields.starts + length - 1, last))
        rule = PriorRule.of("paper", field[known], structure[known])
        lines.append(known[fields.visits > length])
        priors.append(rule.prior(field[lines[-1]], structure[lines[-1]]))
        noises.append(np.full(len(lines[-1]), rule.field_noise.variance))
        figures.append({"visits": length, "scale": scale, **rule.figures()})
    line, prior, noise = np.concatenate(lines), Prior.joined(priors), np.concatenate(noises)
    end = lined[line]
    target = fields.years[end + 1]
    table = _estimates(field[line], structure[line], prior, noise, target).assign(
        last_years=fields.years[end], years=target, observed=fields.outcome[end + 1]
    )
    return table.set_axis(end).sort_index(), pd.DataFrame(figures)


def _estimates(
    field: LineStatistics,
    structure: LineStatistics,
    prior: Prior,
    noise: float | Floats,
    years: Floats,
) -> pd.DataFrame:
    """The posterior beside least squares, for the slope and for a measurement at `years`."""
    posterior = summarise(field, prior, years)
    collinear = np.array(["no", "field", "structure", "both"])
    return pd.DataFrame(
        {
            "visits": field.count,
            "intercept": field.mean - posterior["slope"] * field.mean_time,
            **posterior,
            **least_squares_columns(field, noise, years),
            "prior_mean": prior.mean,
            "prior_sd": prior.sd,
            "prior_c0": prior.c0,
            "prior_d0": prior.d0,
            "collinear": collinear[field.collinear + 2 * structure.collinear],
        }
    )


def forecast_times(follow_up: Floats, at: tuple[float, ...]) -> tuple[Ints, Floats]:
    """Each forecast's eye and time: every one of `at`, or a year after the eye's last field."""
    eye = np.repeat(np.arange(len(follow_up)), max(len(at), 1))
    return eye, np.tile(at, len(follow_up)) if at else follow_up + 1


def _forecast(field: LineStatistics, prior: Prior, eye: Ints, years: Floats) -> pd.DataFrame:
    columns = summarise(field[eye], prior[eye], years, quartiles=True)
    return pd.DataFrame(columns, eye).assign(years=years)[FORECAST]
