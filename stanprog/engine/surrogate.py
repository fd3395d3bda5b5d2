"""A polynomial stand-in for a log density, fitted to the points that Stan has evaluated.

It only decides which proposals are worth Stan's time, so its errors cost speed and never
change the posterior.
"""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from stanprog.core.arrays import Floats, Ints
from stanprog.engine.mode import Mode
from stanprog.engine.target import Target

# Cubic terms are formed among this many coordinates at most.
CUBIC = 11
MOST_POINTS = 5000
# The polynomial is trusted this much further out than the furthest plausible point.
REACH = 1.25
# Against false peaks, it must fall by this times the squared radius. A normal density has 0.5.
LEAST_FALL = 0.2
UNKNOWN = -1e4
# By degree. The cubic terms are small, and a pilot has barely enough points for them.
RIDGE = {2: 0.003, 3: 3.0}


@dataclasses.dataclass(frozen=True)
class Surrogate:
    """The sum over terms of left * right * coefficient, where `_factors` gives left and right.

    It is cubic in the curved coordinates. In a linear one it is quadratic, with a peak
    and a width that move with the curved ones.
    """

    target: Target
    centre: Floats
    whiten: Floats
    coefficients: Floats
    reach: float = np.inf

    @classmethod
    def fit(cls, target: Target, mode: Mode, points: Floats, heights: Floats) -> Surrogate:
        """By least squares, in which a point counts less the further it lies below the peak."""
        finite = np.flatnonzero(np.isfinite(heights))[-MOST_POINTS:]
        points, drop = points[finite], heights[finite].max() - heights[finite]
        usual = points.shape[1] / 2 + 3
        weights = 1 / (1 + (drop / usual) ** 4)
        blank = cls(target, *_whitening(target, mode, points, weights), np.zeros(0))
        left, right, radius = blank._factors(points)
        rows, columns, ridge = blank._terms(left.shape[1])
        root = np.sqrt(weights)
        design = left[:, rows] * (root[:, None] * right)[:, columns]
        coefficients = np.zeros((left.shape[1], right.shape[1]))
        coefficients[rows, columns] = np.linalg.solve(
            design.T @ design + np.diag(ridge), design.T @ (root * -drop)
        )
        reach = REACH * radius[drop < 2 * usual].max()
        return dataclasses.replace(blank, coefficients=coefficients, reach=reach)

    def __call__(self, points: Floats) -> Floats:
        """The log density less the highest that Stan found."""
        left, right, radius = self._factors(points)
        heights = np.einsum("ij,ij->i", left @ self.coefficients, right)
        heights = np.minimum(heights, 4 - LEAST_FALL * radius**2)
        return np.where(radius < self.reach, np.fmax(heights, UNKNOWN), UNKNOWN)

    @functools.cached_property
    def _curved(self) -> int:
        return len(self.centre) - int(self.target.each("linear").sum())

    def _factors(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Left: products of two curved coordinates, then all else. Right: 1 and the curved ones."""
        white = (_coordinates(self.target, points) - self.centre) @ self.whiten
        curved, linear = white[:, : self._curved], white[:, self._curved :]
        right = np.column_stack([np.ones(len(points)), curved])
        first, second = np.triu_indices(right.shape[1])
        bounded = points[:, np.isfinite(self.target.each("lower"))]
        squares = linear**2
        left = [right[:, first] * right[:, second], squares.sum(axis=1), linear, squares]
        # The priors are smooth in the parameters themselves.
        left += [bounded, 1 / (1 + bounded**2)]
        return np.column_stack(left), right, np.sqrt((white**2).sum(axis=1))

    def _terms(self, lefts: int) -> tuple[Ints, Ints, Floats]:
        """Each product's left factor, right factor and ridge penalty. None occurs twice."""
        first, second = np.triu_indices(self._curved + 1)
        right, pairs = np.arange(self._curved + 1), len(first)
        degree = np.zeros((lefts, len(right)), int)
        cubic = (first > 0)[:, None] & (right >= second[:, None]) & (right <= CUBIC)
        degree[:pairs][cubic] = 3
        degree[pairs] = 3 * (right > 0)
        degree[pairs + 1 : pairs + 1 + len(self.centre) - self._curved] = 2
        degree[:, 0] = 2
        rows, columns = np.nonzero(degree)
        return rows, columns, np.where(degree[rows, columns] == 3, RIDGE[3], RIDGE[2])


def _coordinates(target: Target, points: Floats) -> Floats:
    """The curved coordinates, then the linear ones."""
    linear = target.each("linear").astype(bool)
    curved = target.orthogonal(target.named(points)) if target.orthogonal else points[:, ~linear]
    return np.column_stack([curved, points[:, linear]])


def _whitening(
    target: Target, mode: Mode, points: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The Hessian whitens the linear coordinates well enough to do without their products."""
    coordinates, linear = _coordinates(target, points), target.each("linear").astype(bool)
    curved = coordinates.shape[1] - linear.sum()
    spread = np.atleast_2d(np.cov(coordinates[:, :curved].T, aweights=weights, ddof=0))
    whiten = np.zeros((coordinates.shape[1],) * 2)
    whiten[:curved, :curved] = np.linalg.inv(np.linalg.cholesky(spread)).T
    steps = target.each("multiplier")
    precision = np.linalg.inv(mode.covariance * np.outer(steps, steps))[np.ix_(linear, linear)]
    whiten[curved:, curved:] = np.linalg.cholesky(precision)
    return np.average(coordinates, axis=0, weights=weights), whiten
