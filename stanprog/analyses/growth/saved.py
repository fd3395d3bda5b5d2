"""A saved growth model, as `predict` and `power` use it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanprog.analyses.growth.lesions import measurable
from stanprog.analyses.growth.model import terms_of
from stanprog.analyses.growth.score import score
from stanprog.analyses.growth.trial import simulate_trial
from stanprog.core.arrays import Floats
from stanprog.core.bundle import require_version
from stanprog.core.errors import InputError
from stanprog.mixed.request import Request, Scored
from stanprog.mixed.trial import Trial


class GrowthModel:
    kind, direction, visit_covariates = "growth", -1, ()
    started = None
    usable = staticmethod(measurable)

    def __init__(self, stored: Mapping[str, Any], name: str) -> None:
        require_version(stored.get("format_version"), 1, name)
        self._stored, self.covariates = dict(stored), terms_of(stored)
        self.columns, self.rules, self.unit = (
            stored["columns"],
            stored.get("rules", {}),
            stored.get("unit", ""),
        )
        self.from_zero, self.converged = (
            stored.get("from_zero", True),
            stored.get("converged", True),
        )
        self.simulated = stored.get("simulated", False)

    def stored(self) -> dict[str, Any]:
        return self._stored

    def score(self, request: Request) -> Scored:
        return Scored(*score(self._stored, request), [])

    def simulate_trial(self, rng: np.random.Generator, trial: Trial) -> Floats:
        if trial.limits:
            raise InputError(
                "--valid-range is for rates models; areas just stay above 0. Remove it."
            )
        return simulate_trial(self._stored, rng, *trial[:5])
