"""The figures of the `structure` report. All but the first follow those of Russell et al."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanprog.core.errors import counted
from stanprog.core.labels import rate_unit, with_unit
from stanprog.report.chart import BLACK, COLOURS, GREY, Panel
from stanprog.report.page import Page

PRIOR, PLAIN, STRUCTURE, FIELDS_ONLY = COLOURS[:4]


class Method(NamedTuple):
    name: str
    prefix: str
    label: str
    colour: str


def mixed(page: Page) -> bool:
    """Whether the slopes come from the mixed model, and not from pairs."""
    return "imaging_weight" in page.summary


def methods(page: Page) -> list[Method]:
    """The second is the one that the first is judged against."""
    return [
        Method("prior", "", "With imaging", PRIOR),
        *[Method("fields_only", "fields_only_", "Fields only", FIELDS_ONLY)] * mixed(page),
        Method("least_squares", "ols_", "Least squares", PLAIN),
    ]


def rival(page: Page) -> str:
    return "the model of the fields only" if mixed(page) else "least squares"


def _test(page: Page) -> str:
    return "field" if mixed(page) else "pair"


def used(page: Page) -> str:
    return f"{_test(page).capitalize()}s used"


def unit(page: Page) -> str:
    return page.summary["settings"]["unit"]


def per_year(page: Page) -> str:
    return rate_unit(unit(page))


def structure_name(page: Page) -> str:
    return page.summary["structure"] + " (dB)" * page.summary["settings"]["structure_to_db"]


def _ends(values: pd.Series) -> np.ndarray:
    return np.array([values.min(), values.max()])


def _whole_numbers(values: Any) -> dict[int, str]:
    every = range(int(min(values)), int(max(values)) + 1)
    return {value: str(value) for value in every[:: len(every) // 13 + 1]}


def rates(page: Page, eyes: pd.DataFrame) -> None:
    caption = (
        "Each eye's rate of change in the field, against its rate in the images. Left: the model "
        "of the fields only, which has not seen the images. Right: the model with imaging."
    )
    shown = methods(page)[1::-1]
    low, high = _ends(pd.concat([eyes[f"{method.prefix}slope"] for method in shown]))
    with page.chart("rates", caption, panels=2) as panels:
        for panel, (_, prefix, label, colour) in zip(panels, shown, strict=True):
            panel.cloud(eyes["structure_slope"], eyes[f"{prefix}slope"], colour)
            panel.rule("y", 0)
            panel.set(
                title=label,
                xlabel=f"Change in {structure_name(page)} per year",
                ylabel=f"Rate of {page.summary['outcome']} ({per_year(page)})",
                ylim=(low - (high - low) / 20, high + (high - low) / 20),
            )


def pair_counts(page: Page, eyes: pd.DataFrame) -> None:
    with page.chart("pairs", f"The number of {_test(page)}s per eye.", height=2.2) as (panel,):
        counts = eyes["visits"].value_counts()
        for visits, count in counts.items():
            panel.band(np.add(visits, [-0.4, 0.4]), 0, count, PRIOR, opacity=1)
        name = "Fields" if mixed(page) else "Pairs of a field and an image"
        panel.set(xlabel=name, ylabel="Eyes", xticks=_whole_numbers(counts.index), ylim=(0, None))


def _boxes(
    page: Page, panel: Panel, predictions: pd.DataFrame, high: str, low: str, log: bool = False
) -> None:
    """Each method's |high − low| by series length."""
    shown = methods(page)
    step = 0.8 / len(shown)
    for place, (_, prefix, label, colour) in enumerate(shown):
        other = predictions[low if low == "observed" else prefix + low]
        sizes = (predictions[prefix + high] - other).abs().groupby(predictions["visits"])
        box = sizes.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack()
        box = np.log10(box) if log else box
        x, half = box.index - 0.4 + (place + 0.5) * step, 0.4 * step
        panel.ranges(x, box[0.05], box[0.95], colour, 0.8)
        for at, first, third in zip(x, box[0.25], box[0.75], strict=True):
            panel.band([at - half, at + half], first, third, colour, label, opacity=1)
        panel.ranges(box[0.5], x - half, x + half, BLACK, horizontal=True)
    panel.set(xlabel=used(page), xticks=_whole_numbers(predictions["visits"].unique()))
    if log:
        least, most = panel.limits("y")
        steps = (1, 3) if most - least > 1.5 else (1, 1.5, 2, 3, 5, 7)
        values = np.outer(10.0 ** np.arange(np.floor(least), most), steps).ravel()
        ticks = zip(np.log10(values), values, strict=True)
        panel.set(yticks={at: f"{value:g}" for at, value in ticks if least <= at <= most})


