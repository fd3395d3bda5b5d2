"""`distribution`: from visits or slopes to the distribution of rates in the population."""

import os
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.distribution import checks, sentences
from stanprog.analyses.distribution.appraisal import shift_table, study_tables
from stanprog.analyses.distribution.bootstrap import METHODS, naive_fits
from stanprog.analyses.distribution.deconvolve import Deconvolved, deconvolve
from stanprog.analyses.distribution.options import DistributionOptions
from stanprog.analyses.distribution.sample import WHOLE, Sample, read_sample
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.studies import slope_error
from stanprog.analyses.distribution.tables import (
    Fitted,
    difference_table,
    fit_table,
    histogram_table,
    tail_table,
)
from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.context import running

REPORTED = ("B", "C", "t", "share_rapid", "share_improving", "mean", "sd")


@takes(DistributionOptions)
def fit_distribution(data: Any, **options: Any) -> Result:
    """The distribution of the eyes' true rates, beside the paper's fits to their noisy slopes.

    `data` is a DataFrame or file of visits (name the `outcome`), one of slopes (name the
    `slopes`), or a plain list of slopes. The result's tables are `fits`, `histogram`,
    `eyes`, `excluded` and those of `appraise`; `tails` has the flexible fit's shares,
    `population` the deconvolved secant, and `differences` compares the subgroups.
    """
    if not isinstance(data, pd.DataFrame | str | os.PathLike) and not options.get("outcome"):
        options["slopes"] = "slope"
    chosen = DistributionOptions.given(options)
    scale = Scale.of(chosen)
    with running(chosen):
        sample = read_sample(data, chosen, scale)
        fits, deconvolved, fits_cached = _fit(sample, chosen, scale)
        overall = {fit.method: fit for fit in fits if fit.group == WHOLE}
        secant = overall.get("deconvolved", overall["likelihood"])
        whole = deconvolved.get(WHOLE)
        studies, studies_cached = _studies(secant.secant, whole, sample, chosen)

    tables = _tables(fits, deconvolved, sample, chosen, scale) | studies
    tails, cautions = checks.tail_check(sample, whole, scale) if whole else ({}, [])
    leading = overall.get("flexible", secant)
    estimates = secant.estimates | leading.estimates
    headline = sentences.headline(
        tables["fits"][: len(overall)], tails.get("measured_rapid"), chosen
    )
    figures: dict[str, Any] = sample.visits.counts() | {"method": leading.method}
    figures |= {name: estimates[name] for name in REPORTED}
    figures |= tails | (_model_figures(whole) if whole else {})
    if first := sample.first_visit:
        figures |= {"first_visit": first.offset, "first_visit_error": first.error}
    return Result.of(
        "distribution",
        chosen,
        headline + sentences.shift_sentence(tables),
        figures | {"from_cache": fits_cached and studies_cached},
        problems=checks.problems(tables["fits"], deconvolved),
        notes=checks.notes(tables["fits"], sample, chosen)
        + checks.secant_check(tables["fits"])
        + cautions
        + sentences.study_notes(tables),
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
        if sample.measured and options.deconvolve:
            deconvolved[name] = deconvolve(sample.measured.only(members), scale, options)
            fits.append(Fitted.deconvolved(name, deconvolved[name], scale))
            fits.append(Fitted.flexible(name, deconvolved[name], scale))
    return fits, deconvolved, hit and all(one.from_cache for one in deconvolved.values())


def _studies(
    truth: Secant, whole: Deconvolved | None, sample: Sample, options: DistributionOptions
) -> tuple[Bundle, bool]:
    """The best secant stands in for the truth."""
    noise_sd = options.noise_sd or 1.0
    errors: Floats | None = None
    if whole:
        noise_sd, errors = whole.noise.scale, whole.errors
    elif options.noise_sd is not None:
        errors = np.array([slope_error(options.schedule, options.noise_sd)])
    by_precision = errors
    if whole and sample.measured and options.shift:
        by_precision = whole.noise.errors_by_precision(sample.measured)
    shift = shift_table(truth, options, by_precision)
    if not options.studies:
        return shift, True
    tables, hit = study_tables(truth, options, noise_sd, errors, len(sample.slopes), rounded=False)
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
        tables["differences"] = difference_table(fits, options.seed)
    if deconvolved:
        tables["tails"] = tail_table(deconvolved, slopes, scale)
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
        "noise": "varying" if whole.noise.varying else "constant",
        "noise_scale": whole.noise.scale,
        "median_slope_error": np.median(whole.errors),
        "fellow_eye_widening": whole.flexible.widening,
        "sampler": "independence",
    }
