"""Forecast errors by method, with intervals that resample patients."""

from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats, Ints
from stanprog.core.digits import number
from stanprog.core.labels import model_name
from stanprog.uses.validation.anova import anova, pairs
from stanprog.visits.resampling import draw_patients


def error_tables(forecasts: pd.DataFrame, bootstrap: int, seed: int) -> dict[str, pd.DataFrame]:
    """Within a history, every method has the same forecasts in the same order."""
    patient, names = pd.factorize(forecasts["patient"], sort=True)
    rng = np.random.default_rng(seed)
    drawn = [draw_patients(rng, len(names)) for _ in range(bootstrap)]
    resamples = np.reshape(drawn, (bootstrap, len(names)))
    observed, modelled = forecasts["observed"], forecasts["lower"].notna()
    measures = pd.DataFrame(
        {
            "mae": (observed - forecasts["predicted"]).abs(),
            "coverage_50": observed.between(forecasts["lower_50"], forecasts["upper_50"]),
            "coverage_95": observed.between(forecasts["lower"], forecasts["upper"]),
            "log_score": forecasts["log_score"],
        }
    ).astype(float)
    measures.loc[~modelled, ["coverage_50", "coverage_95"]] = np.nan
    methods, errors, differences = list(forecasts["method"].unique()), [], []
    for history, rows in forecasts.groupby("history").indices.items():
        rows = rows.reshape(len(methods), -1)
        visit = forecasts["visit"].to_numpy()[rows[0]]
        for which in [None, *np.unique(visit)]:
            cell = rows if which is None else rows[:, visit == which]
            values = dict(zip(measures, measures.to_numpy().T[:, cell], strict=True))
            means = _resampled(values["mae"], patient[cell[0]], resamples)
            where = {"history": history, "visit": which}
            own, between = _compare(methods, values, means)
            errors += [where | row for row in own]
            differences += [where | row for row in between]
    table, gaps = (pd.DataFrame(rows).astype({"visit": "Int64"}) for rows in (errors, differences))
    return {
        "errors": table[table["visit"].isna()].drop(columns="visit").reset_index(drop=True),
        "errors_by_visit": table[table["visit"].notna()].reset_index(drop=True),
        "differences": gaps,
    }


def _resampled(errors: Floats, patient: Ints, resamples: Ints) -> Floats:
    """Each method's mean error in each resample that holds any of these patients."""
    present, index = np.unique(patient, return_inverse=True)
    totals = np.array([np.bincount(index, row) for row in (np.ones(len(index)), *errors)])
    count, *sums = totals @ resamples[:, present].T.astype(float)
    return np.array(sums)[:, count > 0] / count[count > 0]


def _compare(
    methods: list[str], values: dict[str, Floats], resampled: Floats
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    p, tukey = anova(values["mae"])
    mae = values["mae"].mean(axis=1)
    own = [
        {"method": method, "forecasts": values["mae"].shape[1], "mae": mae[i]}
        | _interval(resampled[i])
        | {name: rows[i].mean() for name, rows in values.items()}
        | {"anova_p": p}
        for i, method in enumerate(methods)
    ]
    between = [
        {"method": methods[j], "against": methods[i], "difference": mae[j] - mae[i]}
        | _interval(resampled[j] - resampled[i])
        | {"tukey_p": tail}
        for (i, j), tail in zip(pairs(len(methods)), tukey, strict=True)
    ]
    return own, between


def _interval(samples: Floats) -> dict[str, float]:
    lower, upper = np.quantile(samples, [0.025, 0.975]) if len(samples) else (np.nan, np.nan)
    return {"lower": lower, "upper": upper}


def headline(errors: pd.DataFrame, unit: str) -> str:
    """Of the best model, from the shortest history."""
    first = errors[errors["history"] == errors["history"].min()].set_index("method")
    best = first["mae"].drop(["least_squares", "no_change"]).idxmin()
    error = first["mae"].map(lambda value: f"{number(value)} {unit or 'units'}")
    return (
        f"From each eye's first {first['history'].iloc[0]} visits, the "
        f"{model_name(best)} forecasts the later ones with a "
        f"mean absolute error of {error[best]}, against {error['least_squares']} for least squares "
        f"and {error['no_change']} for no change. Its 95% intervals hold "
        f"{first['coverage_95'][best]:.1%} of the measurements."
    )