_BOXES = "Boxes show the median and quartiles, and whiskers the 5th and 95th percentiles."


def errors(page: Page, predictions: pd.DataFrame) -> None:
    with page.chart("errors", f"Absolute error in predicting the next field. {_BOXES}") as (panel,):
        _boxes(page, panel, predictions, "predicted", "observed")
        panel.set(ylabel=with_unit("Absolute error", unit(page)), ylim=(0, None))


def widths(page: Page, predictions: pd.DataFrame) -> None:
    caption = f"Width of the 95% intervals, on a log scale. {_BOXES}"
    with page.chart("widths", caption, panels=2) as (slope, field):
        _boxes(page, slope, predictions, "slope_upper", "slope_lower", log=True)
        _boxes(page, field, predictions, "upper", "lower", log=True)
        slope.set(title="Rate", ylabel=f"Width ({per_year(page)})")
        field.set(title="Next field", ylabel=with_unit("Width", unit(page)))


def gains(page: Page, tables: Mapping[str, pd.DataFrame]) -> None:
    predictions, other = tables["predictions"], methods(page)[1]
    eyes = tables["eyes"].merge(tables["patients"], on="patient").dropna(subset="ols_slope")
    caption = (
        f"Left: each patient's RMSPE with imaging minus that of {rival(page)}, against the "
        "rate of the eye's whole series. Imaging did better below 0, and the dashed line is the "
        "mean. Right: the two methods' rates at each prediction, and the line of equality."
    )
    with page.chart("gains", caption, panels=2) as (left, right):
        left.cloud(eyes["ols_slope"], eyes["rmspe"] - eyes[f"{other.prefix}rmspe"])
        left.rule("y", 0)
        mean = -tables["evaluation"]["gain"].iloc[0]
        left.line(_ends(eyes["ols_slope"]), [mean, mean], BLACK, width=0.8, dashed=True)
        left.set(
            xlabel=f"Least-squares rate ({per_year(page)})",
            ylabel=with_unit("Difference in RMSPE", unit(page)),
        )
        right.cloud(predictions[f"{other.prefix}slope"], predictions["slope"])
        ends = _ends(predictions["slope"])
        right.line(ends, ends, GREY, width=0.8)
        right.set(
            xlabel=f"Rate, {other.label.lower()} ({per_year(page)})",
            ylabel=f"Rate with imaging ({per_year(page)})",
        )


