"""Simulated cohorts with known truth, for every analysis."""

import pandas as pd

from stanprog.commands import SIMULATORS, resolve
from stanprog.errors import InputError
from stanprog.options import DEFAULT_SEED, MAX_SIMULATED_EYES


def simulate(kind: str, eyes: int = 500, seed: int = DEFAULT_SEED) -> pd.DataFrame:
    """One row per visit. The `true_*` columns hold the truth; `simulated` labels every row."""
    if kind not in SIMULATORS:
        raise InputError(f"There is no simulated '{kind}'. Choose from {', '.join(SIMULATORS)}.")
    if not 1 <= eyes <= MAX_SIMULATED_EYES:
        raise InputError(f"--eyes must be from 1 to {MAX_SIMULATED_EYES:,}, not {eyes:,}.")
    if seed < 0:
        raise InputError(f"--seed must be at least 0, not {seed}.")
    return resolve(SIMULATORS[kind])(eyes, seed)
