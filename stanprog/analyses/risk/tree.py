"""A binary tree over coded predictors: routing, truncation and pruning."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from stanprog.core.arrays import Flags, Floats, Ints

MISSING = 255
CODES = 256


@dataclasses.dataclass(frozen=True)
class Tree:
    """A line per node, each after its parent. A leaf is both of its own `children`.

    `second[node, code]` says whether that code of the node's `predictor` takes the second child.
    """

    predictor: Ints
    children: Ints
    second: Flags
    pairs: Floats
    events: Floats

    @property
    def risk(self) -> Floats:
        return self.events / self.pairs

    @functools.cached_property
    def is_split(self) -> Flags:
        return self.children[:, 0] != np.arange(len(self.children))

    @functools.cached_property
    def leaves(self) -> Ints:
        return np.flatnonzero(~self.is_split)

    @functools.cached_property
    def splits(self) -> list[tuple[int, int, int]]:
        """Each split with its two children, from the root down."""
        lines = enumerate(self.children.tolist())
        return [(node, first, second) for node, (first, second) in lines if first != node]

    @functools.cached_property
    def below(self) -> Flags:
        """(nodes, leaves): which leaves each node leads to."""
        below = np.arange(len(self.children))[:, None] == self.leaves
        for node, first, second in reversed(self.splits):
            below[node] = below[first] | below[second]
        return below

    def paths(self) -> list[list[tuple[int, int]]]:
        """For each node, the (split, arm) steps that reach it from the root."""
        paths: list[list[tuple[int, int]]] = [[] for _ in self.children]
        for node, *children in self.splits:
            for arm, child in enumerate(children):
                paths[child] = [*paths[node], (node, arm)]
        return paths

    def route(self, codes: Ints) -> Ints:
        """Each row's leaf, as a position in `leaves`."""
        step = np.where(self.second, self.children[:, 1:], self.children[:, :1]).ravel()
        flat, offset = codes.ravel(), np.arange(len(codes)) * codes.shape[1]
        node = np.zeros(len(codes), np.intp)
        while self.is_split[node].any():
            node = step[node * CODES + flat[offset + self.predictor[node]]]
        return (np.cumsum(~self.is_split) - 1)[node]

    def keeping(self, kept: Flags) -> Tree:
        """Cut above each split that is not `kept`. Nodes run depth first, the safer arm first."""
        kept, risk = kept & self.is_split, self.risk[self.children]
        riskier_first = np.where(risk[:, :1] > risk[:, 1:], self.children, self.children[:, ::-1])
        order, waiting, arms = [], [0], riskier_first.tolist()
        while waiting:
            order.append(node := waiting.pop())
            if kept[node]:
                waiting += arms[node]
        place = np.zeros(len(kept), np.intp)
        place[order] = np.arange(len(order))
        children = np.where(kept[:, None], self.children, np.arange(len(kept))[:, None])
        predictor = np.where(kept, self.predictor, 0)
        parts = (predictor, place[children], self.second, self.pairs, self.events)
        return Tree(*(part[order] for part in parts))


def arms_suffice(pairs: Floats, events: Floats, rule: str, least: int) -> bool:
    """Whether truncation spares a split with these two arms.

    `corrected` asks for `least` events in the higher-risk arm and as many non-events in the
    lower-risk one. `paper` asks for them the other way round.
    """
    high = int(events[0] / pairs[0] <= events[1] / pairs[1])
    with_events = high if rule == "corrected" else 1 - high
    return rule == "none" or min(events[with_events], (pairs - events)[1 - with_events]) >= least


def worth_keeping(tree: Tree, complexity: Floats) -> Flags:
    """(nodes, complexities): the splits of each best cost-complexity subtree.

    A leaf costs its squared error plus `complexity` times the root's, as with rpart's `cp`.
    """
    error = tree.events * (1 - tree.risk)
    cost = error[:, None] + complexity * error[0]
    kept = np.zeros(cost.shape, bool)
    for node, first, second in reversed(tree.splits):
        apart = cost[first] + cost[second]
        kept[node] = apart < cost[node]
        cost[node] = np.minimum(apart, cost[node])
    for node, first, second in tree.splits:
        kept[first] &= kept[node]
        kept[second] &= kept[node]
    return kept


def pruned(tree: Tree, complexity: float) -> Tree:
    return tree.keeping(worth_keeping(tree, np.array([complexity]))[:, 0])


def pruned_risks(tree: Tree, kept: Flags) -> Floats:
    """(complexities, leaves): the risk that each subtree gives to each leaf of the whole tree."""
    risk = np.repeat(tree.risk[:, None], kept.shape[1], axis=1)
    for node, *children in tree.splits:
        for child in children:
            np.copyto(risk[child], risk[node], where=~kept[node])
    return risk[tree.leaves].T


def settle_missing(tree: Tree, codes: Ints) -> tuple[Tree, Flags]:
    """Which splits met a missing value in `codes`. At the others, one takes the larger arm."""
    lacking = np.zeros((len(tree.leaves), codes.shape[1]), bool)
    rows, columns = np.nonzero(codes == MISSING)
    lacking[tree.route(codes)[rows], columns] = True
    met = (tree.below & lacking[:, tree.predictor].T).any(axis=1) & tree.is_split
    sizes, second = tree.pairs[tree.children], tree.second.copy()
    second[~met, MISSING] = (sizes[:, 1] > sizes[:, 0])[~met]
    return dataclasses.replace(tree, second=second), met
