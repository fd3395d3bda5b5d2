"""Discrimination from grouped counts: the AUC, the ROC curve and the operating point."""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.analyses.risk.resampling import Counts, ratio
from stanprog.core.arrays import Flags, Floats, Ints


def concordance(score: Floats, pairs: Floats, events: Floats) -> tuple[Floats, Floats]:
    """How often an event outranks a non-event (a tie is half), and out of how many comparable.

    Groups run along the last axis, and the other axes broadcast.
    """
    outranks = (np.sign(score[..., :, None] - score[..., None, :]) + 1) / 2
    others = pairs - events
    return ((events @ outranks) * others).sum(axis=-1), events.sum(axis=-1) * others.sum(axis=-1)


@dataclasses.dataclass(frozen=True)
class Scored:
    """Groups of pairs, each with the `score` that the model of its `fold` gave it."""

    score: Floats
    fold: Ints
    counts: Counts

    def auc(self) -> Floats:
        """Pairs are compared within a fold only, since each fold has its own model.

        Pooling the folds would bias the AUC down: a fold with more events trains on fewer.
        """
        pairs, events = self.counts.pairs, self.counts.events
        folds = [self.fold == k for k in np.unique(self.fold)]
        each = [concordance(self.score[own], pairs[:, own], events[:, own]) for own in folds]
        return ratio(*np.sum(each, axis=0))

    def brier(self) -> float:
        pairs, events = self.counts.pairs[0], self.counts.events[0]
        return ((1 - self.score) ** 2 @ events + self.score**2 @ (pairs - events)) / pairs.sum()

    def accuracy(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """Sensitivity and specificity of flagging scores from each threshold up."""
        flagged: Flags = self.score >= thresholds[:, None]
        events, others = self.counts.events, self.counts.pairs - self.counts.events
        return (
            ratio(events @ flagged.T, events.sum(axis=1, keepdims=True)),
            ratio(others @ ~flagged.T, others.sum(axis=1, keepdims=True)),
        )


def thresholds_between(risk: Floats) -> Floats:
    """Falling thresholds that flag no leaf, the riskiest, the two riskiest, ... and every leaf."""
    steps = np.unique(risk)[::-1]
    return np.concatenate([[np.inf], (steps[:-1] + steps[1:]) / 2, [0]])


def index_of_union(sensitivity: Floats, specificity: Floats, auc: float) -> Floats:
    return np.abs(sensitivity - auc) + np.abs(specificity - auc)


def operating_point(cost: Floats, sensitivity: Floats, specificity: Floats) -> int:
    """The least cost; of equals, the one whose sensitivity and specificity are closest."""
    return int(np.lexsort([np.abs(sensitivity - specificity), cost.round(12)])[0])
