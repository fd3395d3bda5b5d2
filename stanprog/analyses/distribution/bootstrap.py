"""Both naive fits to each group of eyes, and to resamples of the patients."""

import dataclasses
from collections.abc import Sequence
from functools import partial

import numpy as np

from stanprog.analyses.distribution.naive import (
    Fits,
    first_guess,
    fit_histograms,
    fit_likelihoods,
    joined,
)
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.bundle import Bundle
from stanprog.engine.cache import cached
from stanprog.engine.fanout import spread
from stanprog.visits.resampling import draw_patients

METHODS = ("least_squares", "likelihood")
RESAMPLES_PER_TASK = 250
# For the likelihood's resamples, slopes within this share of an SD merge at their mean.
MERGED = 0.02


@dataclasses.dataclass(frozen=True)
class Group:
    """A group's eyes inside the window, and its two fits. `cell` points into `values`."""

    patient: Ints
    bins: Ints
    cell: Ints
    values: Floats
    fits: tuple[Fits, Fits]


def naive_fits(
    slopes: Floats, patient: Ints, groups: Sequence[Flags], scale: Scale, samples: int, seed: int
) -> tuple[list[list[Fits]], bool]:
    """Per group and method: the fit in row 0, then one row per resample. Also, whether cached.

    All groups share each resample, since a patient's eyes may belong to different ones.
    """

    def compute() -> Bundle:
        fitted = [_group(slopes[members], patient[members], scale) for members in groups]
        resample = partial(_resample, fitted, int(patient.max()) + 1, scale, seed)
        starts = range(0, samples, RESAMPLES_PER_TASK)
        tasks = [range(first, min(first + RESAMPLES_PER_TASK, samples)) for first in starts]
        parts = [
            [group.fits for group in fitted],
            *spread(resample, tasks, "Resampling the patients" * bool(samples)),
        ]
        by_group = zip(*parts, strict=True)
        return {"fits": [[joined(list(m)) for m in zip(*g, strict=True)] for g in by_group]}

    ingredients = [slopes, patient, list(groups), scale, samples, seed]
    found, hit = cached("naive", ingredients, compute)
    return [[Fits(Secant(*s), *flags) for s, *flags in group] for group in found["fits"]], hit


def _group(slopes: Floats, patient: Ints, scale: Scale) -> Group:
    inside = np.flatnonzero(np.abs(slopes) < scale.edge)
    inside = inside[np.argsort(slopes[inside], kind="stable")]
    slopes, once = slopes[inside], np.ones((1, len(inside)))
    bins, start = scale.bins(slopes), first_guess(slopes, once[0], scale.width)
    fits = (
        fit_histograms(scale.counts(bins)[None], scale, start),
        fit_likelihoods(slopes, once, scale, start),
    )
    cell = np.unique(np.rint(slopes / (MERGED * start.moments()[1])), return_inverse=True)[1]
    return Group(patient[inside], bins, cell, np.bincount(cell, slopes) / np.bincount(cell), fits)


def _resample(
    groups: list[Group], patients: int, scale: Scale, seed: int, numbers: range
) -> list[tuple[Fits, Fits]]:
    rng = np.random.default_rng([seed, 3, numbers.start])
    counts: list[list[Floats]] = [[] for _ in groups]
    weights: list[list[Floats]] = [[] for _ in groups]
    for _ in numbers:
        times = draw_patients(rng, patients)
        for i, group in enumerate(groups):
            per_eye = times[group.patient].astype(float)
            counts[i].append(scale.counts(group.bins, per_eye))
            weights[i].append(np.bincount(group.cell, per_eye))
    return [
        (
            fit_histograms(np.array(counts[i]), scale, group.fits[0].one()),
            fit_likelihoods(group.values, np.array(weights[i]), scale, group.fits[1].one()),
        )
        for i, group in enumerate(groups)
    ]
