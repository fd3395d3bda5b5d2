"""The report of `risk`: the tree, its rules, how well they hold, and the trial they suggest."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pandas as pd

from stanprog.analyses.risk.pairs import in_years
from stanprog.core.digits import number
from stanprog.core.result import Result
from stanprog.report.page import Page
from stanprog.report.parts import cohort_sentence, intervals, p_value
from stanprog.report.risk_figures import (
    draw_accuracy,
    draw_tree,
    draw_tuning,
    percent,
    percentile,
    whole_percent,
)

_TITLES = {
    "grown": "Risk tree",
    "validated": "Validation of a risk tree",
    "scored": "Eyes scored by a risk tree",
}


def build(result: Result) -> Page:
    summary, mode = result.summary, result.summary["mode"]
    horizons = _by_horizon(result)
    if len(horizons) == 1:
        page = Page(f"{_TITLES[mode]}: {summary['question']}", summary)
        _tree_sections(page, result)
    else:
        page = Page(f"Risk trees: {summary['question'].rpartition(' at ')[0]}", summary)
        _side_by_side(page, result)
        for place, one in enumerate(horizons, 1):
            part = Page("", one.summary)
            part.heading(f"The tree for {one.summary['question']}")
            _tree_sections(part, one, f" at {in_years(one.summary['horizon'])}")
            page.blocks += part.blocks
            ending = f"_{place}.svg" if place > 1 else ".svg"
            page.figures |= {
                name.replace(".svg", ending): svg for name, svg in part.figures.items()
            }
    page.heading("The data")
    cohort_sentence(page, result)
    page.exclusions(result.excluded)
    return page


def _by_horizon(result: Result) -> list[Result]:
    """Each horizon's part of the result, as if it had been asked for alone."""
    if not (others := result.details.get("other_horizons")):
        return [result]
    parts = []
    for details in [result.details, *others]:
        summary = result.summary | details.get("figures", {})
        tables = {
            name: table[table["horizon"] == summary["horizon"]].reset_index(drop=True)
            for name, table in result.tables.items()
            if "horizon" in table
        }
        parts.append(dataclasses.replace(result, summary=summary, tables=tables, details=details))
    return parts


def _side_by_side(page: Page, result: Result) -> None:
    """The layout of the paper's Tables 1 to 3: a line per letter, and columns for each horizon."""
    columns = {}
    for horizon, nodes in result.nodes.set_index("node").groupby("horizon"):
        when = in_years(horizon)
        cells = {
            f"{when}: events / pairs": _counts(nodes),
            f"{when}: risk": nodes["risk"].map(percent),
            f"{when}: odds ratio": intervals(nodes, "odds_ratio"),
            f"{when}: p": nodes["p"].map(p_value),
        }
        columns[horizon] = pd.DataFrame(cells, nodes.index)
    for first in range(0, len(columns), 2):
        table = pd.concat(list(columns.values())[first : first + 2], axis=1).fillna("")
        page.table(
            table.reset_index(names="Leaf"),
            "Each leaf against the others of its tree, with Woolf's interval and the chi-square "
            "test. Each horizon has a tree of its own, so a letter can stand for different rules.",
        )
    rows = result.horizons
    overview = {
        "Horizon": rows["horizon"].map(in_years),
        "Events / pairs": _counts(rows),
        "Held-out AUC": intervals(rows, "auc", "auc_"),
        "Leaves enrolled": rows["trial_leaves"],
        "Their risk": rows["trial_risk"].map(percent),
        "Patients to enrol": rows["trial_enrolled"].astype("Int64"),
        "Patients to screen": rows["trial_screened"].astype("Int64"),
    }
    page.table(
        pd.DataFrame(overview), "Each horizon's tree and prevention trial, as in horizons.csv."
    )


