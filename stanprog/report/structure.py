"""The report of `structure`: the paper's Table 1 and Figures 1 to 6 and A1."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from stanprog.core.digits import interval, number
from stanprog.core.result import Result
from stanprog.report import structure_figures as draw
from stanprog.report.page import Page

Tables = Mapping[str, pd.DataFrame]


def build(result: Result) -> Page:
    summary = result.summary
    page = Page("Structure as a prior for function", summary)
    first = {n: t[t["structure"] == summary["structure"]] for n, t in result.tables.items()}
    if len(summary["sectors"]) > 1:
        _sectors(page, pd.DataFrame(summary["sectors"]))
    if draw.mixed(page):
        _carry_over(page)
    if summary["regressions"]:
        _accuracy(page, first)
        _precision(page, first)
        _flags(page, first)
    _example(page, result.details["example"])
    _scale(page, result.details["pairs"])
    page.heading("The cohort")
    baseline = first["baseline"]
    quartiles = map(
        interval, *(baseline[n] for n in ("median", "lower_quartile", "upper_quartile"))
    )
    page.table(
        pd.DataFrame({"Measure": baseline["measure"], "Median (quartiles)": list(quartiles)}),
        f"Table 1. The {summary['eyes']:,} eyes of {summary['patients']:,} patients at baseline.",
    )
    draw.pair_counts(page, first["eyes"])
    page.exclusions(first["excluded"])
    return page


def _show(page: Page, table: pd.DataFrame, columns: Mapping[str, str], caption: str) -> None:
    """Of `columns`, those that the table has."""
    page.table(table.filter(list(columns)).rename(columns=columns), caption)


def _by_method(page: Page, column: str, words: str = "") -> dict[str, str]:
    """Each method's `column`, and its heading."""
    return {
        method.prefix + column: f"{words}, {method.label.lower()}" if words else method.label
        for method in draw.methods(page)
    }


def _value(summary: Mapping[str, Any], *names: str) -> list[float]:
    return [float("nan") if summary[name] is None else summary[name] for name in names]


def _p(p: float) -> str:
    return "<\xa00.001" if p < 0.001 else f"= {number(p, 2)}"


def _sectors(page: Page, sectors: pd.DataFrame) -> None:
    columns = {
        "structure": "Structure",
        "outcome": "Outcome",
        "eyes": "Eyes",
        "prior": "Prior",
        "kendall_tau": "Kendall's τ",
        "scale": "Scale",
        "carry_over": "Carry-over",
        "mismatch_sd": "Mismatch SD",
        "gain": "Gain from imaging",
        "rmspe": "RMSPE",
        "ols_rmspe": "Least squares' RMSPE",
    }
    caption = f"All sectors. The rest of this report describes '{page.summary['structure']}'."
    _show(page, sectors, columns, caption)


def _carry_over(page: Page) -> None:
    summary, unit = page.summary, page.summary["settings"]["unit"]
    page.heading("How much of the structural slope carries over")
    if summary["carry_over"] is None:
        page.text("None, since the images' trends could not be modelled.")
        return
    limits = interval(*_value(summary, "carry_over", "carry_over_lower", "carry_over_upper"))
    rest = interval(*_value(summary, "mismatch_sd", "mismatch_sd_lower", "mismatch_sd_upper"))
    page.text(
        f"Where the true slope of '{draw.structure_name(page)}' is one unit a year higher, the "
        f"field's is higher by {limits} {unit}/year. On that evidence the model with imaging has a "
        f"weight of {summary['carry_over_weight']:.0%}, and the model of the fields only has the "
        f"rest. What imaging leaves unexplained of the fields' slopes has an SD of {rest}."
    )


