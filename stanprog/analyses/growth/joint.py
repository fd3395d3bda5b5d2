"""The default model's parameters and λ together, from a fit at the estimated λ.

The fit is on a working scale, √A·(1 + ((area / A)^λ − 1) / 2λ) for a usual area A. That is √area
at λ = 0.5, and at any λ it has the slope of √area at A. On it the posterior moves little and almost
linearly with λ. So a draw for another λ is a draw of the fit, moved as the posterior's mode moves.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.transformation import PowerEstimate
from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.engine.cache import cached
from stanprog.engine.fanout import spread
from stanprog.engine.mode import find_mode
from stanprog.mixed import boxcox
from stanprog.mixed.program import Program
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

Draws = Mapping[str, Any]
SHAPES = ("tail_df", "noise_df", "shape")


@dataclasses.dataclass(frozen=True)
class WorkingScale:
    """Multiplying by `unit` makes its slopes those of √area at another area than A."""

    area: float
    unit: float

    def per_box_cox(self, power: Any) -> Any:
        return self.unit * boxcox.to_root(self.area, power)

    def of(self, cohort: Cohort, power: float) -> Cohort:
        values = 1 + boxcox.transform(cohort.outcome / self.area, power) / 2
        return dataclasses.replace(cohort, outcome=self.unit * np.sqrt(self.area) * values)

    def to_box_cox(self, values: Any, power: Any) -> Any:
        above = values - self.unit * np.sqrt(self.area)
        return boxcox.transform(self.area, power) + above / self.per_box_cox(power)


def link(name: str) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """A parameter's map to an unbounded scale, and back."""
    if name in SHAPES or (
        name.endswith("_scale") and name.startswith(("eye_", "patient_", "noise_"))
    ):
        return np.log, np.exp
    if name == "same_day_share" or name.startswith(("eye_correlation", "patient_correlation")):
        return lambda r: np.arctanh(np.clip(r, -1 + 1e-9, 1 - 1e-9)), np.tanh
    return np.positive, np.positive


@dataclasses.dataclass(frozen=True)
class Joint:
    """`sensitivity` is how each parameter's unbounded value moves for a unit of λ."""

    variant: Variant
    scale: WorkingScale
    power: PowerEstimate
    sensitivity: Mapping[str, float]

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        variant: Variant,
        scale: WorkingScale,
        power: PowerEstimate,
        options: GrowthOptions,
    ) -> Joint:
        if not power.sd:
            return cls(variant, scale, power, {})

        def compute() -> Bundle:
            task = partial(_mode, cohort, variant, scale, options.priors())
            low, high = spread(task, power.limits)
            width = power.limits[1] - power.limits[0]
            moving = [name for name in variant.parameters if name not in SHAPES]
            return {n: float((link(n)[0](high[n]) - link(n)[0](low[n])) / width) for n in moving}

        key = [cohort, variant, scale, power, options.priors()]
        return cls(variant, scale, power, cached("growth-sensitivity", key, compute)[0])

    def moved(self, draws: Draws, power: Any) -> dict[str, Any]:
        """Draws of the fit, at other powers and still on the working scale."""
        moved = dict(draws)
        for name, sensitivity in self.sensitivity.items():
            unbounded, back = link(name)
            moved[name] = back(unbounded(draws[name]) + sensitivity * (power - self.power.estimate))
        return moved

    def on_box_cox(self, draws: Draws, power: Any) -> dict[str, Any]:
        """From the working scale to (area^λ − 1)/λ."""
        design, unit = self.variant.design, 1 / self.scale.per_box_cox(power)
        coefficients = {*(term.name for term in design.eye_terms), *design.fixed_names}
        scaled = {
            name: draws[name] * (unit if name in coefficients or name.endswith("_scale") else 1)
            for name in self.variant.parameters
        }
        return scaled | {"intercept": self.scale.to_box_cox(draws["intercept"], power)}


def _mode(
    cohort: Cohort, variant: Variant, scale: WorkingScale, priors: Mapping[str, float], power: float
) -> dict[str, Floats]:
    program = Program(scale.of(cohort, power), variant, priors)
    target = program.target()
    return program.report(target.named(find_mode(target, use_prior=True, tolerance=0.01).point))
