"""The paper's two studies: how noise broadens the distribution, and how cohort size limits it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from stanprog.analyses.distribution.naive import Fits, first_guess, fit_histograms, joined
from stanprog.analyses.distribution.scale import Scale, median_of, r_squared
from stanprog.analyses.distribution.secant import Secant
from stanprog.core.arrays import Floats
from stanprog.engine.fanout import spread

RESAMPLES_PER_TASK = 2500


def slope_error(schedule: Sequence[float], noise_sd: float) -> float:
    """The standard error of a least-squares slope."""
    return float(noise_sd / np.sqrt(len(schedule) * np.var(schedule)))


def naive_limit(chances: Floats, scale: Scale) -> Fits:
    """The least-squares fit to one histogram."""
    start = first_guess(scale.centres, chances, scale.width)
    return fit_histograms(chances[None], scale, start)


def noise_study(
    truth: Secant,
    scale: Scale,
    visits: Sequence[int],
    noise_levels: Sequence[float],
    series: int,
    seed: int,
) -> pd.DataFrame:
    """The naive fit to `series` simulated eyes, for each number of yearly visits and noise SD.

    With normal noise a least-squares slope is exactly the true rate plus a normal error,
    so the visits need not be drawn. All settings share their random numbers.
    """
    rng = np.random.default_rng([seed, 1])
    rates, errors = truth.draw(rng, series), rng.standard_normal(series)
    rows = []
    for noise_sd in noise_levels:
        for count in visits:
            counts = scale.counts(scale.bins(rates + slope_error(range(count), noise_sd) * errors))
            fit = naive_limit(counts, scale)
            rows.append(
                {"noise_sd": noise_sd, "visits": count}
                | {name: float(value) for name, value in scale.quantities(fit.one()).items()}
                | {"r_squared": r_squared(counts / counts.sum(), scale.heights(fit.one()))}
                | {"status": fit.status()}
            )
    return pd.DataFrame(rows)


def size_study(
    chances: Floats, scale: Scale, sizes: Sequence[int], resamples: int, seed: int, rounded: bool
) -> pd.DataFrame:
    """Medians and 95% limits of the naive fit, over cohorts drawn from the bins' `chances`.

    With `rounded`, a cohort is drawn from the rounded expected counts, as in the paper.
    """
    centre = naive_limit(chances, scale).one()
    starts = range(0, resamples, RESAMPLES_PER_TASK)
    tasks = [
        (source(chances, size, rounded), size, first, min(RESAMPLES_PER_TASK, resamples - first))
        for size in sizes
        for first in starts
    ]
    label = "Simulating cohorts of each size" if len(sizes) > 1 else ""
    parts = spread(partial(_resample, scale, centre, seed), tasks, label)
    rows = []
    for i, size in enumerate(sizes):
        fits = joined(parts[i * len(starts) : (i + 1) * len(starts)])
        row = scale.summary(median_of(fits.usable()), fits.usable())
        rows.append({"eyes": size} | row | _fold(row, centre.t, scale) | fits.failures())
    return pd.DataFrame(rows)


def source(chances: Floats, size: int, rounded: bool) -> Floats:
    """Where every count would round to 0, the chances stay as they are."""
    counts = np.rint(size * chances / chances.sum())
    return counts / counts.sum() if rounded and counts.any() else chances / chances.sum()


def _resample(scale: Scale, start: Secant, seed: int, task: tuple[Floats, int, int, int]) -> Fits:
    chances, size, first, count = task
    rng = np.random.default_rng([seed, 2, size, first])
    # Likeliest first: a multinomial draw stops once its eyes are used up.
    order = np.argsort(-chances, kind="stable")
    counts = np.empty((count, len(chances)))
    counts[:, order] = rng.multinomial(size, chances[order], count)
    return fit_histograms(counts, scale, start)


def _fold(row: dict[str, float], mode: float, scale: Scale) -> dict[str, float]:
    """The paper's spread: a share with B and C both at their lower limits, over both at upper."""
    wide, narrow = (
        np.array(scale.shares(Secant(row[f"B_{end}"], row[f"C_{end}"], mode)))
        for end in ("lower", "upper")
    )
    with np.errstate(all="ignore"):
        return dict(zip(["rapid_fold", "improving_fold"], wide / narrow, strict=True))
