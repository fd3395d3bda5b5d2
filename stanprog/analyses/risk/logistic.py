"""Logistic regression on the same predictors and folds, to judge the tree against."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.newton import minimise
from stanprog.engine.fanout import spread

# Held-out risks are ranked in this many steps per fold, which moves the AUC by under 0.001.
STEPS = 256


def logistic_risks(
    values: Sequence[Floats], categorical: Flags, event: Flags, fold: Ints
) -> Floats:
    """Each pair's risk from the other folds. A category comes as its code, and NaN is missing."""
    blocks = [np.ones(len(event))]
    for column, is_category in zip(values, categorical, strict=True):
        if is_category:
            blocks.append(column[:, None] == np.unique(column)[1:])
        elif not (lacking := np.isnan(column)).all():
            unit = np.where(lacking, 0, (column - np.nanmean(column)) / (np.nanstd(column) or 1))
            blocks += [unit, lacking] if lacking.any() else [unit]
    task = functools.partial(_held_out, np.column_stack(blocks), event, fold)
    risk = np.empty(len(event))
    for k, part in enumerate(spread(task, range(fold.max() + 1))):
        risk[fold == k] = part
    return risk.round(10)


def _held_out(design: Floats, event: Flags, fold: Ints, k: int) -> Floats:
    return expit(design[fold == k] @ coefficients(design[fold != k], event[fold != k]))


def coefficients(design: Floats, event: Flags) -> Floats:
    """The first column is the intercept's. The others have a slight ridge penalty.

    That keeps a separating predictor finite. It is scikit-learn's default fit, whose import
    would take longer than the rest of a small analysis.
    """
    ridge = np.arange(design.shape[1]) > 0

    def objective(points: Floats, _: Ints) -> tuple[Floats, Floats, Floats]:
        risk = expit(logit := design @ (point := points[0]))
        loss = np.logaddexp(0, np.where(event, -logit, logit)).sum() + ridge @ point**2 / 2
        gradient = (risk - event) @ design + ridge * point
        weighted = design * np.sqrt(risk * (1 - risk))[:, None]
        return loss[None], gradient[None], (weighted.T @ weighted + np.diag(ridge))[None]

    start = np.where(ridge, 0, np.log((event.sum() + 0.5) / ((~event).sum() + 0.5)))
    unbounded = np.full(len(start), np.inf)
    return minimise(objective, start[None], -unbounded, unbounded, 1e-6)[0][0]


def in_steps(risk: Floats, fold: Ints) -> tuple[Ints, Floats, Ints]:
    """Each pair's group, and each group's mean risk and fold."""
    step = np.empty(len(risk), np.intp)
    for k in range(fold.max() + 1):
        own = risk[fold == k]
        step[fold == k] = k * STEPS + np.searchsorted(np.sort(own), own) * STEPS // len(own)
    steps, group = np.unique(step, return_inverse=True)
    return group, np.bincount(group, risk) / np.bincount(group), steps // STEPS
