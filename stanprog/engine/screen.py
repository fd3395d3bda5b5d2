"""A proposal thinned by a surrogate, so that Stan sees points much like the posterior's own.

A point is kept with a known probability. The kept points therefore have a known density,
and Metropolis chains on them are exact whatever the surrogate's errors.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.engine.proposal import Proposal
from stanprog.engine.surrogate import Surrogate

BATCH = 4000
# The posterior's share that the kept points may cover too thinly, and the least share kept.
THIN, LEAST_RATE = 0.005, 0.02
# The share of the kept points that ignore the surrogate, in case it is wrong.
DEFENCE = 0.04


@dataclasses.dataclass(frozen=True)
class Screen:
    """The chance of being kept is the surrogate's weight over exp(`level`), from `floor` to 1."""

    base: Proposal
    surrogate: Surrogate
    level: float
    floor: float

    @classmethod
    def of(cls, last: Proposal | Screen, surrogate: Surrogate, rng: np.random.Generator) -> Screen:
        """First fit the base to the surrogate, which costs Stan nothing."""
        base = last.base if isinstance(last, Screen) else last

        def weighted(count: int) -> tuple[Floats, Floats]:
            points = base.draw(rng, count)
            return points, surrogate(points) - base.log_density(points)

        for count in (BATCH, BATCH, 2 * BATCH):
            base = base.refitted(*weighted(count), rng)
        levels = np.sort(weighted(2 * BATCH)[1])
        # With each draw's weight in turn as the level: the mass covered, and the rate of keeping.
        weights = np.exp(np.maximum(levels - levels[-1], -700))
        covered = np.cumsum(weights) + weights * np.arange(len(weights))[::-1]
        rates = covered / weights / len(weights)
        chosen = np.argmax((covered > (1 - THIN) * covered[-1]) | (rates < LEAST_RATE))
        floor = max(DEFENCE * rates[chosen], LEAST_RATE - rates[chosen])
        return cls(base, surrogate, levels[chosen], floor)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        kept: list[Floats] = []
        while sum(map(len, kept)) < count:
            points = self.base.attempt(rng, BATCH)
            chance = self._log_chance(points, self.base.log_density(points))
            kept.append(points[-rng.exponential(size=len(points)) < chance])
        return np.concatenate(kept)[:count]

    def log_density(self, points: Floats) -> Floats:
        """Up to a constant."""
        base = self.base.log_density(points)
        return base + self._log_chance(points, base)

    def _log_chance(self, points: Floats, base: Floats) -> Floats:
        return np.clip(self.surrogate(points) - base - self.level, np.log(self.floor), 0)
