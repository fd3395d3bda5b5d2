"""Pairs of points that two orderings disagree on, found by merge sort in linear memory."""

from collections.abc import Iterator

import numpy as np

from stanprog.core.arrays import Ints


def count_swaps(first: Ints, second: Ints) -> int:
    """`first` and `second` each list the points 0 to n − 1 in some order."""
    count = 0
    for blocks in _sorted_blocks(first, second):
        # Each place of a later half has moved forward once for every place that it passed.
        half, late = blocks.shape[1] // 2, (blocks & 1).sum(axis=0, dtype=np.int32)
        count += len(blocks) * half * (3 * half - 1) // 2 - int(late @ np.arange(2 * half))
    return count


def swaps_per_point(first: Ints, second: Ints) -> Ints:
    overtaken = np.zeros(2 * len(first), np.int64)  # With room for the padding.
    for _, later, start, stop in _merges(first, second):
        overtaken[later] += stop - start
    # A point's net move is the points that it passes less those that pass it.
    place = _places(second)
    return 2 * overtaken[place] + place - _places(first)


def list_swaps(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """The two points of each pair. Memory grows with the number of pairs."""
    ones, others = [], []
    for earlier, later, start, stop in _merges(first, second):
        counts = stop - start
        ones.append(np.repeat(later, counts))
        others.append(earlier[np.arange(counts.sum()) + np.repeat(stop - counts.cumsum(), counts)])
    return second[np.concatenate(ones)], second[np.concatenate(others)]


def _places(order: Ints) -> Ints:
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order))
    return places


def _sorted_blocks(first: Ints, second: Ints) -> Iterator[Ints]:
    """Each level of a merge sort of the places in `second`, starting in the order of `first`.

    A row is a sorted block of doubled places, plus 1 for those that came from its later half.
    Further places, already in order, fill the last block.
    """
    levels = (len(first) - 1).bit_length()
    keys = 2 * np.arange(1 << levels, dtype=np.int32)
    keys[: len(first)] = 2 * _places(second)[first]
    for level in range(levels):
        blocks = keys.reshape(-1, 2 << level)[: (len(first) - 1 >> level + 1) + 1]
        blocks &= ~1
        blocks[:, 1 << level :] |= 1
        blocks.sort()
        yield blocks


def _merges(first: Ints, second: Ints) -> Iterator[tuple[Ints, Ints, Ints, Ints]]:
    """At each level, the places in the blocks' earlier halves and in their later halves.

    Then, for each of the later ones, the slice of `earlier` with the greater places of its block.
    """
    for level, blocks in enumerate(_sorted_blocks(first, second)):
        places, late = blocks.ravel() >> 1, (blocks.ravel() & 1).astype(bool)
        at = np.flatnonzero(late)
        start, stop = at - np.arange(len(at)), ((at >> level + 1) + 1) << level
        yield places[np.flatnonzero(~late)], places[at], start, stop
