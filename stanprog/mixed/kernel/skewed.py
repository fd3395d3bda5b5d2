"""Log-gamma and sech slopes: integrals over the noise weight v and each eye's skewed x."""

from typing import Any

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.mixed.design import SLOPE
from stanprog.mixed.kernel.mixture import NORMAL_DF, Components, packed_places
from stanprog.mixed.kernel.normal import Clusters, Conditional
from stanprog.mixed.kernel.tilted import Fellow, Lattice, peak
from stanprog.mixed.kernel.trapezoid import (
    EDGE_CURVATURE,
    Node,
    mixing_constant,
    normalised,
    step_for,
    walk,
)
from stanprog.mixed.skew import Skew

# Where x all but fixes the slope, its nodes are up to this much denser, and each is
# spread over SMOOTHING steps, so that the slope has a smooth distribution function.
REFINEMENT = 3
SMOOTHING = 0.6


def skewed_posterior(
    clusters: Clusters, skew: Skew, side: int, b: Any
) -> tuple[Components, Floats]:
    """The posterior of a cluster's effects, and its log-likelihood without the noise's constant.

    The components follow the x of the eye on this `side`; its fellow's is matched in mean and
    variance. b = noise_df / 2, or None for constant noise.
    """
    power, rate = clusters.visits / 2, clusters.within / 2
    if b is not None:
        power, rate = power + b, rate + b

    def node_at(u: Any) -> Node:
        v = np.exp(u)
        normal = clusters.given(v)
        log_integral, payload = _over_x(normal, v, skew, side)
        noise = power * u - rate * v
        bound = noise - normal.log_determinant / 2
        term = bound + log_integral + v * clusters.within / 2
        return Node(term, payload, lambda way: bound if way < 0 else term)

    if b is None:
        nodes, log_constant = [node_at(0.0)], 0
    else:
        step = step_for(power + EDGE_CURVATURE)
        nodes = walk(node_at, np.log(power / rate), step)
        log_constant = np.log(step) + mixing_constant(b)
    outer, log_total = normalised(np.stack([node.log_term for node in nodes]))
    runs = [(w * node.payload[0], node.payload[1]) for w, node in zip(outer, nodes, strict=True)]
    return Components.of(runs, clusters.size, NORMAL_DF), log_total + log_constant


def _over_x(
    normal: Conditional, v: Any, skew: Skew, side: int
) -> tuple[Floats, tuple[Floats, tuple[Any, ...]]]:
    """At one v: the log integral over the eyes' x, and a weight and component per node."""
    forms, eyes, size = normal.forms, len(normal.per_x), len(normal.mean)
    precision, pull = v * forms[side][0], v * forms[side][-1]
    constant = eyes * skew.log_constant() - v * forms[-1][0] / 2
    other: Fellow | None = None
    if eyes == 2:
        its = forms[1 - side]
        other = Fellow(skew, (pull, v * its[-1]), (precision, v * its[0]), v * forms[0][1])

    coarse = (
        other.lattice
        if other
        else Lattice.of(skew, peak(skew, pull, precision), precision, precision)
    )
    spread, by_own = [-c / v for c in normal.minus_covariance], normal.per_x[side]
    slope = side * size // eyes + SLOPE
    blur = np.maximum(spread[packed_places(size)[slope, slope]], 0) / (by_own[slope] ** 2 + 1e-300)
    step = np.clip(np.sqrt(blur) / SMOOTHING, coarse.step / REFINEMENT, coarse.step)

    def node_at(x: Floats) -> Node:
        log_term = skew.log_kernel(x) + x * (pull - precision / 2 * x)
        if other is None:
            return Node(log_term)
        log_integral, *moments = other.given(x)
        return Node(log_term + log_integral, moments)

    fine = coarse._replace(step=step, growth=coarse.growth * step / coarse.step)
    log_terms, gap, x, *moments = fine.walk(node_at)
    weight, log_total = normalised(log_terms)
    means = [mean + change * x for mean, change in zip(normal.mean, by_own, strict=True)]
    if other:
        by_fellow = normal.per_x[1 - side]
        means = [mean + change * moments[0] for mean, change in zip(means, by_fellow, strict=True)]
        spread = [c + d * moments[1] for c, d in zip(spread, _outer(by_fellow), strict=True)]

    scatter = (weight * (x - (weight * x).sum(axis=0)) ** 2).sum(axis=0)
    means, extra = _smoothed(weight, means, np.maximum((SMOOTHING * gap) ** 2 - blur, 0) / scatter)
    parts = *means, *(c + d for c, d in zip(spread, extra, strict=True)), 1 / v
    return constant + log_total, (weight, parts)


def _smoothed(weight: Floats, means: list[Floats], shares: Floats) -> tuple[list[Floats], Any]:
    """Give each node a share of the variance between the nodes, keeping the moments."""
    share = (weight * shares).sum(axis=0)
    shares = shares / np.maximum(share, 1)
    centres = [(weight * mean).sum(axis=0) for mean in means]
    offsets = [mean - centre for mean, centre in zip(means, centres, strict=True)]
    extra = [shares * (weight * product).sum(axis=0) for product in _outer(offsets)]
    left = np.sqrt(np.maximum(1 - share, 0))
    return [c + left * o for c, o in zip(centres, offsets, strict=True)], extra


def _outer(vector: list[Floats]) -> list[Floats]:
    return [a * b for j, a in enumerate(vector) for b in vector[j:]]
