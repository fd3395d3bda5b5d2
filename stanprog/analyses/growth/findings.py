"""A growth fit in words: its answer and its cautions."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth.lesions import AFTER_LESION
from stanprog.analyses.growth.options import ONSET_AREA, GrowthOptions
from stanprog.analyses.growth.outlook import NOT_GROWING
from stanprog.analyses.growth.study import GrowthData
from stanprog.core.digits import number, told_apart
from stanprog.core.errors import counted, listing
from stanprog.visits.ages import OLDEST
from stanprog.visits.describe import baseline_table, usual_characteristics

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

    power = quoted("lambda", "") if "lambda" in rows.index else f"fixed at {figures['lambda']:g}"
    text = (
        f"In {counted(figures['eyes'], 'eye')} of {counted(figures['patients'], 'patient')}, a "
        f"lesion of {figures['at_area']:g} mm² grows by {quoted('area_rate', ' mm²/year')}, or "
        f"{number(rows['estimate']['sqrt_area_rate'])} mm/year in √area. The Box-Cox power λ is "
        f"{power}."
    )
    if (age := figures.get("onset_age_median", np.nan)) > 0:
        return f"{text} The median age of onset is {age:.1f} years."
    if 0 < (age := figures["disease_age_median"]) < OLDEST:
        return f"{text} The median lesion was {age:.1f} years old at its first visit."
    return text


def notes(
    study: GrowthData,
    figures: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    options: GrowthOptions,
) -> list[str]:
    return [
        *_on_data(study, options),
        *_on_power(figures, tables),
        *_on_fit(figures, tables, options),
    ]


def _on_data(study: GrowthData, options: GrowthOptions) -> Iterator[str]:
    yield from study.visits.notes()
    if count := int((study.visits.rows["reason"] == AFTER_LESION).sum()):
        yield (
            f"An area of 0 follows a measured lesion in {counted(count, 'row')}. Lesions do not "
            "heal, so check those rows, which are in excluded.csv."
        )
    if (
        np.median(study.cohorts[0].outcome) > LARGEST_USUAL_AREA
        and options.onset_area == ONSET_AREA
    ):
        yield "These areas are large for mm². In other units, give --onset-area in the same ones."
    if study.eyes_imputed:
        yield (
            f"Missing covariates of {counted(study.eyes_imputed, 'eye')} were imputed, and the "
            f"results pooled over {counted(options.imputations, 'imputation')}. --imputations 0 "
            "keeps complete cases only."
        )


def _on_power(figures: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    grid, profile = tables["lambda_profile"], figures["profile"]
    low, high = grid["lambda"].iloc[[0, -1]]
    if np.isnan(profile["lower"] + profile["upper"]):
        yield f"The interval for λ passes the grid, {low:g} to {high:g}. Fix λ with --lambda."
    elif profile["widened"]:
        yield f"The best λ was near or past the grid's edge, so it now spans {low:g} to {high:g}."
    if len(failed := grid["lambda"][~grid["converged"]]):
        yield f"The profile did not converge at λ = {listing(failed)}, and may be too low there."
    if figures["lambda"] < 0:
        yield "With λ below 0 the mean area is infinite, so expected areas are medians."


def _on_fit(
    figures: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], options: GrowthOptions
) -> Iterator[str]:
    models = tables["comparison"]
    gain = models["aic"][models["chosen"]].min() - models["aic"][models["random_slope"]].min()
    if not options.random_slope and gain > DECISIVE_AIC:
        yield (
            f"Eyes differ in growth: a random slope lowers AIC by {gain:,.0f}. Without one the "
            "intervals for onset and forecasts are too narrow, so use --random-slope."
        )
    if count := int((tables["eyes"]["onset_note"] == NOT_GROWING).sum()):
        yield f"No onset is given for {counted(count, 'eye')} whose fitted rate is not positive."
    if count := int((tables["eyes"].get("onset_age", pd.Series()) < 0).sum()):
        yield f"For {counted(count, 'eye')} the line reaches back before birth: no real onset."
    if count := figures["bootstrap_failed"]:
        yield f"The bootstrap leaves out {counted(count, 'sample')} whose fit did not converge."
    if count := figures["bootstrap_incomplete"]:
        yield (
            f"The bootstrap leaves out {counted(count, 'sample')} that missed a rare category, "
            "whose interval is therefore unreliable. Merge it with another."
        )
    if options.checks and figures["holdout"] is None and tables["eyes"]["visits"].max() > 3:
        yield "The fit without the last visits did not converge, so that check is left out."


def characteristics(study: GrowthData, options: GrowthOptions) -> pd.DataFrame:
    """The paper's Table 1. A 0/1 covariate is counted, not averaged."""
    more = usual_characteristics(study.visits, study.terms)
    for name, values in more.items():
        if values.dtype != object and values.dropna().isin([0, 1]).all():
            more[name] = values.map({0: "0", 1: "1"}).astype(object)
    if study.ages is not None:
        more[str(options.age)] = pd.Series(study.ages)
    return baseline_table(study.visits, options.outcome, more)
