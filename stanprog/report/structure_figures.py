"""The figures of the `structure` report, numbered as in Russell et al."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.patches import StepPatch
from matplotlib.ticker import LogLocator, MaxNLocator

from stanprog.report.page import COLOURS, GREY, Page, cloud

PRIOR, PLAIN, STRUCTURE, FIELDS_ONLY = COLOURS[:4]
_MOST_POINTS = 20_000


class Method(NamedTuple):
    name: str
    prefix: str
    label: str
    colour: str


def mixed(page: Page) -> bool:
    """Whether the slopes come from the mixed model, and not from pairs."""
    return "carry_over" in page.summary


def methods(page: Page) -> list[Method]:
    """The second is the one that the first is judged against."""
    return [
        Method("prior", "", "With imaging" if mixed(page) else "Structural prior", PRIOR),
        *[Method("fields_only", "fields_only_", "Fields only", FIELDS_ONLY)] * mixed(page),
        Method("least_squares", "ols_", "Least squares", PLAIN),
    ]


def _tests(page: Page) -> str:
    return "fields" if mixed(page) else "pairs"


def used(page: Page) -> str:
    return f"{_tests(page).capitalize()} used"


def _unit(page: Page) -> str:
    return page.summary["settings"]["unit"]


def structure_name(page: Page) -> str:
    return page.summary["structure"] + " (dB)" * page.summary["settings"]["structure_to_db"]


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    return table.sample(_MOST_POINTS, random_state=0) if len(table) > _MOST_POINTS else table


def pair_counts(page: Page, eyes: pd.DataFrame) -> None:
    with page.figure("pairs", f"Figure 1. The number of {_tests(page)} per eye.", height=2.2) as (
        axes,
    ):
        counts = eyes["visits"].value_counts()
        axes.bar(counts.index, counts, color=PRIOR)
        axes.set(xlabel="Fields" if mixed(page) else "Pairs of a field and an image", ylabel="Eyes")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _boxes(page: Page, axes: Any, predictions: pd.DataFrame, high: str, low: str) -> None:
    """Each method's |high − low| by series length, drawn as three collections for speed."""
    shown = methods(page)[::-1]
    step = 0.8 / len(shown)
    for place, (_, prefix, label, colour) in enumerate(shown):
        other = predictions[low if low == "observed" else prefix + low]
        sizes = (predictions[prefix + high] - other).abs().groupby(predictions["visits"])
        box = sizes.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack()
        x, half = box.index - 0.4 + (place + 0.5) * step, 0.4 * step
        axes.vlines(x, box[0.05], box[0.95], color=colour, lw=0.8)
        corners = [(-half, 0.25), (half, 0.25), (half, 0.75), (-half, 0.75)]
        outline = np.stack([np.column_stack([x + dx, box[q]]) for dx, q in corners], axis=1)
        axes.add_collection(PolyCollection(list(outline), color=colour, lw=0, label=label))
        axes.hlines(box[0.5], x - half, x + half, color="black", lw=1.2, zorder=3)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    axes.set_xlabel(used(page))


def errors(page: Page, predictions: pd.DataFrame) -> None:
    caption = (
        "Figure 2. Absolute error in predicting the next field: median, quartiles, and 5th to 95th "
        f"percentile. Dashed lines are the prior's median and upper quartile at 4 {_tests(page)}."
    )
    with page.figure("errors", caption) as (axes,):
        _boxes(page, axes, predictions, "predicted", "observed")
        four = predictions[predictions["visits"] == 4]
        for level in (four["predicted"] - four["observed"]).abs().quantile([0.5, 0.75]).dropna():
            axes.axhline(level, color=GREY, ls="--", lw=0.8, zorder=0)
        axes.set(ylabel=f"Absolute error ({_unit(page)})", ylim=(0, None))
        axes.legend()


