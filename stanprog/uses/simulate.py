"""Simulated cohorts with known truth, for every analysis."""

from numbers import Integral
from typing import Any

import pandas as pd

from stanprog.core.commands import SIMULATORS, simulator
from stanprog.core.errors import InputError
from stanprog.core.options import DEFAULT_SEED, MAX_SIMULATED_EYES


def simulate(kind: str, eyes: int = 500, seed: int = DEFAULT_SEED) -> pd.DataFrame:
    """One row per visit. The `true_*` columns hold the truth; `simulated` labels every row."""
    check_simulation({"kind": kind, "eyes": eyes, "seed": seed})
    return simulator(kind)(eyes, seed)


def check_simulation(settings: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `simulate`, as a study file gives them."""
    if str(kind := settings.get("kind")) not in SIMULATORS:
        raise InputError(f"There is no simulated '{kind}'. Choose from {', '.join(SIMULATORS)}.")
    for name in settings.keys() - {"kind", "eyes", "seed"}:
        raise InputError(f"A simulation takes kind, eyes and seed, not '{name}'.")
    for name, low, high in (("eyes", 1, MAX_SIMULATED_EYES), ("seed", 0, 2**63)):
        value = settings.get(name, low)
        if not (isinstance(value, Integral) and low <= int(value) <= high):
            raise InputError(
                f"--{name} must be a whole number from {low} to {high:,}, not {value}."
            )
    return settings