def _tree_sections(page: Page, result: Result, when: str = "") -> None:
    mode = result.summary["mode"]
    page.text(
        f"A pair is a visit and the same eye's visit about {in_years(result.summary['horizon'])} "
        "later, so one eye can give several pairs. The tree sorts pairs into groups, its leaves, "
        "by what was known at the first visit. A leaf's risk is the share of its pairs with the "
        "outcome."
    )
    draw_tree(page, result.details["branches"], result.nodes, saved_counts=mode == "scored")
    page.heading(f"The rules{when}")
    _rules(page, result.nodes)
    if mode != "scored":
        page.heading(f"How well the tree predicts{when}")
        _accuracy(page, result)
    if mode == "grown":
        page.heading(f"How stable the tree is{when}")
        _stability(page, result)
    page.heading(f"Size of a prevention trial{when}")
    _trial(page, result.trial, result.summary)


def _counts(table: pd.DataFrame) -> list[str]:
    return [f"{events:,} / {pairs:,}" for events, pairs in table[["events", "pairs"]].to_numpy()]


def _percents(table: pd.DataFrame, *names: str) -> list[str]:
    """An estimate and its limits from three columns."""
    return [
        percent(value) + ("" if pd.isna(low) else f" ({percent(low)} to {percent(high)})")
        for value, low, high in table[list(names)].to_numpy(float)
    ]


def _rules(page: Page, nodes: pd.DataFrame) -> None:
    rules = {"Rule": nodes["node"] + ": " + nodes["rule"], "Risk": nodes["risk"].map(percent)}
    rules |= {"Band": nodes["band"], "Flagged": nodes["flagged"]}
    if "visits" in nodes:
        rules["Visits scored"] = nodes["visits"]
    page.table(
        pd.DataFrame(rules),
        "Each leaf in words. An eye meets exactly one rule. The flagged leaves are those that "
        "count as a positive prediction.",
    )
    if "odds_ratio" not in nodes:
        return
    table = {
        "Leaf": nodes["node"],
        "Patients": nodes["patients"],
        "Events / pairs": _counts(nodes),
        "Risk": _percents(nodes, "risk", "risk_lower", "risk_upper"),
    }
    caption = "Risks, with 95% intervals that resample patients."
    if "held_out_risk" in nodes:
        table["Held-out risk"] = _percents(
            nodes, "held_out_risk", "held_out_lower", "held_out_upper"
        )
        table["Overlap"] = nodes["overlap"].map(percent)
        caption += (
            " A leaf's own risk is too extreme, since the tree was chosen on it. Plan with the "
            "held-out risk, which draws on unseen patients in the most similar group of each "
            "fold's tree; the overlap says how similar those groups were."
        )
    else:
        table["Predicted"] = nodes["predicted_risk"].map(percent)
    page.table(pd.DataFrame(table), caption)
    if len(nodes) > 1:
        _odds(page, nodes)


def _odds(page: Page, nodes: pd.DataFrame) -> None:
    resampled = nodes[["patient_lower", "patient_upper"]].to_numpy()
    table = {
        "Leaf": nodes["node"],
        "Odds ratio (Woolf's interval)": intervals(nodes, "odds_ratio"),
        "Interval by patient": [" to ".join(filter(None, map(number, line))) for line in resampled],
        "Chi-square p": nodes["p"].map(p_value),
    }
    if nodes["rule_of_three"].notna().any():
        table["Risk at most (rule of 3)"] = nodes["rule_of_three"].map(percent)
    page.table(
        pd.DataFrame(table),
        "Each leaf against all others. Woolf's interval and p treat one patient's pairs as "
        "independent, and so claim too much.",
    )


