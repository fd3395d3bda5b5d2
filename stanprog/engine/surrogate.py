"""A cheap stand-in for a posterior, fitted to the points that Stan has evaluated.

It is a cubic polynomial for the log marginal density of the nonlinear parameters, and a
distribution of the coefficients given those. It only decides which points are proposed, so its
errors cost speed and never change the posterior.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import linalg

from stanprog.core.arrays import Floats
from stanprog.engine.coefficients import Coefficients
from stanprog.engine.target import Target

MOST_POINTS = 1500
# The polynomial is trusted this much further out than the furthest plausible point.
REACH = 1.25
# Against false peaks, it must fall by this times the squared radius. A normal density has 0.5.
LEAST_FALL = 0.2
UNKNOWN = -1e4
# The ridge regression's prior variances, over the variance of its errors: of the terms that the
# data should settle, and of the cubic terms.
FREE, CUBIC = 100.0, 0.003
# The same for the coefficients' location, log scale and shear. The columns are a coefficient's own
# constant and that of all of its kind, and then their slopes on the nonlinear parameters.
COEFFICIENTS = np.array([[0.1, 0, 0.001, 0], [0.05, 1, 0.001, 0.05], [0.01, 1, 0.0002, 0.05]])
# The heavier a coefficient's tails, the less its mode and curvature say of it. Its own variances
# are doubled at this power.
HEAVY = 100.0


@dataclasses.dataclass(frozen=True)
class Marginal:
    """`cubic` is a form in [1, whitened coordinates], and `smooth` multiplies `_prior_terms`."""

    target: Target
    centre: Floats
    whiten: Floats
    cubic: Floats
    smooth: Floats
    reach: float

    def __call__(self, points: Floats) -> Floats:
        """The log density less the highest that was seen."""
        x = _with_constant((self.target.coordinates(points) - self.centre) @ self.whiten)
        size, squared_radius = len(self.cubic), np.einsum("ni,ni->n", x, x) - 1
        forms = (x @ self.cubic.reshape(size, -1)).reshape(-1, size, size)
        heights = np.einsum("ni,ni->n", np.einsum("nij,nj->ni", forms, x), x)
        heights += _prior_terms(self.target, points) @ self.smooth
        heights = np.minimum(heights, 4 - LEAST_FALL * squared_radius)
        return np.where(squared_radius < self.reach**2, np.fmax(heights, UNKNOWN), UNKNOWN)


def fit_surrogate(
    target: Target, coefficients: Coefficients, points: Floats, heights: Floats
) -> tuple[Marginal, Coefficients]:
    """One Gauss-Newton step from `coefficients`, by ridge regression in its dual form.

    That form needs only the points' inner products, so its cost does not grow with the number of
    terms. A point counts less the further it lies below the peak.
    """
    finite, others = np.flatnonzero(np.isfinite(heights))[-MOST_POINTS:], target.nonlinear
    values, points = points[finite][:, target.linear], points[finite][:, ~target.linear]
    coordinates = others.coordinates(points)
    conditional, derivatives, error = coefficients.scores(values, coordinates)
    marginal = heights[finite] - conditional
    fall, usual = (
        np.quantile(marginal[error <= np.median(error)], 0.99) - marginal,
        points.shape[1] / 2 + 3,
    )
    weights = 1 / (1 + (np.maximum(fall, 0) / usual) ** 4 + error)

    centre = weights @ coordinates / weights.sum()
    spread = np.atleast_2d(np.cov(coordinates.T, aweights=weights, ddof=0))
    whiten = np.linalg.inv(np.linalg.cholesky(spread)).T
    x, smooth = _with_constant((coordinates - centre) @ whiten), _prior_terms(others, points)
    # Coefficients with one multiplier are of one kind, such as effects on the slope, whose
    # scales move together.
    steps = target.each("multiplier")[target.linear]
    kinds = 1.0 * (steps[:, None] == steps)
    # Each block is a left factor times [1, x], with a prior covariance for the constant and for x.
    own = np.diag(1 + HEAVY / (coefficients.members @ coefficients.power))
    blocks = [
        (left, prior[0] * own + prior[1] * kinds, prior[2] * own + prior[3] * kinds)
        for left, prior in zip(derivatives, COEFFICIENTS, strict=True)
    ]
    inner = x[:, 1:] @ x[:, 1:].T
    kernel = FREE * ((1 + inner) ** 2 + smooth @ smooth.T) + CUBIC * inner * inner * inner
    lefts = np.hstack(derivatives)
    kernel += np.hstack([left @ constant for left, constant, _ in blocks]) @ lefts.T
    kernel += np.hstack([left @ moving for left, _, moving in blocks]) @ lefts.T * inner
    kernel[np.diag_indices(len(x))] += 1 / weights
    dual = linalg.solve(kernel, -fall, assume_a="pos", check_finite=False)

    cubic = np.zeros((x.shape[1],) * 3)
    cubic[0], white = FREE * (x.T * dual) @ x, x[:, 1:]
    cubic[1:, 1:, 1:] = CUBIC * (white.T[:, None] * white.T * dual) @ white
    changes = []
    for left, constant, moving in blocks:
        slopes = whiten @ (white.T * dual) @ left @ moving
        changes.append(np.vstack([dual @ left @ constant - centre @ slopes, slopes]))
    reach = REACH * np.linalg.norm(white[fall < 2 * usual], axis=1).max()
    return (
        Marginal(others, centre, whiten, cubic, FREE * dual @ smooth, reach),
        dataclasses.replace(coefficients, regression=coefficients.regression + changes),
    )


def _with_constant(columns: Floats) -> Floats:
    return np.column_stack([np.ones(len(columns)), columns])


def _prior_terms(target: Target, points: Floats) -> Floats:
    """The priors are smooth in the parameters themselves, and not in their coordinates."""
    bounded = points[:, np.isfinite(target.each("lower"))]
    return np.column_stack([bounded, 1 / (1 + bounded**2)])
