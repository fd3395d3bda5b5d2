"""How often the screen for implausible data cries wolf, and how often it finds a planted error.

Usage: python scripts/validate_screen.py FOLDER_OF_REAL_COHORTS [COHORTS_PER_ROW]

The pass marks are that at most 1% of the clean simulated cohorts lose a row, and that no sudden
loss which a later visit confirms is left out. The other figures describe.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import stanprog
from stanprog.core.errors import InputError
from stanprog.visits.options import CohortOptions
from stanprog.visits.reading import read_visits

KINDS = {"rnfl": "rnfl", "field": "md", "atrophy": "area", "paired": "ms"}
REAL = {
    "uwhvf_visits": {"outcome": "mtd"},
    "moorfields_dme": {"outcome": "va", "time": "days", "time_unit": "days"},
    "moorfields_amd": {"outcome": "crt", "time": "days", "time_unit": "days"},
}
NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "Student, 3 df": lambda rng, n: rng.standard_t(3, n),
    "Student, 2 df": lambda rng, n: rng.standard_t(2, n),
    "5% at five times the SD": lambda rng, n: (
        rng.normal(size=n) * rng.choice([1, 5], n, p=[0.95, 0.05])
    ),
}
ERRORS = {
    "ten times": ("outcome", lambda value: 10 * value),
    "a tenth": ("outcome", lambda value: value / 10),
    "999": ("outcome", lambda value: 999),
    "ten years late": ("years", lambda value: value + 10),
    "ninety years early": ("years", lambda value: value - 90),
}


def named(table: pd.DataFrame, **options: str) -> set[int]:
    """The positions of the rows that the screen leaves out: all of them, if it refuses."""
    try:
        visits = read_visits(table, CohortOptions.given(options), [options["outcome"]])
        if "age" in table:
            visits.values("age")
    except InputError:
        return set(range(len(table)))
    return set(np.flatnonzero(visits.rows["reason"].str.startswith("implausible")))


def lines(rng: np.random.Generator, noise: str) -> pd.DataFrame:
    """Thicknesses of 20 to 500 eyes, at irregular visits."""
    eyes = int(rng.choice([20, 100, 500]))
    eye = np.repeat(np.arange(eyes), rng.integers(2, 13, eyes))
    years = pd.Series(rng.gamma(2, 0.3, len(eye))).groupby(eye).cumsum().to_numpy()
    level, slope = rng.normal(85, 12, eyes), -rng.exponential(0.6, eyes)
    y = level[eye] + slope[eye] * years + 2 * NOISES[noise](rng, len(eye))
    return pd.DataFrame({"patient": eye, "years": years, "y": y.round(1)})


def simulated(rng: np.random.Generator, kind: str) -> pd.DataFrame:
    return stanprog.simulate(kind, int(rng.choice([20, 100, 500])), int(rng.integers(2**31)))


def loses_a_step(rng: np.random.Generator, kind: str) -> bool:
    """One eye loses 20 to 30 dB, or 30% to 70% of its thickness, before its last visit but one."""
    table, outcome = simulated(rng, kind), KINDS[kind]
    eyes = [rows for rows in table.groupby(["patient", "eye"]).indices.values() if len(rows) > 2]
    rows = eyes[rng.integers(len(eyes))]
    after = rows[rng.integers(1, len(rows) - 1) :]
    loss = (
        rng.uniform(20, 30) if kind == "field" else rng.uniform(0.3, 0.7) * table[outcome][rows[0]]
    )
    table.loc[after, outcome] -= loss
    return bool(named(table, outcome=outcome) & set(rows))


def finds(rng: np.random.Generator, kind: str, error: str) -> bool:
    table, (column, spoil) = simulated(rng, kind), ERRORS[error]
    row, column = int(rng.integers(len(table))), KINDS[kind] if column == "outcome" else column
    table.loc[row, column] = spoil(table.loc[row, column])
    return row in named(table, outcome=KINDS[kind])


def main(folder: Path, cohorts: int) -> None:
    rng, each = np.random.default_rng(3), range(cohorts)
    print(f"Of {cohorts} clean cohorts, those that lose a row")
    for kind, outcome in KINDS.items():
        print(
            f"  simulate {kind}:",
            sum(bool(named(simulated(rng, kind), outcome=outcome)) for _ in each),
        )
    for noise in NOISES:
        print(f"  {noise}:", sum(bool(named(lines(rng, noise), outcome="y")) for _ in each))
    print(f"Of {cohorts} confirmed sudden losses, those that lose a row")
    for kind in ("rnfl", "field"):
        print(f"  {kind}:", sum(loses_a_step(rng, kind) for _ in each))
    print(f"Real cohorts: rows lost by the whole, and by {cohorts} samples of 50 patients")
    for name, options in REAL.items():
        table = pd.read_csv(folder / f"{name}.csv")
        samples = (rng.choice(table["patient"].unique(), 50, replace=False) for _ in each)
        lost = [len(named(table[table["patient"].isin(some)], **options)) for some in samples]
        print(f"  {name}: {len(named(table, **options))};", [count for count in lost if count])
    print(f"Of {cohorts // 4} planted errors, those left out")
    for kind in ("rnfl", "field", "atrophy"):
        found = {
            error: sum(finds(rng, kind, error) for _ in each[: cohorts // 4]) for error in ERRORS
        }
        print(f"  {kind}:", found)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 200)
