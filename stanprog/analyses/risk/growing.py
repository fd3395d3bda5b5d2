"""Growing trees from counts by code, on pairs merged wherever their predictors agree."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanprog.analyses.risk.tree import CODES, MISSING, Tree, arms_suffice
from stanprog.core.arrays import Flags, Floats, Ints

_NO_CODES = np.zeros(CODES, bool)


@dataclasses.dataclass(frozen=True)
class Growth:
    """How trees are grown and cut back. `min_leaf` lists the sizes to tune over."""

    max_depth: int
    min_leaf: Sequence[int]
    truncation: str
    min_count: int
    tune_by: str


@dataclasses.dataclass(frozen=True)
class Sample:
    """The pairs. `cells` holds each distinct row of codes once, and `cell` is each pair's."""

    cells: Ints
    categorical: Flags
    cell: Ints
    event: Flags
    patient: Ints

    @classmethod
    def of(cls, codes: Ints, categorical: Flags, event: Flags, patient: Ints) -> Sample:
        cell = np.zeros(len(codes), np.int64)
        for column in codes.T:
            cell = pd.factorize(cell * CODES + column, sort=True)[0]
        cells = np.empty((cell.max() + 1, codes.shape[1]), np.uint8)
        cells[cell] = codes
        return cls(cells, categorical, cell, event, patient)

    @functools.cached_property
    def columns(self) -> Ints:
        return np.ascontiguousarray(self.cells.T)

    def totals(self, weight: Floats) -> Floats:
        """(2, cells): pairs and events, with each pair counted `weight` times."""
        counted = (weight, weight * self.event)
        return np.array([np.bincount(self.cell, w, len(self.cells)) for w in counted])

    def route(self, tree: Tree) -> Ints:
        return tree.route(self.cells)[self.cell]


class _Split(NamedTuple):
    """Ranks up to `cut` take the first arm, whose pairs and events are `first`."""

    predictor: int
    cut: int
    missing_first: bool
    first: tuple[float, float]


def grow(sample: Sample, totals: Floats, growth: Growth) -> list[Tree]:
    """A truncated tree for each leaf size, from the pairs that `totals` counts."""
    grower = _Grower(sample, totals, growth)
    nodes: dict[int, list[list]] = {least: [] for least in growth.min_leaf}
    grower.branch(nodes, grower.whole.sum(axis=2)[:, 0], 0, grower.present, grower.whole)
    trees = [Tree(*map(np.array, zip(*nodes[least], strict=True))) for least in growth.min_leaf]
    return [tree.keeping(tree.is_split) for tree in trees]


