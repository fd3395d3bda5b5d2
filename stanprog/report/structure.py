"""The report of `structure`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from stanprog.core.digits import interval, number, p_statement
from stanprog.core.errors import counted
from stanprog.core.result import Result
from stanprog.report import structure_figures as draw
from stanprog.report.page import Page
from stanprog.report.parts import p_value

Tables = Mapping[str, pd.DataFrame]


def build(result: Result) -> Page:
    summary = result.summary
    page = Page("Visual fields with imaging", summary)
    first = {n: t[t["structure"] == summary["structure"]] for n, t in result.tables.items()}
    if len(summary["sectors"]) > 1:
        _sectors(page, pd.DataFrame(summary["sectors"]))
    if draw.mixed(page):
        _relation(page, first["eyes"])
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
    named = {"age": "age (years)", summary["outcome"]: f"{summary['outcome']} ({draw.unit(page)})"}
    page.table(
        pd.DataFrame(
            {"Measure": baseline["measure"].replace(named), "Median (quartiles)": list(quartiles)}
        ),
        f"The {counted(summary['eyes'], 'eye')} of {counted(summary['patients'], 'patient')} at "
        "baseline.",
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


def _sectors(page: Page, sectors: pd.DataFrame) -> None:
    columns = {
        "structure": "Structure",
        "outcome": "Outcome",
        "eyes": "Eyes",
        "prior": "Prior",
        "kendall_tau": "Kendall's τ",
        "scale": "Scale",
        "imaging_coefficient": "Imaging coefficient",
        "mismatch_sd": f"Unexplained SD ({draw.per_year(page)})",
        "gain": "Gain from imaging",
        "rmspe": f"RMSPE ({draw.unit(page)})",
        "ols_rmspe": f"RMSPE, least squares ({draw.unit(page)})",
    }
    caption = (
        "All structural measures. RMSPE is the root-mean-square error in predicting the next "
        f"field. The rest of this report describes '{page.summary['structure']}'."
    )
    if "gain" in sectors:
        sectors = sectors.assign(gain=sectors["gain"].map("{:z.1%}".format, na_action="ignore"))
    _show(page, sectors, columns, caption)


def _relation(page: Page, eyes: pd.DataFrame) -> None:
    summary, per_year = page.summary, draw.per_year(page)
    page.heading("How well imaging predicts the field's rate")
    if summary["imaging_coefficient"] is None:
        page.text("That is unknown, since the images' trends could not be modelled.")
        return
    limits = interval(
        *_value(
            summary, "imaging_coefficient", "imaging_coefficient_lower", "imaging_coefficient_upper"
        )
    )
    rest = interval(*_value(summary, "mismatch_sd", "mismatch_sd_lower", "mismatch_sd_upper"))
    page.text(
        f"Where the true rate of '{draw.structure_name(page)}' is higher by one unit a year, the "
        f"field's is higher by {limits} {per_year}. On that evidence the model with imaging has a "
        f"weight of {summary['imaging_weight']:.0%}, and the model of the fields only has the "
        "rest. The part of the fields' rates that imaging does not explain has an SD of "
        f"{rest} {per_year}. Brackets hold 95% intervals."
    )
    draw.rates(page, eyes)


def _accuracy(page: Page, tables: Tables) -> None:
    summary, unit = page.summary, draw.unit(page)
    page.heading("Predicting the next field")
    page.text(
        "Each field from the fourth on was predicted from the tests before it, which makes "
        f"{counted(summary['regressions'], 'prediction')}. They differ from those of least squares "
        f"by {number(summary['mean_prediction_gap'], 2)} {unit} on average."
    )
    draw.errors(page, tables["predictions"])
    columns = {
        "series": draw.used(page),
        "patients": "Patients",
        **_by_method(page, "rmspe"),
        "gain": f"Gain ({unit})",
        "share_prior_wins": "Patients in whom imaging did better",
        "wilcoxon_v": "Wilcoxon V",
        "wilcoxon_p": "p",
    }
    caption = f"Root-mean-square prediction error (RMSPE, {unit}), averaged over patients."
    caption += f" The gain and Wilcoxon's test compare imaging with {draw.rival(page)}."
    table = tables["evaluation"]
    shown = table.assign(
        gain=table["gain"].map("{:z.3f}".format),
        share_prior_wins=table["share_prior_wins"].map("{:.0%}".format),
        wilcoxon_v=table["wilcoxon_v"].map("{:,.10g}".format),
        wilcoxon_p=table["wilcoxon_p"].map(p_value),
    )
    _show(page, shown, columns, caption)
    measures = {"ols_rmspe": ("Least squares' RMSPE", unit), "image_sd": ("Image SD", "µm")}
    for name, (label, own_unit) in measures.items():
        if summary.get(f"{name}_rank_sum_p") is not None:
            better, rest = _value(summary, f"{name}_where_prior_wins", f"{name}_elsewhere")
            page.text(
                f"{label} has a median of {number(better)} {own_unit} in the patients in whom "
                f"imaging did better, and {number(rest)} {own_unit} in the rest (rank-sum test, "
                f"{p_statement(summary[f'{name}_rank_sum_p'])})."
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
    caption = (
        f"By series length. RMSPE is in {draw.unit(page)}, and coverage is the share of next "
        "fields inside their 95% interval."
    )
    table = tables["lengths"]
    _show(
        page, table.assign(**table.filter(like="coverage").map("{:.1%}".format)), columns, caption
    )


def _flags(page: Page, tables: Tables) -> None:
    page.heading("Flagging change")
    page.text(
        "An eye is flagged when its estimated rate is beyond the threshold and its 95% interval "
        "excludes 0. Fields seldom truly improve, so flags at the positive thresholds hint at the "
        "number of false alarms."
    )
    labels = {method.name: method.label for method in draw.methods(page)}
    rate = {"rate": f"Threshold ({draw.per_year(page)})"}
    columns = rate | {"method": "Method", "slopes": "Flags", "patients": "Patients"}
    flags = tables["flags"].replace({"method": labels}).astype({"rate": str})
    _show(
        page,
        flags,
        columns,
        "Flags, when each eye is assessed after every field from the third to the last but one.",
    )
    columns = rate | {
        "flagged_by": "Flagged by",
        "patients": "Patients",
        **_by_method(page, "years", "Years"),
    }
    alone = {name: f"{label}, and not the other" for name, label in labels.items()}
    times = (
        tables["first_flags"]
        .replace({"flagged_by": alone | {"both": "Both methods"}})
        .astype({"rate": str})
    )
    _show(
        page,
        times,
        columns,
        f"Mean years to a patient's first flag, with imaging and by {draw.rival(page)}.",
    )


def _example(page: Page, example: Mapping[str, Any]) -> None:
    page.heading(f"One eye: {example['patient']} {example['eye']}".strip())
    page.text("Choose another with --show-patient and --show-eye.")
    draw.worked_example(page, example)
    if example["growing"]:
        draw.growing_series(page, example)


def _scale(page: Page, pairs: pd.DataFrame) -> None:
    summary, unit = page.summary, draw.unit(page)
    if pairs.empty:
        return
    page.heading("From structure to function")
    text = (
        f"Kendall's τ is {number(summary['kendall_tau'], 2)} over {counted(len(pairs), 'pair')} "
        f"of a field and an image ({p_statement(summary['kendall_p'])})."
    )
    if summary["scale"] is not None:
        limits = interval(*_value(summary, "scale", "scale_lower", "scale_upper"))
        source = (
            "by Passing-Bablok regression" if summary["settings"]["scale"] is None else "as given"
        )
        text += f" The scale, {source}, is {limits} {unit} per unit of '{summary['structure']}'."
    if summary["scale_lower_by_patient"] is not None:
        low, high = _value(summary, "scale_lower_by_patient", "scale_upper_by_patient")
        text += f" Allowing for repeated visits, its interval is {number(low)} to {number(high)}."
    if draw.mixed(page):
        text += " This relation between levels describes the cohort, and affects no eye's rate."
    elif summary["prior"] == "calibrated":  # As saved in format version 1.
        spread = interval(*_value(summary, "mismatch_sd", "mismatch_sd_lower", "mismatch_sd_upper"))
        text += (
            f" An eye's true slope differs from its scaled structural slope by "
            f"{number(summary['offset'], 2)} {draw.per_year(page)} on average, with an SD of "
            f"{spread}. The prior allows for both."
        )
    page.text(text)
    draw.scaling(page, pairs)
