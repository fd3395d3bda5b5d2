"""Log-gamma and sech slopes: integrals over the noise weight v and each eye's skewed x."""

from typing import Any

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.mixed.kernel.mixture import NORMAL_DF, Mixture
from stanprog.mixed.kernel.normal import Cluster, Conditional, Pair, dot, times
from stanprog.mixed.kernel.tilted import Fellow, Lattice, peak
from stanprog.mixed.kernel.trapezoid import (
    CUSHION,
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


def skewed_posterior(cluster: Cluster, skew: Skew, load: Pair, b: Any) -> tuple[Mixture, Floats]:
    """The eye's deviation from its expected line, and the cluster's log-likelihood.

    `load` is the effect of the standardised x on (level, slope); `cluster.eye` is
    the normal rest. b = noise_df / 2, or None for constant noise.
    """
    power, rate = cluster.visits / 2, cluster.within / 2
    if b is not None:
        power, rate = power + b, rate + b

    def node_at(u: Any) -> Node:
        v = np.exp(u)
        normal = Conditional(cluster, v)
        log_integral, payload = _over_x(cluster, normal, v, skew, load)
        noise = power * u - rate * v
        bound = noise - normal.log_determinant / 2
        term = bound + log_integral
        return Node(term, payload, lambda way: bound if way < 0 else term)

    if b is None:
        nodes, log_constant = [node_at(0.0)], 0
    else:
        step = step_for(power + CUSHION)
        nodes = walk(node_at, np.log(power / rate), step)
        log_constant = np.log(step) + mixing_constant(b)
    outer, log_total = normalised(np.stack([node.log_term for node in nodes]))
    weight = np.concatenate([w * node.payload[0] for w, node in zip(outer, nodes, strict=True)])
    components = [component for node in nodes for component in node.payload[1]]
    return Mixture.of(weight, components, NORMAL_DF), log_total + log_constant


def _over_x(
    cluster: Cluster, normal: Conditional, v: Any, skew: Skew, load: Pair
) -> tuple[Floats, tuple[Floats, list[tuple[Any, ...]]]]:
    """At one v: the log integral over the eyes' x, and a weight and component per node."""
    mean_x, sd_x = skew.moments()
    per_x = load[0] / sd_x, load[1] / sd_x
    own, fellow, zero = cluster.own, cluster.fellow, (0, 0)
    s, line = normal.given(times(own.design, per_x), zero)
    by_own = per_x[0] - line[0], per_x[1] - line[1]
    e, line = normal.given(own.residual, fellow.residual if fellow else zero)
    # Centred on its mean, x leaves the residuals `e`; these pulls are for x itself.
    precision = v * dot(s, s)
    pull = v * dot(s, e) + precision * mean_x
    constant = skew.log_constant() - v * dot(e, e) / 2 - mean_x * (pull - precision * mean_x / 2)
    other: Fellow | None = None
    if fellow:
        t, by_fellow = normal.given(zero, times(fellow.design, per_x))
        link, fellow_precision = v * dot(s, t), v * dot(t, t)
        fellow_pull = v * dot(t, e) + (fellow_precision + link) * mean_x
        pull = pull + link * mean_x
        constant += skew.log_constant() - mean_x * (fellow_pull - fellow_precision * mean_x / 2)
        other = Fellow(skew, (pull, fellow_pull), (precision, fellow_precision), link)

    coarse = (
        other.lattice
        if other
        else Lattice.of(skew, peak(skew, pull, precision), precision, precision)
    )
    blur = np.maximum(normal.covariance[2], 0) / v / (by_own[1] ** 2 + 1e-300)
    step = np.clip(np.sqrt(blur) / SMOOTHING, coarse.step / REFINEMENT, coarse.step)

    def node_at(x: Floats) -> Node:
        log_term = skew.log_kernel(x) + x * (pull - precision / 2 * x)
        if other is None:
            return Node(log_term)
        log_integral, *moments = other.given(x)
        return Node(log_term + log_integral, moments)

    log_terms, gap, x, *moments = coarse._replace(
        step=step, growth=coarse.growth / REFINEMENT
    ).walk(node_at)
    weight, log_total = normalised(log_terms)
    means = [line[i] + by_own[i] * (x - mean_x) for i in (0, 1)]
    spread = [c / v for c in normal.covariance]
    if other:
        means = [means[i] - by_fellow[i] * (moments[0] - mean_x) for i in (0, 1)]
        spread = [c + d * moments[1] for c, d in zip(spread, _outer(*by_fellow), strict=True)]

    scatter = (weight * (x - (weight * x).sum(axis=0)) ** 2).sum(axis=0)
    means, extra = _smoothed(weight, means, np.maximum((SMOOTHING * gap) ** 2 - blur, 0) / scatter)
    parts = np.broadcast_arrays(*means, *(c + d for c, d in zip(spread, extra, strict=True)), 1 / v)
    return constant + log_total, (weight, list(zip(*parts, strict=True)))


def _smoothed(weight: Floats, means: list[Floats], shares: Floats) -> tuple[list[Floats], Any]:
    """Give each node a share of the variance between the nodes, keeping the moments."""
    share = (weight * shares).sum(axis=0)
    shares = shares / np.maximum(share, 1)
    centres = [(weight * mean).sum(axis=0) for mean in means]
    offsets = [mean - centre for mean, centre in zip(means, centres, strict=True)]
    extra = [shares * (weight * product).sum(axis=0) for product in _outer(*offsets)]
    left = np.sqrt(np.maximum(1 - share, 0))
    return [c + left * o for c, o in zip(centres, offsets, strict=True)], extra


def _outer(a: Any, b: Any) -> tuple[Any, Any, Any]:
    return a * a, a * b, b * b