class _Grower:
    """A node is its `cells` and their `counts`: (2, predictors, codes), of pairs and of events.

    Trees of different leaf sizes share their nodes for as long as they choose the same splits.
    """

    def __init__(self, sample: Sample, totals: Floats, growth: Growth) -> None:
        self.columns, self.totals, self.growth = sample.columns, totals, growth
        self.present, self.eventful = np.flatnonzero(totals[0] > 0), totals[1] > 0
        self.whole = self.count(self.present)
        self.rank = _ranks(self.whole, sample.categorical)
        self.categories = np.flatnonzero(sample.categorical)[:, None]
        self.ranked = np.argsort(self.rank[sample.categorical], kind="stable")

    def count(self, cells: Ints) -> Floats:
        counts = np.empty((2, len(self.columns), CODES))
        for kind, own in enumerate((cells, cells.compress(self.eventful.take(cells)))):
            weight = self.totals[kind].take(own)
            counts[kind] = [np.bincount(c, weight, CODES) for c in self.columns.take(own, axis=1)]
        return counts

    def branch(
        self, nodes: dict[int, list[list]], total: Floats, depth: int, cells: Ints, counts: Floats
    ) -> None:
        """Add this node and all below it to each leaf size's `nodes`, as the fields of `Tree`."""
        for lines in nodes.values():
            lines.append([0, [len(lines)] * 2, _NO_CODES, *total])
        if not self.may_split(total, depth, min(nodes)):
            return
        ranked = counts.copy()
        ranked[:, self.categories[:, 0]] = counts[:, self.categories, self.ranked]
        best = _best_splits(ranked, total, list(nodes))
        for split in dict.fromkeys(best.values()):
            arms = np.array([split.first, total - split.first])
            pairs, events = arms.T
            if not arms_suffice(pairs, events, self.growth.truncation, self.growth.min_count):
                continue
            second = self.rank[split.predictor] > split.cut
            second[self.rank[split.predictor] == MISSING] = not split.missing_first
            alike = {least: nodes[least] for least, own in best.items() if own == split}
            parents = [lines[-1] for lines in alike.values()]
            parts = [(cells, counts)] * 2  # Leaves do not use them, so they are not worked out.
            if any(self.may_split(arm, depth + 1, min(alike)) for arm in arms):
                codes = self.columns[split.predictor].take(cells)
                parts = self.parted(cells, counts, second.take(codes))
            for arm, part in enumerate(parts):
                for parent, lines in zip(parents, alike.values(), strict=True):
                    parent[0], parent[1][arm], parent[2] = split.predictor, len(lines), second
                self.branch(alike, arms[arm], depth + 1, *part)

    def may_split(self, total: Floats, depth: int, least: int) -> bool:
        """Not when no split could fill two leaves, or be spared by truncation."""
        (pairs, events), growth = total.tolist(), self.growth
        needed = 1 if growth.truncation == "none" else max(growth.min_count, 1)
        enough = pairs >= 2 * least and min(events, pairs - events) >= needed
        return enough and depth < growth.max_depth

    def parted(self, cells: Ints, counts: Floats, second: Flags) -> list[tuple[Ints, Floats]]:
        """Only the smaller arm is counted. The other has the rest."""
        one, other = cells.compress(~second), cells.compress(second)
        first = self.count(one) if len(one) < len(other) else counts - self.count(other)
        return [(one, first), (other, counts - first)]


def _ranks(counts: Floats, categorical: Flags) -> Ints:
    """(predictors, codes). Categories rank by their risk, and those never seen count as missing."""
    rank = np.tile(np.arange(CODES), (len(categorical), 1))
    for column in np.flatnonzero(categorical):
        pairs, events = counts[:, column, :MISSING]
        seen = np.flatnonzero(pairs)
        rank[column] = MISSING
        rank[column, seen[np.argsort(events[seen] / pairs[seen], kind="stable")]] = range(len(seen))
    return rank


def _best_splits(counts: Floats, total: Floats, sizes: Sequence[int]) -> dict[int, _Split]:
    """For each least leaf size that allows one, the split that most lowers Gini impurity.

    Missing values may join either arm, or form one. Where there are none they join the larger.
    A cut lies midway between the ranks that are present, and a tie goes to the first predictor.
    """
    known, lacking = counts[:, :, :MISSING], counts[:, :, MISSING]
    predictor, rank = np.nonzero(known[0])
    # One running sum serves all predictors, less what the earlier ones added to it.
    each = total[:, None] - lacking
    earlier = each.cumsum(axis=1) - each
    below = known[:, predictor, rank].cumsum(axis=1) - earlier.take(predictor, axis=1)
    joined = np.flatnonzero(lacking[0].take(predictor))
    pairs, events = np.hstack([below, below[:, joined] + lacking[:, predictor[joined]]])
    others = total[0] - pairs
    gain = (events * total[0] - pairs * total[1]) ** 2 / np.maximum(pairs * others, 1)
    smaller, best = np.minimum(pairs, others), {}
    for least in sizes:
        if not (allowed := smaller >= least).any():
            continue
        at = int(np.where(allowed, gain, -1).argmax())
        own = at if at < len(rank) else joined[at - len(rank)]
        column, last = predictor[own], own + 1 == len(rank) or predictor[own + 1] != predictor[own]
        cut = MISSING - 1 if last else (rank[own] + rank[own + 1]) // 2
        missing_first = at >= len(rank) if lacking[0, column] else pairs[at] >= others[at]
        best[least] = _Split(column, cut, missing_first, (pairs[at], events[at]))
    return best
