"""The paper's two fits, to many sets of slopes at once.

The search is over (log B, log C, t), with slopes in units of the start's SD.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.newton import Objective, minimise

# B and C, times the start's SD, stay within these. At the upper one a tail is a cliff.
STEEPNESS = (0.01, 100.0)
# A histogram cannot tell a cliff from a tail whose logarithm falls by this much in one bin.
STEEPEST_PER_BIN = 4.0
TOLERANCE = 1e-4
# Rows are fitted in blocks of about this many cells, which stay in the processor's cache.
BLOCK = 32_000
DELTA = 1e-4


class Fits(NamedTuple):
    """One element per row. A fit `at_boundary` has B, C or t at a limit of the search."""

    secant: Secant
    converged: Flags
    at_boundary: Flags

    def one(self, row: int = 0) -> Secant:
        return Secant(*(float(part[row]) for part in self.secant))

    def usable(self) -> Secant:
        return Secant(*(part[self.converged] for part in self.secant))

    def status(self, row: int = 0) -> str:
        if not self.converged[row]:
            return "failed"
        return "boundary" if self.at_boundary[row] else "ok"

    def failures(self) -> dict[str, int]:
        return {
            "resamples": len(self.converged),
            "resamples_failed": int((~self.converged).sum()),
            "resamples_at_boundary": int((self.converged & self.at_boundary).sum()),
        }


def joined(parts: list[Fits]) -> Fits:
    secants, converged, at_boundary = zip(*parts, strict=True)
    return Fits(Secant(*np.hstack(secants)), np.hstack(converged), np.hstack(at_boundary))


def first_guess(values: Floats, weights: Floats, least: float = 0.0) -> Secant:
    """The symmetric secant with the same median and quartiles. `values` are in order."""
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    first, middle, third = np.interp([0.25, 0.5, 0.75], below, values)
    steepness = 2 * np.arcsinh(1) / max(third - first, least)
    return Secant(steepness, steepness, middle)


def fit_histograms(
    counts: Floats, scale: Scale, start: Secant, tolerance: float = TOLERANCE
) -> Fits:
    """Least squares between each row's relative frequencies and `Scale.heights`."""
    steepest = STEEPEST_PER_BIN / scale.width
    return _fit(_squares, scale.centres, counts, scale, start, tolerance, steepest)


def fit_likelihoods(
    slopes: Floats, weights: Floats, scale: Scale, start: Secant, tolerance: float = TOLERANCE
) -> Fits:
    """Maximum likelihood, cut to the window. Each row says how often each slope counts."""
    return _fit(_deviance, slopes, weights, scale, start, tolerance)


def _fit(
    loss: Callable[..., tuple[Floats, Floats, Floats]],
    values: Floats,
    weights: Floats,
    scale: Scale,
    start: Secant,
    tolerance: float,
    steepest: float = np.inf,
) -> Fits:
    unit = float(start.moments()[1])
    edge, limits = scale.edge / unit, np.log(np.minimum(STEEPNESS, steepest * unit))
    lower, upper = np.array([limits[0], limits[0], -edge]), np.array([limits[1], limits[1], edge])
    origin = np.array([np.log(start.B * unit), np.log(start.C * unit), start.t / unit])
    with np.errstate(all="ignore"):
        shares = weights / weights.sum(axis=1, keepdims=True)
        objective = _in_blocks(partial(loss, values / unit, edge), shares)
        points, converged = minimise(
            objective, np.tile(origin, (len(shares), 1)), lower, upper, tolerance
        )
    at_boundary = ((points < lower + 0.05) | (points > upper - 0.05)).any(axis=1)
    secant = Secant(np.exp(points[:, 0]) / unit, np.exp(points[:, 1]) / unit, points[:, 2] * unit)
    return Fits(secant, converged, at_boundary)


def _in_blocks(loss: Callable[..., tuple[Floats, Floats, Floats]], shares: Floats) -> Objective:
    size = BLOCK // shares.shape[1] + 1

    def objective(points: Floats, rows: Ints) -> tuple[Floats, Floats, Floats]:
        blocks = [slice(i, i + size) for i in range(0, len(rows), size)]
        parts = [loss(shares[rows[block]], points[block]) for block in blocks]
        value, gradient, curvature = map(np.concatenate, zip(*parts, strict=True))
        return value, gradient, curvature

    return objective


def _secant(points: Floats) -> Secant:
    return Secant(np.exp(points[:, :1]), np.exp(points[:, 1:2]), points[:, 2:])


def _scores(secant: Secant, offset: Floats, right: Floats) -> Floats:
    """Gradients of -log(B exp(-C d) + C exp(B d)), shaped (rows, 3, values).

    d is `offset`, and `right` the second term's share of the sum.
    """
    B, C, _ = secant
    return np.stack(
        [right * (1 - B * offset) - 1, (1 - right) * (1 + C * offset) - 1, right * (B + C) - C], 1
    )


def _squares(x: Floats, _: float, shares: Floats, points: Floats) -> tuple[Floats, Floats, Floats]:
    """The sum of squares, with the Gauss-Newton curvature."""
    B, C, t = secant = _secant(points)
    offset = x - t
    rising = C * np.exp(np.minimum(B * offset, 200))
    heights = 1 / (B * np.exp(np.minimum(-C * offset, 200)) + rising)
    jacobian = _scores(secant, offset, rising * heights)
    heights /= heights.sum(axis=1, keepdims=True)
    jacobian -= jacobian @ heights[:, :, None]
    jacobian *= heights[:, None]
    residual = heights - shares
    gradient = (jacobian @ residual[:, :, None])[:, :, 0]
    return (
        np.vecdot(residual, residual),
        gradient,
        np.vecdot(jacobian[:, None], jacobian[:, :, None]),
    )


def _deviance(
    x: Floats, edge: float, shares: Floats, points: Floats
) -> tuple[Floats, Floats, Floats]:
    """Minus the mean log-likelihood. The curvature is the Hessian's, made positive."""
    secant = _secant(points)
    value = np.log(_mass(secant, edge))[:, 0] - np.vecdot(shares, secant.logpdf(x))
    gradient = _gradient(x, edge, shares, points)
    moved = [_gradient(x, edge, shares, points + step) for step in DELTA * np.eye(3)]
    hessian = np.nan_to_num((np.stack(moved, 1) - gradient[:, None]) / DELTA, posinf=0, neginf=0)
    sizes, axes = np.linalg.eigh((hessian + hessian.mT) / 2)
    return value, gradient, axes * np.abs(sizes)[:, None] @ axes.mT


def _gradient(x: Floats, edge: float, shares: Floats, points: Floats) -> Floats:
    secant = _secant(points)
    scores = _scores(secant, x - secant.t, 1 / (1 + np.exp(-secant.z(x))))
    nearby = points[:, None] + DELTA * np.vstack([np.eye(3), -np.eye(3)])
    around = _secant(nearby.reshape(-1, 3))
    # The kernel is 1 / k at the mode, which gives the log of its integral over the window.
    log_area = np.log(_mass(around, edge) / around.k) - around.logpdf(around.t)
    up, down = log_area.reshape(-1, 2, 3).transpose(1, 0, 2)
    return (up - down) / (2 * DELTA) - (scores @ shares[:, :, None])[:, :, 0]


def _mass(secant: Secant, edge: float) -> Floats:
    return 1 - secant.cdf(-edge) - secant.sf(edge)
