"""Tuning by cross-validation over patients, nested so that the whole procedure is judged."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.analyses.risk.growing import Growth, Sample, grow
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.roc import concordance
from stanprog.analyses.risk.tree import Tree, pruned, pruned_risks, worth_keeping
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.engine.fanout import spread

# From no split at all downwards, so that a tie goes to the simpler tree.
COMPLEXITY = 10 ** np.linspace(0, -4, 33)
LEAF_SHARES = (0.08, 0.02, 0.005)


@dataclasses.dataclass(frozen=True)
class Tuned:
    """`fold_trees[k]` was tuned and grown without fold k. `table` has a line per candidate."""

    tree: Tree
    fold_trees: list[Tree]
    table: pd.DataFrame


def growth_of(options: RiskOptions, pairs: int) -> Growth:
    sizes = options.min_leaf or [max(round(share * pairs), 5) for share in LEAF_SHARES]
    rules = (options.truncation, options.min_count, options.tune_by)
    return Growth(options.max_depth, sorted(set(sizes), reverse=True), *rules)


def assign_folds(patient: Ints, event: Flags, folds: int, seed: int) -> Ints:
    """Each pair's fold. Patients with like counts of events are dealt out together, at random."""
    rng = np.random.default_rng([seed, 0])
    events = np.bincount(patient, event)
    order = np.lexsort([rng.random(len(events)), -events])
    rounds = rng.permuted(np.tile(np.arange(folds), (len(events) // folds + 1, 1)), axis=1)
    return rounds.ravel()[np.argsort(order)][patient]


def tune(sample: Sample, fold: Ints, growth: Growth) -> Tuned:
    """Without fold k, the other folds do the tuning, so each two folds share their trees.

    Every complexity is a subtree of one grown tree, and is scored from that tree's counts.
    """
    folds = range(fold.max() + 1)
    totals = np.array([sample.totals(fold == k) for k in folds])
    left_out = [out for size in range(3) for out in itertools.combinations(folds, size)]
    task = functools.partial(_grow_without, sample, totals, growth)
    grown = dict(zip(left_out, spread(task, left_out, "Tuning the tree"), strict=True))

    def tuned_without(*outer: int) -> tuple[Tree, dict[str, Floats]]:
        inner = [grown[tuple(sorted((*outer, k)))][1][k] for k in folds if k not in outer]
        scores = _candidates(np.array(inner), growth.tune_by)
        step, size = divmod(scores["chosen"].argmax(), len(growth.min_leaf))
        return pruned(grown[outer][0][size], COMPLEXITY[step]), scores

    tree, scores = tuned_without()
    leaves = [worth_keeping(whole, COMPLEXITY).sum(axis=0) + 1 for whole in grown[()][0]]
    candidates = {
        "min_leaf": np.tile(growth.min_leaf, len(COMPLEXITY)),
        "complexity": np.repeat(COMPLEXITY, len(growth.min_leaf)),
        "leaves": np.transpose(leaves).ravel(),
    }
    return Tuned(tree, [tuned_without(k)[0] for k in folds], pd.DataFrame(candidates | scores))


def _grow_without(
    sample: Sample, totals: Floats, growth: Growth, out: Sequence[int]
) -> tuple[list[Tree], dict[int, Floats]]:
    """The trees grown without some folds, and their scores on each of those folds."""
    trees = grow(sample, np.delete(totals, list(out), axis=0).sum(axis=0), growth)
    risks = [pruned_risks(tree, worth_keeping(tree, COMPLEXITY)) for tree in trees]
    scores = {}
    for k in out:
        held = np.flatnonzero(totals[k, 0])
        cells, counts = sample.cells[held], totals[k][:, held]
        each = [_score(t.route(cells), r, counts) for t, r in zip(trees, risks, strict=True)]
        scores[k] = np.stack(each, axis=-1).reshape(4, -1)
    return trees, scores


def _score(leaf: Ints, risk: Floats, counts: Floats) -> Floats:
    """For each complexity, the numerators and denominators of the Brier score and the AUC."""
    pairs, events = (np.bincount(leaf, count, risk.shape[1]) for count in counts)
    error = (1 - risk) ** 2 @ events + risk**2 @ (pairs - events)
    return np.array(np.broadcast_arrays(error, pairs.sum(), *concordance(risk, pairs, events)))


def _candidates(scores: Floats, tune_by: str) -> dict[str, Floats]:
    error, pairs, concordant, comparable = scores.sum(axis=0)
    brier, auc = error / pairs, concordant / np.maximum(comparable, 1)
    best = np.argmin((brier if tune_by == "brier" else -auc).round(12))
    return {"brier": brier, "auc": auc, "chosen": np.arange(len(auc)) == best}
