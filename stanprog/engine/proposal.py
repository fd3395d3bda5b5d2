"""The independence sampler's proposal: the nonlinear parameters, and then the coefficients.

The former come from a mixture of normals, thinned by a surrogate of their posterior. A point is
kept with a known probability. The kept points therefore have a known density, and Metropolis chains
on them are exact whatever the surrogate's errors.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.engine.coefficients import Coefficients
from stanprog.engine.mode import Mode
from stanprog.engine.normal_mixture import NormalMixture
from stanprog.engine.surrogate import fit_surrogate
from stanprog.engine.target import Target

BATCH = 2000
# The posterior's share that the kept points may cover too thinly, and the least share kept.
THIN, LEAST_RATE = 0.005, 0.02
# The share of the kept points that ignore the surrogate, in case it is wrong.
DEFENCE = 0.04


@dataclasses.dataclass(frozen=True)
class Thinning:
    """The chance of being kept is the surrogate's weight over exp(`level`), from `floor` to 1."""

    surrogate: Callable[[Floats], Floats]
    level: float
    floor: float

    @classmethod
    def of(cls, surrogate: Callable[[Floats], Floats], log_weights: Floats) -> Thinning:
        levels = np.sort(log_weights)
        # With each draw's weight in turn as the level: the mass covered, and the rate of keeping.
        weights = np.exp(np.maximum(levels - levels[-1], -700))
        covered = np.cumsum(weights) + weights * np.arange(len(weights))[::-1]
        rates = covered / weights / len(weights)
        chosen = np.argmax((covered > (1 - THIN) * covered[-1]) | (rates < LEAST_RATE))
        floor = max(DEFENCE * rates[chosen], LEAST_RATE - rates[chosen])
        return cls(surrogate, levels[chosen], floor)

    def draw(
        self, mixture: NormalMixture, rng: np.random.Generator, count: int
    ) -> tuple[Floats, Floats]:
        parts: list[tuple[Floats, Floats]] = []
        while sum(len(points) for points, _ in parts) < count:
            points, density = mixture.draw(rng, BATCH)
            chance = np.clip(self.surrogate(points) - density - self.level, np.log(self.floor), 0)
            kept = -rng.exponential(size=BATCH) < chance
            parts.append((points[kept], (density + chance)[kept]))
        points, density = (np.concatenate(part)[:count] for part in zip(*parts, strict=True))
        return points, density


@dataclasses.dataclass(frozen=True)
class Proposal:
    target: Target
    mixture: NormalMixture
    coefficients: Coefficients
    thinning: Thinning | None = None

    @classmethod
    def at_mode(cls, target: Target, mode: Mode, evaluate: Callable[[Floats], Floats]) -> Proposal:
        others = ~target.linear
        spread = mode.covariance[np.ix_(others, others)]
        mixture = NormalMixture.at_mode(target.nonlinear, mode.point[others], spread)
        return cls(target, mixture, Coefficients.at_mode(target, mode, evaluate))

    def improved(self, points: Floats, heights: Floats, rng: np.random.Generator) -> Proposal:
        """From Stan's log densities. Fitting the mixture to the surrogate costs Stan nothing."""
        marginal, coefficients = fit_surrogate(self.target, self.coefficients, points, heights)
        mixture = self.mixture

        def weighted(count: int) -> tuple[Floats, Floats]:
            drawn, density = mixture.draw(rng, count)
            return drawn, marginal(drawn) - density

        for count in (BATCH, BATCH, 2 * BATCH):
            mixture = mixture.refitted(*weighted(count), rng)
        thinning = Thinning.of(marginal, weighted(2 * BATCH)[1])
        return Proposal(self.target, mixture, coefficients, thinning)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Points, and their log density up to a constant."""
        others, density = (
            self.thinning.draw(self.mixture, rng, count)
            if self.thinning
            else self.mixture.draw(rng, count)
        )
        values, given = self.coefficients.draw(rng, self.target.nonlinear.coordinates(others))
        points = np.empty((count, len(self.target.linear)))
        points[:, self.target.linear], points[:, ~self.target.linear] = values, others
        return points, density + given


def efficiency(log_weights: Floats) -> float:
    """What importance-weighted draws are worth, as a share of as many from the target."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.mean() ** 2 / (weights**2).mean())
