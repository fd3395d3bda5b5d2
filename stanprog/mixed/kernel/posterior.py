"""The kernel's entry: a cohort's eyes, chunk by chunk, under draws of the population."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stanprog.core.arrays import Floats, Ints
from stanprog.engine.fanout import spread
from stanprog.mixed.blocks import Block, split_clusters
from stanprog.mixed.design import LEVEL, SLOPE, Matrices
from stanprog.mixed.kernel.elliptical import elliptical_posterior
from stanprog.mixed.kernel.mixture import Components, Mixture, Scalar
from stanprog.mixed.kernel.normal import Clusters, cluster_loading
from stanprog.mixed.kernel.skewed import skewed_posterior
from stanprog.mixed.variant import Variant, covariance_factor
from stanprog.visits.cohort import Cohort

DRAWS_PER_GROUP = 24
# Eyes times draws in a chunk, whose arrays should stay in the processor's cache.
CHUNK, SKEWED_CHUNK = 16384, 2048


class Chunk(NamedTuple):
    """Some eyes' posteriors. `own` is `mixture` without the fellows' effects.

    `components` and `log_likelihood` keep the population's draws apart, along the axis before
    the eyes'. `components` are the cluster's, in which the eyes are on one `side`.
    Fellow eyes each hold half of their cluster's log-likelihood. `with_fixed` is the
    covariance of `mixture`'s effects with the fixed coefficients, as (effects, eyes, coefficients).
    """

    eyes: Ints
    mixture: Mixture
    own: Mixture
    components: Components
    side: int
    log_likelihood: Floats
    with_fixed: Floats

    @property
    def rate_by_draw(self) -> Scalar:
        return self.components.effect(self.side * len(self.own.mean) + SLOPE)

    def expected(self, owner: Ints, weights: Floats, fixed: Floats, shift: Floats) -> Scalar:
        """A weighted sum of the effects of each eye in `owner`, plus its row of the fixed columns.

        `shift` is what `Population.visit_shift` gives for those rows.
        """
        mixture = self.own if len(weights) <= len(self.own.mean) else self.mixture
        weights = weights[: len(mixture.mean)]
        both = np.einsum("ir,irj,rj->r", weights, self.with_fixed[: len(weights), owner], fixed)
        return mixture.take(owner).combination(weights, (shift[0], shift[1] + 2 * both))

    def rows(self, eye: Ints) -> tuple[Ints, Ints]:
        """Of rows sorted by `eye`, those of this chunk, and their eyes' places in it."""
        first = np.searchsorted(eye, self.eyes)
        counts = np.searchsorted(eye, self.eyes, "right") - first
        owner = np.repeat(np.arange(len(counts)), counts)
        return np.arange(len(owner)) + (first - (np.cumsum(counts) - counts))[owner], owner


