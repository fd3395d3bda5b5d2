"""The regression coefficients given the other parameters, which is nearly a normal distribution.

Coefficients are proposed from it, so that their number hardly changes the sampler's efficiency.
docs/likelihood.md gives the equations.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stanprog.core.arrays import Floats, Ints
from stanprog.engine.mode import Mode
from stanprog.engine.target import Target

# Each coefficient's tails are measured this many SDs from the mode.
PROBE = 4.0
# To be safe, tails are made this much heavier than they measure.
SPARE_POWER, LEAST_POWER = 1.5, 3.5
MOST_LOG_SCALE = 1.5
TAIL_ERROR = 30.0


class Scores(NamedTuple):
    """The log density, its derivatives by each of m, log s and c, and its likely squared error.

    That error is in the tails, whose shape is only a cautious guess.
    """

    log_density: Floats
    derivatives: tuple[Floats, Floats, Floats]
    error: Floats


@dataclasses.dataclass(frozen=True)
class Coefficients:
    """They are `centre` + (m + s (u + c u')) `root`, where u' is the u before it in its group.

    A group's u have the Student density (1 + |u|² / power)^(-power / 2), since a rare category's
    effects on level and slope stray together. `members` has a column of 0 and 1 for each group.
    m, log s and c are [1, x] `regression`, where x are the other parameters' coordinates.
    """

    centre: Floats
    root: Floats
    members: Floats
    power: Floats
    regression: Floats

    @classmethod
    def at_mode(
        cls, target: Target, mode: Mode, evaluate: Callable[[Floats], Floats]
    ) -> Coefficients:
        """From the Hessian, and from the log density far along each whitened axis."""
        linear, others = target.linear, target.nonlinear
        steps = target.each("multiplier")[linear]
        precision = np.linalg.inv(mode.covariance)
        covariance = np.linalg.inv(precision[np.ix_(linear, linear)])
        # The symmetric root of the correlations keeps each axis near its own coefficient's.
        sd = np.sqrt(np.diag(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
        root = (vectors * np.sqrt(values)) @ vectors.T * sd

        free = others.unconstrain(mode.point[~linear])
        nearby = free + 1e-5 * np.vstack([0 * free, np.eye(len(free))])
        x = others.coordinates(others.constrain(nearby)[0])
        pull = -precision[np.ix_(~linear, linear)] @ root.T
        slopes = np.linalg.lstsq((x[1:] - x[0]) / 1e-5, pull, rcond=1e-6)[0]
        regression = np.zeros((3, 1 + len(slopes), len(root)))
        regression[0] = np.vstack([-x[0] @ slopes, slopes])

        probes = np.tile(mode.point, (1 + 2 * len(root), 1))
        probes[1:, linear] += PROBE * np.vstack([root, -root]) * steps
        heights = evaluate(probes)
        power = _power(heights[0] - heights[1:].reshape(2, -1).mean(axis=0))
        shared = target.each("group")[linear]
        group = np.cumsum((shared == 0) | (np.diff(shared, prepend=0) != 0))
        members = group[:, None] == np.unique(group)
        least = np.where(members, power[:, None], np.inf).min(axis=0, initial=np.inf)
        return cls(mode.point[linear], root * steps, 1.0 * members, least, regression)

    @functools.cached_property
    def _second(self) -> Ints:
        """The places of those that come second in their group."""
        return np.flatnonzero((self.members * self.members.cumsum(axis=0) == 2).any(axis=1))

    def _given(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        location, log_scale, shear = self.regression[:, :1] + x @ self.regression[:, 1:]
        return location, np.clip(log_scale, -MOST_LOG_SCALE, MOST_LOG_SCALE), shear[:, self._second]

    def _log_kernels(self, u: Floats) -> Floats:
        return np.log1p(u * u @ self.members / self.power)

    def draw(self, rng: np.random.Generator, x: Floats) -> tuple[Floats, Floats]:
        """A draw for each row of `x`, and its log density up to a constant."""
        (location, log_scale, shear), df = self._given(x), self.power - self.members.sum(axis=0)
        mixing = np.sqrt(self.power / rng.chisquare(df, (len(x), len(df))))
        u = rng.standard_normal(location.shape) * (mixing @ self.members.T)
        density = -self._log_kernels(u) @ self.power / 2 - log_scale.sum(axis=1)
        u[:, self._second] += shear * u[:, self._second - 1]
        return self.centre + (location + np.exp(log_scale) * u) @ self.root, density

    def scores(self, values: Floats, x: Floats) -> Scores:
        (location, log_scale, shear), second = self._given(x), self._second
        scale = np.exp(log_scale)
        sheared = ((values - self.centre) @ np.linalg.inv(self.root) - location) / scale
        u, by_shear = sheared.copy(), np.zeros_like(sheared)
        u[:, second] -= shear * u[:, second - 1]
        kernels = self._log_kernels(u)
        pull = u * (np.exp(-kernels) @ self.members.T)
        by_shear[:, second] = pull[:, second] * u[:, second - 1]
        pull[:, second - 1] -= shear * pull[:, second]
        return Scores(
            -kernels @ self.power / 2 - log_scale.sum(axis=1),
            (pull / scale, pull * sheared - 1, by_shear),
            TAIL_ERROR * (kernels**4).sum(axis=1),
        )


def _power(fall: Floats) -> Floats:
    """From how far the log density falls at the probes. Few coefficients can afford wider tails."""
    powers = np.geomspace(1, 1000, 60)
    found = np.interp(np.nan_to_num(fall), powers / 2 * np.log1p(PROBE**2 / powers), powers)
    return np.clip(found - SPARE_POWER, LEAST_POWER, 40 + 4 * len(fall))
