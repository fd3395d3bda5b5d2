"""The paper's evaluation of the rolling forecasts, and the share of error that imaging removes.

Imaging is judged against the same method without it: the mixed model of the fields only or, under
the paper's prior, least squares.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from stanprog.core.arrays import Floats
from stanprog.visits.resampling import draw_patients

# Each method's prefix in the table of predictions.
METHODS = {"prior": "", "fields_only": "fields_only_", "least_squares": "ols_"}
SHORT_SERIES = 8
RATES = (0.25, 0.5)
RESAMPLES = 1000


def evaluate(
    predictions: pd.DataFrame, seed: int
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Figures and tables. The patient is the unit of every test, so fellow eyes are pooled."""
    patients = _by_patient(predictions)
    short = predictions["visits"] <= SHORT_SERIES
    groups = {
        "all": patients,
        f"up to {SHORT_SERIES}": _by_patient(predictions[short]),
        f"over {SHORT_SERIES}": _by_patient(predictions[~short]),
    }
    comparison = pd.DataFrame(
        {"series": name, **_compare(group)} for name, group in groups.items() if len(group)
    )
    overall = comparison.iloc[0]
    figures = {
        "regressions": len(predictions),
        **overall.filter(regex="rmspe|share_prior_wins|wilcoxon_p"),
        **(imaging_gain(patients, seed) if "fields_only_rmspe" in patients else {}),
        "mean_prediction_gap": (predictions["predicted"] - predictions["ols_predicted"])
        .abs()
        .mean(),
        **rank_sum(patients, patients["ols_rmspe"], "ols_rmspe"),
    }
    return figures, {
        "evaluation": comparison,
        "patients": patients.reset_index(),
        "lengths": _by_length(predictions),
        "flags": _flag_counts(predictions),
        "first_flags": _first_flags(predictions),
    }


def imaging_gain(patients: pd.DataFrame, seed: int) -> dict[str, float]:
    """One less the ratio of the mean RMSPEs, with limits from resamples of the patients."""
    errors, rng = patients[["rmspe", "fields_only_rmspe"]].to_numpy(), np.random.default_rng(seed)
    totals = np.array([draw_patients(rng, len(errors)) @ errors for _ in range(RESAMPLES)])
    lower, upper = np.quantile(1 - totals[:, 0] / totals[:, 1], [0.025, 0.975])
    gain = 1 - errors[:, 0].sum() / errors[:, 1].sum()
    return {"gain": gain, "gain_lower": lower, "gain_upper": upper}


def _methods(table: pd.DataFrame, column: str = "predicted") -> dict[str, str]:
    """Those that the table holds. The second is the one that imaging is judged against."""
    return {method: prefix for method, prefix in METHODS.items() if prefix + column in table}


def _without_imaging(errors: pd.DataFrame) -> pd.Series:
    return errors[list(_methods(errors, "rmspe").values())[1] + "rmspe"]


def _by_patient(predictions: pd.DataFrame) -> pd.DataFrame:
    squares = {
        f"{prefix}rmspe": (predictions[f"{prefix}predicted"] - predictions["observed"]) ** 2
        for prefix in _methods(predictions).values()
    }
    groups = pd.DataFrame(squares).groupby(predictions["patient"], sort=False)
    errors = groups.mean() ** 0.5
    return errors.assign(
        predictions=groups.size(), prior_wins=errors["rmspe"] < _without_imaging(errors)
    )


def _compare(patients: pd.DataFrame) -> dict[str, Any]:
    """Wilcoxon's V sums the ranks of the patients in whom imaging helped."""
    gain = (_without_imaging(patients) - patients["rmspe"]).to_numpy()
    differing = gain[gain != 0]
    return {
        "patients": len(patients),
        **patients.filter(like="rmspe").mean(),
        "gain": gain.mean(),
        "share_prior_wins": patients["prior_wins"].mean(),
        "wilcoxon_v": stats.rankdata(np.abs(differing))[differing > 0].sum(),
        "wilcoxon_p": stats.wilcoxon(differing).pvalue if len(differing) else 1.0,
    }


def rank_sum(patients: pd.DataFrame, values: pd.Series | Floats, name: str) -> dict[str, float]:
    """Do `values` differ between the patients in whom the prior won and the rest?"""
    wins = patients["prior_wins"].to_numpy()
    won, lost = np.asarray(values)[wins], np.asarray(values)[~wins]
    numbers = [math.nan] * 4
    if len(won) and len(lost):
        numbers = [np.median(won), np.median(lost), *stats.mannwhitneyu(lost, won)]
    labels = ("where_prior_wins", "elsewhere", "rank_sum_w", "rank_sum_p")
    return {f"{name}_{label}": number for label, number in zip(labels, numbers, strict=True)}


def _by_length(predictions: pd.DataFrame) -> pd.DataFrame:
    observed = predictions["observed"]
    columns: dict[str, pd.Series] = {}
    for prefix in _methods(predictions).values():
        predicted, lower, upper, slope_lower, slope_upper = (
            predictions[prefix + name]
            for name in ("predicted", "lower", "upper", "slope_lower", "slope_upper")
        )
        columns |= {
            f"{prefix}rmspe": _per_length((predicted - observed) ** 2, predictions).mean() ** 0.5,
            f"{prefix}median_error": _per_length(
                (predicted - observed).abs(), predictions
            ).median(),
            f"{prefix}slope_width": _per_length(slope_upper - slope_lower, predictions).median(),
            f"{prefix}forecast_width": _per_length(upper - lower, predictions).median(),
            f"{prefix}coverage": _per_length(observed.between(lower, upper), predictions).mean(),
        }
    return pd.DataFrame(
        {"eyes": _per_length(observed, predictions).size(), **columns}
    ).reset_index()


def _per_length(values: pd.Series, predictions: pd.DataFrame) -> Any:
    return values.groupby(predictions["visits"])


def _flagged(predictions: pd.DataFrame, prefix: str, rate: float) -> pd.DataFrame:
    """Slopes beyond `rate`, away from 0, whose 95% interval leaves out 0."""
    sign, near = (-1, "slope_upper") if rate < 0 else (1, "slope_lower")
    beyond = sign * predictions[f"{prefix}slope"] > abs(rate)
    chosen = beyond & (sign * predictions[prefix + near] > 0)
    return predictions.loc[chosen, ["patient", "last_years"]]


def _flag_counts(predictions: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for rate in (sign * rate for rate in RATES for sign in (-1, 1)):
        for method, prefix in _methods(predictions).items():
            flagged = _flagged(predictions, prefix, rate)
            rows.append((rate, method, len(flagged), flagged["patient"].nunique()))
    return pd.DataFrame(rows, columns=["rate", "method", "slopes", "patients"])


def _first_flags(predictions: pd.DataFrame) -> pd.DataFrame:
    """Mean years to a patient's first flag of worsening, by which methods raised one."""
    rows, methods = [], _methods(predictions)
    other = list(methods)[1]
    for rate in RATES:
        times = pd.DataFrame(
            {
                method: _flagged(predictions, prefix, -rate).groupby("patient")["last_years"].min()
                for method, prefix in methods.items()
            }
        )
        ours, theirs = times["prior"].notna(), times[other].notna()
        groups = {"both": ours & theirs, "prior": ours & ~theirs, other: theirs & ~ours}
        rows += [(-rate, by, int(who.sum()), *times[who].mean()) for by, who in groups.items()]
    years = [f"{prefix}years" for prefix in methods.values()]
    return pd.DataFrame(rows, columns=["rate", "flagged_by", "patients", *years])
