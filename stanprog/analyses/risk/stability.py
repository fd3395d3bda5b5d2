"""How much of the tree survives a change of patients."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.analyses.risk.growing import Growth, Sample, grow
from stanprog.analyses.risk.predictors import Predictor
from stanprog.analyses.risk.resampling import interval
from stanprog.analyses.risk.tree import Tree, pruned
from stanprog.analyses.risk.tuning import Tuned
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.engine.fanout import spread
from stanprog.visits.resampling import draw_patients


def regrown_splits(
    sample: Sample, growth: Growth, tuned: Tuned, size: int, seed: int
) -> pd.DataFrame:
    """The splits of `size` trees grown on resampled patients with the tuned settings."""
    least, complexity = tuned.table.loc[tuned.table["chosen"].idxmax(), ["min_leaf", "complexity"]]
    fixed = dataclasses.replace(growth, min_leaf=[least])
    task = functools.partial(_regrow, sample, fixed, complexity, seed)
    found = spread(task, range(size), "Regrowing on resampled patients" if size else "")
    lines = [(number, *split) for number, splits in enumerate(found) for split in splits]
    return pd.DataFrame(lines, columns=["tree", "place", "predictor", "code"])


def _regrow(
    sample: Sample, growth: Growth, complexity: float, seed: int, number: int
) -> list[tuple[str, int, int]]:
    drawn = draw_patients(np.random.default_rng([seed, 2, number]), sample.patient.max() + 1)
    return _places(
        pruned(grow(sample, sample.totals(drawn[sample.patient]), growth)[0], complexity)
    )


def _places(tree: Tree) -> list[tuple[str, int, int]]:
    """Each split's place (the predictors and arms above it), predictor and first upper code."""
    paths = tree.paths()
    return [
        (
            " ".join(f"{tree.predictor[above]}:{arm}" for above, arm in paths[node]),
            int(tree.predictor[node]),
            int(tree.second[node].argmax()),
        )
        for node, *_ in tree.splits
    ]


def split_stability(
    tree: Tree, predictors: Sequence[Predictor], regrown: pd.DataFrame, size: int
) -> pd.DataFrame:
    """A line per split: how often its predictor splits at the same place, and at which cuts."""
    lines = []
    for place, column, _ in _places(tree):
        codes = regrown["code"][(regrown["place"] == place) & (regrown["predictor"] == column)]
        cuts = predictors[column].cut_below(codes.to_numpy(int))
        lines.append([len(codes) / (size or np.nan), *interval(np.append(np.nan, cuts))[1:]])
    return pd.DataFrame(lines, columns=["same_place", "cut_lower", "cut_upper"], dtype=float)


def predictor_stability(regrown: pd.DataFrame, predictors: int, size: int) -> dict[str, Floats]:
    used = regrown.drop_duplicates(["tree", "predictor"])
    return {
        name: np.bincount(splits["predictor"].to_numpy(int), None, predictors) / (size or np.nan)
        for name, splits in (
            ("share_used", used),
            ("share_at_root", regrown[regrown["place"] == ""]),
        )
    }


def counterparts(leaf: Ints, leaves: int, other: Tree, other_leaf: Ints) -> tuple[Flags, Floats]:
    """For each leaf, the node of another tree that holds most nearly the same pairs.

    Returns the other tree's leaves under that node, and the overlap (shared pairs over the
    pairs in either).
    """
    width = len(other.leaves)
    crossed = np.bincount(leaf * width + other_leaf, None, leaves * width).reshape(leaves, width)
    shared = crossed @ other.below.T
    overlap = shared / (crossed.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared)
    return other.below[overlap.argmax(axis=1)], overlap.max(axis=1)
