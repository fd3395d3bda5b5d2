"""Arrays that are sorted into runs, as visits are by eye and eyes by patient."""

import itertools

import numpy as np

from stanprog.core.arrays import Flags, Floats, Ints


def begins(keys: np.ndarray) -> Flags:
    """Whether each entry differs from the one before it. The first does."""
    flags = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=flags[1:])
    return flags


def ends(keys: np.ndarray) -> tuple[Ints, Ints]:
    """The first and the last entry of each run."""
    first = np.flatnonzero(begins(keys))
    return first, np.append(first[1:], len(keys)) - 1


def count_runs(keys: np.ndarray) -> int:
    """Of sorted keys, the number of distinct ones."""
    return int(np.count_nonzero(begins(keys)))


def blocks(keys: np.ndarray, size: int) -> list[slice]:
    """Whole runs of sorted keys, about `size` entries at a time, which bounds the memory used."""
    edges = np.unique(np.searchsorted(keys, keys[::size]))
    return [slice(*pair) for pair in itertools.pairwise([*edges, len(keys)])]


def sorting(group: Ints, time: Floats) -> Ints:
    """The stable order by group and then time. Most files are in order of time already."""
    order = np.argsort(group, kind="stable")
    times = time[order]
    if (begins(group[order])[1:] | (times[1:] >= times[:-1])).all():
        return order
    return np.lexsort([time, group])
