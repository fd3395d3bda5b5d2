"""How well a cohort's visits, noise and size pin a distribution down."""

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.distribution.options import StudyOptions
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.shift import eyes_to_detect
from stanprog.analyses.distribution.studies import naive_limit, noise_study, size_study, source
from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.engine.cache import cached

# The sizes of the paper's Figure 4.
SHOWN_SIZES = (200, 800, 3200)


def study_tables(
    truth: Secant,
    options: StudyOptions,
    noise_sd: float,
    errors: Floats | None,
    eyes: int | None,
    rounded: bool,
) -> tuple[Bundle, bool]:
    """The two studies and the appraisal, and whether they came from the cache.

    `errors` are the standard errors of the cohort's slopes, where they are known.
    """
    scale, seed, sizes, resamples = (
        Scale.of(options),
        options.seed,
        options.sizes,
        options.resamples,
    )
    levels = options.noise_levels or tuple(float(f"{noise_sd * f:.3g}") for f in (0.5, 1, 2))
    noise = (truth, scale, options.visits, levels, options.series, seed)
    chances = scale.heights(truth)

    def compute() -> Bundle:
        return {
            "appraisal": _appraisal(truth, scale, errors, eyes, resamples, seed),
            "noise_study": noise_study(*noise),
            "size_study": size_study(chances, scale, sizes, resamples, seed, rounded),
            "size_histograms": _histograms(chances, scale, sizes, rounded),
        }

    return cached("studies", [noise, sizes, resamples, errors, eyes, rounded], compute)


def shift_table(truth: Secant, options: StudyOptions, errors: Floats | None) -> Bundle:
    if not options.shift:
        return {}
    known = np.zeros(1) if errors is None else errors
    return {
        "shift": eyes_to_detect(truth, options.changes(), known, Scale.of(options), options.power)
    }


def _appraisal(
    truth: Secant, scale: Scale, errors: Floats | None, eyes: int | None, resamples: int, seed: int
) -> pd.DataFrame:
    """The truth, then what least squares gives under the cohort's noise, its size, and both."""
    rows = {"truth": scale.summary(truth)}
    if errors is not None:
        rows["noise"] = scale.summary(naive_limit(scale.with_noise(truth, errors), scale).one())
    if eyes is not None:
        sources = {"size": scale.heights(truth)}
        sources |= {} if errors is None else {"noise and size": scale.with_noise(truth, errors)}
        for name, chances in sources.items():
            study = size_study(chances, scale, [eyes], resamples, seed, rounded=False)
            rows[name] = study.drop(columns="eyes").iloc[0].to_dict()
    return pd.DataFrame([{"source": name} | row for name, row in rows.items()])


def _histograms(
    chances: Floats, scale: Scale, sizes: tuple[int, ...], rounded: bool
) -> pd.DataFrame:
    """Each bin's share in the size study, for three sizes. A bin's count is binomial."""
    spaced = {sizes[0], sizes[len(sizes) // 2], sizes[-1]}
    parts = []
    for size in SHOWN_SIZES if set(SHOWN_SIZES) <= set(sizes) else sorted(spaced):
        chance = source(chances, size, rounded)
        counts = np.ceil(special.bdtrik([[0.5], [0.025], [0.975]], size, chance))
        shares = np.where(chance > 1e-12, np.nan_to_num(counts), 0) / size
        columns = dict(zip(["share", "lower", "upper"], shares, strict=True))
        parts.append(pd.DataFrame({"eyes": size, "rate": scale.centres.round(12), **columns}))
    return pd.concat(parts, ignore_index=True)
