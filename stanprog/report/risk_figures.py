"""The figures of the `risk` report."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from stanprog.report.page import COLOURS, GREY, Page

BAND_COLOURS = {
    "low": COLOURS[0],
    "average": COLOURS[5],
    "above average": COLOURS[4],
    "high": COLOURS[1],
}
# The tree's columns, as shares of the figure's width.
_INDENT, _COUNTS, _BAR, _BAR_WIDTH = 0.028, 0.68, 0.695, 0.12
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
    with page.figure("tree", caption, height=max(total * _LINE_INCHES, 0.9)) as (axes,):
        axes.set(position=(0.01, 0, 0.98, 1), xlim=(0, 1), ylim=(total - 1.5, -1.5))
        axes.set_axis_off()
        axes.text(_COUNTS, -0.6, "Events / pairs", ha="right", va="center", weight="bold")
        axes.text(_BAR, -0.6, "Risk", va="center", weight="bold")
        _connect(axes, branches, middle)
        widths = _BAR_WIDTH * np.nan_to_num(risk) / (np.nanmax(risk) or 1)
        colours = [BAND_COLOURS.get(bands.get(name, ""), "#cfcfcf") for name in branches["node"]]
        axes.barh(middle, widths, 0.9, _BAR, color=colours)
        for row, branch in enumerate(branches.itertuples()):
            x, y = _x(branch.depth), middle[row]
            look = {"va": "center", "color": "black" if branch.node else "#555555"}
            if branch.node:
                box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": colours[row], "lw": 1.6}
                axes.text(x, y, branch.node, ha="center", weight="bold", bbox=box, **look)
            axes.text(x + 0.024, y, "\n".join(labels[row]), **look)
            axes.text(_COUNTS, y, f"{branch.events:,} / {branch.pairs:,}", ha="right", **look)
            words = ", ".join(filter(None, [percent(risk[row]), bands.get(branch.node)]))
            axes.text(_BAR + widths[row] + 0.007, y, words, **look)


def _x(depth: Any) -> Any:
    return 0.015 + _INDENT * depth


def _label(branch: Any) -> list[str]:
    place = (
        "" if pd.isna(branch.percentile) else f"  [percentile\xa0{percentile(branch.percentile)}]"
    )
    return textwrap.wrap(branch.condition + place, 62 - 3 * branch.depth, max_lines=12)


def _connect(axes: Any, branches: pd.DataFrame, middle: Any) -> None:
    x, parent = _x(branches["depth"].to_numpy()), branches["parent"].to_numpy()[1:]
    gap = np.full(len(parent), np.nan)
    across = np.column_stack([x[parent], x[parent], x[1:], gap])
    down = np.column_stack([middle[parent], middle[1:], middle[1:], gap])
    axes.plot(across.ravel(), down.ravel(), color=GREY, lw=1)
    forks = (branches["node"] == "").to_numpy()
    axes.plot(x[forks], middle[forks], "o", color=GREY, ms=4)


def draw_accuracy(page: Page, roc: pd.DataFrame, nodes: pd.DataFrame) -> None:
    caption = (
        "For patients the tree never saw. Left: flagging ever more leaves, the riskiest first. "
        "Right: each leaf's risk, with its 95% interval; a reliable leaf lies on the diagonal."
    )
    columns = ["risk", "held_out_risk", "held_out_lower", "held_out_upper"]
    if "predicted_risk" in nodes:
        columns = ["predicted_risk", "risk", "risk_lower", "risk_upper"]
    stated, seen, lower, upper = nodes[columns].to_numpy(float).T
    with page.figure("accuracy", caption, columns=2, height=3.6) as (curve, calibration):
        point = roc[roc["chosen"]]
        curve.plot(1 - roc["specificity"], roc["sensitivity"], "o-", ms=3)
        curve.plot(1 - point["specificity"], point["sensitivity"], "D", label="Operating point")
        curve.set(xlabel="1 − specificity", ylabel="Sensitivity", title="ROC curve")
        curve.legend(loc="lower right")
        calibration.vlines(stated, lower, upper, lw=1)
        calibration.plot(stated, seen, "o", ms=4)
        for name, x, y in zip(nodes["node"], stated, seen, strict=True):
            calibration.annotate(name, (x, y), (4, -3), textcoords="offset points")
        calibration.set(
            xlabel="Risk that the tree states", ylabel="Risk in new patients", title="Leaves"
        )
        for axes in (curve, calibration):
            axes.axline((0, 0), slope=1, color=GREY, lw=0.8, ls="--")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def draw_tuning(page: Page, tuning: pd.DataFrame, criterion: str) -> None:
    caption = "Tuning: the cross-validated score as pruning eases from left to right."
    with page.figure("tuning", caption, height=2.6) as (axes,):
        for least, lines in tuning.groupby("min_leaf"):
            axes.plot(
                np.log10(lines["complexity"]), lines[criterion], label=f"Leaves of {least:,}+ pairs"
            )
        best = tuning[tuning["chosen"]]
        axes.plot(np.log10(best["complexity"]), best[criterion], "D", color="black", label="Chosen")
        axes.set_xticks(range(-4, 1), ["0.0001", "0.001", "0.01", "0.1", "1"])
        name = "Brier score" if criterion == "brier" else "AUC"
        axes.set(xlabel="Share of the error that a split must remove", ylabel=name)
        axes.invert_xaxis()
        axes.legend(ncols=2)
