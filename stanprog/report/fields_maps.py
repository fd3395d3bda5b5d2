"""Maps of a visual field, written straight to SVG since a report may need thousands."""

import base64
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

import matplotlib
import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.report.page import Page

WIDTH, MARGIN, CAPTION, KEY = 840, 8, 12, 20


@dataclasses.dataclass(frozen=True)
class Shading:
    """`position` takes a value to its place in the colour map, from 0 to 1."""

    colours: str
    position: Callable[[Floats], Floats]
    key: tuple[float, ...]
    label: Callable[[float], str]

    def fills(self, values: Floats) -> tuple[list[str], list[str]]:
        """Each value's colour, and that of a label on it."""
        place = np.clip(self.position(np.nan_to_num(values)), 0, 1)
        rgb = matplotlib.colormaps[self.colours](place, bytes=True)[:, :3].astype(int)
        inks = np.where(rgb @ [0.3, 0.59, 0.11] < 125, "#fff", "#000")
        return [f"#{code:06x}" for code in rgb @ [65536, 256, 1]], inks.tolist()


def _decimal(places: int) -> Callable[[float], str]:
    return lambda value: f"{round(value, places) + 0.0:.{places}f}".replace("-", "−")


SENSITIVITY = Shading(
    "gray", lambda dB: dB / 36, (0, 8, 16, 24, 32), lambda dB: "<0" if dB < 0 else f"{dB:.0f}"
)
DEVIATION = Shading("gray", lambda dB: 0.97 + dB / 30, (-28, -20, -12, -4, 0), _decimal(0))
SLOPE = Shading("RdBu", lambda slope: 0.5 + slope / 4, (-2, -1, -0.5, 0, 1), _decimal(1))
COHORT_SLOPE = Shading(
    "RdBu", lambda slope: 0.5 + slope / 2, (-1, -0.5, -0.25, 0, 0.5), _decimal(2)
)
PROBABILITY = Shading(
    "OrRd",
    lambda p: np.interp(p, [0.8, 0.95, 0.99, 1], [0, 0.4, 0.75, 0.9]),
    (0.8, 0.9, 0.95, 0.98, 0.999),
    lambda p: ">99" if p > 0.99 else f"{100 * p:.0f}",
)
SHARE = Shading(
    "OrRd", lambda share: 2 * share, (0, 0.1, 0.2, 0.3, 0.5), lambda s: f"{100 * s:.0f}"
)


@dataclasses.dataclass(frozen=True)
class Map:
    """`values` follow the grid's locations. NaN leaves an outline, and `blind` ones are black."""

    title: str
    values: Floats
    shading: Shading
    blind: Any = False


class Row(NamedTuple):
    """Maps side by side, with room for `columns` of them. Labelled ones show numbers and a key."""

    maps: Sequence[Map]
    columns: int
    labelled: bool = True


def add_maps(
    page: Page,
    rows: Sequence[Row],
    locations: pd.DataFrame,
    caption: str,
    *,
    left_eye: bool = False,
    name: str = "",
) -> None:
    """Maps as the patient sees the field. With a `name`, also saved as figures/NAME.svg."""
    x, y = locations["x"].to_numpy() * (-1 if left_eye else 1), -locations["y"].to_numpy()
    parts, top = [], 0.0
    for maps, columns, labelled in rows:
        size = WIDTH / columns
        parts += [
            f'<g transform="translate({i * size:.1f} {top:.1f})">'
            f"{_map(one, x, y, size, labelled, left_eye)}</g>"
            for i, one in enumerate(maps)
        ]
        top += size + CAPTION + KEY * labelled
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top:.0f}" '
        f'font-family="Helvetica, Arial, sans-serif" text-anchor="middle">{"".join(parts)}</svg>'
    ).encode()
    if name:
        page.figures[f"figures/{name}.svg"] = svg
    page.blocks.append({"kind": "figure", "text": caption, "image": base64.b64encode(svg).decode()})


def _map(one: Map, x: Floats, y: Floats, size: float, labelled: bool, left_eye: bool) -> str:
    apart = np.maximum(np.abs(x[:, None] - x), np.abs(y[:, None] - y))
    step = np.where(apart > 0, apart, np.inf).min(axis=1)
    extent = max(np.ptp(x), np.ptp(y)) + step.max()
    scale = (size - 2 * MARGIN) / extent
    left = size / 2 - scale * (x.min() + x.max()) / 2
    top = CAPTION + size / 2 - scale * (y.min() + y.max()) / 2
    parts = [f'<text x="{size / 2:.1f}" y="13" font-size="12">{escape(one.title)}</text>']
    blind = np.broadcast_to(one.blind, len(x))
    cells = zip(left + scale * x, top + scale * y, scale * step, one.values, blind, strict=True)
    for (cx, cy, side, value, dark), *colours in zip(
        cells, *one.shading.fills(one.values), strict=True
    ):
        look = (
            'fill="none" stroke="#999" stroke-dasharray="2"'
            if np.isnan(value)
            else f'fill="{colours[0]}"'
        )
        label = one.shading.label(value) if labelled and np.isfinite(value) and not dark else ""
        parts.append(_cell(cx, cy, side, 'fill="#000"' if dark else look, label, colours[1]))
    reach = scale * extent / 2
    axes = f"M{MARGIN} {top:.1f}h{2 * reach:.1f}M{left:.1f} {CAPTION + MARGIN}v{2 * reach:.1f}"
    parts.append(f'<path d="{axes}" stroke="#555" stroke-width=".7"/>')
    spot = -15 if left_eye else 15
    if x.min() < spot < x.max() and np.hypot(x - spot, y).min() > 4:
        centre = f'cx="{left + scale * spot:.1f}" cy="{top + scale * 1.5:.1f}"'
        parts.append(
            f'<ellipse {centre} rx="{2.3 * scale:.1f}" ry="{3.3 * scale:.1f}" fill="#444"/>'
        )
    key = np.array(one.shading.key if labelled else (), float)
    for i, (value, fill, ink) in enumerate(zip(key, *one.shading.fills(key), strict=True)):
        place = size / 2 + 25 * (i - 2), size + CAPTION + 7
        parts.append(_cell(*place, 25, f'fill="{fill}"', one.shading.label(value), ink))
    return "".join(parts)


def _cell(x: float, y: float, side: float, look: str, label: str, ink: str) -> str:
    box = f'x="{x - side / 2:.1f}" y="{y - side / 2:.1f}" width="{side:.1f}" height="{side:.1f}"'
    font = min(0.44 * side, 1.75 * side / max(len(label), 1))
    place = f'x="{x:.1f}" y="{y + 0.35 * font:.1f}" font-size="{font:.1f}" fill="{ink}"'
    return f"<rect {box} {look}/>" + (f"<text {place}>{escape(label)}</text>" if label else "")