def _accuracy(page: Page, tables: Tables) -> None:
    summary, unit = page.summary, page.summary["settings"]["unit"]
    page.heading("Predicting the next field")
    page.text(
        f"Each field from the fourth on was predicted from the tests before it, in "
        f"{summary['regressions']:,} regressions. The predictions differ from least squares' by "
        f"{number(summary['mean_prediction_gap'])} {unit} on average."
    )
    draw.errors(page, tables["predictions"])
    columns = {
        "series": draw.used(page),
        "patients": "Patients",
        **_by_method(page, "rmspe"),
        "gain": f"Gain ({unit})",
        "share_prior_wins": "Share where the prior wins",
        "wilcoxon_v": "Wilcoxon V",
        "wilcoxon_p": "p",
    }
    caption = f"Root-mean-square prediction error (RMSPE, {unit}), averaged over patients."
    caption += f" The gain and its test are against {draw.methods(page)[1].label.lower()}."
    p = [_p(p).lstrip("= ") for p in tables["evaluation"]["wilcoxon_p"]]
    _show(page, tables["evaluation"].assign(wilcoxon_p=p), columns, caption)
    for name, label in {"ols_rmspe": "Least squares' RMSPE", "image_sd": "Image SD"}.items():
        if summary.get(f"{name}_rank_sum_p") is not None:
            page.text(
                f"{label} has a median of {number(summary[f'{name}_where_prior_wins'])} in the "
                f"patients where the prior wins and {number(summary[f'{name}_elsewhere'])} in the "
                f"rest (rank-sum p {_p(summary[f'{name}_rank_sum_p'])})."
            )
    draw.gains(page, tables)


def _precision(page: Page, tables: Tables) -> None:
    page.heading("Width and coverage of the intervals")
    draw.widths(page, tables["predictions"])
    columns = {
        "visits": draw.used(page),
        "eyes": "Eyes",
        **_by_method(page, "rmspe", "RMSPE"),
        **_by_method(page, "coverage", "Coverage"),
    }
    caption = "By series length. Coverage is the share of next fields inside their 95% interval."
    _show(page, tables["lengths"], columns, caption)


def _flags(page: Page, tables: Tables) -> None:
    unit = page.summary["settings"]["unit"]
    page.heading("Flagging change")
    page.text(
        "A slope is flagged when it lies beyond the rate and its 95% interval leaves out 0. Fields "
        "seldom truly improve, so flags at positive rates hint at the number of false alarms."
    )
    labels = {method.name: method.label for method in draw.methods(page)} | {"both": "Both"}
    rate = {"rate": f"Rate ({unit}/year)"}
    columns = rate | {"method": "Method", "slopes": "Slopes", "patients": "Patients"}
    flags = tables["flags"].replace({"method": labels})
    _show(page, flags, columns, "Flags over all the regressions.")
    columns = rate | {
        "flagged_by": "Flagged by",
        "patients": "Patients",
        **_by_method(page, "years", "Years"),
    }
    times = tables["first_flags"].replace({"flagged_by": labels})
    _show(page, times, columns, "Mean time to the first flag, with both methods or only one.")


def _example(page: Page, example: Mapping[str, Any]) -> None:
    page.heading(f"One eye: {example['patient']} {example['eye']}".strip())
    page.text("Choose another with --show-patient and --show-eye.")
    draw.worked_example(page, example)
    if example["growing"]:
        draw.growing_series(page, example)


def _scale(page: Page, pairs: pd.DataFrame) -> None:
    summary, unit = page.summary, page.summary["settings"]["unit"]
    if pairs.empty:
        return
    page.heading("From structure to function")
    text = (
        f"Kendall's τ is {number(summary['kendall_tau'], 2)} over {len(pairs):,} pairs "
        f"(p {_p(summary['kendall_p'])})."
    )
    if summary["scale"] is not None:
        limits = interval(*_value(summary, "scale", "scale_lower", "scale_upper"))
        text += f" The scale is {limits} {unit} per unit of '{summary['structure']}'."
    if summary["scale_lower_by_patient"] is not None:
        low, high = _value(summary, "scale_lower_by_patient", "scale_upper_by_patient")
        text += f" Allowing for repeated visits, its interval is {number(low)} to {number(high)}."
    if draw.mixed(page):
        text += " This relation between levels describes the cohort, and moves no slope."
    elif summary["prior"] == "calibrated":  # As saved in format version 1.
        spread = interval(*_value(summary, "mismatch_sd", "mismatch_sd_lower", "mismatch_sd_upper"))
        text += (
            f" An eye's true slope differs from its scaled structural slope by "
            f"{number(summary['offset'], 2)} {unit}/year on average, with an SD of "
            f"{spread}. The prior allows for both."
        )
    page.text(text)
    draw.scaling(page, pairs)
