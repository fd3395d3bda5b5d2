"""How many patients a prevention trial must screen and enrol, given the leaves it takes."""

import re
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.resampling import ratio
from stanprog.analyses.risk.roc import thresholds_between
from stanprog.analyses.risk.rules import Rules
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, listing


def per_arm(control: Floats, treated: Floats, power: float, alpha: float) -> Floats:
    """Patients per arm for a two-sided test of two risks. NaN when the risks are equal."""
    normal, mean = NormalDist(), (control + treated) / 2
    null = normal.inv_cdf(1 - alpha / 2) * np.sqrt(2 * mean * (1 - mean))
    true = normal.inv_cdf(power) * np.sqrt(control * (1 - control) + treated * (1 - treated))
    return ratio(null + true, np.abs(control - treated)) ** 2


def chosen_leaves(rules: Rules, flagged: Flags, wanted: str | None) -> Flags:
    """The leaves that --leaves names, or else the flagged ones, or else all."""
    names = re.findall(r"[^\s,+]+", (wanted or "").upper())
    if unknown := [name for name in names if name not in rules.names]:
        raise InputError(
            f"The tree has no leaf '{unknown[0]}'. Choose --leaves from {listing(rules.names, 40)}."
        )
    return np.isin(rules.names, names) if names else flagged | ~flagged.any()


def trial_table(
    rules: Rules,
    chosen: Flags,
    leaf: Ints,
    occasion: Ints,
    risk_of: Callable[[Flags], Floats],
    options: RiskOptions,
) -> pd.DataFrame:
    """A line for the riskiest leaf, the two riskiest, ... all leaves, and the chosen set.

    `leaf` and `occasion` describe the visits that could be screened; a patient's two eyes share
    an occasion, and one eligible eye is enough. `risk_of` gives sets' risks with their intervals.
    """
    leaf_risk = rules.tree.risk[rules.tree.leaves]
    sets = leaf_risk >= thresholds_between(leaf_risk)[1:, None]
    if not (sets == chosen).all(axis=1).any():
        sets = np.vstack([chosen, sets])
    eligible = np.array([np.count_nonzero(np.bincount(occasion, taken[leaf])) for taken in sets])
    share = eligible / np.count_nonzero(np.bincount(occasion))
    risks = risk_of(sets)
    needed = per_arm(risks, risks * (1 - options.reduction), options.power, options.alpha)
    arm = np.ceil(needed / (1 - options.dropout))
    screened = np.ceil(ratio(2 * arm, share))
    sizes = {
        "per_arm": arm[0],
        "enrolled": 2 * arm[0],
        "screened": screened[0],
        "screened_lower": screened[2],
        "screened_upper": screened[1],
    }
    return pd.DataFrame(
        {
            "leaves": [" ".join(np.array(rules.names)[taken]) for taken in sets],
            "chosen": (sets == chosen).all(axis=1),
            "share_eligible": share,
            **dict(zip(("risk", "risk_lower", "risk_upper"), risks, strict=True)),
            **{name: pd.array(size, dtype="Int64") for name, size in sizes.items()},
        }
    )


def trial_figures(table: pd.DataFrame) -> dict[str, Any]:
    line = table.loc[table["chosen"].idxmax()]
    names = ("leaves", "risk", "enrolled", "screened")
    return {f"trial_{name}": None if pd.isna(line[name]) else line[name] for name in names}


def occasions(lines: Ints, fellow: Ints) -> Ints:
    return np.maximum(lines, fellow[lines])
