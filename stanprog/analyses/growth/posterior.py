"""The default model's eyes: their posteriors, pooled over equally likely values of λ."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import special

from stanprog.analyses.growth.samples import Samples, deviates, draw_normal_pair
from stanprog.core.arrays import Floats
from stanprog.mixed import boxcox
from stanprog.mixed.kernel.posterior import Chunk, Population, Summary
from stanprog.visits.cohort import Cohort


@dataclasses.dataclass(frozen=True)
class MixedModel:
    """An `EyeModel`: a population on the scale of each power. They take the imputations in turn."""

    powers: Floats
    populations: Sequence[Population]

    eyes_at_once = 512

    @property
    def power(self) -> float:
        return float(self.powers.mean())

    def plug_in(self, cohorts: Sequence[Cohort]) -> None:
        return None

    def samples(self, cohorts: Sequence[Cohort]) -> Samples:
        normals = deviates(5, len(self.powers))
        # Each power takes its own stretch of the sequence, with that stretch's mirror image.
        normals = np.hstack(
            [
                half.reshape(5, len(self.powers), -1).swapaxes(1, 2)
                for half in np.split(normals, 2, 1)
            ]
        )
        each, covariates = normals.shape[1], cohorts[0].visit_design.shape[1]
        effects = np.array([p.fixed_effects().mean(axis=0)[:covariates] for p in self.populations])
        shared = self.powers.repeat(each), effects.T.repeat(each, axis=1)
        found = []
        for node, population in enumerate(self.populations):
            cohort = on_scale(cohorts[node % len(cohorts)], self.powers[node])
            draw = partial(_draw, normals[..., node])
            found.append(population.summarise(cohort, [draw])["drawn"].swapaxes(1, 2))
        level, rate, noise = np.ascontiguousarray(np.concatenate(found, axis=2))
        return Samples(level, rate, noise, *shared)


def on_scale(cohort: Cohort, power: float) -> Cohort:
    return dataclasses.replace(cohort, outcome=boxcox.transform(cohort.outcome, power))


def _draw(normals: Floats, chunk: Chunk) -> Summary:
    """Level, rate and noise as (3, samples, eyes): a component, and then its Student t."""
    own, each = chunk.own, np.arange(len(chunk.eyes))
    first, second, third, fourth, fifth = normals[..., None]
    # Adding each eye's number lays all their cumulative weights end to end.
    edges = own.weight.cumsum(axis=0) / own.weight.sum(axis=0) + each
    place = np.searchsorted(edges.T.ravel(), special.ndtr(fourth) + each)
    mean, covariance, noise = (
        part.swapaxes(-1, -2).reshape(*part.shape[:-2], -1).take(place, axis=-1)
        for part in (own.mean, own.covariance, own.noise_variance)
    )
    ninth = 2 / (9 * own.df)  # Wilson and Hilferty's cube root of a chi-square.
    root = np.maximum(1 - ninth + np.sqrt(ninth) * fifth, 0.05)
    scale = 1 / (root * np.sqrt(root))
    lines = draw_normal_pair(mean, covariance, first * scale, second * scale)
    return {"drawn": (chunk.eyes, np.array([*lines, np.sqrt(noise) * third * scale]))}
