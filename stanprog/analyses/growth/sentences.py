"""A growth fit in words: its answer and its cautions."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth.data import GrowthData
from stanprog.analyses.growth.eyes import NOT_GROWING
from stanprog.analyses.growth.lesions import AFTER_LESION
from stanprog.analyses.growth.options import ONSET_AREA, GrowthOptions
from stanprog.core.digits import interval, told_apart
from stanprog.core.errors import counted, listing
from stanprog.core.options import flag
from stanprog.mixed.prepare import Prepared
from stanprog.mixed.questions import first_few
from stanprog.visits.ages import OLDEST

# An AIC this much lower is strong evidence for the other model.
DECISIVE_AIC = 10
# mm². About a tenth of the whole retina.
LARGEST_USUAL_AREA = 100


def headline(figures: Mapping[str, Any], population: pd.DataFrame) -> str:
    rows = population.set_index("parameter")

    def quoted(name: str, unit: str) -> str:
        estimate, lower, upper = rows.loc[name, ["estimate", "lower", "upper"]]
        shown, low, high = told_apart(estimate, lower, upper)
        limits = f" (95% interval {low} to {high})" if np.isfinite(lower + upper) else ""
        return f"{shown}{unit}{limits}"

    shrinks = rows["estimate"]["area_rate"] < 0
    power = quoted("lambda", "") if "lambda" in rows.index else f"fixed at {figures['lambda']:g}"
    text = (
        f"In {counted(figures['eyes'], 'eye')} of {counted(figures['patients'], 'patient')}, a "
        f"lesion of {figures['at_area']:g} mm² {'changes' if shrinks else 'grows'} by "
        f"{quoted('area_rate', ' mm² per year')}, and the square root of its area by "
        f"{quoted('sqrt_area_rate', ' mm per year')}."
        f"\nThe Box-Cox power λ, which is 0.5 when a lesion's radius changes steadily, is {power}."
    )
    if shrinks:
        return f"{text}\nAreas shrink, so they have no onset."
    mean, median = (figures.get(f"onset_age_{name}", np.nan) for name in ("mean", "median"))
    if min(mean, median) > 0:
        return f"{text}\nThe mean age of onset is {mean:.1f} years (median {median:.1f} years)."
    if 0 < (age := figures["disease_age_median"]) < OLDEST:
        return f"{text}\nThe median lesion was {age:.1f} years old at its first visit."
    return text


def effects(risk_factors: pd.DataFrame) -> list[str]:
    each = [
        f"{row.parameter.removeprefix('rate:')} "
        f"{interval(row.mm_per_year, row.mm_per_year_lower, row.mm_per_year_upper)}"
        for row in risk_factors[1:].itertuples()
    ]
    return [
        f"Effects on the rate, in mm per year of √area with 95% intervals: {first_few(each)}.",
        *in_per_cent(risk_factors),
    ]


def in_per_cent(risk_factors: pd.DataFrame, prepared: Prepared | None = None) -> list[str]:
    """Groups have a sentence of their own, and an interaction means little alone."""
    rows = risk_factors.dropna(subset="percent").set_index("parameter")
    names = [name.removeprefix("rate:") for name in rows.index]
    if prepared is not None:
        main = {name for term in prepared.eye_terms if not term.factors for name in term.names}
        main -= set(prepared.grouping.columns if prepared.grouping else ())
        names = [name for name in names if name in main]
    each = [
        "{} {:+.1f}% ({:+.1f}% to {:+.1f}%)".format(name, *rows.loc[f"rate:{name}", "percent":])
        for name in names
    ]
    return [
        f"In per cent of the rate at the covariates' reference values: {first_few(each)}."
    ] * bool(each)


def notes(
    data: GrowthData,
    figures: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    options: GrowthOptions,
) -> list[str]:
    return [
        *_on_data(data, options),
        *_on_power(figures, tables),
        *_on_onset(tables["eyes"]),
        *_on_fit(figures, tables, options),
    ]


def _on_data(data: GrowthData, options: GrowthOptions) -> Iterator[str]:
    yield from data.prepared.notes
    if count := int((data.visits.rows["reason"] == AFTER_LESION).sum()):
        yield (
            f"An area of 0 follows a measured lesion in {counted(count, 'row')}. Lesions do not "
            "heal, so check those rows, which are in excluded.csv."
        )
    if (
        np.median(data.prepared.cohort.outcome) > LARGEST_USUAL_AREA
        and options.onset_area == ONSET_AREA
    ):
        yield "These areas are large for mm². In other units, give --onset-area in the same ones."
    if data.eyes_imputed:
        yield (
            f"Missing covariates of {counted(data.eyes_imputed, 'eye')} were imputed, and the "
            f"results pooled over {counted(options.imputations, 'imputation')}. --imputations 0 "
            "keeps complete cases only."
        )


def _on_power(figures: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    grid, profile = tables["lambda_profile"], figures["profile"]
    low, high = grid["lambda"].iloc[[0, -1]]
    if np.isnan(profile["lower"] + profile["upper"]):
        yield f"The interval for λ passes the grid, {low:g} to {high:g}. Fix λ with --lambda."
    elif profile["widened"]:
        yield f"The grid of powers was widened to hold λ and its interval: {low:g} to {high:g}."
    if profile.get("overruled") is not None and figures["lambda_lower"] is not None:
        yield (
            f"Growth still curved at the most likely λ, {profile['overruled']:.3f}, as happens "
            "when noise is not even on the scale that makes growth straight. So the λ that "
            "removes the curvature was used."
        )
    if len(failed := grid["lambda"][~grid["converged"]]):
        yield f"The profile did not converge at λ = {listing(failed)}, and may be too low there."
    if figures["lambda"] < 0:
        yield "With λ below 0 the mean area is infinite, so expected areas are medians."


def _on_onset(eyes: pd.DataFrame) -> Iterator[str]:
    if count := int((eyes["onset_note"] == NOT_GROWING).sum()):
        yield f"No onset is given for {counted(count, 'eye')} whose fitted rate is not positive."
    if count := int((eyes.get("onset_age", pd.Series()) < 0).sum()):
        yield f"For {counted(count, 'eye')} the line reaches back before birth: no real onset."


def _on_fit(
    figures: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], options: GrowthOptions
) -> Iterator[str]:
    usual = GrowthOptions()
    for name in ("bootstrap", "mass_points", "npml_eyes") if options.model == "mixed" else ():
        if getattr(options, name) not in (0, getattr(usual, name)):
            yield f"{flag(name)} is for --model paper, and was not used."
    if not options.random_slope:
        models = tables["comparison"]
        gain = models["aic"][models["chosen"]].min() - models["aic"][models["random_slope"]].min()
        if gain > DECISIVE_AIC:
            yield (
                f"Eyes differ in growth: a random slope lowers AIC by {gain:,.0f}. Without one λ "
                "is biased and the intervals are too narrow, so use the default model."
            )
    if count := figures["bootstrap_failed"]:
        yield f"The bootstrap leaves out {counted(count, 'sample')} whose fit did not converge."
    if count := figures["bootstrap_incomplete"]:
        yield (
            f"The bootstrap leaves out {counted(count, 'sample')} that missed a rare category, "
            "whose interval is therefore unreliable. Merge it with another."
        )
    if options.checks and figures["holdout"] is None and tables["eyes"]["visits"].max() > 3:
        yield "The fit without the last visits did not converge, so that check is left out."
