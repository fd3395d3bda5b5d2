"""model.json: the population model, with no identifier, date or row of any patient."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.bundle import plain, require_version
from stanprog.mixed.calibration import Calibration
from stanprog.mixed.design import Design
from stanprog.mixed.eyes import Judgement
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.options import TrajectoryOptions
from stanprog.mixed.request import Request, Scored
from stanprog.mixed.score import score_eyes
from stanprog.mixed.trajectory import Trajectory
from stanprog.mixed.trial import TrialEyes, eyes_of
from stanprog.mixed.variant import Variant
from stanprog.visits.covariates import Term
from stanprog.visits.table import Visits

FORMAT_VERSION = 2


@dataclasses.dataclass(frozen=True)
class RatesModel:
    """`columns` and `rules` are the options that new data are read with.

    `case_mix` is the mean and covariance of what the covariates add to level and slope.
    `true_rates` describes the fitted eyes for `power`; format version 1 lacks it.
    `limits` is the measure's range. `from_zero` says that the fitted eyes' times began at 0.
    """

    variant: Variant
    estimates: Mapping[str, float]
    draws: Mapping[str, Floats]
    calibration: Calibration
    judgement: Judgement
    covariates: Sequence[Term]
    visit_covariates: Sequence[Term]
    case_mix: Mapping[str, Any]
    true_rates: Mapping[str, float] | None
    columns: Mapping[str, Any]
    rules: Mapping[str, Any]
    unit: str
    limits: Sequence[float]
    from_zero: bool
    converged: bool
    simulated: bool
    trajectory: Trajectory = dataclasses.field(default_factory=Trajectory)

    kind = "rates"
    started = None

    @property
    def population(self) -> Population:
        return Population(self.variant, self.draws)

    @property
    def direction(self) -> int:
        return self.variant.direction

    def usable(self, visits: Visits, outcome: str) -> Visits:
        return visits

    def score(self, request: Request) -> Scored:
        return score_eyes(self, request)

    def trial_eyes(self) -> TrialEyes:
        return eyes_of(self)

    def stored(self) -> dict[str, Any]:
        stamp = {"format_version": FORMAT_VERSION, "kind": self.kind}
        return plain(stamp | dataclasses.asdict(self))


def read_model(stored: Mapping[str, Any], name: str = "The model") -> RatesModel:
    require_version(stored.get("format_version"), FORMAT_VERSION, name)
    if stored["format_version"] == 1:
        stored = _from_version_1(stored)
    parts = {field.name: stored[field.name] for field in dataclasses.fields(RatesModel)}
    variant = Variant(**stored["variant"] | {"design": Design(**stored["variant"]["design"])})
    parts |= {
        "variant": variant,
        "draws": {n: np.array(stored["draws"][n], float) for n in variant.parameters},
        "calibration": Calibration(**stored["calibration"]),
        "judgement": Judgement(**stored["judgement"]),
        "trajectory": Trajectory(**stored["trajectory"]),
    }
    for part in ("covariates", "visit_covariates"):
        parts[part] = [Term(**term) for term in stored[part]]
    return RatesModel(**parts)


def _from_version_1(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Its skewed variable also entered the level, and its calibration left the trend alone."""
    variant, calibration = dict(stored["variant"]), dict(stored["calibration"])
    variant["design"] = {name: variant.pop(name) for name in ("eye_columns", "visit_columns")}
    variant["skewed_level"] = variant["family"] in ("loggamma", "sech")
    calibration["own_slope"], calibration["last_residual"] = calibration.pop("carry")
    calibration |= {"persistence": 0.0, "of_trend": False}
    return {
        **stored,
        "variant": variant,
        "calibration": calibration,
        "true_rates": None,
        "trajectory": {},
    }


def case_mix(population: Population, eye_design: Floats) -> dict[str, Floats]:
    middle = population.middle()
    added = (middle.expected(eye_design) - middle.expected(0 * eye_design))[:2, 0]
    return {"mean": added.mean(axis=1), "covariance": np.cov(added)}


def forecast_limits(outcome: Floats, options: TrajectoryOptions) -> Sequence[float]:
    """The measure's range, from the options where they give it. A transformed one starts at 0."""
    low, high = options.valid_range or measured_range(outcome)
    low = 0 if options.transform and not options.valid_range else low
    return (
        low if options.floor is None else options.floor,
        high if options.ceiling is None else options.ceiling,
    )


def measured_range(outcome: Floats) -> tuple[float, float]:
    """The values seen, rounded outwards so that the limits are no patient's."""
    step = 10.0 ** np.floor(np.log10(np.ptp(outcome) / 2))
    return float(np.floor(outcome.min() / step) * step), float(np.ceil(outcome.max() / step) * step)
