"""What the samplers share: their checked result, and steps that an interrupted fit resumes from."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.engine import diagnostics
from stanprog.engine.cache import cached
from stanprog.engine.target import Target


@dataclasses.dataclass(frozen=True)
class Posterior:
    """`draws` are the reported parameters, each (chain, draw); `table` summarises them."""

    draws: dict[str, Floats]
    table: pd.DataFrame
    method: str
    problems: list[str]
    checks: dict[str, Any]

    @classmethod
    def checked(
        cls, draws: dict[str, Floats], method: str, min_ess: int, **checks: Any
    ) -> Posterior:
        table, (chains, length) = diagnostics.summarise(draws), next(iter(draws.values())).shape
        checks = {"chains": chains, "draws_per_chain": length, **checks}
        return cls(draws, table, method, diagnostics.problems(table, min_ess), checks)


def resumable(target: Target, ingredients: list[Any], compute: Callable[[], Bundle]) -> Bundle:
    return cached("step", [target.ingredients(), ingredients], compute)[0]
