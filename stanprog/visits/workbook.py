"""A sheet of an Excel or OpenDocument workbook to a grid of cells."""

import functools
import itertools
import re
import zipfile
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from stanprog.core.errors import InputError
from stanprog.visits.header import HEADER_SEARCH, choose_table, column_titles, find_header, normal
from stanprog.visits.limits import MAX_OBJECT_CELLS

_DIMENSION = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
# A cell that is only formatted closes its own tag.
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>(?!</)')


def read_workbook(
    path: Path, key: str, sheet: str | None, time: str, baseline: bool
) -> pd.DataFrame:
    """A cell that is merged down over several rows serves for each of them."""
    merges = path.suffix.lower() != ".ods"
    with CalamineWorkbook.from_path(path) as book:

        @functools.lru_cache(1)  # Each sheet may be at the limit, so they are not all kept.
        def load(title: str) -> CalamineSheet:
            if path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(path):
                _check_unloaded(path, title)
            loaded = book.get_sheet_by_name(title, load_merged_cells=merges)
            _check_extent(title, *(last + 1 for last in loaded.end or (0, 0)))
            return loaded

        titles = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        wanted = [title for title in titles if sheet is None or normal(title) == normal(sheet)]
        tops = {title: _top(load(title)) if title in wanted else [] for title in titles}
        chosen = load(choose_table(path, tops, key, sheet, time, baseline))
    rows = chosen.to_python(skip_empty_area=False)
    header = find_header(rows[:HEADER_SEARCH], key)
    for (top, left), (bottom, _) in chosen.merged_cell_ranges if merges else ():
        if top > header and left < len(rows[header]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    titles, depth = column_titles(
        rows[header : header + 2], key, rows[header - 1] if header else ()
    )
    numbers = range(header + depth + 1, len(rows) + 1)
    return pd.DataFrame(rows[header + depth :], numbers, titles, dtype=object)


def _top(sheet: CalamineSheet) -> list[object]:
    return list(itertools.chain(*sheet.to_python(nrows=HEADER_SEARCH)))


def _check_extent(title: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_OBJECT_CELLS:
        raise InputError(
            f"The sheet '{title}' reaches to row {rows:,} and column {columns:,}, which makes over "
            f"{MAX_OBJECT_CELLS:,} cells, the limit. Delete any stray cell far from the table "
            "(Ctrl+End finds it), or save the table as CSV."
        )


def _check_unloaded(path: Path, title: str) -> None:
    """The library allots memory for the whole rectangle out to the farthest cell."""
    with zipfile.ZipFile(path) as archive, archive.open(_part(archive, title)) as xml:
        stated = _DIMENSION.search(xml.read(4096))
        if not stated or _column_number(stated[1]) * int(stated[2]) > MAX_OBJECT_CELLS:
            xml.seek(0)
            _check_cells(title, xml)


def _check_cells(title: str, xml: IO[bytes]) -> None:
    rows, columns, rest = 0, 0, b""
    while block := xml.read(2**22):
        if found := _FILLED_CELL.findall(rest + block):
            rows = max(rows, int(found[-1][1]))
            columns = max(columns, *map(_column_number, {letters for letters, _ in found}))
            _check_extent(title, rows, columns)
        rest = block[-200:]


def _part(archive: zipfile.ZipFile, title: str) -> str:
    """Where the archive keeps a sheet."""
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{name}"))
        for name in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    entry = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == title)
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    target = next(part.attrib["Target"] for part in links if part.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
