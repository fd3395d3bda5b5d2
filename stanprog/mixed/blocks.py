"""Clusters in blocks, with their visits reduced to the cross-products that the likelihood needs.

Stan and NumPy read the same blocks. `stan/blocks.stanfunctions` describes the notation.
"""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from stanprog.core.arrays import Floats, Ints
from stanprog.mixed.design import Matrices
from stanprog.visits.cohort import Cohort

# A block is padded to its longest series, so those far longer than this get blocks of their own.
USUAL_VISITS = 32


class Sites(NamedTuple):
    """What stands in for each visit when some are censored: see `kernel/censored.py`.

    `side` is 1 at the floor and -1 at the ceiling. A visit that was measured has side 0, its own
    value, a weight of 1, a count of 1 `visits`, and a `log_constant` of 0.
    """

    side: Floats
    value: Floats
    weight: Floats
    visits: Floats
    log_constant: Floats

    def only(self, which: Any) -> Sites:
        return Sites._make(part[which] for part in self)


def split_clusters(
    cohort: Cohort, nested: bool, most_eyes: int, strata: Floats | None = None
) -> list[Ints]:
    """Each block's eyes, shaped (1 or 2, clusters), in order of the clusters' visits.

    `strata` has a label for each eye, and no block mixes them.
    """
    strata = np.zeros(cohort.eyes) if strata is None else strata
    index = np.arange(cohort.eyes)
    fellow = cohort.fellow if nested else np.full(cohort.eyes, -1)
    blocks = []
    for eyes in (np.stack([index, fellow])[:, fellow > index], index[None, fellow < 0]):
        visits = cohort.visits[eyes].sum(axis=0)
        order = np.lexsort([visits, strata[eyes[0]]])
        length = np.log2(np.maximum(visits[order], USUAL_VISITS) / USUAL_VISITS) // 2
        ends = np.flatnonzero((np.diff(length) != 0) | (np.diff(strata[eyes[0, order]]) != 0))
        for alike in np.split(eyes[:, order], ends + 1, axis=1):
            blocks += np.array_split(alike, -(-alike.size // max(most_eyes, 2)) or 1, axis=1)
    return [block for block in blocks if block.size]


@dataclasses.dataclass(frozen=True)
class Block:
    """Clusters run along the last axis. Z has `size` columns, and W = [outcome, fixed] `width`.

    The groups are the visits that stand alone, and then the sums and the differences of those
    that fellow eyes made on one day.
    """

    eyes: Ints
    visits: Floats
    shared_days: Ints
    log_constant: Floats
    zz: Floats  # (groups, size, size, clusters)
    zw: Floats  # (groups, width, size, clusters)
    roots: Floats  # (width, groups, depth, clusters): R of the QR decomposition of W
    covariates: Floats  # (columns, eyes, clusters)

    @classmethod
    def of(
        cls, cohort: Cohort, matrices: Matrices, eyes: Ints, same_day: bool, sites: Sites | None
    ) -> Block:
        """With `sites`, the outcome must be their values. A censored visit shares no day."""
        counts = cohort.visits[eyes]
        places = np.arange(max(counts.max(), 1))
        visit = np.where(places < counts[..., None], cohort.starts[eyes][..., None] + places, -1)
        groups = _rows(matrices, visit)[None]
        shared, totals = np.zeros(visit.shape, bool), [counts.sum(axis=0), np.zeros(eyes.shape[1])]
        if sites:
            totals = [
                (part[visit] * (visit >= 0)).sum(axis=(0, 2))
                for part in (sites.visits, sites.log_constant)
            ]
            groups *= np.sqrt(np.concatenate(sites.weight[visit], axis=1))[..., None]
        if same_day and len(eyes) == 2 and len(cohort.eye):
            partner = np.where(visit < 0, -1, cohort.same_day[visit])
            if sites:
                partner[(sites.side[visit] != 0) | (sites.side[partner] != 0)] = -1
            shared = partner >= 0
            # A shared day appears under both eyes, so each appearance is halved.
            own = _rows(matrices, np.where(shared, visit, -1))
            other = _rows(matrices, partner, fellows=True)
            groups = np.stack([groups[0] - own, (own + other) / 2, (own - other) / 2])
        size = len(eyes) * matrices.random.shape[1]
        products = np.moveaxis(groups.swapaxes(2, 3) @ groups[..., :size], 1, 3)
        roots = np.linalg.qr(groups[..., size:], "r")
        return cls(
            eyes,
            totals[0],
            shared[0].sum(axis=1),
            totals[1],
            zz=np.ascontiguousarray(products[:, :size]),
            zw=np.ascontiguousarray(products[:, size:]),
            roots=np.ascontiguousarray(np.transpose(roots, (3, 0, 2, 1))),
            covariates=np.moveaxis(matrices.by_eye[eyes], 2, 0),
        )


def _rows(matrices: Matrices, visit: Ints, fellows: bool = False) -> Floats:
    """[Z, W] as (clusters, rows, columns), for `visit` (eyes, clusters, places). -1 gives zeros."""
    eyes, effects = len(visit), matrices.random.shape[1]
    rows = np.zeros((*visit.shape, eyes * effects + 1 + matrices.fixed.shape[1]))
    for side, (own, index) in enumerate(zip(rows, visit, strict=True)):
        present, first = index >= 0, effects * (1 - side if fellows else side)
        own[present, first : first + effects] = matrices.random[index[present]]
        own[present, eyes * effects] = matrices.outcome[index[present]]
        own[present, eyes * effects + 1 :] = matrices.fixed[index[present]]
    return np.concatenate(rows, axis=1)
