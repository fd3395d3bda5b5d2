"""Logistic regression on the same predictors and folds, to judge the tree against."""

import functools
from collections.abc import Sequence

import numpy as np

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.engine.fanout import spread

# Held-out risks are ranked in this many steps per fold, which moves the AUC by under 0.001.
STEPS = 256


def logistic_risks(
    values: Sequence[Floats], categorical: Flags, event: Flags, fold: Ints
) -> Floats:
    """Each pair's risk from the other folds. A category comes as its code, and NaN is missing."""
    blocks = [np.zeros(len(event))]  # So that there is a column when no predictor is usable.
    for column, is_category in zip(values, categorical, strict=True):
        if is_category:
            blocks.append(column[:, None] == np.unique(column)[1:])
        elif not (lacking := np.isnan(column)).all():
            unit = np.where(lacking, 0, (column - np.nanmean(column)) / (np.nanstd(column) or 1))
            blocks += [unit, lacking] if lacking.any() else [unit]
    task = functools.partial(_held_out, np.column_stack(blocks).astype(float), event, fold)
    risk = np.empty(len(event))
    for k, part in enumerate(spread(task, range(fold.max() + 1))):
        risk[fold == k] = part
    return risk.round(10)


def _held_out(design: Floats, event: Flags, fold: Ints, k: int) -> Floats:
    """The default ridge penalty is slight, and keeps a separating predictor finite."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(solver="newton-cholesky").fit(design[fold != k], event[fold != k])
    return model.predict_proba(design[fold == k])[:, 1]


def in_steps(risk: Floats, fold: Ints) -> tuple[Ints, Floats, Ints]:
    """Each pair's group, and each group's mean risk and fold."""
    step = np.empty(len(risk), np.intp)
    for k in range(fold.max() + 1):
        own = risk[fold == k]
        step[fold == k] = k * STEPS + np.searchsorted(np.sort(own), own) * STEPS // len(own)
    steps, group = np.unique(step, return_inverse=True)
    return group, np.bincount(group, risk) / np.bincount(group), steps // STEPS
