"""A figure of lines, points and bands, described apart from what draws it.

Importing Matplotlib and drawing a dozen panels takes as long as a fast fit, so `svg` writes a chart
directly. `pyplot` gives the same chart as a Matplotlib figure, for users who want to restyle it.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from stanprog.core.arrays import Floats

# Okabe and Ito's palette, which readers with colour-blindness can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
BLUE, ORANGE, BLACK, GREY = COLOURS[0], COLOURS[1], COLOURS[-1], "#767676"
WIDTH_INCHES = 8.4
Limits = tuple[float | None, float | None]


class Mark(NamedTuple):
    """`size` is a line's width or a point's diameter, in points. NaN breaks a line."""

    kind: Literal["line", "dashed", "points", "area"]
    x: Floats
    y: Floats
    colour: str
    label: str
    size: float
    opacity: float = 1.0


@dataclasses.dataclass
class Panel:
    """A limit of None follows the data, and ticks map a place to its text.

    Marks with a `label` enter the chart's legend. A panel that is left empty is not drawn.
    """

    title: str = ""
    xlabel: str = ""
    ylabel: str = ""
    xlim: Limits = (None, None)
    ylim: Limits = (None, None)
    xticks: Mapping[Any, str] | None = None
    yticks: Mapping[Any, str] | None = None
    axes: bool = True
    marks: list[Mark] = dataclasses.field(default_factory=list)
    rules: list[tuple[str, float]] = dataclasses.field(default_factory=list)
    texts: list[tuple[float, float, str, str]] = dataclasses.field(default_factory=list)

    def set(self, **settings: Any) -> None:
        vars(self).update(vars(dataclasses.replace(self, **settings)))

    def _add(self, kind: Any, x: Any, y: Any, *style: Any) -> None:
        self.marks.append(
            Mark(kind, *np.atleast_1d(np.array(x, float), np.array(y, float)), *style)
        )

    def line(
        self,
        x: Any,
        y: Any,
        colour: str = BLUE,
        label: str = "",
        width: float = 1.5,
        dashed: bool = False,
    ) -> None:
        self._add("dashed" if dashed else "line", x, y, colour, label, width)

    def points(self, x: Any, y: Any, colour: str = BLUE, label: str = "", size: float = 4) -> None:
        self._add("points", x, y, colour, label, size)

    def cloud(self, x: Any, y: Any, colour: str = BLUE, label: str = "") -> None:
        """Any number of points, darker where they crowd."""
        self._add("points", x, y, colour, label, *((2.2, 0.3) if len(x) > 400 else (3.5, 0.6)))

    def band(
        self, x: Any, low: Any, high: Any, colour: str = BLUE, label: str = "", opacity: float = 0.2
    ) -> None:
        x, low, high = np.broadcast_arrays(x, low, high)
        self._add("area", np.r_[x, x[::-1]], np.r_[low, high[::-1]], colour, label, 0, opacity)

    def ranges(
        self,
        at: Any,
        low: Any,
        high: Any,
        colour: str = BLUE,
        width: float = 1.2,
        horizontal: bool = False,
    ) -> None:
        """Error bars."""
        at, low, high, gap = np.broadcast_arrays(at, low, high, np.nan)
        place, value = np.c_[at, at, gap].ravel(), np.c_[low, high, gap].ravel()
        self._add("line", *((value, place) if horizontal else (place, value)), colour, "", width)

    def rule(self, axis: Literal["x", "y"], at: float) -> None:
        """A dotted reference line across the panel, at this value of `axis`."""
        self.rules.append((axis, at))

    def text(
        self, x: float, y: float, text: str, align: Literal["left", "center", "right"] = "center"
    ) -> None:
        self.texts.append((x, y, text, align))

    def limits(self, axis: str) -> tuple[float, float]:
        values = [getattr(mark, axis) for mark in self.marks]
        every = np.concatenate([*values, [at for name, at in self.rules if name == axis]])
        known = every[np.isfinite(every)]
        low, high = (known.min(), known.max()) if len(known) else (0, 0)
        margin = 0.05 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
        first, last = getattr(self, f"{axis}lim")
        return low - margin if first is None else first, high + margin if last is None else last


class Chart(NamedTuple):
    """Panels in rows of `columns`, each row `height` inches high."""

    panels: list[Panel]
    columns: int
    height: float

    @property
    def rows(self) -> int:
        return -(-len(self.panels) // self.columns)

    @property
    def legend(self) -> list[Mark]:
        labelled = {mark.label: mark for panel in self.panels for mark in panel.marks}
        return [mark for label, mark in labelled.items() if label]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def steps(edges: Any, heights: Any) -> tuple[Floats, Floats]:
    """The outline of a histogram, for `line` or `band`."""
    return np.repeat(edges, 2)[1:-1], np.repeat(heights, 2)


def round_values(low: float, high: float, most: int) -> Floats:
    """Multiples of 1, 2 or 5 times a power of ten, that divide the range into `most` at most."""
    least = (high - low) / most
    choices = 10.0 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = choices[choices >= least * (1 - 1e-9)][0]
    return step * np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1) + 0.0


def shortened(text: str, room: int) -> str:
    """Without its middle, when a long column name would run into its neighbour."""
    return text if len(text) <= room else f"{text[: room - room // 3 - 1]}…{text[-(room // 3) :]}"
