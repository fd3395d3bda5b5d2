"""Convergence checks. A NaN is never a pass."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.errors import listing
from stanprog.engine import mixing

MAX_R_HAT = 1.01
MAX_PARETO_K = 0.7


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
                "ess_bulk": mixing.bulk_ess(stacked),
                "ess_tail": mixing.tail_ess(stacked),
                "r_hat": mixing.r_hat(stacked),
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
