"""The trapezoid rule on the real line, for many integrands at once. See its twin in `stan/`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats

# Curvature to add for an integrand like exp(k (x - exp(x))), whose edge is sharper than its peak.
EDGE_CURVATURE = 2.3
NEGLIGIBLE = -10.5
MOST_NODES, STRIDE = 2000, 4


class Node(NamedTuple):
    """`ceiling(way)` bounds the log integrand further out, where it could have a second peak."""

    log_term: Floats
    payload: Any = None
    ceiling: Callable[[int], Floats] | None = None


def step_for(curvature: Floats) -> Floats:
    return 1.35 / np.sqrt(curvature)


def mixing_constant(half_df: Any) -> Any:
    """Log of the constant of the Gamma(a, rate a) density."""
    return half_df * np.log(half_df) - special.gammaln(half_df)


def walk(node_at: Callable[[Floats], Node], start: Any, step: Floats) -> list[Node]:
    """Nodes outwards from `start`, until every integrand has become negligible both ways."""
    nodes = [node_at(start + 0 * step)]
    peak = nodes[0].log_term
    for way in (-1, 1):
        for count in range(1, MOST_NODES):
            nodes.append(node := node_at(start + way * count * step))
            peak = np.maximum(peak, node.log_term)
            floor = peak + NEGLIGIBLE
            if not (node.log_term > floor).any() and (
                node.ceiling is None or not (node.ceiling(way) > floor).any()
            ):
                break
    return nodes


def walk_concave(
    nodes_at: Callable[[Floats], Node], start: Floats, step: Floats
) -> tuple[Floats, ...]:
    """The same for log-concave integrands, `STRIDE` nodes at a time along a new first axis.

    It returns the log terms and each part of the payloads, with the nodes along that axis.
    """
    parts, peak = [], -np.inf
    for way, first in ((1, 0), (-1, 1)):
        for count in range(first, MOST_NODES, STRIDE):
            node = nodes_at(start + np.multiply.outer(way * np.arange(count, count + STRIDE), step))
            peak = np.maximum(peak, node.log_term.max(axis=0))
            counts = (node.log_term > peak + NEGLIGIBLE).reshape(STRIDE, -1).any(axis=1)
            parts.append([part[counts] for part in (node.log_term, *node.payload)])
            if not counts[-1]:
                break
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def normalised(log_terms: Floats) -> tuple[Floats, Floats]:
    """Weights along the first axis that sum to 1, and the log of the terms' sum."""
    peak = log_terms.max(axis=0)
    terms = np.exp(log_terms - peak)
    total = terms.sum(axis=0)
    terms /= total
    return terms, peak + np.log(total)
