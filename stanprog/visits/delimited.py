"""CSV and its kin to a grid of cells."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from stanprog.core.errors import InputError, listing
from stanprog.visits.header import HEADER_SEARCH, below, find_header, names
from stanprog.visits.limits import MAX_CELLS, MAX_COLUMNS, MAX_OBJECT_CELLS, check_shape

SEPARATORS = ",;\t|"
# A quoted name may run over several lines.
HEADER_LINES = 20
# Cells are Python objects only this many at a time, and compact strings afterwards.
BLOCK_CELLS = 5_000_000
# With more columns they stay objects, since pandas handles compact strings a column at a time.
WIDE = 500
LONGEST_LINE = 200 * MAX_COLUMNS


def read_delimited(path: Path, key: str, encoding: str | None) -> pd.DataFrame:
    data = _utf8(path, encoding)
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8")
    lines = [text.readline(LONGEST_LINE) for _ in range(HEADER_SEARCH)]
    check_shape(0, max(line.count(mark) for line in lines for mark in SEPARATORS))
    number, separator = _find_header(path, lines, key)
    width = len(_cells(lines[number:], separator))
    # Spare columns take trailing separators, and show up a row with too many cells.
    widest = max(width, *(len(_cells([line], separator)) for line in lines[number:]))
    count = max(data.count(b"\n"), data.count(b"\r"))
    wide = widest > WIDE
    check_shape(count - number - 1, widest, MAX_OBJECT_CELLS if wide else MAX_CELLS)
    text.seek(0)
    for _ in range(number):
        text.readline()
    blocks = pd.read_csv(
        text,
        sep=separator,
        names=range(widest + 1),
        dtype=str if count * widest > BLOCK_CELLS and not wide else object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        chunksize=BLOCK_CELLS // (widest + 1),
    )
    cells = pd.concat(blocks)
    cells.index += number + 1
    if count - number > len(cells):
        _require_closed_quotes(path, cells, separator, width)
    above = _cells(lines[number - 1 : number], separator) if number else []
    return below(_within_header(path, cells, width, separator), key, above)


def _utf8(path: Path, encoding: str | None) -> bytes:
    # Latin-1 gives every byte a letter, so two names never merge as unreadable.
    usual = ["utf-8", "windows-1252", "latin-1"]
    decoded = UnicodeDammit(path.read_bytes(), [encoding] if encoding else [], user_encodings=usual)
    return (decoded.unicode_markup or "").encode()


def _cells(lines: list[str], separator: str) -> list[str]:
    """Of the row that starts on the first line."""
    rows = csv.reader(lines[:HEADER_LINES], delimiter=separator, skipinitialspace=True)
    try:
        return next(rows, [])
    except csv.Error:  # Under the wrong separator, a long line is one overlong cell.
        return []


def _find_header(path: Path, lines: list[str], key: str) -> tuple[int, str]:
    """Its line, and the separator. Spaces separate only in a file that has no other."""
    top = "".join(lines)
    one_column = names((line.strip('"\n') for line in lines), key)
    marks = SEPARATORS if one_column or any(mark in top for mark in SEPARATORS) else " "
    places = [(number, mark) for number in range(len(lines)) for mark in marks]
    if "\0" in top and key.casefold() not in top.casefold():
        raise InputError(
            f"'{path}' is not a text table. Unpack it, or give it the ending of its format (.xlsx, "
            ".parquet, .sav, .dta, .sas7bdat). If it is text, add --encoding, such as utf-16-le."
        )
    return places[find_header([_cells(lines[number:], mark) for number, mark in places], key)]


def _within_header(path: Path, cells: pd.DataFrame, width: int, separator: str) -> pd.DataFrame:
    spare = [cells[column].astype(str).str.strip() != "" for column in cells.columns[width:]]
    long = cells.index[np.any(spare, axis=0)]
    if len(long) and not np.any(spare[1:]) and _has_row_names(cells.iloc[1:], len(long)):
        cells.iloc[0] = cells.iloc[0].shift(1, fill_value="")
        return cells.iloc[:, 1 : width + 1]
    if len(long):
        raise InputError(
            f"Row {listing(long)} of '{path}' has more cells than the header. Put quotes "
            f"around values that contain {separator!r}."
        )
    return cells.iloc[:, :width]


def _has_row_names(body: pd.DataFrame, long_rows: int) -> bool:
    """R's write.table numbers every row, and gives that column no name."""
    return 1 < long_rows == len(body) and body[0].is_unique and body[0].str.isdigit().all()


def _require_closed_quotes(path: Path, cells: pd.DataFrame, separator: str, width: int) -> None:
    """A stray quote makes one cell of all the rows up to the next quote."""
    whole_row = rf"\n(?:[^\n{separator}]*[{separator}]){{{max(width - 1, 1)}}}"
    for _, column in cells.items():
        if len(rows := cells.index[column.astype(str).str.contains(whole_row)]):
            raise InputError(
                f"Row {rows[0]} of '{path}' opens a quote that takes in the rows below it. "
                "Close or remove that quote."
            )
