"""A result's headline and notes, from its figures."""

from collections.abc import Mapping
from typing import Any

from stanprog.core.errors import counted


def headline(figures: Mapping[str, Any], unit: str) -> str:
    using = (
        "no structural prior" if figures["fallback"] else f"'{figures['structure']}' as its prior"
    )
    text = (
        f"With {using}, '{figures['outcome']}' changes by {figures['mean_slope']:+.3g} {unit}/year "
        f"on average in {counted(figures['eyes'], 'eye')}, and falls significantly in "
        f"{figures['eyes_worsening']:,}."
    )
    if figures["regressions"]:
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
        found += _doubts(figures)
    if count := figures["eyes_collinear"]:
        found.append(
            f"Values lie exactly on a line in {counted(count, 'eye')} (see `collinear` in "
            "eyes.csv), so their noise is assumed and not measured."
        )
    return [f"{figures['structure']}: {note}" if named else note for note in found]


def _doubts(figures: Mapping[str, Any]) -> list[str]:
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
    if figures["prior"] == "paper":
        found.append(
            "The paper's prior assumes that structure and function change alike. Where they do "
            "not, its intervals are too narrow."
        )
    if not figures["regressions"]:
        found.append("No eye has a fourth pair to predict, so the prior was not evaluated.")
    return found