def _series(page: Page, panels: list[Panel], example: Mapping[str, Any], length: int) -> None:
    """The first `length` fields and their lines in one panel, and the images in the other."""
    (image, field), fit = panels, example["fits"].set_index("visits").loc[length]
    fields, images = (example[name if mixed(page) else "pairs"] for name in ("fields", "images"))
    fields, images = fields[: length + 1], images[: int(fit.get("images", length))]
    span = np.array([0, fields["years"].max()])
    scale = None if mixed(page) else page.summary["scale"]
    line = fit["structure_intercept"] + fit["structure_slope"] * span
    image.line(span, (scale or 1) * line, STRUCTURE, "Structural trend")
    image.points(images["image_years"], (scale or 1) * images["structure"], GREY)
    name = structure_name(page)
    name = with_unit(f"Scaled {name}", unit(page)) if scale else name
    image.set(title=counted(len(images), "image"), xlabel="Years", ylabel=name)
    for _, prefix, label, colour in methods(page)[::-1]:
        line = fit[f"{prefix}intercept"] + fit[f"{prefix}slope"] * span
        field.line(span, line, colour, label, dashed=not prefix)
    field.points(fields["years"][:length], fields["outcome"][:length], GREY)
    if len(fields) > length:
        field.points(fields["years"][length:], fields["outcome"][length:], BLACK, "Next field", 5)
    name = with_unit(page.summary["outcome"], unit(page))
    field.set(title=counted(length, "field"), xlabel="Years", ylabel=name)


def worked_example(page: Page, example: Mapping[str, Any]) -> None:
    fits = example["fits"].iloc[sorted({0, len(example["fits"]) - 1})]
    caption = "The eye's images, its fields and its rate"
    caption += ", early (above) and with all tests (below)." if len(fits) > 1 else "."
    caption += " No line was fitted to the next field." * (len(fits) > 1)
    if not mixed(page):
        caption += (
            " On the right, the images give the prior (green), the fields the likelihood (orange), "
            "and together the posterior (dashed blue)."
        )
    with page.chart("example", caption, 3 * len(fits), height=2.6) as panels:
        for row, (_, fit) in enumerate(fits.iterrows()):
            *lines, rate = panels[3 * row : 3 * row + 3]
            _series(page, lines, example, fit["visits"])
            if mixed(page):
                _intervals(page, rate, fit)
            else:
                densities = example["densities"]
                _densities(rate, densities[densities["visits"] == fit["visits"]])
            rate.set(xlabel=f"Rate ({per_year(page)})")


def _densities(panel: Panel, curves: pd.DataFrame) -> None:
    colours = {"prior": STRUCTURE, "likelihood": PLAIN, "posterior": PRIOR}
    for name in curves.columns.intersection(list(colours)):
        panel.line(curves["slope"], curves[name], colours[name], dashed=name == "posterior")
    panel.set(ylabel="Density", ylim=(0, None))


def _intervals(page: Page, panel: Panel, fit: pd.Series) -> None:
    for place, (_, prefix, _, colour) in enumerate(methods(page)):
        slope, lower, upper = (fit[f"{prefix}slope{end}"] for end in ("", "_lower", "_upper"))
        panel.ranges(-place, lower, upper, colour, 1.5, horizontal=True)
        panel.points(slope, -place, colour, size=5)
    panel.rule("x", 0)
    panel.set(title="95% intervals", yticks={}, ylim=(-2.5, 0.5))


def growing_series(page: Page, example: Mapping[str, Any]) -> None:
    count, caption = len(example["growing"]), "The same eye as its series grows."
    with page.chart("growing", caption, 2 * count, count, height=2.3) as panels:
        for column, length in enumerate(example["growing"]):
            _series(page, panels[column::count], example, length)
        for row in (panels[:count], panels[count:]):
            low, high = zip(*(panel.limits("y") for panel in row), strict=True)
            for panel in row:
                panel.set(ylim=(min(low), max(high)))


def scaling(page: Page, pairs: pd.DataFrame) -> None:
    summary, caption = page.summary, "Function against structure in every pair."
    caption += " The dashed line's slope is the scale." if summary["scale"] else ""
    with page.chart("scale", caption) as (panel,):
        panel.cloud(pairs["structure"], pairs["outcome"])
        name = with_unit(summary["outcome"], unit(page))
        panel.set(xlabel=structure_name(page), ylabel=name, ylim=panel.limits("y"))
        if summary["scale"]:
            ends = _ends(pairs["structure"])
            line = summary["scale_intercept"] + summary["scale"] * ends
            panel.line(ends, line, BLACK, width=1, dashed=True)
