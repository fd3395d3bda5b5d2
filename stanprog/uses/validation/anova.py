"""One-way ANOVA with Tukey's test, for groups of equal size."""

import itertools

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats


def pairs(count: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(count), 2))


def anova(values: Floats) -> tuple[float, Floats]:
    """A row per group. Returns the F test's p, and Tukey's p for each of `pairs`."""
    groups, size = values.shape
    df = groups * (size - 1)
    within = values.var(axis=1, ddof=1).mean() if df else 0
    if not within > 0:
        return np.nan, np.full(len(pairs(groups)), np.nan)
    means = values.mean(axis=1)
    gaps = np.array([abs(means[i] - means[j]) for i, j in pairs(groups)])
    p = special.fdtrc(groups - 1, df, size * means.var(ddof=1) / within)
    return float(p), _range_tail(gaps / np.sqrt(within / size), groups, df)


def _range_tail(q: Floats, groups: int, df: int) -> Floats:
    """The studentised range's upper tail, on a grid: SciPy's takes seconds for a study's tests."""
    z = np.linspace(-8, 8, 65)
    logs = np.linspace(-7, 7, 57) / np.sqrt(2 * df) * (1 + 4 / df)
    weight = np.exp(df * (logs - np.expm1(2 * logs) / 2))
    top, low = special.ndtr(z), special.ndtr(z - q[:, None, None] * np.exp(logs)[:, None])
    outside = top ** (groups - 1) - (top - low) ** (groups - 1)
    tail = groups * (z[1] - z[0]) * outside @ np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return np.clip(tail @ weight / weight.sum(), 0, 1)
