"""`distribution`: from visits or slopes to the distribution of rates in the population."""

import os
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.distribution import findings, wording
from stanprog.analyses.distribution.appraisal import shift_table, study_tables
from stanprog.analyses.distribution.bootstrap import METHODS, naive_fits
from stanprog.analyses.distribution.deconvolve import Deconvolved, deconvolve
from stanprog.analyses.distribution.options import DistributionOptions
from stanprog.analyses.distribution.sample import WHOLE, Sample, read_sample
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.studies import slope_error
from stanprog.analyses.distribution.tables import (
    Fitted,
    difference_table,
    fit_table,
    histogram_table,
)
from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.context import running

REPORTED = ("B", "C", "t", "share_rapid", "share_improving")


@takes(DistributionOptions)
def fit_distribution(data: Any, **options: Any) -> Result:
    """Fit a modified hyperbolic secant to the eyes' rates, with and without their noise.

    `data` is a DataFrame or file of visits (name the `outcome`), one of slopes (name the
    `slopes`), or a plain list of slopes. The result's tables are `fits`, `histogram`,
    `eyes`, `excluded` and those of `appraise`; `population` has the deconvolved model, and
    `differences` compares the subgroups.
    """
    if not isinstance(data, pd.DataFrame | str | os.PathLike) and not options.get("outcome"):
        options["slopes"] = "slope"
    chosen = DistributionOptions.given(options)
    scale = Scale.of(chosen)
    with running(chosen):
        sample = read_sample(data, chosen, scale)
        fits, deconvolved, fits_cached = _fit(sample, chosen, scale)
        best = [fit for fit in fits if fit.group == WHOLE][-1]
        whole = deconvolved.get(WHOLE)
        studies, studies_cached = _studies(best, whole, len(sample.slopes), chosen)

    tables = _tables(fits, deconvolved, sample, chosen, scale) | studies
    tails, cautions = findings.tail_check(sample, whole, scale) if whole else ({}, [])
    figures: dict[str, Any] = sample.visits.counts() | {"method": best.method}
    figures |= {name: scale.quantities(best.estimate)[name] for name in REPORTED}
    figures |= tails | (_model_figures(whole) if whole else {})
    return Result.of(
        "distribution",
        chosen,
        findings.headline(tables["fits"], chosen) + wording.shift_sentence(tables),
        figures | {"from_cache": fits_cached and studies_cached},
        problems=findings.problems(tables["fits"], deconvolved),
        notes=findings.notes(tables["fits"], sample, chosen)
        + cautions
        + wording.study_notes(tables),
        tables=tables,
        draws=scale.quantities(whole.draws) if whole else None,
    )


def _fit(
    sample: Sample, options: DistributionOptions, scale: Scale
) -> tuple[list[Fitted], dict[str, Deconvolved], bool]:
    groups = list(sample.groups.values())
    naive, hit = naive_fits(
        sample.slopes, sample.patient, groups, scale, options.bootstrap, options.seed
    )
    fits, deconvolved = [], {}
    for (name, members), pair in zip(sample.groups.items(), naive, strict=True):
        fits += [Fitted.naive(name, *each, scale) for each in zip(METHODS, pair, strict=True)]
        if sample.prepared and options.deconvolve:
            deconvolved[name] = deconvolve(sample.prepared, members, options.noise)
            fits.append(Fitted.deconvolved(name, deconvolved[name], scale))
    return fits, deconvolved, hit and all(one.fit.from_cache for one in deconvolved.values())


def _studies(
    best: Fitted, whole: Deconvolved | None, eyes: int, options: DistributionOptions
) -> tuple[Bundle, bool]:
    """The best fit stands in for the truth."""
    noise_sd = options.noise_sd or 1.0
    errors: Floats | None = None
    if whole:
        noise_sd, errors = whole.fit.values["noise_scale"], whole.errors
    elif options.noise_sd is not None:
        errors = np.array([slope_error(options.schedule, options.noise_sd)])
    shift = shift_table(best.estimate, options, errors)
    if not options.studies:
        return shift, True
    tables, hit = study_tables(best.estimate, options, noise_sd, errors, eyes, rounded=False)
    return tables | shift, hit


def _tables(
    fits: list[Fitted],
    deconvolved: dict[str, Deconvolved],
    sample: Sample,
    options: DistributionOptions,
    scale: Scale,
) -> dict[str, pd.DataFrame]:
    slopes = {name: sample.slopes[members] for name, members in sample.groups.items()}
    eyes = sample.visits.eyes[["patient", "eye", "visits", "follow_up"]].assign(
        ols_slope=sample.slopes, in_window=np.abs(sample.slopes) < scale.edge
    )
    tables = {"fits": fit_table(fits, slopes, scale)}
    if options.by:
        names = list(sample.groups)[1:]
        eyes["group"] = np.select([sample.groups[name] for name in names], names, "")
        tables["differences"] = difference_table(fits, scale, options.seed)
    if deconvolved:
        models = {name: one.table for name, one in deconvolved.items()}
        tables["population"] = (
            pd.concat(models, names=["group"]).reset_index(0).reset_index(drop=True)
        )
    return tables | {
        "histogram": histogram_table(fits, slopes, scale),
        "eyes": eyes.drop(columns=["visits", "follow_up"]) if options.slopes else eyes,
        "excluded": sample.visits.excluded,
    }


def _model_figures(whole: Deconvolved) -> dict[str, Any]:
    return {
        "noise": "varying" if whole.fit.variant.varying else "constant",
        "noise_scale": whole.fit.values["noise_scale"],
        "median_slope_error": np.median(whole.errors),
        "fellow_eye_widening": whole.widening,
        "sampler": whole.fit.method,
    }
