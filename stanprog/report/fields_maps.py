"""Maps of a visual field, written straight to SVG since a report may need thousands."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.report.page import Page

WIDTH, MARGIN, CAPTION, KEY = 840, 8, 12, 20
GREYS = "000000 ffffff"
# Cynthia Brewer's RdBu and OrRd.
RED_TO_BLUE = "67001f b2182b d6604d f4a582 fddbc7 f7f7f7 d1e5f0 92c5de 4393c3 2166ac 053061"
REDS = "fff7ec fee8c8 fdd49e fdbb84 fc8d59 ef6548 d7301f b30000 7f0000"


@dataclasses.dataclass(frozen=True)
class Shading:
    """`position` takes a value to its place along the evenly spaced `colours`, from 0 to 1."""

    colours: str
    position: Callable[[Floats], Floats]
    key: tuple[float, ...]
    label: Callable[[float], str]

    def fills(self, values: Floats) -> tuple[list[str], list[str]]:
        """Each value's colour, and that of a label on it."""
        stops = np.frombuffer(bytes.fromhex(self.colours), np.uint8).reshape(-1, 3)
        place = self.position(np.nan_to_num(values)) * (len(stops) - 1)
        rgb = np.array([np.interp(place, range(len(stops)), part) for part in stops.T], int).T
        inks = np.where(rgb @ [0.3, 0.59, 0.11] < 125, "#fff", "#000")
        return [f"#{code:06x}" for code in (rgb @ [65536, 256, 1]).tolist()], inks.tolist()


def _decimal(places: int) -> Callable[[float], str]:
    return lambda value: f"{round(value, places) + 0.0:.{places}f}".replace("-", "−")


SENSITIVITY = Shading(
    GREYS, lambda dB: dB / 36, (0, 8, 16, 24, 32), lambda dB: "<0" if dB < 0 else f"{dB:.0f}"
)
DEVIATION = Shading(GREYS, lambda dB: 0.97 + dB / 30, (-28, -20, -12, -4, 0), _decimal(0))
SLOPE = Shading(RED_TO_BLUE, lambda slope: 0.5 + slope / 4, (-2, -1, -0.5, 0, 1), _decimal(1))
COHORT_SLOPE = Shading(
    RED_TO_BLUE, lambda slope: 0.5 + slope / 2, (-1, -0.5, -0.25, 0, 0.5), _decimal(2)
)
PROBABILITY = Shading(
    REDS,
    lambda p: np.interp(p, [0.8, 0.95, 0.99, 1], [0, 0.4, 0.75, 0.9]),
    (0.8, 0.9, 0.95, 0.98, 0.999),
    lambda p: ">99" if p > 0.99 else f"{100 * p:.0f}",
)
SHARE = Shading(REDS, lambda share: 2 * share, (0, 0.1, 0.2, 0.3, 0.5), lambda s: f"{100 * s:.0f}")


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
    x, y = tuple(locations["x"] * (-1 if left_eye else 1)), tuple(-locations["y"])
    parts, top = [], 0.0
    for maps, columns, labelled in rows:
        size = WIDTH / columns
        parts += [
            f'<g transform="translate({i * size:.1f} {top:.1f})">'
            f"{_map(one, _layout(x, y, size, left_eye), labelled)}</g>"
            for i, one in enumerate(maps)
        ]
        top += size + CAPTION + KEY * labelled
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top:.0f}" '
        f'font-family="Helvetica, Arial, sans-serif" text-anchor="middle">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>'
    ).encode()
    page.image(name, caption, svg)


class _Cell(NamedTuple):
    x: float
    y: float
    side: float
    box: str

    @classmethod
    def at(cls, x: float, y: float, side: float) -> "_Cell":
        corner = f'x="{x - side / 2:.1f}" y="{y - side / 2:.1f}"'
        return cls(x, y, side, f'{corner} width="{side:.1f}" height="{side:.1f}"')

    def drawn(self, look: str, label: str, ink: str) -> str:
        if not label:
            return f"<rect {self.box} {look}/>"
        font = self.side * min(0.44, 1.55 / len(label))
        place = f'x="{self.x:.1f}" y="{self.y + 0.35 * font:.1f}" font-size="{font:.1f}"'
        return f'<rect {self.box} {look}/><text {place} fill="{ink}">{escape(label)}</text>'


class _Layout(NamedTuple):
    """`marks` are the axes and the blind spot."""

    size: float
    cells: list[_Cell]
    marks: str


@functools.lru_cache(16)
def _layout(
    across: tuple[float, ...], down: tuple[float, ...], size: float, left_eye: bool
) -> _Layout:
    x, y = np.array([across, down])
    apart = np.maximum(np.abs(x[:, None] - x), np.abs(y[:, None] - y))
    step = np.where(apart > 0, apart, np.inf).min(axis=1)
    width = size - 2 * MARGIN
    scale = width / (max(np.ptp(x), np.ptp(y)) + step.max())
    left = size / 2 - scale * (x.min() + x.max()) / 2
    top = CAPTION + size / 2 - scale * (y.min() + y.max()) / 2
    axes = f"M{MARGIN} {top:.1f}h{width:.1f}M{left:.1f} {CAPTION + MARGIN}v{width:.1f}"
    marks = f'<path d="{axes}" stroke="#555" stroke-width=".7"/>'
    spot = -15 if left_eye else 15
    if x.min() < spot < x.max() and np.hypot(x - spot, y).min() > 4:
        centre = f'cx="{left + scale * spot:.1f}" cy="{top + scale * 1.5:.1f}"'
        marks += f'<ellipse {centre} rx="{2.3 * scale:.1f}" ry="{3.3 * scale:.1f}" fill="#444"/>'
    places = np.column_stack([left + scale * x, top + scale * y, scale * step]).tolist()
    return _Layout(size, [_Cell.at(*place) for place in places], marks)


def _map(one: Map, layout: _Layout, labelled: bool) -> str:
    size, shading = layout.size, one.shading
    parts = [f'<text x="{size / 2:.1f}" y="13" font-size="12">{escape(one.title)}</text>']
    blind = np.broadcast_to(one.blind, len(one.values)).tolist()
    columns = layout.cells, one.values.tolist(), blind, *shading.fills(one.values)
    for cell, value, dark, fill, ink in zip(*columns, strict=True):
        if dark or math.isnan(value):
            look = 'fill="#000"' if dark else 'fill="none" stroke="#999" stroke-dasharray="2"'
            parts.append(cell.drawn(look, "", ink))
        else:
            parts.append(
                cell.drawn(f'fill="{fill}"', shading.label(value) if labelled else "", ink)
            )
    if labelled:
        key = zip(shading.key, *shading.fills(np.array(shading.key)), strict=True)
        for i, (value, fill, ink) in enumerate(key):
            cell = _Cell.at(size / 2 + 25 * (i - 2), size + CAPTION + 7, 25)
            parts.append(cell.drawn(f'fill="{fill}"', shading.label(value), ink))
    return "".join(parts) + layout.marks
