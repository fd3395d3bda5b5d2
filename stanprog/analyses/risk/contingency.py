"""The paper's statistics of a leaf against all other leaves, which take pairs as independent."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.analyses.risk.resampling import ratio, rule_of_three
from stanprog.core.arrays import Floats

BANDS = ("low", "average", "above average", "high")
BAND_LIMITS = (0.15, 0.25, 0.45)


def band(risk: Floats, limits: Sequence[float] = BAND_LIMITS) -> np.ndarray:
    """Both 15% and 25% are average, and 45% is above average."""
    level = (risk >= limits[0]).astype(int) + (risk > limits[1]) + (risk > limits[2])
    return np.where(np.isnan(risk), "", np.array(BANDS)[level])


def two_by_two(pairs: Floats, events: Floats) -> Floats:
    """Events and non-events in each leaf, then in the other leaves. Leaves are the last axis."""
    inside = np.array([events, pairs - events], float)
    return np.concatenate([inside, inside.sum(axis=-1, keepdims=True) - inside])


def odds_ratio(pairs: Floats, events: Floats) -> tuple[Floats, Floats]:
    """With Woolf's standard error of its logarithm. An empty cell adds 0.5 to all four."""
    cells = two_by_two(pairs, events)
    a, b, c, d = filled = cells + 0.5 * (cells == 0).any(axis=0)
    compared = (pairs > 0) & (cells[2] + cells[3] > 0)
    return np.where(compared, a * d / (b * c), np.nan), np.sqrt((1 / filled).sum(axis=0))


def leaf_statistics(pairs: Floats, events: Floats) -> pd.DataFrame:
    """`p` is Pearson's chi-square test without a continuity correction.

    `p_wald` tests the odds ratio by Woolf's standard error, which is what the paper printed.
    """
    odds, error = odds_ratio(pairs, events)
    margin = np.exp(1.96 * error)  # As the paper rounds it.
    a, b, c, d = two_by_two(pairs, events)
    chi_square = ratio(pairs.sum() * (a * d - b * c) ** 2, (a + b) * (c + d) * (a + c) * (b + d))
    return pd.DataFrame(
        {
            "odds_ratio": odds,
            "lower": odds / margin,
            "upper": odds * margin,
            "p": [math.erfc(math.sqrt(value / 2)) for value in chi_square],
            "p_wald": [math.erfc(abs(z) / math.sqrt(2)) for z in np.log(odds) / error],
            "rule_of_three": np.where(events == 0, rule_of_three(pairs), np.nan),
        }
    )
