"""The independence sampler's proposal: normals with a heavy-tailed share, cut at the bounds.

It lives on the parameters' own scale (or a root of it, for skewed ones). There a
posterior against a boundary, such as a variance of zero, is close to a truncated
normal; on Stan's unbounded scale it would have a long tail that no normal covers.
Several normals follow a funnel, as where a correlation is free because its scale is small.
"""

from __future__ import annotations

import dataclasses
import functools

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats
from stanprog.core.errors import FitError
from stanprog.engine.mode import Mode
from stanprog.engine.target import Target

TAIL_DF = 4.0
TAIL_SCALE = 1.25
# The heavy-tailed shares, and the least share of any normal.
FIRST_TAIL, REFITTED_TAIL, LEAST_SHARE = 0.1, 0.15, 0.02
# This root makes gamma-like and exponential posteriors nearly normal.
ROOT = 0.3
# A refitted proposal has this many normals, after this many steps of EM, each this much widened.
PARTS, STEPS, WIDEN = 6, 4, 1.2


@dataclasses.dataclass(frozen=True)
class Proposal:
    """A mixture of normals. The first is the broadest, and also gives the heavy-tailed share."""

    target: Target
    shares: Floats
    centres: Floats
    covariances: Floats
    tail_share: float

    @classmethod
    def at_mode(cls, target: Target, mode: Mode) -> Proposal:
        point, slope = target.constrain(target.unconstrain(mode.point))
        centre, stretch = _working(target, point)
        covariance = 1.05 * mode.covariance * np.outer(slope * stretch, slope * stretch)
        return cls(target, np.ones(1), centre[None], covariance[None], FIRST_TAIL)

    @functools.cached_property
    def _factors(self) -> Floats:
        return np.linalg.cholesky(self.covariances)

    @functools.cached_property
    def _whiten(self) -> Floats:
        return np.linalg.inv(self._factors)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        kept = np.empty((0, self.centres.shape[1]))
        for _ in range(1000):
            kept = np.concatenate([kept, self.attempt(rng, count)])
            if len(kept) >= count:
                return kept[:count]
        raise FitError("The posterior's mode lies on the parameters' bounds. Use --method nuts.")

    def attempt(self, rng: np.random.Generator, count: int) -> Floats:
        """Those of `count` draws that lie within the bounds."""
        heavy = rng.random(count) < self.tail_share
        part = np.where(heavy, 0, rng.choice(len(self.shares), count, p=self.shares))
        points = rng.standard_normal((count, self.centres.shape[1]))
        points[heavy] *= TAIL_SCALE / np.sqrt(rng.gamma(TAIL_DF / 2, 2 / TAIL_DF, (heavy.sum(), 1)))
        for k, (centre, factor) in enumerate(zip(self.centres, self._factors, strict=True)):
            points[part == k] = centre + points[part == k] @ factor.T
        skewed = self.target.each("skewed")
        above = np.maximum(points[:, skewed], 0) ** (1 / ROOT)
        points[:, skewed] = self.target.each("lower")[skewed] + above
        return points[self.target.inside(points)]

    def log_density(self, points: Floats) -> Floats:
        """On the parameters' own scale, up to a constant."""
        working, stretch = _working(self.target, points)
        size, (distances, normals) = points.shape[1], self._parts(working)
        heavy = (
            special.gammaln((TAIL_DF + size) / 2)
            - special.gammaln(TAIL_DF / 2)
            - size / 2 * np.log(TAIL_DF / 2 * TAIL_SCALE**2)
            - (TAIL_DF + size) / 2 * np.log1p(distances[0] / (TAIL_DF * TAIL_SCALE**2))
            + np.log(np.diag(self._whiten[0])).sum()
        )
        ratio = (1 - self.tail_share) * np.exp(normals - heavy).sum(axis=0)
        return heavy + np.log((self.tail_share + ratio) * stretch.prod(axis=1))

    def _parts(self, working: Floats) -> tuple[Floats, Floats]:
        """Per normal: the squared distances, and the log of its share times its density."""
        white = ((working - c) @ w.T for c, w in zip(self.centres, self._whiten, strict=True))
        distances = np.array([np.einsum("ij,ij->i", part, part) for part in white])
        heights = np.log(self.shares) + np.log(np.einsum("kii->ki", self._whiten)).sum(axis=1)
        return distances, heights[:, None] - distances / 2

    def refitted(self, points: Floats, log_weights: Floats, rng: np.random.Generator) -> Proposal:
        """Fitted to the weighted draws by EM, the more closely the more they are worth."""
        weights = np.exp(log_weights - log_weights.max())
        weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
        weights *= weights.sum() / (weights**2).sum()
        counted = weights > 0.01 * weights.mean()
        working, weights = _working(self.target, points[counted])[0], weights[counted]
        centre, covariance = _moments(working, weights, self.covariances[0] / WIDEN)
        found = self
        if len(self.shares) == 1:
            seeds = rng.choice(working, PARTS, p=weights / weights.sum())
            found = self._split(centre, covariance, seeds)
        for _ in range(STEPS):
            owned = weights * special.softmax(found._parts(working)[1][1:], axis=0) + 1e-12
            parts = [(centre, covariance), *(_moments(working, w, covariance) for w in owned)]
            centres, covariances = (np.array(part) for part in zip(*parts, strict=True))
            shares = np.append(0.0, owned.sum(axis=1) / weights.sum()) + LEAST_SHARE
            found = Proposal(
                self.target, shares / shares.sum(), centres, covariances, REFITTED_TAIL
            )
        return dataclasses.replace(found, covariances=WIDEN * found.covariances)

    def _split(self, centre: Floats, covariance: Floats, seeds: Floats) -> Proposal:
        """A start for EM: the whole, and a copy moved halfway to each seed."""
        centres = np.vstack([centre, (centre + seeds) / 2])
        shares, covariances = np.ones(len(centres)), np.array([covariance] * len(centres))
        return dataclasses.replace(self, shares=shares, centres=centres, covariances=covariances)


def _moments(points: Floats, weights: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """`weights` sum to the points' worth. The covariance is shrunk towards `prior`."""
    centre = weights @ points / weights.sum()
    doubt = len(centre) ** 2 / 8
    squares = (points - centre).T * weights @ (points - centre)
    return centre, (squares + doubt * prior) / (weights.sum() + doubt)


def efficiency(log_weights: Floats) -> float:
    """What importance-weighted draws are worth, as a share of as many from the target."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.mean() ** 2 / (weights**2).mean())


def _working(target: Target, points: Floats) -> tuple[Floats, Floats]:
    """The proposal's coordinates, and their derivatives."""
    skewed = target.each("skewed")
    above = np.where(skewed, np.maximum(points - target.each("lower"), 1e-300), 1)
    return np.where(skewed, above**ROOT, points), np.where(skewed, ROOT * above ** (ROOT - 1), 1)