def widths(page: Page, predictions: pd.DataFrame) -> None:
    caption = "Figure 4. Width of the 95% interval, on a log scale. Boxes are as in Figure 2."
    with page.figure("widths", caption, columns=2) as (slope, field):
        _boxes(page, slope, predictions, "slope_upper", "slope_lower")
        _boxes(page, field, predictions, "upper", "lower")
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
    eyes = tables["eyes"].merge(tables["patients"], on="patient").dropna(subset="ols_slope")
    other = methods(page)[1]
    caption = (
        f"Figure 3. A: each patient's RMSPE with the prior less that by {other.label.lower()}, "
        "against the slope of their eye's whole series. Below 0 the prior wins; the dashed line "
        "is the mean. B: the two methods' slopes in each regression, and the line of equality."
    )
    with page.figure("gains", caption, columns=2, height=3.4) as (left, right):
        left.set_position((0.09, 0.16, 0.35, 0.74))
        right.set_position((0.59, 0.16, 0.35, 0.74))
        _with_margins(left, eyes["ols_slope"], eyes["rmspe"] - eyes[f"{other.prefix}rmspe"])
        left.axhline(0, color=GREY, lw=0.8)
        left.axhline(-tables["evaluation"]["gain"].iloc[0], color="black", ls="--", lw=0.8)
        left.set(
            xlabel=f"A. Least-squares slope ({unit}/year)", ylabel=f"RMSPE difference ({unit})"
        )
        _with_margins(right, predictions[f"{other.prefix}slope"], predictions["slope"])
        right.axline((0, 0), slope=1, color=GREY, lw=0.8)
        right.set(
            xlabel=f"B. Slope, {other.label.lower()} ({unit}/year)",
            ylabel=f"Slope with prior ({unit}/year)",
        )


def _series(page: Page, panels: list[Any], example: Mapping[str, Any], length: int) -> None:
    """The first `length` fields and their lines in one panel, and the images in the other."""
    (image, field), fit = panels, example["fits"].set_index("visits").loc[length]
    fields, images = (example[name if mixed(page) else "pairs"] for name in ("fields", "images"))
    fields, images = fields[: length + 1], images[: int(fit.get("images", length))]
    span = np.array([0, fields["years"].max()])
    scale = None if mixed(page) else page.summary["scale"]
    hollow = {"ls": "", "marker": "o", "mfc": "none", "color": "black", "ms": 4.5}
    image.plot(images["image_years"], (scale or 1) * images["structure"], **hollow)
    line = fit["structure_intercept"] + fit["structure_slope"] * span
    image.plot(span, (scale or 1) * line, color=STRUCTURE)
    count = f"{length} {_tests(page)}"
    title = "Scaled " * bool(scale) + structure_name(page)
    image.set(title=f"{title}, {f'{len(images)} images' if mixed(page) else count}", xlabel="Years")
    for _, prefix, label, colour in methods(page)[::-1]:
        line = fit[f"{prefix}intercept"] + fit[f"{prefix}slope"] * span
        field.plot(span, line, color=colour, ls="-" if prefix else "--", label=label)
    field.plot(fields["years"][:length], fields["outcome"][:length], **hollow)
    field.plot(fields["years"][length:], fields["outcome"][length:], "o", color="black", ms=4.5)
    field.set(title=f"{page.summary['outcome']} ({_unit(page)}), {count}", xlabel="Years")


def worked_example(page: Page, example: Mapping[str, Any]) -> None:
    fits = example["fits"].iloc[sorted({0, len(example["fits"]) - 1})]
    caption = (
        "Figure 5. The structural line gives the prior, the fields the likelihood, and together "
        "the posterior. Solid orange is least squares, dashed blue the posterior's line, and a "
        "filled circle the next field, which neither has seen."
    ) + " Pink is the mixed model of the fields only." * mixed(page)
    with page.figure("example", caption, len(fits), 3, height=2.6) as panels:
        for row, (_, fit) in enumerate(fits.iterrows()):
            *lines, axes = panels[3 * row : 3 * row + 3]
            _series(page, lines, example, fit["visits"])
            if mixed(page):
                _intervals(page, axes, fit)
            else:
                densities = example["densities"]
                _densities(axes, densities[densities["visits"] == fit["visits"]])
            axes.set_xlabel(f"Slope ({_unit(page)}/year)")
        if not mixed(page):
            panels[2].legend(fontsize=8, handlelength=1.4)


def _densities(axes: Any, curves: pd.DataFrame) -> None:
    colours = {"prior": STRUCTURE, "likelihood": PLAIN, "posterior": PRIOR}
    for name in curves.columns.intersection(list(colours)):
        style = "--" if name == "posterior" else "-"
        axes.plot(curves["slope"], curves[name], style, color=colours[name], label=name)
    axes.set(title="Density", ylim=(0, None))


def _intervals(page: Page, axes: Any, fit: pd.Series) -> None:
    for place, (_, prefix, label, colour) in enumerate(methods(page)):
        slope, lower, upper = (fit[f"{prefix}slope{end}"] for end in ("", "_lower", "_upper"))
        axes.plot([lower, slope, upper], [place] * 3, "-o", markevery=[1], color=colour)
        axes.text(0.02, place + 0.2, label, color=colour, transform=axes.get_yaxis_transform())
    axes.set(title="95% intervals", yticks=[], ylim=(-0.4, 2.7))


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
        axes.set(xlabel=structure_name(page), ylabel=f"{summary['outcome']} ({_unit(page)})")
