"""stan/growth.stan for one cohort: its data, its starting point, and its parameters' meaning.

A point holds every parameter, estimated or not, at the positions that are named below.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stanprog.analyses.growth.paper.population import LEVELS, Parameters
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.engine.build import STAN
from stanprog.engine.target import Parameter, Target
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares

LAMBDA, LEVEL, RATE, LOG_NOISE, ANGLE = range(5)
EYE, PATIENT, EFFECTS = slice(5, 8), slice(8, 11), slice(11, None)
# The diagonals of the two Cholesky factors.
SCALES = [5, 7, 8, 10]
# Years. About the ratio of a covariate's standard errors on level and on rate.
SPAN = 20.0
_PER_YEAR = ("rate", "effects", "slope_with_level")


class EyeLines(NamedTuple):
    """Each eye's least-squares line. `spread` is the root of Sxx, and `rise` it times the slope."""

    mean_time: Floats
    mean: Floats
    spread: Floats
    rise: Floats
    rss: Floats


@dataclasses.dataclass(frozen=True)
class _CohortTarget(Target):
    """Writing a cohort as JSON costs more than most runs of Stan, so its targets share the text."""

    cohort: Target

    @functools.cached_property
    def data_json(self) -> str:
        own = {name: value for name, value in self.data.items() if name not in self.cohort.data}
        return f"{self.cohort.data_json[:-1]}, {Target(self.program, own, ()).data_json[1:]}"


