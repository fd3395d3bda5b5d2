"""A sheet of an Excel or OpenDocument workbook to a grid of cells."""

import itertools
from pathlib import Path

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from stanprog.core.errors import InputError, listing
from stanprog.visits.header import HEADER_SEARCH, below, find_header, names, normal


def read_workbook(
    path: Path, key: str, sheet: str | None, time: str, baseline: bool
) -> pd.DataFrame:
    """A cell that is merged down over several rows serves for each of them."""
    merges = path.suffix.lower() != ".ods"
    with CalamineWorkbook.from_path(path) as book:
        titles = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=merges)
            for title in titles
            if sheet is None or normal(title) == normal(sheet)
        }
    fitting = _fitting(sheets, key, time, baseline)
    if len(fitting) != 1:
        remedy = f"Choose a sheet of '{path}' with --sheet"
        if baseline:
            remedy = f"Save one sheet of '{path}' as a file of its own for --baseline-file"
        raise InputError(f"{remedy}: {listing(fitting or titles, 20)}.")
    chosen = sheets[fitting[0]]
    rows = chosen.to_python(skip_empty_area=False)
    header = find_header(rows[:HEADER_SEARCH], key)
    for (top, left), (bottom, _) in chosen.merged_cell_ranges if merges else ():
        if top > header and left < len(rows[header]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    rows[header] = [str(cell).removesuffix(".0") for cell in rows[header]]
    return below(pd.DataFrame(rows, dtype=object), header)


def _fitting(sheets: dict[str, CalamineSheet], key: str, time: str, baseline: bool) -> list[str]:
    """The sheets that name `key`. Visits have a time as well, and a baseline sheet seldom does."""
    tops = {
        title: list(itertools.chain(*sheet.to_python(nrows=HEADER_SEARCH)))
        for title, sheet in sheets.items()
    }
    keyed = [title for title, top in tops.items() if names(top, key)]
    likely = [title for title in keyed if time and names(tops[title], time) != baseline]
    return likely or keyed or sorted(tops, key=lambda title: not tops[title])[:1]
