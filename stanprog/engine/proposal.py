"""The independence sampler's proposal: a normal with a heavy-tailed share, cut at the bounds.

It lives on the parameters' own scale (or a root of it, for skewed ones). There a
posterior against a boundary, such as a variance of zero, is close to a truncated
normal; on Stan's unbounded scale it would have a long tail that no normal covers.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import special

from stanprog.arrays import Floats
from stanprog.engine.mode import Mode
from stanprog.engine.target import Target
from stanprog.errors import FitError

TAIL_DF = 4.0
TAIL_SCALE = 1.25
# This root makes gamma-like and exponential posteriors nearly normal.
ROOT = 0.3


@dataclasses.dataclass(frozen=True)
class Proposal:
    target: Target
    centre: Floats
    covariance: Floats
    tail_share: float

    @classmethod
    def at_mode(cls, target: Target, mode: Mode) -> Proposal:
        point, slope = target.constrain(target.unconstrain(mode.point))
        centre, stretch = _working(target, point)
        covariance = 1.05 * mode.covariance * np.outer(slope * stretch, slope * stretch)
        return cls(target, centre, covariance, 0.1)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        kept = np.empty((0, len(self.centre)))
        factor = np.linalg.cholesky(self.covariance)
        for _ in range(1000):
            heavy = TAIL_SCALE / np.sqrt(rng.gamma(TAIL_DF / 2, 2 / TAIL_DF, count))
            scale = np.where(rng.random(count) < self.tail_share, heavy, 1)[:, None]
            points = self.centre + scale * rng.standard_normal((count, len(factor))) @ factor.T
            skewed = self.target.each("skewed")
            above = np.maximum(points[:, skewed], 0) ** (1 / ROOT)
            points[:, skewed] = self.target.each("lower")[skewed] + above
            kept = np.concatenate([kept, points[self.target.inside(points)]])
            if len(kept) >= count:
                return kept[:count]
        raise FitError("The posterior's mode lies on the parameters' bounds. Use --method nuts.")

    def log_density(self, points: Floats) -> Floats:
        """On the parameters' own scale, up to a constant."""
        size = len(self.centre)
        working, stretch = _working(self.target, points)
        offset = working - self.centre
        distance = (np.linalg.solve(np.linalg.cholesky(self.covariance), offset.T) ** 2).sum(axis=0)
        heavy = (
            special.gammaln((TAIL_DF + size) / 2)
            - special.gammaln(TAIL_DF / 2)
            - size / 2 * np.log(TAIL_DF / 2 * TAIL_SCALE**2)
            - (TAIL_DF + size) / 2 * np.log1p(distance / (TAIL_DF * TAIL_SCALE**2))
        )
        mixed = np.logaddexp(
            np.log1p(-self.tail_share) - distance / 2, np.log(self.tail_share) + heavy
        )
        return mixed + np.log(stretch).sum(axis=1)

    def refitted(self, points: Floats, log_weights: Floats) -> Proposal:
        """Moved towards the weighted draws' moments, the further the more they are worth."""
        weights = np.exp(log_weights - log_weights.max())
        weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
        weights /= weights.sum()
        worth = 1 / (weights**2).sum()
        trust = worth / (worth + 2 * len(self.centre))
        working, _ = _working(self.target, points)
        centre = weights @ working
        moments = (working - centre).T * weights @ (working - centre)
        covariance = trust * 1.15 * moments + (1 - trust) * self.covariance
        return Proposal(self.target, centre, covariance, 0.35)


def _working(target: Target, points: Floats) -> tuple[Floats, Floats]:
    """The proposal's coordinates, and their derivatives."""
    skewed = target.each("skewed")
    above = np.where(skewed, np.maximum(points - target.each("lower"), 1e-300), 1)
    return np.where(skewed, above**ROOT, points), np.where(skewed, ROOT * above ** (ROOT - 1), 1)
