"""A report, built block by block. Every string is escaped, so users' text stays text."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stanprog.core.digits import number
from stanprog.report.template import render

# Okabe and Ito's palette, which readers with colour-blindness can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
GREY = "#767676"
MAX_TABLE_ROWS = 200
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
    "svg.fonttype": "none",
    "svg.hashsalt": "stanprog",
    "text.parse_math": False,
    "text.usetex": False,
}


@dataclasses.dataclass
class Page:
    title: str
    summary: Mapping[str, Any]
    blocks: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    figures: dict[str, bytes] = dataclasses.field(default_factory=dict)
    drawn: dict[str, Figure] = dataclasses.field(default_factory=dict)

    def sheet(self, title: str) -> None:
        """What follows starts a new sheet of paper."""
        self.blocks.append({"kind": "sheet", "text": title})

    def heading(self, text: str) -> None:
        self.blocks.append({"kind": "heading", "text": text})

    def text(self, text: str) -> None:
        self.blocks.append({"kind": "text", "text": text})

    def table(self, table: pd.DataFrame, caption: str) -> None:
        """Floats show three significant figures. A long table is cut, and says so."""
        if len(table) > MAX_TABLE_ROWS:
            caption += f" The first {MAX_TABLE_ROWS} of {len(table):,} rows are shown."
        rows = [list(map(cell, row)) for row in table[:MAX_TABLE_ROWS].to_numpy(object)]
        columns = [
            {"name": name, "style": _column_style([row[i] for row in rows], first=i == 0)}
            for i, name in enumerate(table)
        ]
        self.blocks.append({"kind": "table", "text": caption, "columns": columns, "rows": rows})

    @contextlib.contextmanager
    def figure(
        self,
        name: str,
        caption: str,
        rows: int = 1,
        columns: int = 1,
        height: float = 3.0,
        **sharing: Any,
    ) -> Iterator[list[Any]]:
        """Yields the panels as a flat list; each row is `height` inches. Saved as figures/NAME.svg.

        Margins are fixed, since measuring the labels would double the drawing time.
        """
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The reader's browser supplies the fonts.
            total = rows * height
            figure = Figure(figsize=(8.4, total))
            panel = (7.5 - 0.62 * (columns - 1)) / columns
            spacing = {"wspace": 0.62 / panel, "hspace": 0.85 / (height - 0.85)}
            edges = {"left": 0.09, "right": 0.98, "bottom": 0.52 / total, "top": 1 - 0.3 / total}
            grid = figure.subplots(
                rows, columns, squeeze=False, gridspec_kw=edges | spacing, **sharing
            )
            for axes in grid.flat:
                axes.locator_params(nbins=7 if columns == 1 else 4)
            yield list(grid.flat)
            for axes in grid.flat:
                _fit_labels(axes)
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
        self.figures[f"figures/{name}.svg"], self.drawn[name] = svg.getvalue(), figure
        image = base64.b64encode(svg.getvalue()).decode()
        self.blocks.append({"kind": "figure", "text": caption, "image": image})

    def exclusions(self, excluded: pd.DataFrame) -> None:
        """What was left out, by reason."""
        if averaged := self.summary.get("rows_averaged"):
            self.text(f"{averaged:,} rows were averaged with another of the same eye and date.")
        if excluded.empty:
            self.text("No row was left out.")
            return
        counts = excluded["reason"].value_counts().rename_axis("Reason").reset_index(name="Rows")
        self.table(counts, "Rows left out. Each is listed in excluded.csv.")

    def files(self) -> dict[str, bytes]:
        return {"report.html": render(self, self.summary), **self.figures}


def _fit_labels(axes: Any) -> None:
    """Cut the middle out of a label that a long column name would run into its neighbour's."""
    width, height = axes.get_position(original=True).size * axes.figure.get_size_inches()
    labels = ((axes.title, width), (axes.xaxis.label, width), (axes.yaxis.label, height))
    for label, inches in labels:
        text, room = label.get_text(), int((inches + 0.55) * 125 / label.get_fontsize())
        if len(text) > room:
            label.set_text(f"{text[: room - room // 3 - 1]}…{text[-(room // 3) :]}")


def _column_style(cells: list[str], first: bool) -> str:
    """Words are set left and may wrap; long ones may break. Numbers wrap only before a bracket."""
    if any(re.search(r"\S{25}", text) for text in cells):
        return "words long"
    numbers = all(re.match(r"[-+<>∞\d]|$|not reached", text) and len(text) < 45 for text in cells)
    return "" if numbers and not first else "words"


def cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        return number(float(value))
    return "" if pd.isna(value) else str(value)


def share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})" if total else "0"


def cloud(axes: Any, x: Any, y: Any, colour: str = COLOURS[0], **style: Any) -> None:
    """A scatter plot whose file stays small for any number of points."""
    many = len(x) > 400
    look = {"ms": 2 if many else 3.5, "alpha": 0.3 if many else 0.6, "mew": 0, "rasterized": many}
    axes.plot(x, y, "o", color=colour, **(look | style))
