"""The kernel's entry: a cohort's eyes, chunk by chunk, under draws of the population."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stanprog.core.arrays import Floats, Ints
from stanprog.engine.fanout import spread
from stanprog.mixed.kernel.elliptical import elliptical_posterior
from stanprog.mixed.kernel.mixture import Mixture
from stanprog.mixed.kernel.normal import Cluster, Series, Triple, times
from stanprog.mixed.kernel.skewed import skewed_posterior
from stanprog.mixed.skew import SKEWS
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

DRAWS_PER_GROUP = 24


class Chunk(NamedTuple):
    """`log_likelihood` is (draws, eyes); fellow eyes each hold half of their cluster's."""

    eyes: Ints
    mixture: Mixture
    log_likelihood: Floats

    def lines(self, eye: Ints) -> tuple[Ints, Mixture]:
        """Of rows sorted by `eye`, those that belong to this chunk, each with its eye's mixture."""
        first = np.searchsorted(eye, self.eyes)
        counts = np.searchsorted(eye, self.eyes, "right") - first
        owner = np.repeat(np.arange(len(counts)), counts)
        rows = np.arange(len(owner)) + (first - (np.cumsum(counts) - counts))[owner]
        return rows, self.mixture.take(owner)


# A summary of one chunk: for each name, the positions that it fills and their values.
Summary = Mapping[str, tuple[Ints, Floats]]


@dataclasses.dataclass(frozen=True)
class Population:
    """Draws of the population parameters, under their public names, in the user's units."""

    variant: Variant
    draws: Mapping[str, Floats]

    def __len__(self) -> int:
        return len(self.draws["slope"])

    def middle(self) -> Population:
        """One draw at the medians, for studies in which the population's uncertainty is slight."""
        return Population(
            self.variant, {n: np.median(v, keepdims=True) for n, v in self.draws.items()}
        )

    def column(self, name: str) -> Any:
        return self.draws[name][:, None] if name in self.draws else None

    def coefficients(self, names: Sequence[str], prefix: str = "") -> Floats:
        return np.array([self.draws[prefix + name] for name in names]).reshape(-1, len(self)).T

    def expected(self, eye_design: Floats) -> tuple[Floats, Floats]:
        """The level and slope that the covariates predict, each (draws, eyes)."""
        names = self.variant.eye_columns
        return (
            self.column("intercept") + self.coefficients(names) @ eye_design.T,
            self.column("slope") + self.coefficients(names, "slope:") @ eye_design.T,
        )

    def visit_shift(self, visit_design: Floats) -> Floats:
        """What the visit covariates add: a row of means, and a row of variances."""
        effects = self.coefficients(self.variant.visit_columns)
        scatter = effects - effects.mean(axis=0)
        variance = (visit_design @ (scatter.T @ scatter / len(self)) * visit_design).sum(axis=1)
        return np.array([visit_design @ effects.mean(axis=0), variance])

    def summarise(
        self, cohort: Cohort, summary: Callable[[Chunk], Summary], label: str = ""
    ) -> dict[str, Floats]:
        """Each named array of `summary`, joined over all chunks along its last axis."""
        paired = (cohort.fellow >= 0) & self.variant.nested
        slow = self.variant.family in SKEWS and self.variant.varying
        size = max((2048 if slow else 12288) // len(self), 1)
        chunks = [
            eyes[start : start + size]
            for eyes in (np.flatnonzero(paired), np.flatnonzero(~paired))
            for start in range(0, len(eyes), size)
        ]
        _ = cohort.reduced
        parts = spread(partial(self._summarise_chunk, cohort, summary), chunks, label, "here")
        joined = {}
        for name in parts[0]:
            places = np.concatenate([part[name][0] for part in parts])
            values = np.concatenate([part[name][1] for part in parts], axis=-1)
            joined[name] = values[..., np.argsort(places)]
        return joined

    def _summarise_chunk(
        self, cohort: Cohort, summary: Callable[[Chunk], Summary], eyes: Ints
    ) -> Summary:
        fellows = cohort.fellow[eyes]
        paired = self.variant.nested and fellows[0] >= 0
        own, fellow = self._series(cohort, eyes), self._series(cohort, fellows) if paired else None
        cluster = Cluster(own, fellow, self._covariance("eye"), self._covariance("patient"))
        mixture, log_likelihood = self._integrate(cluster)
        noise = self.column("noise_scale")
        log_likelihood = log_likelihood - cluster.visits * np.log(np.sqrt(2 * np.pi) * noise)
        mixture = mixture.in_units(*self.expected(cohort.eye_design[eyes]), noise)
        groups = len(self) // DRAWS_PER_GROUP if len(self) % DRAWS_PER_GROUP == 0 else 1
        return summary(Chunk(eyes, mixture.pooled(groups), log_likelihood / (1 + paired)))

    def _integrate(self, cluster: Cluster) -> tuple[Mixture, Floats]:
        a, b = (self.column(n) / 2 if n in self.draws else None for n in ("tail_df", "noise_df"))
        if self.variant.family not in SKEWS:
            return elliptical_posterior(cluster, a, b)
        level, both, slope = cluster.eye
        rho, direction = self.column("eye_correlation"), self.variant.direction
        load = direction * rho * np.sqrt(level), direction * np.sqrt(slope)
        rest = level * (1 - rho**2), 0 * both, 0 * slope
        skew = SKEWS[self.variant.family](self.column("shape"))
        return skewed_posterior(cluster._replace(eye=rest), skew, load, b)

    def _covariance(self, level: str) -> Triple:
        if f"{level}_slope_scale" not in self.draws:
            return 0, 0, 0
        s0, s1 = (
            self.column(f"{level}_{effect}_scale") / self.column("noise_scale")
            for effect in ("intercept", "slope")
        )
        return s0 * s0, s0 * s1 * self.column(f"{level}_correlation"), s1 * s1

    def _series(self, cohort: Cohort, eyes: Ints) -> Series:
        reduced, noise = cohort.reduced, self.column("noise_scale")
        # The outcome less the visit covariates' effects, as a combination of the reduced columns.
        mix = np.column_stack([np.ones(len(self)), -self.coefficients(self.variant.visit_columns)])
        r11, r12, r22 = np.ascontiguousarray(reduced.design[eyes].T)
        line = times((r11, r12, r22), self.expected(cohort.eye_design[eyes]))
        first, second = ((mix @ reduced.projected[eyes, i].T - line[i]) / noise for i in (0, 1))
        within = np.einsum("di,eij,dj->de", mix, reduced.squares[eyes], mix) / noise**2
        return Series(reduced.visits[eyes], (r11, r12, r22), (first, second), within)
