"""Samples of each eye's line, which both models give and `eyes.py` summarises.

Every eye is sampled at the same fixed, evenly spread normal deviates, so its results depend on no
seed and on no other patient in the file.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import ndtri

from stanprog.core.arrays import Floats
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort

DEVIATES = 2400


class Samples(NamedTuple):
    """Draws as (eyes, samples), on the scale of each sample's λ.

    `noise` is a future measurement's. `visit_effects` is (visit covariates, samples).
    """

    level: Floats
    rate: Floats
    noise: Floats
    power: Floats
    visit_effects: Floats | None = None

    def crossing(self, area: float, direction: int = 1) -> Floats:
        """Years until each line reaches `area`. One that goes the other way takes for ever."""
        distance = direction * (boxcox.transform(area, self.power) - self.level)
        with np.errstate(over="ignore"):
            return distance / np.maximum(direction * self.rate, 1e-320)


class EyeModel(Protocol):
    """`cohorts` hold areas, and are the imputations of one cohort."""

    @property
    def eyes_at_once(self) -> int: ...

    @property
    def power(self) -> float: ...

    def samples(self, cohorts: Sequence[Cohort]) -> Samples: ...

    def plug_in(self, cohorts: Sequence[Cohort]) -> Floats | None:
        """Each eye's level and rate, where its estimates are not to be the samples' medians."""


@functools.lru_cache(4)
def deviates(axes: int, draws: int) -> Floats:
    """Standard normals as (axes, repeats, draws): a Kronecker sequence and its mirror image."""
    pairs, root = -(-DEVIATES // (2 * draws)), 1.0
    for _ in range(40):
        root = (1 + root) ** (1 / (axes + 1))  # Its powers spread that many axes best.
    half = ndtri(
        (0.5 + np.outer(root ** -np.arange(1, axes + 1), 1 + np.arange(pairs * draws))) % 1
    )
    half /= np.sqrt((half**2).mean(axis=1, keepdims=True))
    half = half.reshape(axes, pairs, draws)
    return np.concatenate([half, -half], axis=1)


def draw_normal_pair(
    mean: Floats, covariance: Floats, first: Floats, second: Floats
) -> tuple[Floats, Floats]:
    """Level and rate from two standard deviates."""
    sd = np.sqrt(np.maximum(covariance[0, 0], 1e-300))
    shared = covariance[0, 1] / sd
    alone = np.sqrt(np.maximum(covariance[1, 1] - shared**2, 0))
    return mean[0] + sd * first, mean[1] + shared * first + alone * second
