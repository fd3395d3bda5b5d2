"""Pairs of points that two orderings disagree on, found by merge sort in linear memory."""

from collections.abc import Iterator

import numpy as np

from stanprog.arrays import Ints


def count_swaps(first: Ints, second: Ints) -> int:
    """`first` and `second` each list the points 0 to n − 1 in some order."""
    return sum(int((stop - start).sum()) for *_, start, stop in _merges(first, second))


def swaps_per_point(first: Ints, second: Ints) -> Ints:
    overtaken = np.zeros(len(first), np.int64)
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


def _merges(first: Ints, second: Ints) -> Iterator[tuple[Ints, Ints, Ints, Ints]]:
    """Each level of a merge sort of the places in `second`, starting in the order of `first`.

    Yields the places in the blocks' earlier halves and in their later halves, and for each
    of the later ones the slice of `earlier` that holds the greater places of its block.
    """
    places, position = _places(second)[first], np.arange(len(first))
    bits = len(first).bit_length()
    for level in range((len(first) - 1).bit_length()):
        # One sort orders every block, with the half that a place came from in its lowest bit.
        keys = (position >> level + 1 << bits + 1) | (places << 1) | (position >> level & 1)
        keys.sort()
        places, late = (keys >> 1) & ((1 << bits) - 1), (keys & 1).astype(bool)
        at = np.flatnonzero(late)
        start, stop = at - position[: len(at)], ((at >> level + 1) + 1) << level
        yield places[np.flatnonzero(~late)], places[at], start, stop
