"""A few draws that stand for the whole posterior when eyes are scored.

An eye's posterior is smooth in the population parameters, so matching their mean and
covariance exactly makes a few dozen draws as good as thousands of random ones.
"""

import math
from collections.abc import Mapping

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.mixed.families import Family
from stanprog.mixed.kernel.posterior import DRAWS_PER_GROUP

# Below this many eyes the population is uncertain enough to need more draws.
SMALL_COHORT = 1000
DRAWS_PER_PARAMETER = 1.5
# Powers that make a parameter's effect on the likelihood nearly linear.
_POWERS = {"tail_df": -0.5, "noise_df": -0.5}


def representative(draws: Mapping[str, Floats], family: Family, eyes: int) -> dict[str, Floats]:
    """In order of the slopes' scale, so that neighbours can be pooled."""
    powers = _POWERS | {"shape": 1 / family.shape_power}
    every = np.column_stack([value.ravel() ** powers.get(n, 1) for n, value in draws.items()])
    groups = max(
        math.ceil(DRAWS_PER_PARAMETER * len(draws) / DRAWS_PER_GROUP),
        4 if eyes < SMALL_COHORT else 1,
    )
    picks = (np.arange(groups * DRAWS_PER_GROUP) + 0.5) / (groups * DRAWS_PER_GROUP)
    ranked = np.argsort(draws["eye_slope_scale"].ravel(), kind="stable")

    varies = np.ptp(every, axis=0) > 0
    few = every[ranked[(picks * len(every)).astype(int)]]
    mean, sd = every[:, varies].mean(axis=0), every[:, varies].std(axis=0)
    whole = (every[:, varies] - mean) / sd
    part = (few[:, varies] - few[:, varies].mean(axis=0)) / sd
    white = part @ _power(whole, -0.5)
    few[:, varies] = mean + sd * (white @ _power(white, -0.5) @ _power(whole, 0.5))
    few = np.clip(few, every.min(axis=0), every.max(axis=0))
    return {name: few[:, i] ** (1 / powers.get(name, 1)) for i, name in enumerate(draws)}


def _power(centred: Floats, exponent: float) -> Floats:
    """A power of the columns' covariance matrix."""
    values, vectors = np.linalg.eigh(centred.T @ centred / len(centred))
    return (vectors * np.maximum(values, 1e-10) ** exponent) @ vectors.T
