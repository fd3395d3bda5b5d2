"""Missing covariates, drawn several times by scikit-learn's chained equations."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.arrays import Floats, Ints
from stanprog.rates.cohort import Cohort
from stanprog.visits.covariates import Term

ROUNDS = 5


def impute(
    cohort: Cohort, terms: Sequence[Term], baseline: Sequence[pd.Series], times: int, seed: int
) -> list[list[pd.Series]]:
    """`times` completed copies of `baseline`, or that alone when nothing is missing.

    A covariate on which fellow eyes always agree is drawn once per patient.
    """
    if not any(values.isna().any() for values in baseline):
        return [list(baseline)]
    shared = [values.groupby(cohort.patient).nunique().max() <= 1 for values in baseline]
    outcomes, copies = _outcomes(cohort), []
    for number in range(times):
        rng, filled = np.random.default_rng([seed, number]), list(baseline)
        for units, per_patient in ((cohort.patient, True), (np.arange(cohort.eyes), False)):
            wanted = [i for i, v in enumerate(filled) if shared[i] == per_patient and v.hasnans]
            if wanted:
                drawn = _chain(terms, filled, outcomes, units, rng)
                filled = [drawn[i] if i in wanted else v for i, v in enumerate(filled)]
        copies.append(filled)
    return copies


def _outcomes(cohort: Cohort) -> Floats:
    """Each eye's mean root area and its growth. Imputing without them would dilute every effect.

    Growth over a short follow-up is mostly noise, so it is shrunk towards the cohort's.
    """
    root, count = np.sqrt(cohort.outcome), cohort.reduced.visits
    centred = cohort.years - (cohort.total(cohort.years) / count)[cohort.eye]
    rise, spread = cohort.total(centred * root), cohort.total(centred**2)
    excess = rise - spread * rise.sum() / spread.sum()
    growth = excess / (spread + np.median(spread[spread > 0]))
    return np.column_stack([cohort.total(root) / count, growth])


def _chain(
    terms: Sequence[Term],
    values: Sequence[pd.Series],
    outcomes: Floats,
    units: Ints,
    rng: np.random.Generator,
) -> list[pd.Series]:
    """One completion of every term, in which the eyes of a unit share a value."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    blocks = [_encoded(term, column) for term, column in zip(terms, values, strict=True)]
    table = pd.DataFrame(np.column_stack([*blocks, outcomes])).groupby(units).mean()
    table = ((table - table.mean()) / table.std().replace(0, 1).fillna(1)).to_numpy()
    imputer = IterativeImputer(
        sample_posterior=True,
        max_iter=ROUNDS,
        skip_complete=True,
        random_state=int(rng.integers(2**31)),
    )
    ends = np.cumsum([block.shape[1] for block in blocks])
    drawn = np.split(imputer.fit_transform(table), ends, axis=1)[:-1]
    return [_observed(column, part, units) for column, part in zip(values, drawn, strict=True)]


def _observed(values: pd.Series, drawn: Floats, units: Ints) -> pd.Series:
    """Each unit's draw becomes the nearest value that was seen, so categories stay categories."""
    own = values.groupby(units).first()
    seen = np.flatnonzero(own.notna() & ~own.duplicated())
    for unit in np.flatnonzero(own.isna()):
        own.iloc[unit] = own.iloc[seen[((drawn[seen] - drawn[unit]) ** 2).sum(axis=1).argmin()]]
    return values.where(values.notna(), pd.Series(own.to_numpy()[units], dtype=values.dtype))


def _encoded(term: Term, values: pd.Series) -> Floats:
    block, known = np.full((len(values), len(term.names)), np.nan), values.notna().to_numpy()
    block[known] = term.encode(values[known])
    return block
