"""model.json: the population model, with no identifier, date or value of any patient."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.bundle import plain
from stanprog.mixed.eyes import Judgement
from stanprog.mixed.forecast import Calibration
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.variant import Variant
from stanprog.visits.covariates import Term

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class RatesModel:
    """`columns` and `rules` are the options that new data are read with.

    `case_mix` is the mean and covariance of what the covariates add to level and slope.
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
    columns: Mapping[str, Any]
    rules: Mapping[str, Any]
    unit: str
    limits: Sequence[float]
    from_zero: bool
    converged: bool
    simulated: bool

    @property
    def population(self) -> Population:
        return Population(self.variant, self.draws)

    def stored(self) -> dict[str, Any]:
        return plain(
            {"format_version": FORMAT_VERSION, "kind": "rates", **dataclasses.asdict(self)}
        )

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> RatesModel:
        parts = {field.name: stored[field.name] for field in dataclasses.fields(cls)}
        parts |= {
            "variant": Variant(**stored["variant"]),
            "draws": {name: np.array(draws, float) for name, draws in stored["draws"].items()},
            "calibration": Calibration(**stored["calibration"]),
            "judgement": Judgement(**stored["judgement"]),
        }
        for name in ("covariates", "visit_covariates"):
            parts[name] = [Term(**term) for term in stored[name]]
        return cls(**parts)


def case_mix(population: Population, eye_design: Floats) -> dict[str, Floats]:
    middle = population.middle()
    added = np.vstack(middle.expected(eye_design)) - np.vstack(middle.expected(0 * eye_design))
    return {"mean": added.mean(axis=1), "covariance": np.cov(added)}


def measured_range(outcome: Floats) -> tuple[float, float]:
    """The values seen, rounded outwards so that the limits are no patient's."""
    step = 10.0 ** np.floor(np.log10(np.ptp(outcome) / 2))
    return float(np.floor(outcome.min() / step) * step), float(np.ceil(outcome.max() / step) * step)
