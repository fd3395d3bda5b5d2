"""Missing covariates, imputed by chained equations in a way that agrees with the growth model.

scikit-learn's chained equations propose values from the other covariates. Each patient
then takes one proposal, with the probability of their own visits under the current fit,
and the model is fitted again. Proposals alone would dilute every effect.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth.lines import patient_log_likelihoods
from stanprog.analyses.growth.maximum import find_peak, ingredients
from stanprog.analyses.growth.program import Program
from stanprog.core.arrays import Floats, Ints
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.visits.covariates import require_independent

ROUNDS = 3
PROPOSALS = 30
WARM_UP = 4


def impute(program: Program, blocks: Sequence[Floats], times: int, seed: int) -> Floats:
    """`times` complete designs. `blocks` has each term's columns, with NaN where it is missing."""

    def compute() -> dict[str, Any]:
        rng = np.random.default_rng(seed)
        with progress("Imputing covariates"):
            chain = _chain(program, blocks, rng)
            return {"designs": np.array([next(chain) for _ in range(WARM_UP + times)][WARM_UP:])}

    key = [ingredients(program.without_covariates()), program.power, blocks, times, seed]
    return cached("growth-imputations", key, compute)[0]["designs"]


def _chain(
    program: Program, blocks: Sequence[Floats], rng: np.random.Generator
) -> Iterator[Floats]:
    cohort, design = program.cohort, np.column_stack(blocks)
    lacking = np.isin(cohort.patient, cohort.patient[np.isnan(design).any(axis=1)])
    part, proposer = cohort.only_eyes(lacking), _Proposer(blocks, cohort.patient, rng)
    design[lacking] = proposer.draw(np.flatnonzero(lacking), 1)[0]
    require_independent(design[cohort.reduced.visits > 1], program.columns)
    while True:
        current = program.with_design(design)
        peak, _ = find_peak(current, False)
        population = current.population(peak.draws(rng, 1), peak.point)
        # The current values are among the candidates, which makes the step a valid Gibbs step.
        options = np.array([design[lacking], *proposer.draw(np.flatnonzero(lacking), PROPOSALS)])
        heights = [
            patient_log_likelihoods(dataclasses.replace(part, eye_design=option), population)[:, 0]
            for option in options
        ]
        chosen = (heights + rng.gumbel(size=np.shape(heights))).argmax(axis=0)
        design = design.copy()
        design[lacking] = options[chosen[part.patient], np.arange(part.eyes)]
        yield design


class _Proposer:
    """A term on which fellow eyes always agree is drawn per patient, and any other per eye."""

    def __init__(self, blocks: Sequence[Floats], patient: Ints, rng: np.random.Generator) -> None:
        self.blocks, self.levels = blocks, []
        shared = [pd.DataFrame(b).groupby(patient).nunique().max(axis=None) <= 1 for b in blocks]
        for units, per_patient in ((patient, True), (np.arange(len(patient)), False)):
            terms = [
                i for i, b in enumerate(blocks) if shared[i] == per_patient and np.isnan(b).any()
            ]
            if terms:
                self.levels.append((units, terms, *_equations(blocks, units, rng)))

    def draw(self, eyes: Ints, count: int) -> Floats:
        """(count, eyes, columns). A draw becomes the nearest value seen, as a category must."""
        from scipy.spatial import KDTree

        filled = [np.tile(block[eyes], (count, 1, 1)) for block in self.blocks]
        ends = np.cumsum([block.shape[1] for block in self.blocks])
        for units, terms, table, equations in self.levels:
            own, place = np.unique(units[eyes], return_inverse=True)
            drawn = equations.transform(np.tile(table[own], (count, 1)))
            drawn = equations[0].inverse_transform(drawn).reshape(count, len(own), -1)[:, place]
            for term, values in enumerate(np.split(drawn, ends, axis=-1)):
                if term in terms:
                    seen = np.unique(pd.DataFrame(self.blocks[term]).dropna(), axis=0)
                    nearest = seen[KDTree(seen).query(values)[1]]
                    filled[term] = np.where(np.isnan(filled[term]), nearest, filled[term])
        return np.concatenate(filled, axis=-1)


def _equations(
    blocks: Sequence[Floats], units: Ints, rng: np.random.Generator
) -> tuple[Floats, Any]:
    """The covariates with a row per unit, and the fitted scaler and chained equations."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    # With a single column, the imputer would fill in the mean and draw nothing.
    by_eye = np.column_stack([*blocks, np.zeros(len(units))])
    table = pd.DataFrame(by_eye).groupby(units).mean().to_numpy()
    imputer = IterativeImputer(
        sample_posterior=True,
        max_iter=ROUNDS,
        skip_complete=True,
        random_state=int(rng.integers(2**31)),
    )
    return table, make_pipeline(StandardScaler(), imputer).fit(table)
