"""Which mixed model is meant, and what its parameters are called."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.mixed.design import BASELINE, Design
from stanprog.mixed.families import FAMILIES, Family


@dataclasses.dataclass(frozen=True)
class Variant:
    """`direction` is -1 when higher is worse.

    With `skewed_level`, a skewed family's variable also enters the level. Only models stored in
    format version 1 have that form. Values at or past `floor` and `ceiling` are censored.
    """

    family: str
    nested: bool
    varying: bool
    min_tail_df: float = 4.0
    direction: int = 1
    design: Design = dataclasses.field(default_factory=Design)
    same_day: bool = False
    skewed_level: bool = False
    floor: float | None = None
    ceiling: float | None = None

    @property
    def distribution(self) -> Family:
        return FAMILIES[self.family]

    @property
    def levels(self) -> dict[str, list[str]]:
        """The effects of the eye, and of the patient when nested."""
        shared = {"patient": self.design.shared_effects} if self.nested else {}
        return {"eye": self.design.effects, **shared}

    @property
    def bounds(self) -> tuple[float, float]:
        return (
            -np.inf if self.floor is None else self.floor,
            np.inf if self.ceiling is None else self.ceiling,
        )

    def censored(self, outcome: Floats) -> Floats:
        """1 at the floor, -1 at the ceiling, and otherwise 0."""
        return 1.0 * (outcome <= self.bounds[0]) - (outcome >= self.bounds[1])

    def factors(self, parameters: Mapping[str, Any]) -> list[Floats]:
        """Each level's `covariance_factor`, with zeros for the effects that it lacks."""
        found = []
        for level, effects in self.levels.items():
            factor = covariance_factor(
                parameters, level, effects, self.skewed_level and level == "eye"
            )
            lacking = (0, len(self.design.effects) - len(effects))
            found.append(np.pad(factor, [*[(0, 0)] * (factor.ndim - 2), lacking, lacking]))
        return found

    @property
    def parameters(self) -> list[str]:
        design, family = self.design, self.distribution
        names = [*(term.name for term in design.eye_terms), *design.fixed_names]
        names += [BASELINE] * design.baseline
        for level, effects in self.levels.items():
            names += scale_names(level, effects) + correlation_names(level, effects)
        optional = {
            "same_day_share": self.same_day,
            "tail_df": family.heavy_tailed,
            "noise_df": self.varying,
            "shape": family.skew,
        }
        return [*names, "noise_scale", *(name for name, present in optional.items() if present)]


def scale_names(level: str, effects: Sequence[str]) -> list[str]:
    return [f"{level}_{effect.removeprefix('slope_')}_scale" for effect in effects]


def correlation_names(level: str, effects: Sequence[str]) -> list[str]:
    """Row by row of the correlation matrix. Each is partial, given the effects before the pair."""
    pairs = [(later, earlier) for i, later in enumerate(effects) for earlier in effects[:i]]
    more = [f"{level}_correlation[{earlier},{later}]" for later, earlier in pairs[1:]]
    return [f"{level}_correlation", *more]


def slope_per_level(parameters: Mapping[str, Any], levels: Iterable[str]) -> Any:
    """The regression of the eyes' true slopes on their true levels, at equal covariates."""
    columns = [covariance_factor(parameters, level, Design().effects)[..., 0] for level in levels]
    return sum(c[..., 0] * c[..., 1] for c in columns) / sum(c[..., 0] ** 2 for c in columns)


def covariance_factor(
    parameters: Mapping[str, Any], level: str, effects: Sequence[str], slope_first: bool = False
) -> Floats:
    """L, with L L' the covariance of a level's effects, in the last two axes.

    L is lower triangular, so that the second variable enters the slope and not the level. With
    `slope_first`, for two effects, it is upper triangular instead.
    """
    scales = np.broadcast_arrays(*(parameters[name] for name in scale_names(level, effects)))
    if slope_first:
        scales = scales[::-1]
    partials = (parameters[name] for name in correlation_names(level, effects))
    factor = np.zeros((*scales[0].shape, len(scales), len(scales)))
    for i, left in enumerate(scales):
        for j, partial in zip(range(i), partials, strict=False):
            factor[..., i, j], left = left * partial, left * np.sqrt(np.maximum(1 - partial**2, 0))
        factor[..., i, i] = left
    return factor[..., ::-1, ::-1] if slope_first else factor
