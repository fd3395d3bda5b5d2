"""A Stan program with its data: a density that can be maximised, evaluated and sampled.

A program takes `int use_prior` as data. Its generated quantities give
`log_density`: the log-likelihood with all its constants, plus the log prior when
`use_prior` is 1, without any Jacobian.
"""

import dataclasses
import functools
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from scipy import special

from stanprog.core.arrays import Flags, Floats
from stanprog.engine.build import expanded_source
from stanprog.engine.cache import fingerprint
from stanprog.engine.toolchain import locate

# From a program's parameters to named scalars in the user's units, keeping any leading axes.
Report = Callable[[dict[str, Floats]], dict[str, Floats]]


@dataclasses.dataclass(frozen=True)
class Parameter:
    """One declaration of the `parameters` block: a number, or a vector that may be empty.

    The bounds and the multiplier repeat the declaration's; an upper bound needs a lower one. Set
    `skewed` when the posterior trails away from the lower bound, as a gamma density does,
    and `linear` for regression coefficients, whose posterior is normal given the rest. Those
    of one covariate, at most three and side by side, may share a `group` number above 0.
    """

    name: str
    start: Any
    lower: float = -math.inf
    upper: float = math.inf
    skewed: bool = False
    linear: bool = False
    multiplier: float = 1.0
    group: Any = 0


@dataclasses.dataclass(frozen=True)
class Target:
    """`parameters` are in the program's order. A point is their values end to end.

    `orthogonal` maps the named parameters that are not linear to columns in which the
    log-likelihood is nearly quadratic. It affects only the speed of sampling.
    """

    program: Path
    data: Mapping[str, Any]
    parameters: tuple[Parameter, ...]
    _: dataclasses.KW_ONLY
    orthogonal: Callable[[dict[str, Floats]], Floats] | None = None

    def ingredients(self) -> list[Any]:
        """What a cache key needs to know of this density."""
        return [self._digest, self.parameters]

    @functools.cached_property
    def _digest(self) -> str:
        return fingerprint([expanded_source(self.program), locate().version, self.data])

    @functools.cached_property
    def data_json(self) -> str:
        return orjson.dumps(
            {name: _for_json(value) for name, value in self.data.items()},
            option=orjson.OPT_SERIALIZE_NUMPY,
        ).decode()

    @functools.cached_property
    def columns(self) -> list[str]:
        """The names in Stan's CSV files."""
        return [
            f"{p.name}.{i + 1}" if np.ndim(p.start) else p.name
            for p in self.parameters
            for i in range(np.size(p.start))
        ]

    @functools.cached_property
    def _attributes(self) -> dict[str, Floats]:
        return {
            name: np.concatenate(
                [np.full(np.size(p.start), vars(p)[name]) for p in self.parameters]
            )
            for name in ("start", "lower", "upper", "skewed", "linear", "multiplier", "group")
        }

    def each(self, attribute: str) -> Floats:
        """A parameter attribute, repeated for every element of a point."""
        return self._attributes[attribute].copy()

    @property
    def linear(self) -> Flags:
        return self.each("linear").astype(bool)

    @functools.cached_property
    def nonlinear(self) -> "Target":
        """The parameters that are not linear, without the data."""
        others = tuple(p for p in self.parameters if not p.linear)
        return Target(self.program, {}, others, orthogonal=self.orthogonal)

    def coordinates(self, points: Floats) -> Floats:
        return self.orthogonal(self.named(points)) if self.orthogonal else points

    def named(self, points: Floats) -> dict[str, Floats]:
        """Split the last axis into the program's parameters."""
        ends = np.cumsum([np.size(p.start) for p in self.parameters])
        parts = np.split(points, ends[:-1], axis=-1)
        return {
            p.name: part if np.ndim(p.start) else part[..., 0]
            for p, part in zip(self.parameters, parts, strict=True)
        }

    def unconstrain(self, points: Floats) -> Floats:
        """Stan's own map to the unbounded scale, from at least a hair inside the bounds."""
        lower, width, above, between = self._bounds()
        free = points / self.each("multiplier")
        free[..., above] = np.log(np.maximum(free - lower, 1e-12)[..., above])
        share = (free[..., between] - lower[between]) / width[between]
        free[..., between] = special.logit(np.clip(share, 1e-12, 1 - 1e-12))
        return free

    def constrain(self, free: Floats) -> tuple[Floats, Floats]:
        """The points, and each element's derivative with respect to its unbounded value."""
        lower, width, above, between = self._bounds()
        slope = np.ones_like(free) * self.each("multiplier")
        points = free * slope
        slope[..., above] = np.exp(free[..., above])
        points[..., above] = lower[above] + slope[..., above]
        share = special.expit(free[..., between])
        slope[..., between] = width[between] * share * (1 - share)
        points[..., between] = lower[between] + width[between] * share
        return points, slope

    def _bounds(self) -> tuple[Floats, Floats, Flags, Flags]:
        lower, upper = self.each("lower"), self.each("upper")
        between = np.isfinite(upper)
        return lower, upper - lower, np.isfinite(lower) & ~between, between


def _for_json(value: Any) -> Any:
    """Stan reads an infinity as the standard library writes it, where orjson writes null."""
    array = np.asarray(value, order="C")
    return array[()] if np.isfinite(array).all() else orjson.Fragment(json.dumps(array.tolist()))
