"""The normal effects, integrated out by Gaussian elimination. See the twin in `stan/`.

A cluster's effects are b = centre + G x + L u, where x has the skewed variables, if any, and
u ~ N(0, λI) in units of the noise. With U = ZL, X = ZG and r = y - Z centre, the matrix

    [U, X, r]' R⁻¹ [U, X, r] + diag(I / λ, 0, 0)      ·
    [L, G, -centre]                                   0

loses u by elimination. That leaves the forms of (X, r) under V⁻¹ = (R + λUU')⁻¹, beside minus
b's posterior mean at x = 0, how x moves that mean, and minus b's posterior covariance.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.mixed.blocks import Block

# The columns of a lower triangle. Lists of arrays are several times faster than NumPy's
# stacked linear algebra, for matrices this small.
Symmetric: TypeAlias = list[list[Any]]


def eliminate(matrix: Symmetric, count: int, ridge: Any) -> tuple[Any, Symmetric]:
    """The determinant of the first `count` rows and columns plus a ridge, and what they leave."""
    determinant: Any = 1.0
    for _ in range(count):
        (diagonal, *column), *rest = matrix
        pivot = np.abs(diagonal) + ridge  # Rounding can take a zero below zero.
        determinant = determinant * pivot
        ratios = (entry / pivot for entry in column)
        matrix = [
            [entry - factor * ratio for entry, factor in zip(entries, column[j:], strict=True)]
            for j, (entries, ratio) in enumerate(zip(rest, ratios, strict=True))
        ]
    return determinant, matrix


def cluster_loading(eye: Floats, patient: Floats, eyes: int) -> Floats:
    """L for one eye or two, from the levels' factors (draws, effects, effects).

    Fellow eyes' sum and difference are independent, and the patient's effects enter only the sum.
    """
    both = np.concatenate([eye, np.sqrt(eyes) * patient], axis=2)
    total = np.swapaxes(np.linalg.qr(both.swapaxes(1, 2), "r"), 1, 2)
    return total if eyes == 1 else np.block([[total, eye], [total, -eye]]) / np.sqrt(2)


class Conditional(NamedTuple):
    """At one λ. `forms` are those of (X, r). `per_x` has a change in `mean` for each x."""

    log_determinant: Floats
    forms: Symmetric
    per_x: list[list[Floats]]
    mean: list[Floats]
    minus_covariance: list[Floats]


class Clusters(NamedTuple):
    """A block's clusters under each draw. `within` is what the eyes' own best lines leave."""

    matrix: Symmetric
    size: int
    visits: Floats
    within: Floats

    @classmethod
    def of(
        cls,
        block: Block,
        precisions: Floats,
        mix: Floats,
        centre: Floats,
        loading: Floats,
        noise_scale: Floats,
    ) -> Clusters:
        """Draws run along the first axis of each argument.

        `precisions` are those of the block's groups, W `mix` is the outcome less the fixed
        columns' effects, `centre` is (draws, size, clusters) and `loading` is [L, G].
        """
        (draws, size, count), columns = centre.shape, loading.shape[2]
        precisions = precisions[:, : len(block.zz)] / noise_scale**2
        zz = np.tensordot(precisions, block.zz, 1)
        zy = np.tensordot(precisions[:, :, None] * mix[:, None], block.zw, 2)
        yy = np.einsum("dg,dgkn->dn", precisions, np.tensordot(mix, block.roots, 1) ** 2)
        zr = zy - np.einsum("dijn,djn->din", zz, centre)
        rr = yy - np.einsum("din,din->dn", centre, zy + zr)
        plain = [[*zz[:, j:, j].swapaxes(0, 1), zr[:, j]] for j in range(size)] + [[rr]]
        within = np.maximum(eliminate(plain, size, 1e-14 * precisions[:, :1])[1][0][0], 0)

        transposed = loading.swapaxes(1, 2)
        half = (transposed @ zz.reshape(draws, size, -1)).reshape(draws, columns, size, count)
        uu = np.ascontiguousarray((transposed[:, None] @ half).transpose(1, 2, 0, 3))
        ur = np.ascontiguousarray((transposed @ zr).swapaxes(0, 1))
        matrix = [[*uu[j, j:], ur[j], *loading.T[j, :, :, None]] for j in range(columns)]
        matrix += [[rr, *-centre.swapaxes(0, 1)], *([0.0] * (size - i) for i in range(size))]
        return cls(matrix, size, block.visits, within)

    def given(self, ratio: Any) -> Conditional:
        """`ratio` is λ, the effects' variance over the noise's, beyond what the scales give."""
        determinant, rest = eliminate(self.matrix, self.size, 1 / ratio)
        forms, effects = rest[: -self.size], rest[-self.size :]
        return Conditional(
            np.log(determinant * ratio**self.size),
            [column[: -self.size] for column in forms],
            [column[-self.size :] for column in forms[:-1]],
            [-entry for entry in forms[-1][1:]],
            [entry for column in effects for entry in column],
        )
