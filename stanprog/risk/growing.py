"""Growing a tree with scikit-learn, on pairs merged wherever their predictors agree."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.arrays import Flags, Floats, Ints
from stanprog.risk.tree import CODES, MISSING, Tree, large_enough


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

    def totals(self, weight: Floats) -> Floats:
        """(2, cells): pairs and events, with each pair counted `weight` times."""
        counted = (weight, weight * self.event)
        return np.array([np.bincount(self.cell, w, len(self.cells)) for w in counted])

    def route(self, tree: Tree) -> Ints:
        return tree.route(self.cells)[self.cell]


def grow(sample: Sample, totals: Floats, growth: Growth) -> list[Tree]:
    """A truncated tree for each leaf size, from the pairs that `totals` counts.

    For a 0/1 outcome, Gini impurity is twice the variance. So a regression tree on the cells'
    risks, weighted by their pairs, makes the splits of a classification tree on the pairs.
    """
    from sklearn.tree import DecisionTreeRegressor

    present = np.flatnonzero(totals[0])
    cells, (pairs, events) = sample.cells[present], totals[:, present]
    scale = _scales(cells, sample.categorical, pairs, events)
    features = np.array([row[codes] for row, codes in zip(scale, cells.T, strict=True)]).T
    # Checking the input takes a third of a small fit, but is also what finds missing values.
    incomplete, trees = bool(np.isnan(features).any()), []
    for least in growth.min_leaf:
        grower = DecisionTreeRegressor(
            max_depth=growth.max_depth,
            min_weight_fraction_leaf=min((least - 0.5) / pairs.sum(), 0.5),
            random_state=0,
        )
        grown = grower.fit(
            features, events / pairs, sample_weight=pairs, check_input=incomplete
        ).tree_
        is_leaf, predictor = grown.children_left < 0, np.maximum(grown.feature, 0)
        children = np.column_stack([grown.children_left, grown.children_right])
        children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
        second = np.where(
            np.isnan(scale[predictor]),
            grown.missing_go_to_left[:, None] == 0,
            scale[predictor] > grown.threshold[:, None],
        )
        sizes = grown.weighted_n_node_samples.copy()
        tree = Tree(predictor, children, second, sizes, np.round(sizes * grown.value[:, 0, 0]))
        trees.append(tree.keeping(large_enough(tree, growth.truncation, growth.min_count)))
    return trees


def _scales(cells: Ints, categorical: Flags, pairs: Floats, events: Floats) -> Floats:
    """(predictors, codes): what scikit-learn sees. Categories rank by their risk in these pairs."""
    scale = np.tile(np.arange(CODES, dtype=np.float32), (len(categorical), 1))
    for column in np.flatnonzero(categorical):
        sizes, hits = (np.bincount(cells[:, column], w, CODES) for w in (pairs, events))
        seen = np.flatnonzero(sizes[:MISSING])
        scale[column] = np.nan
        scale[column, seen[np.argsort(hits[seen] / sizes[seen], kind="stable")]] = range(len(seen))
    scale[:, MISSING] = np.nan
    return scale
