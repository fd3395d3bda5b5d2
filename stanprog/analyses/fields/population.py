"""The population model of an eye's field. `stan/fields.stan` states it in full."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from stanprog.core.arrays import Flags, Floats
from stanprog.visits.field_grids import Grid

# Noise and the slopes' scale are log-linear between these sensitivities, and constant beyond.
# Both are stated relative to their value at the fourth.
KNOTS = np.array([0.0, 12.0, 22.0, 28.0, 34.0])
REFERENCE = 3
# In degrees. Real neighbours share some of their noise, which the model itself leaves out.
NOISE_RANGE = 10.0


@dataclasses.dataclass(frozen=True)
class Population:
    """The parameters, in the Stan program's order. A `_parts` vector is (field, sector, own)."""

    level_centre: float
    level_falloff: float
    level_shift: float
    level_scale: float
    level_spread: float
    level_parts: Floats
    level_range: float
    scotoma_share: float
    scotoma_depth: float
    slope_shift: float
    slope_scale: float
    slope_spread: float
    slope_parts: Floats
    slope_range: float
    slope_ratio: Floats
    across_midline: float
    fast_share: float
    fast_rate: float
    noise_scale: float
    noise_spread: float
    noise_ratio: Floats
    outlier_share: float
    outlier_sd: float
    height_scale: float
    height_spread: float

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Population:
        return cls(*(np.asarray(values[f.name], float)[()] for f in dataclasses.fields(cls)))  # type: ignore[arg-type]

    @functools.cached_property
    def _log_ratios(self) -> Floats:
        return np.insert(np.log([self.noise_ratio, self.slope_ratio]), REFERENCE, 0, axis=1)

    def relative_noise(self, sensitivity: Floats) -> Floats:
        return np.exp(np.interp(sensitivity, KNOTS, self._log_ratios[0]))

    def relative_slope(self, level: Floats) -> Floats:
        return np.exp(np.interp(level, KNOTS, self._log_ratios[1]))


def bounds(name: str) -> tuple[float, float]:
    """A parameter's range."""
    if name in ("level_centre", "level_falloff", "level_shift", "slope_shift"):
        return -np.inf, np.inf
    return 0, 1 if name.endswith(("_share", "_midline")) else np.inf


def is_blind(level: Floats, slope: Floats, years: Floats) -> Flags:
    """Lines that stay below the floor. Nothing can be lost there, so their rate is taken as 0."""
    ends = (years[..., [0, -1]] - years.mean(axis=-1, keepdims=True))[..., None]
    return (level[..., None, :] + slope[..., None, :] * ends).max(axis=-2) < 0


@dataclasses.dataclass(frozen=True)
class Geometry:
    """What the model needs to know of a grid's locations."""

    eccentricity: Floats
    distance: Floats
    same_half: Floats
    same_sector: Floats

    @classmethod
    def of(cls, grid: Grid) -> Geometry:
        x, y, sector = (values[grid.seeing] for values in (grid.x, grid.y, grid.sector))
        return cls(
            np.hypot(x, y),
            np.hypot(x[:, None] - x, y[:, None] - y),
            1.0 * ((y[:, None] >= 0) == (y >= 0)),
            1.0 * (sector[:, None] == sector),
        )

    @property
    def noise_pattern(self) -> Floats:
        """The correlation of the part of the noise that neighbours share."""
        return self.same_half * np.exp(-self.distance / NOISE_RANGE)


@dataclasses.dataclass(frozen=True)
class Model:
    """A population on a grid."""

    population: Population
    geometry: Geometry

    @functools.cached_property
    def hill(self) -> Floats:
        """The levels of an undamaged field."""
        p = self.population
        return p.level_centre - p.level_falloff * self.geometry.eccentricity

    @functools.cached_property
    def level_covariance(self) -> Floats:
        return self._covariance(self.population.level_parts, self.population.level_range)

    @functools.cached_property
    def slope_covariance(self) -> Floats:
        return self._covariance(self.population.slope_parts, self.population.slope_range)

    def _covariance(self, parts: Floats, spatial_range: float) -> Floats:
        p, g = self.population, self.geometry
        halves = p.across_midline + (1 - p.across_midline) * g.same_half
        field, sector, own = parts**2
        neighbours = halves * np.exp(-g.distance / spatial_range)
        return field + sector * g.same_sector + neighbours + own * np.eye(len(neighbours))
