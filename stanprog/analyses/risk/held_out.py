"""What the trees grown without each fold say about the final tree."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from stanprog.analyses.risk.learning import Learned, Training
from stanprog.analyses.risk.logistic import in_steps
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.resampling import Counts, figure, resample
from stanprog.analyses.risk.roc import Scored
from stanprog.analyses.risk.stability import counterparts
from stanprog.core.arrays import Flags, Floats, Ints

# The least weight of the held-out estimate, against the one from the training data.
HELD_OUT_WEIGHT = 0.632


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """`tree` groups each pair by its leaf in the tree that never saw its patient.

    `member` is (final leaves, those groups): the groups that stand in for each final leaf.
    `own` groups the pairs by final leaf.
    """

    own: Counts
    tree: Scored
    logistic: Scored
    member: Flags
    overlap: Floats

    @classmethod
    def of(cls, training: Training, learned: Learned, leaf: Ints, options: RiskOptions) -> HeldOut:
        fold, leaves = training.fold, len(learned.tuned.tree.leaves)
        group = np.empty(len(fold), np.intp)
        matches, risks = [], list[Floats]()
        for k, tree in enumerate(learned.tuned.fold_trees):
            other = tree.route(training.codes)
            group[fold == k] = other[fold == k] + sum(map(len, risks))
            risks.append(tree.risk[tree.leaves])
            matches.append(counterparts(leaf[fold != k], leaves, tree, other[fold != k]))
        score = np.concatenate(risks)
        step, step_risk, step_fold = in_steps(learned.logistic, fold)
        groupings = [(leaf, leaves), (group, len(score)), (step, len(step_risk))]
        pairs = training.pairs
        own, held, steps = resample(
            pairs.patient, pairs.event, groupings, options.bootstrap, options.seed
        )
        return cls(
            own,
            Scored(score, np.repeat(np.arange(len(risks)), list(map(len, risks))), held),
            Scored(step_risk, step_fold, steps),
            np.hstack([member for member, _ in matches]),
            np.mean([overlap for _, overlap in matches], axis=0),
        )

    def risk_of(self, sets: Flags) -> Floats:
        """(3, sets): the risk to expect of unseen patients in each set of leaves, and its limits.

        The leaves' own risk is too extreme, since the tree was chosen on it. Their counterparts'
        is too moderate, since those are other, often coarser groups. The estimate is their
        .632+ mean (Efron and Tibshirani), which is the counterparts' alone where these are no
        different from the whole cohort. The interval spans both of theirs.
        """
        own, other = self.own.risk(sets), self.tree.counts.risk(sets @ self.member)
        overall = self.own.events[0].sum() / self.own.pairs[0].sum()
        excess = own[0] - overall
        overfit = np.clip((own[0] - other[0]) / np.where(excess == 0, np.inf, excess), 0, 1)
        weight = HELD_OUT_WEIGHT / (1 - (1 - HELD_OUT_WEIGHT) * overfit)
        risk = own[0] + weight * (other[0] - own[0])
        return np.array([risk, np.minimum(own[1], other[1]), np.maximum(own[2], other[2])])

    def leaf_columns(self) -> dict[str, Floats]:
        counts = self.tree.counts
        risk, lower, upper = self.risk_of(np.eye(len(self.member), dtype=bool))
        return {
            "held_out_pairs": (self.member @ counts.pairs[0]).astype(int),
            "held_out_events": (self.member @ counts.events[0]).astype(int),
            "counterpart_risk": counts.risk(self.member)[0],
            "held_out_risk": risk,
            "held_out_lower": lower,
            "held_out_upper": upper,
            "overlap": self.overlap,
        }

    def comparison(self, leaf_risk: Floats) -> dict[str, Any]:
        logistic = self.logistic.auc()
        return {
            "apparent_auc": Scored(leaf_risk, np.zeros(len(leaf_risk)), self.own).auc()[0],
            **figure("logistic_auc", logistic),
            "logistic_brier": self.logistic.brier(),
            **figure("auc_over_logistic", self.tree.auc() - logistic),
        }
