"""Pareto-smoothed importance weights (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

They are tested equal to ArviZ's, which is not imported for the reason given in `mixing`.
"""

import numpy as np
from scipy.special import boxcox, log_softmax, softmax

from stanprog.core.arrays import Floats

# The shape is drawn towards a half, as if by this many further weights.
PRIOR_WEIGHTS = 10


def smooth_weights(log_weights: Floats) -> tuple[Floats, Floats]:
    """Smoothed, normalised log weights along the last axis, and the Pareto k of each set."""
    smoothed = log_weights - log_weights.max(axis=-1, keepdims=True)
    count, shapes = smoothed.shape[-1], np.empty(smoothed.shape[:-1])
    tail = int(min(count / 5, 3 * np.sqrt(count)))
    survival = 1 - (np.arange(tail) + 0.5) / tail
    for index in np.ndindex(shapes.shape):
        order = np.argsort(own := smoothed[index])[-tail - 1 :]
        weights = np.exp(own[order])
        with np.errstate(all="ignore"):
            shapes[index], scale = _generalised_pareto(weights[1:] - weights[0])
        if scale > 0:
            quantiles = weights[0] + scale * boxcox(1 / survival, shapes[index])
            own[order[1:]] = np.minimum(np.log(quantiles), 0)
    return log_softmax(smoothed, axis=-1), shapes


def _generalised_pareto(excess: Floats) -> tuple[float, float]:
    """The shape and scale of sorted values, by Zhang and Stephens (2009).

    The profile likelihood weighs a grid of the ratio of shape to scale.
    """
    count = len(excess)
    points, quartile = 30 + int(np.sqrt(count)), excess[int(count / 4 + 0.5) - 1]
    grid = (np.sqrt(points / (np.arange(points) + 0.5)) - 1) / (3 * quartile) - 1 / excess[-1]
    shapes = np.log1p(np.outer(grid, excess)).mean(axis=1)
    ratio = softmax(count * (np.log(grid / shapes) - shapes)) @ grid
    shape = np.log1p(ratio * excess).mean()
    return (count * shape + PRIOR_WEIGHTS / 2) / (count + PRIOR_WEIGHTS), shape / ratio
