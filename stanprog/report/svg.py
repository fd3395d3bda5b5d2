"""A chart as an SVG file. All lengths are in points, from the top left."""

import html
import re
from collections.abc import Iterator

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.report.chart import GREY, WIDTH_INCHES, Chart, Mark, Panel, round_values, shortened

WIDTH = 72 * WIDTH_INCHES
LETTER, LINE = 5.3, 11.5  # Of the 9-point text.
CELL = 2.0  # Points of a cloud that share a square this wide are drawn as one darker point.
ANCHORS = {"left": ' text-anchor="start"', "center": "", "right": ' text-anchor="end"'}
Ticks = dict[float, str]


def svg(chart: Chart) -> bytes:
    parts, top = _legend(chart.legend)
    width, height = WIDTH / chart.columns, 72 * chart.height
    drawn = {i: panel for i, panel in enumerate(chart.panels) if panel.marks}
    ticks = {i: (_ticks(p, "x", width / 40), _ticks(p, "y", height / 26)) for i, p in drawn.items()}
    letters = max((len(text) for _, y in ticks.values() for text in y.values()), default=0)
    for i, panel in drawn.items():
        row, column = divmod(i, chart.columns)
        x, y = ticks[i]
        lines = max((text.count("\n") for text in x.values()), default=0)
        left, below = 24 + LETTER * letters, 36 + LINE * lines
        left, below, above = (left, below, 20 if panel.title else 8) if panel.axes else (2, 2, 2)
        inside = "".join(_panel(panel, i, x, y, width - left - 10, height - above - below, left))
        corner = f"{column * width + left:.1f} {top + row * height + above:.1f}"
        parts.append(f'<g transform="translate({corner})">{inside}</g>')
    total = top + chart.rows * height
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH:.0f}pt" height="{total:.0f}pt" '
        f'viewBox="0 0 {WIDTH:.0f} {total:.0f}" font-family="DejaVu Sans, Helvetica, Arial, '
        'sans-serif" font-size="9" text-anchor="middle" stroke-linejoin="round">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    ).encode()


def _legend(marks: list[Mark]) -> tuple[list[str], float]:
    """Above the panels, where it hides nothing. Returns its height too."""
    parts, x, y = [], 45.0, 9.0
    for mark in marks:
        label = shortened(mark.label, 60)
        if x + 26 + LETTER * len(label) > WIDTH:
            x, y = 45.0, y + LINE + 2
        across, down = {"area": ([0, 16, 16, 0], [-4, -4, 4, 4]), "points": ([8], [0])}.get(
            mark.kind, ([0, 16], [0, 0])
        )
        sample = mark._replace(size=4, opacity=1) if mark.kind == "points" else mark
        parts += [_mark(sample, x + np.array(across), y + np.array(down))]
        parts += [_text(x + 21, y + 3, label, ANCHORS["left"])]
        x += 36 + LETTER * len(label)
    return parts, y + 8 if marks else 0


def _ticks(panel: Panel, axis: str, most: float) -> Ticks:
    if (given := getattr(panel, f"{axis}ticks")) is not None:
        return {place: shortened(text, 52) for place, text in given.items()}
    low, high = sorted(panel.limits(axis))
    values = round_values(low, high, max(min(int(most), 10), 6))
    places = max(-int(np.floor(np.log10(values[1] - values[0]) + 1e-6)), 0)
    return {value: f"{value:,.{places}f}".replace("-", "−") for value in values}


