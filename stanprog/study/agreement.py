"""Whether a released table has come out again.

Another processor rounds differently, which can send a chain down another path. So each number
has a tolerance on its own scale, wide enough for Monte Carlo error and no wider.
"""

import re

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats

# An estimate agrees to a quarter of its SD, and a limit to a half. A number without an SD
# agrees to a share of its column's largest.
SDS, SHARE = 0.25, 0.02
EXACT = 1e-9
CHAIN_CHECKS = ["ess_bulk", "ess_tail", "r_hat"]
# Sums of log densities. Their size means nothing, and their error grows with its square root.
CRITERIA = re.compile(r"waic|aic.*|elpd_.*|log_likelihood.*")
ESTIMATES = ("estimate", "difference", "slope", "share", "mae", "mean")


def gap(released: pd.DataFrame, ours: pd.DataFrame, *, exact: bool = False) -> float:
    """The largest difference, as a share of what is allowed. Infinite if a row has no match.

    Each released row is sought among ours, in order, since ours may hold more rows and columns.
    """
    released = released.drop(columns=CHAIN_CHECKS, errors="ignore")
    if not set(released) <= set(ours) or not released.size:
        return np.inf
    numeric = [
        name for name in released if all(t[name].dtype.kind in "iuf" for t in (released, ours))
    ]
    old, new = (table[numeric].to_numpy(float) for table in (released, ours))
    labels = [name for name in released if name not in numeric]
    old_text, new_text = (
        t[labels].astype("string").fillna("").to_numpy() for t in (released, ours)
    )
    allowed = np.abs(old) * EXACT if exact else _tolerances(released[numeric])
    worst, start = 0.0, 0
    for row in range(len(released)):
        among = slice(start, len(ours) - len(released) + row + 1)
        with np.errstate(all="ignore"):
            gaps = np.abs(new[among] - old[row]) / allowed[row]
        same = (new[among] == old[row]) | (np.isnan(new[among]) & np.isnan(old[row]))
        gaps = np.where(same, 0, np.nan_to_num(gaps, nan=np.inf)).max(axis=1, initial=0)
        gaps[(new_text[among] != old_text[row]).any(axis=1)] = np.inf
        if not (gaps <= 1).any():
            return np.inf
        found = int(gaps.argmin() if gaps.min() == 0 else (gaps <= 1).argmax())
        worst, start = max(worst, float(gaps[found])), start + found + 1
    return worst


def _tolerances(table: pd.DataFrame) -> Floats:
    finite = table.where(np.isfinite(table))
    return np.array([_tolerance(finite, name) for name in table], float).T.reshape(table.shape)


def _tolerance(table: pd.DataFrame, name: str) -> pd.Series:
    size = table[name].abs()
    if CRITERIA.fullmatch(name):
        largest = table[list(filter(CRITERIA.fullmatch, table))].abs().max(axis=1)
        return 1 + 0.1 * np.sqrt(largest)
    stem = re.sub(r"_?(lower|upper)$", "", name)
    prefix = "" if stem in ("", "sd", *ESTIMATES) and "lower" in table else f"{stem}_"
    if not {f"{prefix}lower", f"{prefix}upper"} <= set(table):
        return pd.Series(SHARE * size.max(), table.index)
    sd = (table[f"{prefix}upper"] - table[f"{prefix}lower"]) / 4
    return (SDS * sd * (1 + (name != stem or name == "sd"))).where(sd > 0, SHARE * size)
