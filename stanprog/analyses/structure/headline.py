"""A result's headline and notes, from its figures."""

import math
from collections.abc import Mapping
from typing import Any

from stanprog.core.errors import counted


def headline(figures: Mapping[str, Any], unit: str) -> str:
    unused = figures["fallback"] or figures.get("carry_over_weight") == 0
    using = "no structural prior" if unused else f"'{figures['structure']}' as its prior"
    text = (
        f"With {using}, '{figures['outcome']}' changes by {figures['mean_slope']:+.3g} {unit}/year "
        f"on average in {counted(figures['eyes'], 'eye')}, and falls significantly in "
        f"{figures['eyes_worsening']:,}."
    )
    if "gain" in figures:
        text += (
            f" The next field is predicted with a typical error (RMSPE) of {figures['rmspe']:.3g} "
            f"{unit}, against {figures['fields_only_rmspe']:.3g} from the fields only: imaging "
            f"removes {figures['gain']:z.1%} of the error (95% interval "
            f"{figures['gain_lower']:z.1%} to {figures['gain_upper']:z.1%})."
        )
    elif figures["regressions"]:
        text += (
            f" The next field is predicted with a typical error (RMSPE) of {figures['rmspe']:.3g} "
            f"{unit}, against {figures['ols_rmspe']:.3g} by least squares; the prior does better "
            f"in {figures['share_prior_wins']:.0%} of patients."
        )
    return text


def notes(figures: Mapping[str, Any], named: bool) -> list[str]:
    """`named` starts each note with the structural measure, to tell sectors apart."""
    found = []
    if figures["fallback"]:
        found.append(
            f"No structural prior was used: slopes are least squares'. {figures['fallback']}"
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
    if math.isnan(figures["carry_over"]):
        return [
            "Slopes rest on the fields only, since the images have no trends to model. That takes "
            "five eyes with three images, whose values do not all lie exactly on lines."
        ]
    if not figures["carry_over_weight"]:
        return [
            "Slopes rest on the fields only, as in `rates`, since the structural slopes do not "
            "predict them in this cohort."
        ]
    return []


def _paper_notes(figures: Mapping[str, Any]) -> list[str]:
    found = []
    if figures["kendall_tau"] * figures["scale"] <= 0 or figures["kendall_p"] >= 0.05:
        found.append(
            "--scale was used as given, although in these data the two measures are not "
            f"{'positively' if figures['scale'] > 0 else 'negatively'} related (Kendall's τ = "
            f"{figures['kendall_tau']:.2f}, p = {figures['kendall_p']:.2g})."
        )
    elif figures["kendall_p_by_patient"] >= 0.05:
        found.append(
            "The two measures may be unrelated: allowing for each patient's repeated visits, "
            f"Kendall's test gives p = {figures['kendall_p_by_patient']:.2g}."
        )
    return [
        *found,
        "The paper's prior assumes that structure and function change alike. Where they do not, "
        "its intervals are too narrow. Any shrinkage beats least squares on short series, so only "
        "the default prior shows what imaging adds.",
    ]
