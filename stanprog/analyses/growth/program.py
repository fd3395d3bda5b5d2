"""stan/growth.stan for one cohort: its data, its starting point, and its parameters' meaning.

A point is the program's parameter vector, whose positions are named below.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from stanprog.analyses.growth.population import LEVELS, Population
from stanprog.core.arrays import Flags, Floats
from stanprog.engine.build import STAN
from stanprog.engine.target import Parameter, Target
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort, Reduced

LAMBDA, LEVEL, RATE, LOG_NOISE, ANGLE = range(5)
EYE, PATIENT, EFFECTS = slice(5, 8), slice(8, 11), slice(11, None)
# The diagonals of the two Cholesky factors.
SCALES = [5, 7, 8, 10]
# Years. About the ratio of a covariate's standard errors on level and on rate.
SPAN = 20.0
# The source that a cached fit derives from.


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
    # The peaks found so far, shared with every program made from this one.
    peaks: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)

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
        first, reduced = cohort.fellow > index, cohort.reduced
        order = np.concatenate([index[first], cohort.fellow[first], index[cohort.fellow < 0]])
        by_eye = np.argsort(np.argsort(order)[cohort.eye], kind="stable")
        root_n, weighted_time, spread = reduced.design[cohort.eye].T
        contrast = (cohort.years - weighted_time / root_n) / np.where(spread > 0, spread, 1)
        return {
            "eyes": cohort.eyes,
            "pairs": int(first.sum()),
            "visits": reduced.visits[order],
            "design": reduced.design[order],
            "all_visits": len(by_eye),
            "log_area": (np.log(cohort.outcome) - self.log_unit)[by_eye].round(12),
            "contrast": contrast[by_eye].round(12),
            "columns": len(self.columns),
            "covariates": self.standard_design[order].T.round(12),
            "span": SPAN,
            "random_slope": int(self.random_slope),
        }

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

    def target(
        self,
        origin: Floats,
        basis: Floats,
        *,
        weights: Floats | None = None,
        working: Floats | None = None,
        moves: Parameter | None = None,
        singly: bool = False,
    ) -> Target:
        """`origin`, `weights` and `working` have a row for each of the fits."""
        size = basis.shape[1] * (1 if singly else len(origin))
        moves = moves or Parameter("moves", np.zeros(size))
        layout = {
            "fits": len(origin),
            "free": basis.shape[1],
            "origin": origin,
            "basis": basis,
            "singly": int(singly),
            "floors": np.broadcast_to(moves.lower, size),
            "resampled": int(weights is not None),
            "weights": [] if weights is None else weights,
            "iterated": int(working is not None),
            "working": [] if working is None else working,
        }
        number = Parameter("number", np.zeros(int(singly)))
        return _CohortTarget(self._bare.program, self.data | layout, (moves, number), self._bare)

    @functools.cached_property
    def _bare(self) -> Target:
        return Target(STAN / "growth.stan", self.data, ())

    def reduced_at(self, power: float) -> Reduced:
        scaled = boxcox.transform(self.cohort.outcome / np.exp(self.log_unit), power)
        return dataclasses.replace(self.cohort, outcome=scaled).reduced

    def guess(self) -> tuple[Floats, Floats]:
        """A rough point at which covariates have no effect, and its `steps`."""
        power = 0.5 if self.power is None else self.power
        reduced = self.reduced_at(power)
        root_n, weighted_time, spread = reduced.design.T
        height, rise = reduced.projected[:, :, 0].T
        rate = spread @ rise / (spread @ spread)
        levels = (height - rate * weighted_time) / root_n
        left = reduced.squares.sum() + ((rise - rate * spread) ** 2).sum()
        noise = np.sqrt(left / max(reduced.visits.sum() - len(levels) - 1, 1)) + 1e-4
        scale, point = levels.std() + noise, np.zeros(len(self.free))
        point[: EYE.start] = power, levels.mean(), rate, np.log(noise), 0.5
        point[EYE] = point[PATIENT] = 0.7 * scale, 0, 0.4 * noise / np.sqrt((spread**2).mean())
        point[1:] *= self.free[1:]
        return point, self.steps(point)

    def pace(self, point: Floats) -> Floats:
        """Each eye's rate, as the covariates give it, over the mean rate."""
        return 1 + self.standard_design @ point[EFFECTS] * np.cos(point[ANGLE]) / (point[RATE] or 1)

    def steps(self, point: Floats) -> Floats:
        """A column for each free element: about five of its standard errors near `point`."""
        cohort, noise, error = self.cohort, np.exp(point[LOG_NOISE]), np.zeros(len(point))
        pace = np.sqrt(np.mean(self.pace(point) ** 2))
        scale = max(pace * np.hypot(point[EYE][0], point[PATIENT][0]), noise)
        level_error = scale / np.sqrt(cohort.eyes)
        rate_error = noise / np.linalg.norm(cohort.reduced.design[:, 2])
        error[[LAMBDA, LOG_NOISE]] = np.array([0.4, 0.7]) / np.sqrt(len(cohort.outcome))
        error[[LEVEL, RATE, ANGLE]] = level_error, rate_error, 2 / np.sqrt(cohort.eyes)
        error[EYE] = error[PATIENT] = np.array([level_error, 2 * rate_error, 2 * rate_error]) / pace
        error[EFFECTS] = rate_error
        return np.diag(5 * error)[:, self.free]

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

    def population(self, points: Floats, about: Floats | None = None) -> Population:
        return Population.of(self.report(points, about), self.columns)


def _polar(points: Floats, about: Floats | None) -> Floats:
    """The covariates' effects on rate (the real part) and on level (the imaginary part).

    The likelihood is near normal in these and not in the angle, so an approximation
    follows the tangent at its centre.
    """
    about = points if about is None else about
    turn = 1j * (points - about)[..., ANGLE, None] * about[..., EFFECTS]
    return (points[..., EFFECTS] + turn) * np.exp(1j * about[..., ANGLE, None])
