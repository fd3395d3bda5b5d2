"""The kernel's entry: a cohort's eyes, chunk by chunk, under draws of the population."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stanprog.core.arrays import Floats, Ints
from stanprog.engine.fanout import spread
from stanprog.mixed.blocks import Block, Sites, split_clusters
from stanprog.mixed.design import LEVEL, SLOPE
from stanprog.mixed.kernel.censored import find_sites, first_sites
from stanprog.mixed.kernel.elliptical import elliptical_posterior
from stanprog.mixed.kernel.mixture import Components, Mixture, Scalar
from stanprog.mixed.kernel.normal import Clusters, cluster_loading
from stanprog.mixed.kernel.skewed import skewed_posterior
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

DRAWS_PER_GROUP = 24
# Eyes times draws in a chunk, whose arrays should stay in the processor's cache.
CHUNK = 16384
# A skewed posterior has this many times the components, and its forecasts are as much larger.
SKEWED_COST, MOST_SKEWED = 8, 2048


class Chunk(NamedTuple):
    """Some eyes' posteriors. `own` is `mixture` without the fellows' effects.

    `components` and `log_likelihood` keep the population's draws apart, along the axis before the
    eyes'. `components` are the cluster's, in which the eyes are on one `side`. Fellow eyes each
    hold half of their cluster's log-likelihood. `coefficients` are the draws of the fixed columns',
    and `with_fixed` their covariance with `mixture`'s effects, as (effects, eyes, coefficients).
    `mean_rates` are the eyes' rows of `Design.mean_rates`.
    """

    eyes: Ints
    mixture: Mixture
    own: Mixture
    components: Components
    side: int
    log_likelihood: Floats
    coefficients: Floats
    with_fixed: Floats
    mean_rates: Floats

    def rate(self) -> Scalar:
        """Each eye's slope: where a curve or an exposure varies it, its mean over the follow-up."""
        weights = np.outer([0, 1], np.ones(len(self.eyes)))
        return self.expected(slice(None), weights, self.mean_rates)

    def effect_by_draw(self, effect: int) -> Scalar:
        return self.components.effect(self.side * len(self.own.mean) + effect)

    def rate_by_draw(self) -> Scalar:
        slope = self.effect_by_draw(SLOPE)
        return slope._replace(centre=slope.centre + self.coefficients @ self.mean_rates.T)

    def expected(self, owner: Any, weights: Floats, fixed: Floats) -> Scalar:
        """A weighted sum of the effects of each eye in `owner`, plus its row of `fixed`."""
        mixture = self.own if len(weights) <= len(self.own.mean) else self.mixture
        weights, (mean, variance) = weights[: len(mixture.mean)], _shift(self.coefficients, fixed)
        both = np.einsum("ir,irj,rj->r", weights, self.with_fixed[: len(weights), owner], fixed)
        return mixture.take(owner).combination(weights, (mean, variance + 2 * both))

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

    def eye_coefficients(self) -> Floats:
        """Each effect's constant and its covariates' coefficients, as (effects, draws, columns)."""
        design = self.variant.design
        draws = design.through_baseline(self.draws, 1)
        weights = np.zeros((len(design.effects), len(self), 1 + len(design.eye_columns)))
        for term in design.eye_terms:
            weights[term.effect, :, term.column] = draws[term.name]
        return weights

    def expected(self, eye_design: Floats) -> Floats:
        """The effects that the covariates predict, as (effects, draws, eyes)."""
        weights = self.eye_coefficients()
        return weights[..., :1] + weights[..., 1:] @ eye_design.T

    def fixed_effects(self) -> Floats:
        """The coefficients of the design's fixed columns, as (draws, columns)."""
        values = [self.draws[name] for name in self.variant.design.fixed_names]
        return np.reshape(values, (-1, len(self))).T

    def visit_shift(self, fixed: Floats) -> Floats:
        """What rows of the fixed columns add: a row of means, and a row of variances."""
        return _shift(self.fixed_effects(), fixed)

    def sites(self, cohort: Cohort) -> Sites | None:
        """What stands in for the cohort's censored visits, if it has any."""
        side = self.variant.censored(cohort.outcome)
        return find_sites(self, cohort, first_sites(side, cohort)) if side.any() else None

    def summarise(
        self,
        cohort: Cohort,
        summaries: Sequence[Summariser],
        label: str = "",
        sites: Sites | None = None,
        rows_per_eye: int = 0,
    ) -> dict[str, Floats]:
        """Each named array of the `summaries`, joined over all chunks along its last axis.

        `rows_per_eye` says how much the summaries hold for an eye, so that chunks can be smaller.
        """
        variant, sites = self.variant, sites or self.sites(cohort)
        size = CHUNK // max(len(self), 2 * rows_per_eye)
        if variant.distribution.skew:
            size = min(size, MOST_SKEWED) // SKEWED_COST
        blocks = split_clusters(cohort, variant.nested, size)
        # Sums of squares keep their digits when the outcome is measured from a usual level.
        origin = float(self.draws["intercept"].mean())
        outcome = (sites.value if sites else cohort.outcome) - origin
        matrices = variant.design.matrices(cohort)._replace(outcome=outcome)
        mean_rates = variant.design.mean_rates(cohort)
        _ = cohort.starts, variant.same_day and cohort.same_day  # Found once, before the threads.

        by_eye: dict[str, Floats] = {}
        by_row: dict[str, list[tuple[Ints, Floats]]] = {}

        def summarise_block(eyes: Ints) -> None:
            block = Block.of(cohort, matrices, eyes, variant.same_day, sites)
            for chunk in self._chunks(block, origin, mean_rates):
                for name, (places, values) in (i for s in summaries for i in s(chunk).items()):
                    if places is not chunk.eyes:
                        by_row.setdefault(name, []).append((places, values))
                        continue
                    # These go straight to their place: a registry has no room for a second copy.
                    if name not in by_eye:
                        shape = *values.shape[:-1], cohort.eyes
                        by_eye.setdefault(name, np.empty(shape, values.dtype))
                    by_eye[name][..., places] = values

        spread(summarise_block, blocks, label, "here")
        return by_eye | {name: _joined(parts) for name, parts in by_row.items()}

    def _chunks(self, block: Block, origin: float, mean_rates: Floats) -> list[Chunk]:
        """One for each side of the block's clusters."""
        eyes = block.eyes
        noise = self.column("noise_scale")
        effects = len(self.variant.design.effects)
        constant = block.visits * np.log(np.sqrt(2 * np.pi) * noise) - block.log_constant
        constant += block.shared_days * np.log1p(-(self.same_day_share[:, None] ** 2)) / 2
        groups = len(self) // DRAWS_PER_GROUP if len(self) % DRAWS_PER_GROUP == 0 else 1
        chunks, coefficients = [], self.fixed_effects()
        for sides, (components, log_likelihood) in self._integrate(block, origin):
            components.mean[LEVEL::effects] += origin
            pooled = components.pooled(groups, noise)
            share = (log_likelihood - constant) / len(eyes)
            by_draw = np.einsum("kde,ikde->ied", components.weight, components.mean)
            with_fixed = by_draw @ (coefficients - coefficients.mean(axis=0)) / len(self)
            for side in sides:
                order = np.roll(np.arange(len(eyes) * effects), -side * effects)
                mixtures = pooled.of_effects(order), pooled.of_effects(order[:effects])
                of_fixed = coefficients, with_fixed[order], mean_rates[eyes[side]]
                chunks.append(Chunk(eyes[side], *mixtures, components, side, share, *of_fixed))
        return chunks

    def _integrate(
        self, block: Block, origin: float
    ) -> list[tuple[Sequence[int], tuple[Components, Floats]]]:
        """The posteriors and log-likelihoods, each with the sides that it serves."""
        variant, sides, share = self.variant, range(len(block.eyes)), self.same_day_share
        a, b = (self.column(n) / 2 if n in self.draws else None for n in ("tail_df", "noise_df"))
        eye, *shared = variant.factors(self.draws)
        patient = shared[0] if shared else 0 * eye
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


def _joined(parts: list[tuple[Ints, Floats]]) -> Floats:
    places, values = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    return values[..., np.argsort(places)]


def _shift(coefficients: Floats, fixed: Floats) -> Floats:
    scatter = coefficients - coefficients.mean(axis=0)
    variance = (fixed @ (scatter.T @ scatter / len(scatter)) * fixed).sum(axis=1)
    return np.array([fixed @ coefficients.mean(axis=0), variance])
