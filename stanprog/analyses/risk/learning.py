"""From pairs to a tuned tree with everything that is learned beside it, through the cache."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.analyses.risk.growing import Sample
from stanprog.analyses.risk.logistic import logistic_risks
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.pairs import Pairs
from stanprog.analyses.risk.predictors import Predictor, choose_predictors, code_matrix, names
from stanprog.analyses.risk.stability import regrown_splits
from stanprog.analyses.risk.tree import Tree
from stanprog.analyses.risk.tuning import Tuned, assign_folds, growth_of, tune
from stanprog.core.arrays import Floats, Ints
from stanprog.core.bundle import Bundle
from stanprog.core.errors import InputError
from stanprog.engine.cache import cached
from stanprog.visits.table import Visits


@dataclasses.dataclass(frozen=True)
class Training:
    """The predictors at each pair's first visit, as read and as codes, and the pair's fold."""

    predictors: Sequence[Predictor]
    values: Sequence[pd.Series]
    codes: Ints
    fold: Ints
    pairs: Pairs

    @classmethod
    def of(cls, visits: Visits, pairs: Pairs, fellow: Ints, options: RiskOptions) -> Training:
        found = [(p, v.iloc[pairs.start]) for p, v in choose_predictors(visits, options, fellow)]
        predictors = [predictor.learn(values, pairs.patient) for predictor, values in found]
        values = [values for _, values in found]
        if all(column.nunique(dropna=False) < 2 for column in values):
            raise InputError(
                f"No predictor varies between the starting visits ({names(predictors)}). "
                "Name others with --predictors."
            )
        fold = assign_folds(pairs.patient, pairs.event, options.folds, options.seed)
        return cls(predictors, values, code_matrix(predictors, values, len(fold)), fold, pairs)

    def sample(self) -> Sample:
        categorical = np.array([predictor.categorical for predictor in self.predictors])
        return Sample.of(self.codes, categorical, self.pairs.event, self.pairs.patient)


@dataclasses.dataclass(frozen=True)
class Learned:
    tuned: Tuned
    regrown: pd.DataFrame
    logistic: Floats
    from_cache: bool


def learn(training: Training, options: RiskOptions) -> Learned:
    sample, fold = training.sample(), training.fold
    growth = growth_of(options, len(fold))
    numbers = [
        codes if predictor.categorical else values.to_numpy(float)
        for predictor, values, codes in zip(
            training.predictors, training.values, training.codes.T, strict=True
        )
    ]

    def compute() -> Bundle:
        tuned = tune(sample, fold, growth)
        return {
            "trees": [dataclasses.asdict(tree) for tree in (tuned.tree, *tuned.fold_trees)],
            "table": tuned.table,
            "regrown": regrown_splits(sample, growth, tuned, options.stability, options.seed),
            "logistic": logistic_risks(numbers, sample.categorical, sample.event, fold),
        }

    ingredients = [sample, numbers, fold, growth, options.stability, options.seed]
    found, from_cache = cached("risk", ingredients, compute)
    tree, *fold_trees = (Tree(**parts) for parts in found["trees"])
    tuned = Tuned(tree, fold_trees, found["table"])
    return Learned(tuned, found["regrown"], found["logistic"], from_cache)
