"""Convergence checks, by ArviZ. A NaN is never a pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.errors import listing

MAX_R_HAT = 1.01
MAX_PARETO_K = 0.7


def arviz() -> Any:
    """The import takes half a second."""
    from arviz_stats.base import array_stats

    return array_stats


def summarise(draws: Mapping[str, Floats]) -> pd.DataFrame:
    """The population table: a row for each parameter's (chain, draw) array."""
    stacked = np.stack(list(draws.values()))
    flat = stacked.reshape(len(stacked), -1)
    lower, upper = np.quantile(flat, [0.025, 0.975], axis=1)
    with np.errstate(all="ignore"):
        return pd.DataFrame(
            {
                "parameter": list(draws),
                "estimate": flat.mean(axis=1),
                "sd": flat.std(axis=1, ddof=1),
                "lower": lower,
                "upper": upper,
                "ess_bulk": arviz().ess(stacked, method="bulk"),
                "ess_tail": arviz().ess(stacked, method="tail", prob=(0.05, 0.95)),
                "r_hat": arviz().rhat(stacked),
            }
        )


def least_ess(table: pd.DataFrame) -> float:
    return float(table[["ess_bulk", "ess_tail"]].fillna(0).min().min())


def problems(table: pd.DataFrame, min_ess: int) -> list[str]:
    failed = {
        f"R-hat is above {MAX_R_HAT}": ~(table["r_hat"] <= MAX_R_HAT),
        f"The effective sample size is under {min_ess}": ~(
            (table["ess_bulk"] >= min_ess) & (table["ess_tail"] >= min_ess)
        ),
    }
    return [
        f"{what} for {listing(table['parameter'][rows])}. Try a simpler model, or firmer priors."
        for what, rows in failed.items()
        if rows.any()
    ]


def smooth_weights(log_weights: Floats) -> tuple[Floats, Floats]:
    """Pareto-smoothed, normalised log weights along the last axis, and the Pareto k of each set."""
    with np.errstate(all="ignore"):
        # ArviZ expects log-likelihoods, whose negatives are the weights.
        return arviz().psislw(-log_weights)
