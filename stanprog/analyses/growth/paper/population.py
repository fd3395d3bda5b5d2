"""The population parameters under their public names, as arrays over any number of draws."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stanprog.core.arrays import Floats

LEVELS = ("eye", "patient")


@dataclasses.dataclass(frozen=True)
class Parameters:
    """Each of `values` is (draws,). `columns` names the design's columns.

    The model's variant follows from which parameters are present.
    """

    values: Mapping[str, Floats]
    columns: Sequence[str]

    @classmethod
    def of(cls, values: Mapping[str, Any], columns: Sequence[str]) -> Parameters:
        return cls({name: np.ravel(value).astype(float) for name, value in values.items()}, columns)

    def __len__(self) -> int:
        return len(self.values["lambda"])

    def __getitem__(self, name: str) -> Floats:
        return self.values[name]

    def take(self, which: slice | list[int]) -> Parameters:
        return Parameters({name: v[which] for name, v in self.values.items()}, self.columns)

    @property
    def random_slope(self) -> bool:
        return "eye_slope_scale" in self.values

    def expected_lines(self, design: Floats) -> tuple[Floats, Floats, Floats]:
        """The covariates' level and rate, and the effects' multiplier, each (eyes, draws)."""

        def linear(name: str) -> Floats:
            effects = [self[f"{name}:{column}"] for column in self.columns]
            return self[name] + design @ np.reshape(effects, (len(effects), len(self)))

        rate = linear("rate")
        relative = rate / self["mean_rate"] if self.columns else np.ones_like(rate)
        return linear("intercept"), rate, relative

    def factor(self, level: str) -> Floats:
        """The Cholesky factor of the eye's or patient's effects: (2, 2, draws), level first."""
        zero = np.zeros(len(self))
        height, slope, correlation = (
            self.values.get(f"{level}_{name}", zero)
            for name in ("intercept_scale", "slope_scale", "correlation")
        )
        alone = slope * np.sqrt(np.maximum(1 - correlation**2, 0))
        return np.array([[height, zero], [slope * correlation, alone]])


def draw_lines(rng: np.random.Generator, population: Parameters, design: Floats) -> Floats:
    """The true level and rate of both eyes, (2, patients, 2 eyes), for one draw of the population.

    `design` has a row per patient.
    """
    level, rate, relative = population.expected_lines(design)
    effects = sum(
        np.tensordot(population.factor(name)[..., 0], rng.standard_normal((2, len(design), n)), 1)
        for name, n in (("eye", 2), ("patient", 1))
    )
    return np.stack([level, rate]) + relative * effects
