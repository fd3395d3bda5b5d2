"""A mixture of normals with a heavy-tailed share, cut at the parameters' bounds.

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
from stanprog.engine.target import Target

TAIL_DF = 4.0
TAIL_SCALE = 1.25
# The heavy-tailed shares, and the least share of any normal.
FIRST_TAIL, REFITTED_TAIL, LEAST_SHARE = 0.1, 0.15, 0.02
# This root makes gamma-like and exponential posteriors nearly normal.
ROOT = 0.3
# A refitted mixture has this many normals, after this many steps of EM, each this much widened.
PARTS, STEPS, WIDEN = 6, 4, 1.2


@dataclasses.dataclass(frozen=True)
class NormalMixture:
    """The first normal is the broadest, and also gives the heavy-tailed share."""

    target: Target
    shares: Floats
    centres: Floats
    covariances: Floats
    tail_share: float

    @classmethod
    def at_mode(
        cls, target: Target, point: Floats, covariance: Floats, tail_share: float = FIRST_TAIL
    ) -> NormalMixture:
        """One normal. `covariance` is on Stan's unbounded scale."""
        point, slope = target.constrain(target.unconstrain(point))
        centre, skewed = _rooted(target, point), target.each("skewed")
        slope[skewed] *= ROOT * centre[skewed] ** (1 - 1 / ROOT)
        covariance = 1.05 * covariance * np.outer(slope, slope)
        return cls(target, np.ones(1), centre[None], covariance[None], tail_share)

    @functools.cached_property
    def _factors(self) -> Floats:
        return np.linalg.cholesky(self.covariances)

    @functools.cached_property
    def _whiten(self) -> Floats:
        return np.linalg.inv(self._factors)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Points, and their log density on the parameters' own scale, up to a constant."""
        target, skewed = self.target, self.target.each("skewed")
        rooted, limits = (
            self.centres[:0],
            [_rooted(target, target.each(n)) for n in ("lower", "upper")],
        )
        for _ in range(1000):
            more = self._unbounded(rng, count if len(rooted) < count / 2 else count // 2 + 1)
            rooted = np.concatenate(
                [rooted, more[((more > limits[0]) & (more < limits[1])).all(1)]]
            )
            if len(rooted) >= count:
                points, logs = rooted[:count].copy(), np.log(rooted[:count, skewed])
                points[:, skewed] = target.each("lower")[skewed] + np.exp(logs / ROOT)
                return points, self._log_density(rooted[:count]) + (1 - 1 / ROOT) * logs.sum(axis=1)
        raise FitError("The posterior's mode lies on the parameters' bounds. Use --method nuts.")

    def _unbounded(self, rng: np.random.Generator, count: int) -> Floats:
        shares = np.append(self.tail_share, (1 - self.tail_share) * self.shares)
        heavy, *counts = rng.multinomial(count, shares)
        white = rng.standard_normal((count, self.centres.shape[1]))
        white[:heavy] *= TAIL_SCALE / np.sqrt(rng.gamma(TAIL_DF / 2, 2 / TAIL_DF, (heavy, 1)))
        parts = np.split(white, heavy + np.cumsum(counts)[:-1])
        moved = [c + p @ f.T for c, p, f in zip(self.centres, parts, self._factors, strict=True)]
        return np.concatenate(moved)[rng.permutation(count)]

    def _log_density(self, rooted: Floats) -> Floats:
        size, (distances, normals) = rooted.shape[1], self._parts(rooted)
        heavy = (
            special.gammaln((TAIL_DF + size) / 2)
            - special.gammaln(TAIL_DF / 2)
            - size / 2 * np.log(TAIL_DF / 2 * TAIL_SCALE**2)
            - (TAIL_DF + size) / 2 * np.log1p(distances[0] / (TAIL_DF * TAIL_SCALE**2))
            + np.log(np.diag(self._whiten[0])).sum()
        )
        ratio = (1 - self.tail_share) * np.exp(normals - heavy).sum(axis=0)
        return heavy + np.log(self.tail_share + ratio)

    def _parts(self, rooted: Floats) -> tuple[Floats, Floats]:
        """Per normal: the squared distances, and the log of its share times its density."""
        white = self._whiten @ rooted.T
        white -= self._whiten @ self.centres[..., None]
        distances = np.einsum("kin,kin->kn", white, white)
        heights = np.log(self.shares) + np.log(np.einsum("kii->ki", self._whiten)).sum(axis=1)
        return distances, heights[:, None] - distances / 2

    def refitted(
        self, points: Floats, log_weights: Floats, rng: np.random.Generator
    ) -> NormalMixture:
        """Fitted to the weighted draws by EM, the more closely the more they are worth."""
        weights = np.exp(log_weights - log_weights.max())
        weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
        weights *= weights.sum() / (weights**2).sum()
        counted = weights > 0.01 * weights.mean()
        rooted, weights = _rooted(self.target, points[counted]), weights[counted]
        centre, covariance = _moments(rooted, weights, self.covariances[0] / WIDEN)
        found = self
        if len(self.shares) == 1:
            seeds = rng.choice(rooted, PARTS, p=weights / weights.sum())
            found = self._split(centre, covariance, seeds)
        for _ in range(STEPS):
            owned = weights * special.softmax(found._parts(rooted)[1][1:], axis=0) + 1e-12
            parts = [(centre, covariance), *(_moments(rooted, w, covariance) for w in owned)]
            centres, covariances = (np.array(part) for part in zip(*parts, strict=True))
            shares = np.append(0.0, owned.sum(axis=1) / weights.sum()) + LEAST_SHARE
            found = NormalMixture(
                self.target, shares / shares.sum(), centres, covariances, REFITTED_TAIL
            )
        return dataclasses.replace(found, covariances=WIDEN * found.covariances)

    def _split(self, centre: Floats, covariance: Floats, seeds: Floats) -> NormalMixture:
        """A start for EM: the whole, and a copy moved halfway to each seed."""
        centres = np.vstack([centre, (centre + seeds) / 2])
        shares, covariances = np.ones(len(centres)), np.array([covariance] * len(centres))
        return dataclasses.replace(self, shares=shares, centres=centres, covariances=covariances)


def _moments(points: Floats, weights: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """`weights` sum to the effective sample size. The covariance is shrunk towards `prior`."""
    centre = weights @ points / weights.sum()
    offsets, prior_size = points - centre, len(centre) ** 2 / 8
    squares = offsets.T @ (offsets * weights[:, None])
    return centre, (squares + prior_size * prior) / (weights.sum() + prior_size)


def _rooted(target: Target, points: Floats) -> Floats:
    """The mixture's own coordinates."""
    skewed, rooted = target.each("skewed"), points.astype(float)
    rooted[..., skewed] = (points[..., skewed] - target.each("lower")[skewed]) ** ROOT
    return rooted
