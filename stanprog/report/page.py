"""A report, built block by block. Every string is escaped, so users' text stays text.

The page numbers its figures and tables in order, so captions carry no numbers of their own.
"""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.digits import number
from stanprog.core.errors import counted
from stanprog.report.chart import Chart, Panel
from stanprog.report.svg import svg
from stanprog.report.template import render

MAX_TABLE_ROWS = 200
# In ems of a table's text: the page's width on screen and on paper, a letter, and a cell's padding.
PAGE_WIDTH, LETTER, BOLD_LETTER, PADDING = 63, 0.6, 0.68, 1.2


@dataclasses.dataclass
class Page:
    title: str
    summary: Mapping[str, Any]
    blocks: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    figures: dict[str, bytes] = dataclasses.field(default_factory=dict)
    drawn: dict[str, Chart] = dataclasses.field(default_factory=dict)

    def sheet(self, title: str) -> None:
        """What follows starts a new sheet of paper."""
        self.blocks.append({"kind": "sheet", "text": title})

    def heading(self, text: str) -> None:
        self.blocks.append({"kind": "heading", "text": text})

    def text(self, text: str) -> None:
        self.blocks.append({"kind": "text", "text": text})

    def last(self, kind: str) -> str:
        """The latest "figure" or "table" by its number, such as "Figure 3", to refer back to."""
        return f"{kind.capitalize()} {sum(block['kind'] == kind for block in self.blocks)}"

    def table(self, table: pd.DataFrame, caption: str) -> None:
        """Floats show three significant figures. A long table is cut, and says so.

        One that is too wide for the page continues below, with its naming columns repeated.
        """
        if len(table) > MAX_TABLE_ROWS:
            caption += f" The first {MAX_TABLE_ROWS} of {len(table):,} rows are shown."
        cells = table[:MAX_TABLE_ROWS].to_numpy(object).T
        columns = [
            _Column(str(name), list(map(cell, values)), first=i == 0)
            for i, (name, values) in enumerate(zip(table, cells, strict=True))
        ]
        parts = [
            {"columns": part, "rows": list(zip(*(column.cells for column in part), strict=True))}
            for part in _fitted(columns)
        ]
        self.blocks.append({"kind": "table", "text": caption, "parts": parts})

    @contextlib.contextmanager
    def chart(
        self, name: str, caption: str, panels: int = 1, columns: int = 3, height: float = 3.0
    ) -> Iterator[list[Panel]]:
        """Yields the panels, in rows of `columns` that are `height` inches high."""
        chart = Chart([Panel() for _ in range(panels)], min(columns, panels), height)
        yield chart.panels
        self.drawn[name] = chart
        self.image(name, caption, svg(chart))

    def image(self, name: str, caption: str, content: bytes) -> None:
        """An SVG. With a name, it is also saved as figures/NAME.svg."""
        if name:
            self.figures[f"figures/{name}.svg"] = content
        image = base64.b64encode(content).decode()
        self.blocks.append({"kind": "figure", "text": caption, "image": image})

    def exclusions(self, excluded: pd.DataFrame) -> None:
        """What was left out, by reason."""
        if averaged := self.summary.get("rows_averaged"):
            self.text(
                f"Averaged with another of the same eye and date: {counted(averaged, 'row')}."
            )
        if excluded.empty:
            self.text("No row was left out.")
            return
        counts = excluded["reason"].value_counts().rename_axis("Reason").reset_index(name="Rows")
        self.table(counts, "Rows left out. Each is listed in excluded.csv.")

    def files(self) -> dict[str, bytes]:
        return {"report.html": render(self, self.summary), **self.figures}


class _Column:
    """Words are set left and may wrap; long ones may break. Numbers wrap only before a bracket."""

    def __init__(self, name: str, cells: list[str], first: bool) -> None:
        self.name, self.cells = name, cells
        numbers = all(re.match(r"[-+<>∞\d]|$|not reached", c) and len(c) < 45 for c in cells)
        self.style = "" if numbers and not first else "words"
        pieces = [p for text in cells for p in re.split(r"\s" if self.style else r" (?=\()", text)]
        letters = max(map(len, pieces), default=0)
        if self.style:
            letters = max(letters, min(max(map(len, cells), default=0), 16)) + 1
        heading = max(map(len, re.split(r"[ -]", name)), default=0)
        self.width = max(LETTER * letters, BOLD_LETTER * heading) + PADDING
        if any(re.search(r"\S{25}", text) for text in [name, *cells]):
            self.style, self.width = "words long", 14


def _fitted(columns: list[_Column]) -> list[list[_Column]]:
    """Parts that each fit the page, and start with the columns that tell the rows apart."""
    if sum(column.width for column in columns) <= PAGE_WIDTH:
        return [columns]
    rows = list(zip(*(column.cells for column in columns), strict=True))
    naming = next((n for n in (1, 2, 3) if len({row[:n] for row in rows}) == len(rows)), 1)
    parts = [columns[: naming + 1]]
    for column in columns[naming + 1 :]:
        if sum(each.width for each in parts[-1]) + column.width > PAGE_WIDTH:
            parts.append(columns[:naming])
        parts[-1].append(column)
    return parts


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