# A summary of one chunk: for each name, the positions that it fills and their values.
Summary = Mapping[str, tuple[Ints, Floats]]
Summariser = Callable[[Chunk], Summary]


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

    @property
    def same_day_share(self) -> Floats:
        return self.draws.get("same_day_share", np.zeros(len(self)))

    def expected(self, eye_design: Floats) -> Floats:
        """The effects that the covariates predict, as (effects, draws, eyes)."""
        design = self.variant.design
        draws = design.through_baseline(self.draws, 1)
        weights = np.zeros((len(design.effects), len(self), 1 + eye_design.shape[1]))
        for term in design.eye_terms:
            weights[term.effect, :, term.column] = draws[term.name]
        return weights[..., :1] + weights[..., 1:] @ eye_design.T

    def fixed_effects(self) -> Floats:
        """The coefficients of the design's fixed columns, as (draws, columns)."""
        values = [self.draws[name] for name in self.variant.design.fixed_names]
        return np.reshape(values, (-1, len(self))).T

    def visit_shift(self, fixed: Floats) -> Floats:
        """What rows of the fixed columns add: a row of means, and a row of variances."""
        effects = self.fixed_effects()
        scatter = effects - effects.mean(axis=0)
        variance = (fixed @ (scatter.T @ scatter / len(self)) * fixed).sum(axis=1)
        return np.array([fixed @ effects.mean(axis=0), variance])

    def summarise(
        self, cohort: Cohort, summaries: Sequence[Summariser], label: str = ""
    ) -> dict[str, Floats]:
        """Each named array of the `summaries`, joined over all chunks along its last axis."""
        variant = self.variant
        size = SKEWED_CHUNK if variant.distribution.skew else CHUNK
        blocks = split_clusters(cohort, variant.nested, size // len(self))
        # Sums of squares keep their digits when the outcome is measured from a usual level.
        origin = float(self.draws["intercept"].mean())
        matrices = variant.design.matrices(cohort)._replace(outcome=cohort.outcome - origin)
        _ = cohort.starts, variant.same_day and cohort.same_day  # Found once, before the threads.

        def summarise_block(eyes: Ints) -> list[Summary]:
            chunks = self._chunks(cohort, matrices, origin, eyes)
            return [{n: v for s in summaries for n, v in s(chunk).items()} for chunk in chunks]

        parts = [part for sides in spread(summarise_block, blocks, label, "here") for part in sides]
        joined = {}
        for name in parts[0]:
            places = np.concatenate([part[name][0] for part in parts])
            values = np.concatenate([part[name][1] for part in parts], axis=-1)
            joined[name] = values[..., np.argsort(places)]
        return joined

    def _chunks(self, cohort: Cohort, matrices: Matrices, origin: float, eyes: Ints) -> list[Chunk]:
        """One for each side of the block's clusters."""
        block = Block.of(cohort, matrices, eyes, self.variant.same_day)
        noise, effects = self.column("noise_scale"), matrices.random.shape[1]
        constant = block.visits * np.log(np.sqrt(2 * np.pi) * noise)
        constant += block.shared_days * np.log1p(-(self.same_day_share[:, None] ** 2)) / 2
        groups = len(self) // DRAWS_PER_GROUP if len(self) % DRAWS_PER_GROUP == 0 else 1
        chunks, scatter = [], (self.fixed_effects() - self.fixed_effects().mean(axis=0)) / len(self)
        for sides, (components, log_likelihood) in self._integrate(block, origin):
            components.mean[LEVEL::effects] += origin
            pooled, share = (
                components.pooled(groups, noise),
                (log_likelihood - constant) / len(eyes),
            )
            with_fixed = np.einsum("kde,ikde->ied", components.weight, components.mean) @ scatter
            for side in sides:
                order = np.roll(np.arange(len(eyes) * effects), -side * effects)
                mixtures = pooled.of_effects(order), pooled.of_effects(order[:effects])
                chunks.append(
                    Chunk(eyes[side], *mixtures, components, side, share, with_fixed[order])
                )
        return chunks

    def _integrate(
        self, block: Block, origin: float
    ) -> list[tuple[Sequence[int], tuple[Components, Floats]]]:
        """The posteriors and log-likelihoods, each with the sides that it serves."""
        variant, sides, share = self.variant, range(len(block.eyes)), self.same_day_share
        a, b = (self.column(n) / 2 if n in self.draws else None for n in ("tail_df", "noise_df"))
        factor = partial(covariance_factor, self.draws, effects=variant.design.effects)
        eye = factor("eye", slope_first=variant.skewed_level)
        patient = factor("patient") if variant.nested else 0 * eye
        centre = np.stack([self.expected(block.covariates[:, side].T) for side in sides])
        centre[:, LEVEL] -= origin

        def clusters(centre: Floats, loading: Floats) -> Clusters:
            precisions = 1 / np.column_stack([np.ones(len(self)), 1 + share, 1 - share])
            mix = np.column_stack([np.ones(len(self)), -self.fixed_effects()])
            centre = np.concatenate(centre).swapaxes(0, 1)
            return Clusters.of(block, precisions, mix, centre, loading, self.column("noise_scale"))

        if variant.distribution.skew is None:
            normal = clusters(centre, cluster_loading(eye, patient, len(sides)))
            return [(sides, elliptical_posterior(normal, a, b))]
        # The integrals are over x itself, whose mean and SD are not 0 and 1.
        skew = variant.distribution.skew(self.column("shape"))
        mean, sd = skew.moments()
        per_x, eye[:, :, SLOPE] = variant.direction * eye[:, :, SLOPE] / sd, 0
        loadings = (
            cluster_loading(eye, patient, len(sides)),
            np.kron(np.eye(len(sides)), per_x[..., None]),
        )
        normal = clusters(centre - (per_x * mean).T[..., None], np.concatenate(loadings, axis=2))
        return [([side], skewed_posterior(normal, skew, side, b)) for side in sides]
