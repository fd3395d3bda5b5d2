"""Gaussian and Student effects: one integral, over u = log(w / v)."""

from typing import Any

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats
from stanprog.mixed.kernel.mixture import NORMAL_DF, Components
from stanprog.mixed.kernel.normal import Clusters
from stanprog.mixed.kernel.trapezoid import (
    EDGE_CURVATURE,
    Node,
    mixing_constant,
    normalised,
    step_for,
    walk,
)


class _Weights:
    """a = tail_df / 2 and b = noise_df / 2, or None for a weight that is fixed at 1.

    When both vary, v is integrated out exactly, which makes each component a Student t.
    """

    def __init__(self, a: Any, b: Any, visits: Floats) -> None:
        self.a, self.b = a, b
        self.both = a is not None and b is not None
        self.noise = visits / 2 + (0 if b is None else b)
        self.power = self.noise + (0 if a is None else a)

    def at(self, u: Any, quadratic: Floats) -> tuple[Floats, Any]:
        """The log integrand without its determinant, and the component's noise variance."""
        if self.b is None:
            return (0 if self.a is None else self.a * (u - np.exp(u))) - quadratic / 2, 1.0
        if self.a is None:
            variance = np.exp(u)
            return -self.power * u - (self.b + quadratic / 2) / variance, variance
        rate = quadratic / 2 + self.a * np.exp(u) + self.b
        return self.a * u - self.power * np.log(rate), rate / self.power

    def peak(self, quadratic: Floats) -> Any:
        return 0 if self.b is None else np.log((self.b + quadratic / 2) / self.noise)

    def step(self, effects: int) -> Floats:
        if self.a is None:
            return step_for(self.noise + EDGE_CURVATURE)
        share = 1 if self.b is None else self.noise / self.power
        return step_for((self.a + effects / 2) * share + EDGE_CURVATURE)

    def log_constant(self) -> Any:
        constant = sum(mixing_constant(half) for half in (self.a, self.b) if half is not None)
        return constant + (special.gammaln(self.power) if self.both else 0)


def elliptical_posterior(clusters: Clusters, a: Any, b: Any) -> tuple[Components, Floats]:
    """The posterior of a cluster's effects, and its log-likelihood without the noise's constant."""
    weights = _Weights(a, b, clusters.visits)

    def node_at(u: Any) -> Node:
        normal = clusters.given(np.exp(-u))
        quadratic = np.maximum(normal.forms[0][0], 0)
        kernel, noise = weights.at(u, quadratic)

        def ceiling(way: int) -> Floats:
            if way < 0:
                return weights.at(u, clusters.within)[0] - normal.log_determinant / 2
            return weights.at(np.maximum(u, weights.peak(quadratic)), quadratic)[0]

        minus_noise = -noise
        payload = (*normal.mean, *(minus_noise * c for c in normal.minus_covariance), noise)
        return Node(kernel - normal.log_determinant / 2, payload, ceiling)

    if a is None and b is None:
        nodes, step = [node_at(0.0)], np.ones(1)
    else:
        step = weights.step(clusters.size)
        nodes = walk(node_at, 0.0, step)
    weight, log_total = normalised(np.stack([node.log_term for node in nodes]))
    df = 2 * weights.power if weights.both else NORMAL_DF
    runs = [(w[None], node.payload) for w, node in zip(weight, nodes, strict=True)]
    found = Components.of(runs, clusters.size, df)
    return found, log_total + np.log(step) + weights.log_constant()
