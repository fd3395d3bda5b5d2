"""The figures of the `structure` report, numbered as in Russell et al."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.patches import StepPatch
from matplotlib.ticker import LogLocator, MaxNLocator

from stanprog.report.page import COLOURS, GREY, Page, cloud

PRIOR, PLAIN, STRUCTURE = COLOURS[:3]
_METHODS = (("ols_", "Least squares", PLAIN, -0.2), ("", "Structural prior", PRIOR, 0.2))
_MOST_POINTS = 20_000


def _unit(page: Page) -> str:
    return page.summary["settings"]["unit"]


def _structure(page: Page) -> str:
    return page.summary["structure"] + " (dB)" * page.summary["settings"]["structure_to_db"]


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    return table.sample(_MOST_POINTS, random_state=0) if len(table) > _MOST_POINTS else table


def pair_counts(page: Page, eyes: pd.DataFrame) -> None:
    with page.figure("pairs", "Figure 1. Paired tests per eye.", height=2.2) as (axes,):
        counts = eyes["visits"].value_counts()
        axes.bar(counts.index, counts, color=PRIOR)
        axes.set(xlabel="Pairs of a field and an image", ylabel="Eyes")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _boxes(axes: Any, predictions: pd.DataFrame, high: str, low: str) -> None:
    """Each method's |high − low| by series length, drawn as three collections for speed."""
    for prefix, label, colour, shift in _METHODS:
        other = predictions[low if low == "observed" else prefix + low]
        sizes = (predictions[prefix + high] - other).abs().groupby(predictions["visits"])
        box = sizes.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack()
        x = box.index + shift
        axes.vlines(x, box[0.05], box[0.95], color=colour, lw=0.8)
        corners = [(-0.16, 0.25), (0.16, 0.25), (0.16, 0.75), (-0.16, 0.75)]
        outline = np.stack([np.column_stack([x + dx, box[q]]) for dx, q in corners], axis=1)
        axes.add_collection(PolyCollection(list(outline), color=colour, lw=0, label=label))
        axes.hlines(box[0.5], x - 0.16, x + 0.16, color="black", lw=1.2, zorder=3)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    axes.set_xlabel("Pairs used")


def errors(page: Page, predictions: pd.DataFrame) -> None:
    caption = (
        "Figure 2. Absolute error in predicting the next field: median, quartiles, and 5th to 95th "
        "percentile. Dashed lines are the prior's median and upper quartile at four pairs."
    )
    with page.figure("errors", caption) as (axes,):
        _boxes(axes, predictions, "predicted", "observed")
        four = predictions[predictions["visits"] == 4]
        for level in (four["predicted"] - four["observed"]).abs().quantile([0.5, 0.75]).dropna():
            axes.axhline(level, color=GREY, ls="--", lw=0.8, zorder=0)
        axes.set(ylabel=f"Absolute error ({_unit(page)})", ylim=(0, None))
        axes.legend()


def widths(page: Page, predictions: pd.DataFrame) -> None:
    caption = "Figure 4. Width of the 95% interval, on a log scale. Boxes are as in Figure 2."
    with page.figure("widths", caption, columns=2) as (slope, field):
        _boxes(slope, predictions, "slope_upper", "slope_lower")
        _boxes(field, predictions, "upper", "lower")
        slope.set(title="A. Slope", ylabel=f"Width ({_unit(page)}/year)", yscale="log")
        field.set(title="B. Next field", ylabel=f"Width ({_unit(page)})", yscale="log")
        for axes in (slope, field):
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        slope.legend()


def _with_margins(axes: Any, x: pd.Series, y: pd.Series) -> None:
    """A scatter plot with a histogram of each variable along its top and right edges."""
    points = _thinned(pd.DataFrame({"x": x.to_numpy(), "y": y.to_numpy()}))
    cloud(axes, points["x"], points["y"])
    sides: Any = (
        (x, "vertical", axes.get_xaxis_transform()),
        (y, "horizontal", axes.get_yaxis_transform()),
    )
    for values, orientation, transform in sides:
        counts, edges = np.histogram(values, 40)
        heights = 1 + 0.1 * counts / counts.max()
        look = {"fill": True, "color": GREY, "alpha": 0.5, "lw": 0, "clip_on": False}
        axes.add_artist(
            StepPatch(
                heights, edges, baseline=1, orientation=orientation, transform=transform, **look
            )
        )


