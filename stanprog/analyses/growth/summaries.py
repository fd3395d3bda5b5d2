"""Tables of the population from its draws, with rates in the units that clinicians quote."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.mixed import boxcox
from stanprog.mixed.design import LEVEL, SLOPE
from stanprog.mixed.variant import Variant

TABLE_DRAWS = 4000
CLINICAL = ("area_rate", "sqrt_area_rate")
# How each is pooled over imputations.
DIAGNOSTICS = {"ess_bulk": "min", "ess_tail": "min", "r_hat": "max"}


def describe(estimates: Mapping[str, Any], draws: Mapping[str, Floats]) -> pd.DataFrame:
    """A row per parameter: its estimate, and the SD and 95% interval of its draws."""
    rows = [
        (name, np.mean(value), np.std(draws[name]), *np.quantile(draws[name], [0.025, 0.975]))
        for name, value in estimates.items()
    ]
    table = pd.DataFrame(rows, columns=["parameter", "estimate", "sd", "lower", "upper"])
    # An estimate on a boundary, such as a variance of zero, has all its draws on one side.
    limits = table[["estimate", "lower", "upper"]]
    return table.assign(lower=limits.min(axis=1), upper=limits.max(axis=1))


def worst_diagnostics(tables: pd.DataFrame) -> pd.DataFrame:
    """By parameter, from the imputations' population tables laid end to end."""
    return tables.groupby("parameter").agg(DIAGNOSTICS)


def public_names(variant: Variant) -> dict[str, str]:
    """The mixed model's parameters take the names that they have in the paper's model."""
    names, terms = {name: name for name in variant.parameters}, variant.design.eye_terms
    names |= {t.name: f"intercept:{t.name}" for t in terms if t.effect == LEVEL and t.column}
    return names | {t.name: "rate" + t.name[len("slope") :] for t in terms if t.effect == SLOPE}


def with_clinical(values: Mapping[str, Floats], area: float) -> dict[str, Floats]:
    """Add the growth of a lesion of `area` mm² at the mean rate: in mm²/year, and of its root."""
    root = values.get("mean_rate", values["rate"]) * boxcox.to_root(area, values["lambda"])
    return {**values, "area_rate": 2 * np.sqrt(area) * root, "sqrt_area_rate": root}


def risk_factors(
    estimates: Mapping[str, Any], draws: Mapping[str, Floats], area: float
) -> pd.DataFrame:
    """`rate` and each effect on it: on the Box-Cox scale, in √area, and in per cent of `rate`."""
    names = [name for name in estimates if name.partition(":")[0] == "rate"]
    table = describe({name: estimates[name] for name in names}, draws)
    units = {
        "mm_per_year": lambda values: boxcox.to_root(area, values["lambda"]),
        "percent": lambda values: 100 / values["rate"],
    }
    for unit, factor in units.items():
        found = describe(*({n: v[n] * factor(v) for n in names} for v in (estimates, draws)))
        limits = found[["estimate", "lower", "upper"]].to_numpy()
        table[[unit, f"{unit}_lower", f"{unit}_upper"]] = limits
    # A rate that could be 0 has no per cent.
    signed = table["lower"][0] * table["upper"][0] > 0
    table.loc[: 0 if signed else None, "percent":] = np.nan
    return table
