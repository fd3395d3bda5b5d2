"""A result's headline and notes, from its figures."""

import math
from collections.abc import Mapping
from typing import Any

from stanprog.core.digits import number, p_statement
from stanprog.core.errors import counted
from stanprog.core.labels import rate_unit


def headline(figures: Mapping[str, Any], unit: str) -> str:
    unused = figures["fallback"] or figures.get("imaging_weight") == 0
    using = "From the fields only" if unused else f"Using the trend in '{figures['structure']}'"
    text = (
        f"{using}, '{figures['outcome']}' changes by {number(figures['mean_slope'])} "
        f"{rate_unit(unit)} on average in {counted(figures['eyes'], 'eye')}. In "
        f"{figures['eyes_worsening']:,} of them the rate's 95% interval is below zero."
    )
    if not figures["regressions"]:
        return text
    text += (
        "\nThe next field is predicted with a root-mean-square error of "
        f"{number(figures['rmspe'])} {unit}, against "
    )
    if "gain" in figures:
        return text + (
            f"{number(figures['fields_only_rmspe'])} {unit} from the fields only: imaging removes "
            f"{figures['gain']:z.1%} of the error (95% interval {figures['gain_lower']:z.1%} to "
            f"{figures['gain_upper']:z.1%})."
        )
    return text + (
        f"{number(figures['ols_rmspe'])} {unit} by least squares. The error is smaller in "
        f"{figures['share_prior_wins']:.0%} of patients."
    )


def notes(figures: Mapping[str, Any], named: bool) -> list[str]:
    """`named` starts each note with the structural measure, to tell sectors apart."""
    found = []
    if figures["fallback"]:
        found.append(
            "No structural prior was used, so the rates are by least squares. "
            + figures["fallback"]
        )
    else:
        found += _paper_notes(figures) if figures["prior"] == "paper" else _model_notes(figures)
        if not figures["regressions"]:
            found.append("No field could be predicted from three before it, so none was evaluated.")
    if (count := figures["eyes_collinear"]) and figures["prior"] != "calibrated":
        found.append(
            f"Values lie exactly on a line in {counted(count, 'eye')} (see `collinear` in "
            "eyes.csv), so their noise is assumed and not measured."
        )
    return [f"{figures['structure']}: {note}" if named else note for note in found]


def _model_notes(figures: Mapping[str, Any]) -> list[str]:
    if math.isnan(figures["imaging_coefficient"]):
        return [
            "Rates rest on the fields only, since the images have no trends to model. That takes "
            "five eyes with three images, whose values do not all lie exactly on lines."
        ]
    if not figures["imaging_weight"]:
        return [
            "Rates rest on the fields only, as in `rates`, since the rates in the images do not "
            "predict them in this cohort."
        ]
    return []


def _paper_notes(figures: Mapping[str, Any]) -> list[str]:
    found = []
    if figures["kendall_tau"] * figures["scale"] <= 0 or figures["kendall_p"] >= 0.05:
        found.append(
            "--scale was used as given, although in these data the two measures are not "
            f"{'positively' if figures['scale'] > 0 else 'negatively'} related (Kendall's τ = "
            f"{figures['kendall_tau']:.2f}, {p_statement(figures['kendall_p'])})."
        )
    elif figures["kendall_p_by_patient"] >= 0.05:
        found.append(
            "The two measures may be unrelated: allowing for each patient's repeated visits, "
            f"Kendall's test gives {p_statement(figures['kendall_p_by_patient'])}."
        )
    return [
        *found,
        "The paper's prior assumes that structure and function change alike. Where they do not, "
        "its intervals are too narrow. Any shrinkage beats least squares on short series, so only "
        "the default prior shows what imaging adds.",
    ]
