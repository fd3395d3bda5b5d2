"""The figures of the `risk` report."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.report.chart import BLACK, COLOURS, GREY, ORANGE, Panel, colour
from stanprog.report.page import Page

BAND_COLOURS = {
    "low": COLOURS[0],
    "average": COLOURS[5],
    "above average": COLOURS[4],
    "high": COLOURS[1],
}
# The tree's columns, as shares of the figure's width.
_INDENT, _COUNTS, _BAR, _BAR_WIDTH = 0.028, 0.67, 0.685, 0.12
_LINE_INCHES = 0.17


def percent(share: float) -> str:
    return "" if pd.isna(share) else f"{share:.1%}".replace("100.0%", "100%")


def whole_percent(share: float) -> str:
    return "" if pd.isna(share) else f"{share:.0%}"


def percentile(value: float) -> str:
    return "" if pd.isna(value) else "<1" if value < 1 else ">99" if value > 99 else f"{value:.0f}"


def draw_tree(page: Page, branches: pd.DataFrame, nodes: pd.DataFrame, saved_counts: bool) -> None:
    """A line per node, indented under its parent, so that any tree fits the page."""
    labels = [_label(branch) for branch in branches.itertuples()]
    heights = np.array([len(lines) + 0.65 for lines in labels])
    middle = heights.cumsum() - heights / 2
    risk = (branches["events"] / branches["pairs"].where(branches["pairs"] > 0)).to_numpy()
    bands = dict(zip(nodes["node"], nodes["band"], strict=True))
    caption = (
        "Start at the top, and at each fork follow the line that fits the eye until a lettered "
        "leaf. Percentiles place each cut among the eyes' baseline values."
    ) + (" Counts are from the cohort that the tree was grown on." if saved_counts else "")
    total = heights.sum() + 1.5
    with page.chart("tree", caption, height=max(total * _LINE_INCHES, 0.9)) as (panel,):
        panel.set(axes=False, xlim=(0, 1), ylim=(total - 1.5, -1.5))
        panel.text(_COUNTS, -0.6, "Events / pairs", "right")
        panel.text(_BAR, -0.6, "Risk", "left")
        _connect(panel, branches, middle)
        ends = _BAR + _BAR_WIDTH * np.nan_to_num(risk) / (np.nanmax(risk) or 1)
        for row, branch in enumerate(branches.itertuples()):
            x, y, band = _x(branch.depth), middle[row], bands.get(branch.node, "")
            shade = BAND_COLOURS.get(band, "#cfcfcf")
            panel.band([_BAR, ends[row]], y - 0.45, y + 0.45, shade, opacity=1)
            if branch.node:
                panel.points(x, y, shade, size=17)
                panel.points(x, y, "white", size=14)
                panel.text(x, y, branch.node)
            panel.text(x + 0.024, y, "\n".join(labels[row]), "left")
            panel.text(_COUNTS, y, f"{branch.events:,} / {branch.pairs:,}", "right")
            words = ", ".join(filter(None, [percent(risk[row]), band]))
            panel.text(ends[row] + 0.007, y, words, "left")


def _x(depth: Any) -> Any:
    return 0.015 + _INDENT * depth


def _label(branch: Any) -> list[str]:
    place = (
        "" if pd.isna(branch.percentile) else f"  [percentile\xa0{percentile(branch.percentile)}]"
    )
    return textwrap.wrap(branch.condition + place, 62 - 3 * branch.depth, max_lines=12)


def _connect(panel: Panel, branches: pd.DataFrame, middle: Floats) -> None:
    x, parent = _x(branches["depth"].to_numpy()), branches["parent"].to_numpy()[1:]
    panel.ranges(x[parent], middle[parent], middle[1:], GREY, 1)
    panel.ranges(middle[1:], x[parent], x[1:], GREY, 1, horizontal=True)
    forks = (branches["node"] == "").to_numpy()
    panel.points(x[forks], middle[forks], GREY)


def draw_accuracy(page: Page, roc: pd.DataFrame, nodes: pd.DataFrame) -> None:
    caption = (
        "For patients the tree never saw. Left: flagging ever more leaves, the riskiest first. "
        "Right: each leaf's risk, with its 95% interval; a reliable leaf lies on the diagonal."
    )
    columns = ["risk", "held_out_risk", "held_out_lower", "held_out_upper"]
    if "predicted_risk" in nodes:
        columns = ["predicted_risk", "risk", "risk_lower", "risk_upper"]
    stated, seen, lower, upper = risks = 100 * nodes[columns].to_numpy(float).T
    false, true = 100 * (1 - roc["specificity"]), 100 * roc["sensitivity"]
    with page.chart("accuracy", caption, 2, height=3.6) as (curve, calibration):
        for panel, top in ((curve, 100), (calibration, np.nanmax(risks))):
            panel.line([0, top], [0, top], GREY, width=0.8, dashed=True)
        curve.line(false, true)
        curve.points(false, true)
        curve.points(false[roc["chosen"]], true[roc["chosen"]], ORANGE, "The flagged leaves", 8)
        curve.set(xlabel="100 − specificity (%)", ylabel="Sensitivity (%)", title="ROC curve")
        calibration.ranges(stated, lower, upper, width=1)
        calibration.points(stated, seen, size=5)
        for name, x, y in zip(nodes["node"], stated, seen, strict=True):
            if np.isfinite(y):
                calibration.text(x + 0.02 * np.nanmax(risks), y, name, "left")
        calibration.set(xlabel="Risk that the tree states (%)", ylabel="Risk in new patients (%)")
        calibration.set(title="Calibration")


def draw_tuning(page: Page, tuning: pd.DataFrame, criterion: str) -> None:
    caption = "Tuning: the cross-validated score as pruning eases from left to right."
    place, score, best = -np.log10(tuning["complexity"]), tuning[criterion], tuning["chosen"]
    with page.chart("tuning", caption, height=2.6) as (panel,):
        for number, least in enumerate(np.unique(tuning["min_leaf"])):
            own = tuning["min_leaf"] == least
            panel.line(place[own], score[own], colour(number), f"Leaves of {least:,}+ pairs")
        panel.points(place[best], score[best], BLACK, "Chosen", 7)
        panel.set(xticks={power: f"{10.0**-power:g}" for power in range(5)})
        name = "Brier score" if criterion == "brier" else "AUC"
        panel.set(xlabel="Share of the error that a split must remove", ylabel=name)