def _panel(
    panel: Panel, number: int, x: Ticks, y: Ticks, width: float, height: float, left: float
) -> Iterator[str]:
    (x0, x1), (y0, y1) = panel.limits("x"), panel.limits("y")

    def across(values: Floats | float) -> Floats:
        return (np.asarray(values) - x0) * (width / (x1 - x0))

    def down(values: Floats | float) -> Floats:
        return (np.asarray(values) - y1) * (height / (y0 - y1))

    yield f'<clipPath id="p{number}"><rect width="{width:.1f}" height="{height:.1f}"/></clipPath>'
    yield f'<g clip-path="url(#p{number})">'
    for axis, at in panel.rules:
        path = f"M{across(at):.1f} 0V{height:.1f}" if axis == "x" else f"M0 {down(at):.1f}H{width}"
        yield f'<path d="{path}" stroke="{GREY}" stroke-width=".8" stroke-dasharray="1 2"/>'
    for mark in panel.marks:
        a, b = across(mark.x), down(mark.y)
        if mark.kind == "points":
            shown = (a >= 0) & (a <= width) & (b >= 0) & (b <= height)
            a, b = a[shown], b[shown]
        yield _mark(mark, a, b)
    yield "</g>"
    for at, level, text, align in panel.texts:
        yield _text(across(at), down(level) + 3 - LINE * text.count("\n") / 2, text, ANCHORS[align])
    if not panel.axes:
        return
    marks = [f"M{across(at):.1f} {height:.1f}v3.5" for at in x]
    marks += [f"M0 {down(at):.1f}h-3.5" for at in y]
    frame = f"M0 0V{height:.1f}H{width:.1f}{''.join(marks)}"
    yield f'<path d="{frame}" fill="none" stroke="black" stroke-width=".8"/>'
    yield from (_text(across(at), height + 14, text) for at, text in x.items())
    yield from (_text(-6, down(at) + 3, text, ANCHORS["right"]) for at, text in y.items())
    lines, room = max((text.count("\n") for text in x.values()), default=0), int(width / LETTER) + 4
    yield _text(width / 2, height + 28 + LINE * lines, shortened(panel.xlabel, room))
    yield _text(width / 2, -6, shortened(panel.title, room), ' font-size="9.5"')
    label = shortened(panel.ylabel, int((height + 30) / LETTER))
    yield _text(-height / 2 - 6, 12 - left, label, ' transform="rotate(-90)"')


def _mark(mark: Mark, x: Floats, y: Floats) -> str:
    if mark.kind == "points":
        return _points(mark, x, y)
    known = np.isfinite(x + y)
    moves = np.where(np.r_[False, known[:-1]], "L", "M")[: len(known)][known]
    path = "".join(map("{}{:.1f} {:.1f}".format, moves, x[known], y[known]))
    if mark.kind == "area":
        return f'<path d="{path}" fill="{mark.colour}" fill-opacity="{mark.opacity}"/>'
    dash = ' stroke-dasharray="5 3"' * (mark.kind == "dashed")
    return f'<path d="{path}" fill="none" stroke="{mark.colour}" stroke-width="{mark.size}"{dash}/>'


def _points(mark: Mark, x: Floats, y: Floats) -> str:
    """The file's size is bounded by the panel's area.

    Each point is a round stroke. It has a little length, since some editors drop one that has none.
    """
    layers = np.ones(len(x))
    if mark.opacity < 1:
        cells = (x // CELL * 10_000 + y // CELL).astype(int)
        _, first, counts = np.unique(cells, return_index=True, return_counts=True)
        x, y, layers = x[first], y[first], np.minimum(2 ** np.floor(np.log2(counts)), 8)
        if (crowd := np.quantile(counts, 0.9) if len(counts) else 0) > 8:
            layers = np.ceil(8 * np.sqrt(np.minimum(counts / crowd, 1)))
    paths = []
    for count in np.unique(layers):
        path = "".join(map("M{:.1f} {:.1f}h.01".format, x[layers == count], y[layers == count]))
        paths.append(
            f'<path d="{path}" stroke="{mark.colour}" stroke-width="{mark.size}" '
            f'stroke-linecap="round" opacity="{1 - (1 - mark.opacity) ** count:.2f}"/>'
        )
    return "".join(paths)


def _text(x: Floats | float, y: Floats | float, text: str, style: str = "") -> str:
    """XML cannot hold control characters, even escaped."""
    lines = re.sub(r"[\x00-\x09\x0b-\x1f]", " ", html.escape(text, quote=False)).splitlines()
    return "".join(
        f'<text x="{x:.1f}" y="{y + LINE * i:.1f}"{style}>{line}</text>'
        for i, line in enumerate(lines)
    )