def gains(page: Page, tables: Mapping[str, pd.DataFrame]) -> None:
    unit, predictions = _unit(page), tables["predictions"]
    eyes = tables["eyes"].merge(tables["patients"], on="patient")
    caption = (
        "Figure 3. A: each patient's RMSPE with the prior less that with least squares, against "
        "the slope of their eye's whole series. Below 0 the prior wins; the dashed line is the "
        "mean. B: the two methods' slopes in every regression, with the line of equality."
    )
    with page.figure("gains", caption, columns=2, height=3.4) as (left, right):
        left.set_position((0.09, 0.16, 0.35, 0.74))
        right.set_position((0.59, 0.16, 0.35, 0.74))
        _with_margins(left, eyes["ols_slope"], eyes["rmspe"] - eyes["ols_rmspe"])
        left.axhline(0, color=GREY, lw=0.8)
        left.axhline(-tables["evaluation"]["gain"].iloc[0], color="black", ls="--", lw=0.8)
        left.set(
            xlabel=f"A. Least-squares slope ({unit}/year)", ylabel=f"RMSPE difference ({unit})"
        )
        _with_margins(right, predictions["ols_slope"], predictions["slope"])
        right.axline((0, 0), slope=1, color=GREY, lw=0.8)
        right.set(
            xlabel=f"B. Least-squares slope ({unit}/year)", ylabel=f"Slope with prior ({unit}/year)"
        )


def _series(page: Page, panels: list[Any], example: Mapping[str, Any], length: int) -> None:
    """The first `length` pairs and their lines: structure in one panel, the field in the other."""
    pairs, (image, field) = example["pairs"][: length + 1], panels
    fit, used = example["fits"].set_index("visits").loc[length], pairs[:length]
    span = np.array([0, pairs["years"].max()])
    scale = page.summary["scale"] or 1
    hollow = {"ls": "", "marker": "o", "mfc": "none", "color": "black", "ms": 4.5}
    image.plot(used["image_years"], scale * used["structure"], **hollow)
    line = fit["structure_intercept"] + fit["structure_slope"] * span
    image.plot(span, scale * line, color=STRUCTURE)
    scaled = f"Scaled {_structure(page)}" if page.summary["scale"] else _structure(page)
    image.set(title=f"{scaled}, {length} pairs", xlabel="Years")
    for prefix, label, colour, _ in _METHODS:
        line = fit[f"{prefix}intercept"] + fit[f"{prefix}slope"] * span
        field.plot(span, line, color=colour, ls="-" if prefix else "--", label=label)
    field.plot(used["years"], used["outcome"], **hollow)
    field.plot(pairs["years"][length:], pairs["outcome"][length:], "o", color="black", ms=4.5)
    field.set(title=f"{page.summary['outcome']} ({_unit(page)}), {length} pairs", xlabel="Years")


def worked_example(page: Page, example: Mapping[str, Any]) -> None:
    densities = example["densities"].groupby("visits")
    caption = (
        "Figure 5. The structural line gives the prior, the fields the likelihood, and together "
        "the posterior. Solid orange is least squares, dashed blue the posterior's line, and a "
        "filled circle the next field, which neither has seen."
    )
    colours = {"prior": STRUCTURE, "likelihood": PLAIN, "posterior": PRIOR}
    with page.figure("example", caption, densities.ngroups, 3, height=2.6) as panels:
        for row, (length, curves) in enumerate(densities):
            *lines, axes = panels[3 * row : 3 * row + 3]
            _series(page, lines, example, length)
            for name in curves.columns.intersection(list(colours)):
                style = "--" if name == "posterior" else "-"
                axes.plot(curves["slope"], curves[name], style, color=colours[name], label=name)
            axes.set(title="Density", xlabel=f"Slope ({_unit(page)}/year)", ylim=(0, None))
        panels[2].legend(fontsize=8, handlelength=1.4)


def growing_series(page: Page, example: Mapping[str, Any]) -> None:
    lengths = example["growing"]
    caption = "Figure 6. The same eye as its series grows. Lines and circles are as in Figure 5."
    with page.figure("growing", caption, 2, len(lengths), height=2.3, sharey="row") as panels:
        for column, length in enumerate(lengths):
            _series(page, panels[column :: len(lengths)], example, length)


def scaling(page: Page, pairs: pd.DataFrame) -> None:
    summary, shown = page.summary, _thinned(pairs)
    caption = "Figure A1. Function against structure"
    caption += f" in {len(shown):,} of the pairs." if len(shown) < len(pairs) else " in every pair."
    caption += " The dashed line's slope is the scale." if summary["scale"] else ""
    with page.figure("scale", caption) as (axes,):
        cloud(axes, shown["structure"], shown["outcome"])
        if summary["scale"]:
            middle = pairs["structure"].median()
            through = (middle, summary["scale_intercept"] + summary["scale"] * middle)
            axes.axline(through, slope=summary["scale"], color="black", ls="--", lw=1)
        axes.set(xlabel=_structure(page), ylabel=f"{summary['outcome']} ({_unit(page)})")
