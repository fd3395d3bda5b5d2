"""Missing covariates, imputed by chained equations in a way that agrees with the growth model.

scikit-learn's chained equations propose values from the other covariates. Each patient
then takes one proposal, with the probability of their own visits under the current fit,
and the model is fitted again. Proposals alone would dilute every effect.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats, Ints
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.visits.cohort import Cohort

ROUNDS = 3
PROPOSALS = 30
WARM_UP = 4

# Fits a complete cohort and draws its parameters. What it returns gives each patient's
# log-likelihood in any other cohort, under that draw.
Refit: TypeAlias = Callable[[Cohort, np.random.Generator], Callable[[Cohort], Floats]]


def impute(
    cohort: Cohort, blocks: Sequence[Floats], refit: Refit, model: Any, times: int, seed: int
) -> list[Cohort]:
    """`times` complete cohorts. `blocks` has each term's columns, with NaN where it is missing.

    `model` is whatever else determines `refit`, for the cache.
    """
    if not any(np.isnan(block).any() for block in blocks):
        return [cohort]

    def compute() -> dict[str, Any]:
        with progress("Imputing covariates"):
            chain = _chain(cohort, blocks, refit, np.random.default_rng(seed))
            return {"designs": np.array([next(chain) for _ in range(WARM_UP + times)][WARM_UP:])}

    found, _ = cached("growth-imputations", [cohort, blocks, model, times, seed], compute)
    return [dataclasses.replace(cohort, eye_design=design) for design in found["designs"]]


def _chain(
    cohort: Cohort, blocks: Sequence[Floats], refit: Refit, rng: np.random.Generator
) -> Iterator[Floats]:
    design = np.column_stack(blocks)
    lacking = np.isin(cohort.patient, cohort.patient[np.isnan(design).any(axis=1)])
    part, proposer = cohort.only_eyes(lacking), _Proposer(blocks, cohort.patient, rng)
    design[lacking] = proposer.draw(np.flatnonzero(lacking), 1)[0]
    while True:
        log_likelihoods = refit(dataclasses.replace(cohort, eye_design=design), rng)
        # The current values are among the candidates, which makes the step a valid Gibbs step.
        options = np.array([design[lacking], *proposer.draw(np.flatnonzero(lacking), PROPOSALS)])
        log_densities = log_likelihoods(_copies(part, options)).reshape(len(options), -1)
        chosen = (log_densities + rng.gumbel(size=log_densities.shape)).argmax(axis=0)
        design = design.copy()
        design[lacking] = options[chosen[part.patient], np.arange(part.eyes)]
        yield design


def _copies(cohort: Cohort, designs: Floats) -> Cohort:
    """One copy of the cohort after another, each with one of the `designs`."""
    count = len(designs)
    copy = np.arange(count)[:, None]
    return Cohort(
        eye=(cohort.eye + cohort.eyes * copy).ravel(),
        years=np.tile(cohort.years, count),
        outcome=np.tile(cohort.outcome, count),
        visit_design=np.tile(cohort.visit_design, (count, 1)),
        patient=(cohort.patient + (cohort.patient[-1] + 1) * copy).ravel(),
        eye_design=np.concatenate(designs),
        day=None if cohort.day is None else np.tile(cohort.day, count),
    )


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
