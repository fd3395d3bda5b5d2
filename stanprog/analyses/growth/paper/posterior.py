"""Each eye's own line under the paper's model, given the parameters and both eyes' visits.

Arrays end in (eyes, draws). Each draw has its own λ, so the cross-products are formed here, and
the mixed model's kernel then integrates out the effects.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stanprog.analyses.growth.fitted import fitted_columns
from stanprog.analyses.growth.paper.population import LEVELS, Parameters
from stanprog.analyses.growth.samples import Samples, deviates, draw_normal_pair
from stanprog.core.arrays import Floats, Ints
from stanprog.mixed import boxcox
from stanprog.mixed.blocks import split_clusters
from stanprog.mixed.kernel.mixture import packed_places
from stanprog.mixed.kernel.normal import Clusters, Conditional, cluster_loading
from stanprog.visits.cohort import Cohort


class LinePosterior(NamedTuple):
    """The normal posterior of level and rate: `mean` (2, eyes, draws) and its `covariance`."""

    mean: Floats
    covariance: Floats


def eye_lines(cohort: Cohort, parameters: Parameters) -> LinePosterior:
    level, rate, relative = parameters.expected_lines(cohort.eye_design)
    lines = LinePosterior(np.stack([level, rate]), np.zeros((2, 2, *level.shape)))
    effects = 1 + parameters.random_slope
    for eyes, found in _integrated(cohort, parameters):
        places, mean = packed_places(len(found.mean)), np.array(found.mean)
        for side, eye in enumerate(eyes):
            own = slice(side * effects, (side + 1) * effects)
            covariance = [[-found.minus_covariance[k] for k in row] for row in places[own, own]]
            lines.mean[:effects, eye] += relative[eye] * mean[own]
            lines.covariance[:effects, :effects, eye] = relative[eye] ** 2 * np.array(covariance)
    return lines


def patient_log_likelihoods(cohort: Cohort, parameters: Parameters) -> Floats:
    """Of the areas, as (patients, draws)."""
    constant = np.log(np.sqrt(2 * np.pi) * parameters["noise_scale"])
    by_eye = cohort.total((parameters["lambda"] - 1) * np.log(cohort.outcome)[:, None] - constant)
    log_densities = np.empty((cohort.patient[-1] + 1, len(parameters)))
    for eyes, found in _integrated(cohort, parameters):
        deviance = found.log_determinant + found.forms[0][0]
        log_densities[cohort.patient[eyes[0]]] = by_eye[eyes].sum(axis=0) - deviance / 2
    return log_densities


def _integrated(cohort: Cohort, parameters: Parameters) -> Iterator[tuple[Ints, Conditional]]:
    """Blocks of eyes, shaped (1 or 2, patients), and their effects' posteriors."""
    level, rate, relative = parameters.expected_lines(cohort.eye_design)
    effects, noise = 1 + parameters.random_slope, parameters["noise_scale"]
    times = cohort.years[:, None] ** np.arange(3)
    residuals = boxcox.transform(cohort.outcome[:, None], parameters["lambda"])
    residuals = (residuals - level[cohort.eye] - rate[cohort.eye] * times[:, [1]]) / noise
    count, total, squares = cohort.total(times).T
    zz = np.array([[count, total], [total, squares]])[:effects, :effects, :, None]
    zz = zz * (relative / noise) ** 2
    zr = np.array([cohort.total(residuals * times[:, [k]]) for k in range(effects)])
    zr, rr = zr * relative / noise, cohort.total(residuals**2)
    eye, patient = (
        parameters.factor(name)[:effects, :effects].transpose(2, 0, 1) for name in LEVELS
    )
    for eyes in split_clusters(cohort, True, cohort.eyes):
        loading, size = (
            cluster_loading(eye, patient, len(eyes)).transpose(1, 2, 0),
            len(eyes) * effects,
        )
        by_side = np.ascontiguousarray(loading).reshape(len(eyes), effects, size, -1)
        half = np.einsum("absed,sbjd->sajed", zz[:, :, eyes], by_side)
        uu, ur = (
            np.einsum("said,sajed->ijed", by_side, half),
            np.einsum("said,ased->ied", by_side, zr[:, eyes]),
        )
        matrix = [[*uu[j, j:], ur[j], *loading[:, j]] for j in range(size)]
        matrix += [
            [rr[eyes].sum(axis=0), *[0.0] * size],
            *([0.0] * (size - i) for i in range(size)),
        ]
        yield eyes, Clusters(matrix, size, count[eyes].sum(axis=0), np.zeros(0)).given(1.0)


def fitted_lines(cohorts: Sequence[Cohort], points: Parameters) -> Floats:
    """Each eye's level and rate. Each imputation has one of `points`."""
    return np.mean([eye_lines(c, points.take([i])).mean[..., 0] for i, c in enumerate(cohorts)], 0)


def fitted_visits(cohorts: Sequence[Cohort], points: Parameters) -> dict[str, Floats]:
    cohort = cohorts[0]
    level, rate = fitted_lines(cohorts, points)[:, cohort.eye]
    return fitted_columns(cohort.outcome, level + rate * cohort.years, points["lambda"].mean())


@dataclasses.dataclass(frozen=True)
class PaperModel:
    """An `EyeModel`. `points` and `draws` take the imputations in turn."""

    points: Parameters
    draws: Parameters
    method: str

    eyes_at_once = 64  # So the arrays stay within the processor's cache.

    @property
    def power(self) -> float:
        return float(self.points["lambda"].mean())

    def plug_in(self, cohorts: Sequence[Cohort]) -> Floats | None:
        """A random slope near zero leaves onset without a finite mean, so it needs the median."""
        if self.method in ("ml", "iterated") and not self.points.random_slope:
            return fitted_lines(cohorts, self.points)
        return None

    def samples(self, cohorts: Sequence[Cohort]) -> Samples:
        shares = [self.draws.take(slice(i, None, len(cohorts))) for i in range(len(cohorts))]
        power, noise = (np.concatenate([s[n] for s in shares]) for n in ("lambda", "noise_scale"))
        first, second, third = deviates(3, len(power))
        power, noise = np.tile(power, len(first)), (noise * third).ravel()
        found = [eye_lines(*both) for both in zip(cohorts, shares, strict=True)]
        mean, covariance = (np.concatenate(p, -1)[..., None, :] for p in zip(*found, strict=True))
        lines = draw_normal_pair(mean, covariance, first, second * self.draws.random_slope)
        level, rate = (values.reshape(cohorts[0].eyes, -1) for values in lines)
        return Samples(level, rate, np.broadcast_to(noise, level.shape), power)
