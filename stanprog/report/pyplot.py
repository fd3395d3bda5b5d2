"""A chart as a Matplotlib figure, for users to restyle."""

from typing import Any

import matplotlib
from matplotlib.figure import Figure

from stanprog.report.chart import COLOURS, GREY, WIDTH_INCHES, Chart, Mark, Panel

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "legend.frameon": False,
    "text.parse_math": False,
    "text.usetex": False,
}


def as_figure(chart: Chart) -> Figure:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(WIDTH_INCHES, chart.rows * chart.height), layout="constrained")
        handles: dict[str, Any] = {}
        for place, panel in enumerate(chart.panels, 1):
            if panel.marks:
                axes = figure.add_subplot(chart.rows, chart.columns, place)
                handles |= {mark.label: _draw(axes, mark) for mark in panel.marks}
                _frame(axes, panel)
        if labels := [mark.label for mark in chart.legend]:
            figure.legend([handles[n] for n in labels], labels, loc="outside upper left", ncols=4)
    return figure


def _draw(axes: Any, mark: Mark) -> Any:
    style = {"color": mark.colour, "alpha": mark.opacity, "label": mark.label}
    if mark.kind == "area":
        return axes.fill(mark.x, mark.y, lw=0, **style)[0]
    if mark.kind == "points":
        many = len(mark.x) > 10_000
        return axes.plot(mark.x, mark.y, "o", ms=mark.size, mew=0, rasterized=many, **style)[0]
    return axes.plot(mark.x, mark.y, "--" if mark.kind == "dashed" else "-", lw=mark.size, **style)[
        0
    ]


def _frame(axes: Any, panel: Panel) -> None:
    for axis, at in panel.rules:
        (axes.axvline if axis == "x" else axes.axhline)(at, color=GREY, lw=0.8, ls=":")
    for x, y, text, align in panel.texts:
        axes.text(x, y, text, ha=align, va="center")
    for axis, ticks in ((axes.xaxis, panel.xticks), (axes.yaxis, panel.yticks)):
        if ticks is not None:
            axis.set_ticks(list(ticks), list(ticks.values()))
    axes.set(title=panel.title, xlabel=panel.xlabel, ylabel=panel.ylabel)
    axes.set(xlim=panel.limits("x"), ylim=panel.limits("y"))
    axes.axis(panel.axes)
