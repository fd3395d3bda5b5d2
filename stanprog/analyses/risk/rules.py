"""A tree in words, in the user's own units."""

from __future__ import annotations

import dataclasses
import functools
import string
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.analyses.risk.predictors import Predictor
from stanprog.analyses.risk.tree import CODES, MISSING, Tree
from stanprog.core.arrays import Flags, Floats, Ints

EVERY_EYE = "every eye"


@dataclasses.dataclass(frozen=True)
class Rules:
    """A tree with what its codes mean. `met` flags the splits that met missing values."""

    tree: Tree
    predictors: Sequence[Predictor]
    met: Flags

    @functools.cached_property
    def names(self) -> list[str]:
        """The leaves are A to Z, then AA, AB and so on."""
        letters = string.ascii_uppercase
        return [
            ["", *letters][leaf // 26] + letters[leaf % 26] for leaf in range(len(self.tree.leaves))
        ]

    @functools.cached_property
    def node_rules(self) -> list[str]:
        return [self.words(path) for path in self.tree.paths()]

    @property
    def leaf_rules(self) -> list[str]:
        return [self.node_rules[node] for node in self.tree.leaves]

    def words(self, path: Sequence[tuple[int, int]]) -> str:
        """One condition per predictor, however often the path splits on it."""
        allowed: dict[int, Flags] = {}
        for node, arm in path:
            column = self.tree.predictor[node]
            start = (np.arange(CODES) < MISSING) | self.met[node]
            allowed[column] = allowed.get(column, start) & (self.tree.second[node] == arm)
        conditions = [condition(self.predictors[column], ok) for column, ok in allowed.items()]
        return " and ".join(conditions) or EVERY_EYE

    def cut(self, node: int) -> float:
        """NaN when the split is by category, or only by whether the value is missing."""
        predictor = self.predictors[self.tree.predictor[node]]
        return float(predictor.cut_below(self.tree.second[node].argmax()))

    def percentiles(self, baseline: Ints) -> Floats:
        """Per node, the percentage of known baseline values below its cut. `baseline` is coded."""
        below = np.full(len(self.tree.pairs), np.nan)
        for node, *_ in self.tree.splits:
            codes, binary = baseline[:, (p := self.tree.predictor[node])], self.predictors[p].binary
            if not (binary or np.isnan(self.cut(node)) or (codes == MISSING).all()):
                below[node] = 100 * (~self.tree.second[node, codes[codes != MISSING]]).mean()
        return below

    def splits(self, baseline: Ints) -> pd.DataFrame:
        nodes, risk, below = self.tree.splits, self.tree.risk, self.percentiles(baseline)
        lines = [
            (
                self.node_rules[node],
                self.predictors[self.tree.predictor[node]].name,
                self.words([(node, int(risk[second] >= risk[first]))]),
                self.cut(node),
                below[node],
            )
            for node, first, second in nodes
        ]
        return pd.DataFrame(
            lines, columns=["among", "predictor", "higher_risk", "cut", "percentile"]
        )

    def branches(self, pairs: Floats, events: Floats, baseline: Ints) -> pd.DataFrame:
        """A line per node for the drawing, from the leaves' `pairs` and `events`."""
        paths, below = self.tree.paths(), self.percentiles(baseline)
        names = dict(zip(self.tree.leaves.tolist(), self.names, strict=True))
        return pd.DataFrame(
            {
                "parent": [path[-1][0] if path else -1 for path in paths],
                "depth": [len(path) for path in paths],
                "condition": [self.words(path[-1:]) for path in paths],
                "percentile": [below[path[-1][0]] if path else np.nan for path in paths],
                "node": [names.get(node, "") for node in range(len(paths))],
                "pairs": (self.tree.below @ pairs).astype(int),
                "events": (self.tree.below @ events).astype(int),
            }
        )


def condition(predictor: Predictor, allowed: Flags) -> str:
    """The codes that `allowed` flags, in words."""
    count = len(predictor.levels) if predictor.categorical else len(predictor.cuts) + 1
    codes, name = np.flatnonzero(allowed[:count]), predictor.name
    lacking = "missing or rare" if predictor.pooled else "missing"
    if not len(codes):
        return f"{name} is {lacking}"
    if predictor.categorical:
        *most, last = (predictor.levels[code] for code in codes.tolist())
        known = f"{name} is {', '.join(most)}{' or ' if most else ''}{last}"
    else:
        known = _span(predictor, *predictor.cut_below(codes[[0, -1]] + [0, 1]))
    return f"{known} (or {lacking})" if allowed[MISSING] else known


def _span(predictor: Predictor, low: float, high: float) -> str:
    name, unit = predictor.name, f" {predictor.unit}".rstrip()
    if np.isnan(low) and np.isnan(high):
        return f"{name} is recorded"
    if predictor.binary:
        return f"{name} is {int(np.isnan(high))}"
    if np.isnan(high):
        return f"{name} ≥ {low:.15g}{unit}"
    return f"{'' if np.isnan(low) else f'{low:.15g} ≤ '}{name} < {high:.15g}{unit}"
