"""The population parameters under their public names, as arrays over any number of draws."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stanprog.core.arrays import Floats

LEVELS = ("eye", "patient")
CLINICAL = ("area_rate", "sqrt_area_rate")


@dataclasses.dataclass(frozen=True)
class Population:
    """Each of `values` is (draws,). `columns` names the design's columns.

    The model's variant follows from which parameters are present.
    """

    values: Mapping[str, Floats]
    columns: Sequence[str]

    @classmethod
    def of(cls, values: Mapping[str, Any], columns: Sequence[str]) -> Population:
        return cls({name: np.ravel(value).astype(float) for name, value in values.items()}, columns)

    def __len__(self) -> int:
        return len(self.values["lambda"])

    def __getitem__(self, name: str) -> Floats:
        return self.values[name]

    def take(self, which: slice | list[int]) -> Population:
        return Population({name: v[which] for name, v in self.values.items()}, self.columns)

    @property
    def random_slope(self) -> bool:
        return "eye_slope_scale" in self.values

    def expected_lines(self, design: Floats) -> tuple[Floats, Floats, Floats]:
        """The covariates' level and rate, and the effects' multiplier, each (eyes, draws)."""

        def linear(name: str) -> Floats:
            effects = [self[f"{name}:{column}"] for column in self.columns]
            return self[name] + design @ np.reshape(effects, (len(effects), len(self)))

        rate = linear("rate")
        pace = rate / self["mean_rate"] if self.columns else np.ones_like(rate)
        return linear("intercept"), rate, pace

    def factor(self, level: str) -> Floats:
        """The Cholesky factor of the eye's or patient's effects: (2, 2, draws), level first."""
        zero = np.zeros(len(self))
        height, slope, correlation = (
            self.values.get(f"{level}_{name}", zero)
            for name in ("intercept_scale", "slope_scale", "correlation")
        )
        alone = slope * np.sqrt(np.maximum(1 - correlation**2, 0))
        return np.array([[height, zero], [slope * correlation, alone]])


def clinical_rates(values: Mapping[str, Floats], area: float) -> dict[str, Floats]:
    """Growth of a lesion of `area` mm² at the mean rate: in mm²/year, and its root in mm/year."""
    per_year = values.get("mean_rate", values["rate"]) * area ** (1 - values["lambda"])
    return dict(zip(CLINICAL, (per_year, per_year / (2 * np.sqrt(area))), strict=True))