@dataclasses.dataclass(frozen=True)
class Program:
    """The cohort's outcome is the area. `power` fixes λ."""

    cohort: Cohort
    columns: Sequence[str] = ()
    random_slope: bool = False
    power: float | None = None
    # The optima found so far, shared with every program made from this one.
    optima: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def without_covariates(self) -> Program:
        return dataclasses.replace(self.with_design(self.cohort.eye_design[:, :0]), columns=())

    def with_design(self, design: Floats) -> Program:
        return dataclasses.replace(self, cohort=dataclasses.replace(self.cohort, eye_design=design))

    @functools.cached_property
    def log_unit(self) -> float:
        """Stan sees areas divided by their geometric mean, whose logarithm this is."""
        return float(np.log(self.cohort.outcome).mean())

    @property
    def log_jacobian(self) -> float:
        """Add it to Stan's log-likelihood for that of the areas in their own units."""
        return -len(self.cohort.outcome) * self.log_unit

    @functools.cached_property
    def free(self) -> Flags:
        """Which elements of a point are estimated."""
        free = np.ones(EFFECTS.start + len(self.columns), bool)
        free[LAMBDA], free[ANGLE] = self.power is None, bool(self.columns)
        free[EYE] = [True, self.random_slope, self.random_slope]
        free[PATIENT] = free[EYE] & (self.cohort.fellow >= 0).any()
        return free

    @property
    def parameter_count(self) -> int:
        """For AIC. As in the paper, λ is not counted."""
        return int(self.free[1:].sum())

    @functools.cached_property
    def data(self) -> dict[str, Any]:
        cohort, index = self.cohort, np.arange(self.cohort.eyes)
        first = cohort.fellow > index
        order = np.concatenate([index[first], cohort.fellow[first], index[cohort.fellow < 0]])
        by_eye = np.argsort(np.argsort(order)[cohort.eye], kind="stable")
        return {
            "eyes": cohort.eyes,
            "pairs": int(first.sum()),
            "visits": cohort.visits[order],
            "all_visits": len(by_eye),
            "log_area": (np.log(cohort.outcome) - self.log_unit)[by_eye].round(12),
            "years": cohort.years[by_eye],
            "columns": len(self.columns),
            "covariates": self.standard_design[order].round(12),
            "span": SPAN,
            "random_slope": int(self.random_slope),
            "estimate_lambda": int(self.power is None),
            "fixed_lambda": self.power or 0.0,
        }

    @functools.cached_property
    def _time_sd(self) -> float:
        """Within an eye."""
        return float(np.sqrt(least_squares(self.cohort).sxx.sum() / len(self.cohort.years)))

    @property
    def patients(self) -> int:
        return self.data["eyes"] - self.data["pairs"]

    @property
    def _design_sd(self) -> Floats:
        sd = self.cohort.eye_design.std(axis=0)
        return np.where(sd > 0, sd, 1)

    @functools.cached_property
    def standard_design(self) -> Floats:
        design = self.cohort.eye_design
        return (design - design.mean(axis=0)) / self._design_sd

    @functools.cached_property
    def _places(self) -> dict[str, Ints]:
        """Where each of Stan's parameters lies in a point, in the program's order."""
        index = np.arange(len(self.free))
        level_scale, slope_with_level, slope_scale = np.transpose([index[EYE], index[PATIENT]])
        places = {
            "lambda": index[[LAMBDA]],
            "level": index[LEVEL],
            "rate": index[RATE],
            "log_noise": index[LOG_NOISE],
            "angle": index[[ANGLE]],
            "effects": index[EFFECTS],
            "level_scale": level_scale,
            "slope_with_level": slope_with_level,
            "slope_scale": slope_scale,
        }
        return {name: at[self.free[at]] if at.ndim else at for name, at in places.items()}

    @functools.cached_property
    def order(self) -> Ints:
        """`point[order]` is what Stan takes."""
        return np.hstack(list(self._places.values()))

    def points(self, stan: Floats) -> Floats:
        """Undo `order`, with any leading axes."""
        points = np.zeros((*stan.shape[:-1], len(self.free)))
        points[..., LAMBDA], points[..., self.order] = self.power or 0, stan
        return points

    def target(
        self,
        start: Floats,
        *,
        least_scale: float = -np.inf,
        weights: Floats | None = None,
        working: Floats | None = None,
    ) -> Target:
        """`weights` and `working` have a row for each refit."""
        refits = max((len(rows) for rows in (weights, working) if rows is not None), default=1)
        rate_step = float(f"{np.exp(np.clip(start[LOG_NOISE], -20, 5)) / self._time_sd:.3g}")
        parameters = [
            Parameter(
                name,
                start[at],
                least_scale if name.endswith("_scale") else -np.inf,
                multiplier=rate_step if name in _PER_YEAR else 1.0,
            )
            for name, at in self._places.items()
        ]
        parameters.append(Parameter("refit_number", np.ones(int(refits > 1))))
        asked: dict[str, Any] = {
            "least_scale": least_scale,
            "rate_step": rate_step,
            "refits": refits,
            "resampled": int(weights is not None),
            "weights": [] if weights is None else weights,
            "iterated": int(working is not None),
            "working": [] if working is None else working,
        }
        return _CohortTarget(self._bare.program, self.data | asked, tuple(parameters), self._bare)

    @functools.cached_property
    def _bare(self) -> Target:
        return Target(STAN / "growth.stan", self.data, ())

    def lines_at(self, power: float) -> EyeLines:
        cohort = self.cohort
        scaled = boxcox.transform(cohort.outcome / np.exp(self.log_unit), power)
        lines = least_squares(dataclasses.replace(cohort, outcome=scaled))
        means = (cohort.total(values) / cohort.visits for values in (cohort.years, scaled))
        spread = np.sqrt(lines.sxx)
        return EyeLines(
            next(means), next(means), spread, np.nan_to_num(lines.slope) * spread, lines.rss
        )

    def guess(self) -> Floats:
        """A rough point at which covariates have no effect."""
        power = 0.5 if self.power is None else self.power
        mean_time, mean, spread, rise, rss = self.lines_at(power)
        rate = spread @ rise / (spread @ spread)
        levels = mean - rate * mean_time
        left = rss.sum() + ((rise - rate * spread) ** 2).sum()
        noise = np.sqrt(left / max(len(self.cohort.years) - len(levels) - 1, 1)) + 1e-4
        scale, point = levels.std() + noise, np.zeros(len(self.free))
        point[: EYE.start] = power, levels.mean(), rate, np.log(noise), 0.5
        point[EYE] = point[PATIENT] = 0.7 * scale, 0, 0.4 * noise / np.sqrt((spread**2).mean())
        point[1:] *= self.free[1:]
        return point

    def relative_rates(self, point: Floats) -> Floats:
        """Each eye's rate, as the covariates give it, over the mean rate."""
        return 1 + self.standard_design @ point[EFFECTS] * np.cos(point[ANGLE]) / (point[RATE] or 1)

    def report(self, points: Floats, about: Floats | None = None) -> dict[str, Floats]:
        """Points, with any leading axes, under their public names and on the area's own scale.

        The paper's c and mean disease age appear only through the intercepts that they imply.
        Give `about` for draws from a normal approximation at that point (see `_polar`).
        """
        power = points[..., LAMBDA]
        unit = np.exp(power * self.log_unit)
        effects = unit[..., None] * _polar(points, about) / self._design_sd
        level = unit * points[..., LEVEL] + boxcox.transform(np.exp(self.log_unit), power)
        named = {"lambda": power}
        for name, typical, each in (
            ("rate", unit * points[..., RATE], effects.real),
            ("intercept", level, SPAN * effects.imag),
        ):
            named[name] = typical - each @ self.cohort.eye_design.mean(axis=0)
            named |= {f"{name}:{column}": each[..., i] for i, column in enumerate(self.columns)}
        for name, part in zip(LEVELS, (EYE, PATIENT), strict=True):
            height, shared, alone = np.moveaxis(points[..., part], -1, 0)
            if self.free[part][0]:
                named[f"{name}_intercept_scale"] = unit * np.abs(height)
            if self.free[part][1]:
                slope = np.maximum(np.hypot(shared, alone), 1e-300)
                named[f"{name}_slope_scale"] = unit * slope
                named[f"{name}_correlation"] = np.sign(height) * shared / slope
        named["noise_scale"] = unit * np.exp(points[..., LOG_NOISE])
        return named | ({"mean_rate": unit * points[..., RATE]} if self.columns else {})

    def population(self, points: Floats, about: Floats | None = None) -> Parameters:
        return Parameters.of(self.report(points, about), self.columns)


def _polar(points: Floats, about: Floats | None) -> Floats:
    """The covariates' effects on rate (the real part) and on level (the imaginary part).

    The likelihood is near normal in these and not in the angle, so an approximation
    follows the tangent at its centre.
    """
    about = points if about is None else about
    turn = 1j * (points - about)[..., ANGLE, None] * about[..., EFFECTS]
    return (points[..., EFFECTS] + turn) * np.exp(1j * about[..., ANGLE, None])
