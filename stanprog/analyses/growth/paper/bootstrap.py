"""Refits to samples of patients. A patient drawn twice counts twice, as two patients would."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth.paper import maximum
from stanprog.analyses.growth.paper.maximum import Optimum
from stanprog.analyses.growth.paper.program import Program
from stanprog.core.arrays import Flags, Floats
from stanprog.engine.cache import cached
from stanprog.engine.fanout import spread
from stanprog.visits.resampling import draw_patients

# Samples in one run of Stan: enough to repay its start, and few enough to keep its weights small.
MOST_PER_RUN, WEIGHTS_PER_RUN = 250, 2_000_000


def default_samples(program: Program) -> int:
    if not program.columns:
        return 0
    return 1000 if program.cohort.eyes <= 2000 else 200


def resample(
    programs: Sequence[Program], optima: Sequence[Optimum], samples: int, seed: int
) -> tuple[pd.DataFrame, bool]:
    """A row of parameters per sample, and whether all came from the cache.

    A sample counts if it `converged` and is `whole`. Imputations share the samples out.
    """
    size = int(np.clip(WEIGHTS_PER_RUN // programs[0].patients, 1, MOST_PER_RUN))
    runs = []
    for number, (program, optimum) in enumerate(zip(programs, optima, strict=True)):
        own = range(number, samples, len(programs))
        runs += [(program, optimum, list(own[i : i + size])) for i in range(0, len(own), size)]
    parts = spread(partial(_run, seed), runs, f"Bootstrap: {samples:,} samples")
    return pd.concat(table for table, _ in parts).sort_index(), all(hit for _, hit in parts)


def _run(seed: int, run: tuple[Program, Optimum, list[int]]) -> tuple[pd.DataFrame, bool]:
    program, optimum, numbers = run

    def compute() -> dict[str, Any]:
        generators = (np.random.default_rng([seed, number]) for number in numbers)
        weights = np.array([draw_patients(rng, program.patients) for rng in generators])
        starts = np.tile(optimum.point, (len(numbers), 1))
        points, converged = maximum.refit(program, optimum, starts, weights)
        return {"points": points, "converged": converged, "whole": _whole(program, weights)}

    key = [maximum.ingredients(program), optimum, seed, numbers]
    found, hit = cached("growth-bootstrap", key, compute)
    columns = program.report(found["points"]) | {n: found[n] for n in ("converged", "whole")}
    return pd.DataFrame(columns, numbers), hit


def _whole(program: Program, weights: Floats) -> Flags:
    """Which samples can estimate every effect. One that misses a rare category cannot."""
    data = program.data
    design = np.vstack([np.ones(data["eyes"]), data["covariates"].T]) * (data["visits"] > 1)
    by_eye = np.hstack([weights[:, : data["pairs"]], weights])
    least = np.array([np.linalg.eigvalsh(design * drawn @ design.T)[0] for drawn in by_eye])
    return least > 1e-9 * data["eyes"]
