"""Log-gamma and sech slopes: integrals over the noise weight v and each eye's skewed x."""

from typing import Any

import numpy as np

from stanprog.arrays import Floats
from stanprog.rates.kernel.mixture import NORMAL_DF, Mixture
from stanprog.rates.kernel.normal import Cluster, Conditional, Pair, dot, times
from stanprog.rates.kernel.trapezoid import (
    CUSHION,
    Node,
    mixing_constant,
    normalised,
    step_for,
    walk,
)
from stanprog.rates.skew import Sech, Skew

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
    other: _Fellow | None = None
    if fellow:
        t, by_fellow = normal.given(zero, times(fellow.design, per_x))
        link, fellow_precision = v * dot(s, t), v * dot(t, t)
        fellow_pull = v * dot(t, e) + (fellow_precision + link) * mean_x
        pull = pull + link * mean_x
        constant += skew.log_constant() - mean_x * (fellow_pull - fellow_precision * mean_x / 2)
        other = _Fellow(skew, fellow_pull, fellow_precision, link)

    centre, curvature = other.peak(pull, precision) if other else _peak(skew, pull, precision)
    coarse = step_for(curvature)
    blur = np.maximum(normal.covariance[2], 0) / v / (by_own[1] ** 2 + 1e-300)
    step = np.clip(np.sqrt(blur) / SMOOTHING, coarse / REFINEMENT, coarse)

    def node_at(x: Floats) -> Node:
        log_term = skew.log_kernel(x) + x * (pull - precision / 2 * x)
        if other is None:
            return Node(log_term, (x,))
        log_integral, *moments = other.given(x)
        return Node(log_term + log_integral, (x, *moments))

    nodes = walk(node_at, centre, step)
    weight, log_total = normalised(np.stack([node.log_term for node in nodes]))
    x, *moments = (np.stack(part) for part in zip(*(n.payload for n in nodes), strict=True))
    means = [line[i] + by_own[i] * (x - mean_x) for i in (0, 1)]
    spread = [c / v for c in normal.covariance]
    if other:
        means = [means[i] - by_fellow[i] * (moments[0] - mean_x) for i in (0, 1)]
        spread = [c + d * moments[1] for c, d in zip(spread, _outer(*by_fellow), strict=True)]

    missing = np.maximum((SMOOTHING * step) ** 2 - blur, 0)
    means, extra = _smoothed(weight, means, missing / _moments(weight, x)[1])
    parts = np.broadcast_arrays(*means, *(c + d for c, d in zip(spread, extra, strict=True)), 1 / v)
    return constant + log_total + np.log(step), (weight, list(zip(*parts, strict=True)))


def _smoothed(weight: Floats, means: list[Floats], share: Floats) -> tuple[list[Floats], Any]:
    """Move a share of the variance between nodes to within them, keeping the moments."""
    share = np.minimum(share, 1)
    centres = [(weight * mean).sum(axis=0) for mean in means]
    offsets = [mean - centre for mean, centre in zip(means, centres, strict=True)]
    extra = [share * (weight * product).sum(axis=0) for product in _outer(*offsets)]
    return [c + np.sqrt(1 - share) * o for c, o in zip(centres, offsets, strict=True)], extra


def _outer(a: Any, b: Any) -> tuple[Any, Any, Any]:
    return a * a, a * b, b * b


def _moments(weight: Floats, x: Floats) -> tuple[Floats, Floats]:
    mean = (weight * x).sum(axis=0)
    return mean, (weight * (x - mean) ** 2).sum(axis=0)


def _stiffness(skew: Skew, x: Floats) -> Any:
    return 0.7 if isinstance(skew, Sech) else skew.derivatives(x)[1] + CUSHION


def _peak(skew: Skew, pull: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Where the density tilted by a normal likelihood peaks, and the curvature for the step."""
    x = skew.start(pull, precision)
    for _ in range(50):
        slope, curvature = skew.derivatives(x)
        slope = slope + pull - precision * x
        move = slope / (curvature + precision + 1e-9)
        x = x + move
        if not (move * slope > 0.5).any():
            break
    return x, precision + _stiffness(skew, x)


class _Fellow:
    """The fellow eye's x, whose pull is lessened by `link` times this eye's."""

    def __init__(self, skew: Skew, pull: Floats, precision: Floats, link: Floats) -> None:
        self.skew, self.pull, self.precision, self.link = skew, pull, precision, link

    def peak(self, pull: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """`_peak` for this eye's x, with the fellow's integrated out."""
        other = np.zeros_like(pull)
        for _ in range(4):
            slope, curvature = self.skew.derivatives(other)
            share = self.link / (self.precision + curvature + 1e-9)
            tilt = pull - share * (self.pull + slope + curvature * other)
            x, _ = _peak(self.skew, tilt, precision - share * self.link)
            other, stiffness = _peak(self.skew, self.pull - self.link * x, self.precision)
        return x, precision - self.link**2 / stiffness + _stiffness(self.skew, x)

    def given(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The log integral over the fellow's x, and its mean and variance."""
        pull, half = self.pull - self.link * x, self.precision / 2
        centre, curvature = _peak(self.skew, pull, self.precision)
        step, (anchor, growth) = step_for(curvature), self._spacing(centre, curvature)
        width = step / growth

        def node_at(s: Floats) -> Node:
            y = anchor + width * np.sinh(s)
            return Node(self.skew.log_kernel(y) + y * (pull - half * y) + np.log(np.cosh(s)), y)

        nodes = walk(node_at, np.arcsinh((centre - anchor) / width), growth)
        weight, log_total = normalised(np.stack([node.log_term for node in nodes]))
        return log_total + np.log(step), *_moments(weight, np.stack([n.payload for n in nodes]))

    def _spacing(self, centre: Floats, curvature: Floats) -> tuple[Any, Floats]:
        """Nodes thin out along a long tail, as `node_spacing` in `stan/` explains."""
        shape, precision = self.skew.shape, self.precision + 1e-9
        sech = isinstance(self.skew, Sech)
        anchor, length = (0, 1) if sech else (0.5 - np.log(shape), np.maximum(1 - shape, 0))
        reach = np.abs(centre - anchor) + 3.5 / np.sqrt(precision)
        room = np.sqrt(1 / (precision if sech else curvature - CUSHION + 1e-9) - 1 / curvature)
        return anchor * (length > 0), np.minimum(1.35 * room / reach, 0.3) * length + 1e-6
