"""The skewed x under a normal likelihood: its peak and its nodes. See the twin in `stan/`.

The log-likelihood of one eye's x is pull x - precision x² / 2. Fellow eyes add -link x1 x2.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.mixed.kernel.trapezoid import EDGE_CURVATURE, Node, step_for, walk_concave
from stanprog.mixed.skew import Sech, Skew


class Lattice(NamedTuple):
    """Nodes at anchor + step sinh(growth j) / growth, which thin out along a long tail."""

    centre: Floats
    anchor: Any
    step: Floats
    growth: Floats

    @classmethod
    def of(cls, skew: Skew, centre: Floats, sharpest: Floats, widest: Floats) -> Lattice:
        """The likelihood's precision lies between `widest` and `sharpest`."""
        shape, stiffness, sech = skew.shape, _stiffness(skew, centre), isinstance(skew, Sech)
        anchor, length = (0, 1) if sech else (0.5 - np.log(shape), np.maximum(1 - shape, 0))
        edge = stiffness if sech else EDGE_CURVATURE
        sharpest, distance = np.maximum(sharpest, 0) + 1e-9, np.abs(centre - anchor)
        body = sharpest + stiffness - edge
        near, far = (step_for(c * (c + edge) / edge) for c in (body, sharpest))
        reach = distance + 3.5 / np.sqrt(np.maximum(widest, 1e-9))
        growth = np.minimum(np.minimum(near / (distance + 3.5), far / reach), 0.3) * length + 1e-6
        return cls(centre, anchor * (length > 0), step_for(body + edge), growth)

    def walk(self, node_at: Callable[[Floats], Node]) -> tuple[Floats, ...]:
        """Each node's log term, its distance to the next, its x, and the parts of its payload.

        `node_at` gets several nodes at a time, along a new first axis.
        """

        def placed(turn: Floats) -> Node:
            rise = np.exp(np.minimum(np.maximum(turn, -40), 40))
            x, gap = self.anchor + width * (rise - 1 / rise), self.step / 2 * (rise + 1 / rise)
            node = node_at(x)
            return Node(node.log_term + np.log(gap), (gap, x, *(node.payload or ())))

        width = self.step / self.growth / 2
        start = np.arcsinh((self.centre - self.anchor) / width / 2)
        return walk_concave(placed, start, self.growth)


def _stiffness(skew: Skew, x: Floats) -> Any:
    return 0.7 if isinstance(skew, Sech) else skew.derivatives(x)[1] + EDGE_CURVATURE


def peak(skew: Skew, pull: Floats, precision: Floats) -> Floats:
    x = skew.start(pull, precision)
    for _ in range(50):
        slope, curvature = skew.derivatives(x)
        slope = slope + pull - precision * x
        move = slope / (curvature + precision + 1e-9)
        x = x + move
        if not (move * slope > 0.5).any():
            break
    return x


class Fellow:
    """The fellow eye's x, on one set of nodes for every x of this eye's, which has `lattice`."""

    def __init__(self, skew: Skew, pulls: Any, precisions: Any, link: Floats) -> None:
        (pull, fellow_pull), (precision, fellow_precision) = pulls, precisions
        other = np.zeros_like(pull)
        for _ in range(4):
            slope, curvature = skew.derivatives(other)
            share = link / (fellow_precision + curvature + 1e-9)
            tilt = pull - share * (fellow_pull + slope + curvature * other)
            x = peak(skew, tilt, precision - share * link)
            other = peak(skew, fellow_pull - link * x, fellow_precision)
        sharpest = precision - link**2 / (fellow_precision + _stiffness(skew, other))
        self.lattice = Lattice.of(
            skew, x, sharpest, precision - link**2 / (fellow_precision + 1e-9)
        )

        # The nodes must reach as far as the fellow's x can go when this eye's is free.
        slack = np.minimum(link**2 / (precision + 1e-9), fellow_precision) / 2
        tilt, half = fellow_pull - link * x, fellow_precision / 2
        heights, _, nodes = Lattice.of(skew, other, fellow_precision, 2 * (half - slack)).walk(
            lambda y: Node(skew.log_kernel(y) + y * (tilt - half * y) + slack * (y - other) ** 2)
        )
        heights -= slack * (nodes - other) ** 2
        self.centre, self.link, self.top = other, link, heights.max(axis=0)
        # This grid is most of the work, and single precision does it in a third of the time.
        self.offsets = np.clip(nodes - other, -1e6, 1e6).astype(np.float32)[:, None]
        self.heights = np.maximum(heights - self.top, -1e30).astype(np.float32)[:, None]

    def given(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The log integral over the fellow's x, and its mean and variance."""
        tilt = self.link * (self.lattice.centre - x)
        terms = np.clip(tilt, -1e9, 1e9).astype(np.float32) * self.offsets
        terms += self.heights
        top = terms.max(axis=0)
        terms -= top
        # The floor avoids slow underflow. Times the largest squared offset, it must be negligible.
        np.exp(np.maximum(terms, -65, out=terms), out=terms)
        total = terms.sum(axis=0).astype(float)
        terms *= self.offsets
        mean, square = (
            terms.sum(axis=0) / total,
            np.einsum("k...,k...", terms, self.offsets) / total,
        )
        log_integral = self.top + top + np.log(total) + tilt * self.centre
        return log_integral, self.centre + mean, np.maximum(square - mean**2, 0)