def _accuracy(page: Page, result: Result) -> None:
    summary = result.summary

    def estimate(name: str) -> str:
        values = [summary[name + end] for end in ("", "_lower", "_upper")]
        value, low, high = ("" if v is None else f"{v:.3f}" for v in values)
        return f"{value} ({low} to {high})" if low else value

    lines = [("The tree, in patients it never saw", estimate("auc"), summary["brier"])]
    if summary["mode"] == "grown":
        lines += [
            (
                "Logistic regression, same folds",
                estimate("logistic_auc"),
                summary["logistic_brier"],
            ),
            ("Tree minus logistic regression", estimate("auc_over_logistic"), None),
            ("The tree on its own patients (optimistic)", f"{summary['apparent_auc']:.3f}", None),
        ]
    else:
        page.text(f"Observed over expected events: {estimate('observed_over_expected')}.")
    page.table(
        pd.DataFrame(lines, columns=["Model", "AUC (95% interval)", "Brier score"]),
        "The AUC is the area under the ROC curve: 0.5 is chance and 1 is perfect. The Brier score "
        "is the mean squared error of the risks, so lower is better.",
    )
    if summary["leaves"] > 1:
        point = result.roc[result.roc["chosen"]]
        found, spared = (
            _percents(point, name, f"{name}_lower", f"{name}_upper")[0]
            for name in ("sensitivity", "specificity")
        )
        page.text(
            f"Flagging {point['leaves'].iloc[0].replace(' ', ', ') or 'no leaf'} (the operating "
            f"point) has a sensitivity of {found} and a specificity of {spared}."
        )
        draw_accuracy(page, result.roc, result.nodes)


def _stability(page: Page, result: Result) -> None:
    splits, predictors = result.splits, result.predictors
    regrown = result.summary["settings"]["stability"]
    if len(splits):
        cuts = splits[["cut_lower", "cut_upper"]].to_numpy(float)
        table = {
            "Split": splits["higher_risk"]
            + (", where " + splits["among"]).where(splits.index > 0, ""),
            "Percentile": splits["percentile"].map(percentile),
            "Found again": splits["same_place"].map(whole_percent),
            "Range of the cut": [
                " to ".join(f"{cut:g}" for cut in pd.Series(pair).dropna().unique())
                for pair in cuts
            ],
        }
        page.table(
            pd.DataFrame(table),
            f"Each split's riskier arm, and its cut among the eyes' baseline values. Of {regrown} "
            "trees regrown on resampled patients, the share that split on the same predictor at "
            "the same place, and the middle 95% of their cuts.",
        )
    table = {
        "Predictor": predictors["predictor"],
        "Missing": predictors["share_missing"].map(percent),
        "AUC alone": predictors["auc_alone"],
        "In this tree": predictors["in_tree"],
        "In regrown trees": predictors["share_used"].map(whole_percent),
        "As first split": predictors["share_at_root"].map(whole_percent),
    }
    page.table(pd.DataFrame(table), "Each predictor. Its AUC alone is not cross-validated.")
    draw_tuning(page, result.tuning, result.summary["settings"]["tune_by"])


def _trial(page: Page, trial: pd.DataFrame, summary: Mapping[str, Any]) -> None:
    settings = summary["settings"]
    source = (
        "observed in these eyes" if summary["mode"] == "validated" else "expected in new patients"
    )
    page.text(
        "The trial has two equal arms and one eye per patient. If treatment removes "
        f"{settings['reduction']:.0%} of the risk, it has {settings['power']:.0%} power at a "
        f"two-sided level of {settings['alpha']:g}, with {settings['dropout']:.0%} lost to "
        f"follow-up. The risks are those {source}. A patient is eligible if either eye is."
    )
    screened = trial[["screened", "screened_lower", "screened_upper"]].to_numpy(object)
    words = [["" if pd.isna(count) else f"{count:,}" for count in line] for line in screened]
    table = {
        "Leaves enrolled": trial["leaves"] + trial["chosen"].map({True: " (chosen)", False: ""}),
        "Eligible": trial["share_eligible"].map(percent),
        "Untreated risk": _percents(trial, "risk", "risk_lower", "risk_upper"),
        "Patients to enrol": trial["enrolled"],
        "Patients to screen": [
            f"{n} ({low} to {high or '∞'})" if n and low else n for n, low, high in words
        ],
    }
    page.table(
        pd.DataFrame(table),
        "Both arms together, with 95% intervals. Riskier leaves need fewer patients, "
        "but those are harder to find.",
    )
