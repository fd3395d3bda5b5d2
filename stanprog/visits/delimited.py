"""CSV and its kin to a grid of cells."""

import csv
import io
import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from stanprog.core.arrays import Flags
from stanprog.core.errors import InputError, listing
from stanprog.visits import cells
from stanprog.visits.column import CODED_TEXT
from stanprog.visits.header import HEADER_SEARCH, column_titles, find_header, names, normal
from stanprog.visits.limits import MAX_CELLS, MAX_COLUMNS, MAX_OBJECT_CELLS, check_shape

SEPARATORS = ",;\t|"
# A quoted name may run over several lines.
HEADER_LINES = 20
# So much is parsed at a time: by Arrow, and by pandas, which makes a Python object of each cell.
BLOCK_BYTES, BLOCK_CELLS = 2**24, 2_000_000
# Each column of each block has a fixed cost, so a wider file may have fewer cells.
WIDE = 500
LONGEST_LINE = 200 * MAX_COLUMNS


def read_delimited(path: Path, key: str, encoding: str | None) -> pd.DataFrame:
    data = _utf8(path, encoding)
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    lines = [text.readline(LONGEST_LINE) for _ in range(HEADER_SEARCH + HEADER_LINES)]
    check_shape(0, max(line.count(mark) for line in lines for mark in SEPARATORS))
    number, separator = _find_header(path, lines, key)
    above = _row(lines, number - 1, separator)[0] if number else []
    header, second = _row(lines, number, separator)
    lower, third = _row(lines, second, separator)
    titles, depth = column_titles([header, lower], key, above)
    start = second if depth == 1 else third
    widths = [len(_row([line], 0, separator)[0]) for line in lines[start:] if line]
    count = max(data.count(b"\n"), data.count(b"\r") if b"\r" in data else 0) - start
    widest = max([len(titles), *widths])
    check_shape(count, widest, MAX_OBJECT_CELLS if widest > WIDE else MAX_CELLS)

    offset = len("".join(lines[:start]).encode())
    columns = _even_rows(data, offset, separator, next(filter(None, widths), widest))
    # A spare column takes trailing separators, and shows up a row with too many cells.
    columns = columns or _uneven_rows(data, offset, separator, widest + 1)
    del data, text
    for place, chunks in enumerate(columns):  # One at a time, which frees the chunks.
        columns[place] = chunks.combine_chunks()
    pa.default_memory_pool().release_unused()
    rows = pd.RangeIndex(len(columns[0])) + number + depth + 1
    if count > len(rows) or start > number + depth:
        _require_closed_quotes(path, columns, rows, titles, separator)
    columns = _within_header(path, columns, rows, len(titles), separator)
    grid = pd.DataFrame(
        dict(enumerate(map(pd.arrays.ArrowExtensionArray, columns))), rows, copy=False
    )
    grid.columns = titles
    return grid


def _utf8(path: Path, encoding: str | None) -> bytes:
    data = path.read_bytes()
    if data.isascii() and not encoding:  # There is nothing to decode, and bs4 is slow to import.
        return data
    from bs4.dammit import UnicodeDammit

    # Latin-1 gives every byte a letter, so two names never merge as unreadable.
    usual = ["utf-8", "windows-1252", "latin-1"]
    text = UnicodeDammit(data, [encoding] if encoding else [], user_encodings=usual).unicode_markup
    del data
    return (text or "").encode()


def _row(lines: list[str], number: int, separator: str) -> tuple[list[str], int]:
    """The cells of the row that starts on a line, and the line after it."""
    own = lines[number : number + HEADER_LINES]
    rows = csv.reader(own, delimiter=separator, skipinitialspace=True)
    try:
        return next(rows, []), number + rows.line_num
    except csv.Error:  # Under the wrong separator, a long line is one overlong cell.
        return [], number + 1


def _even_rows(data: bytes, offset: int, separator: str, width: int) -> list[pa.ChunkedArray]:
    """Arrow is four times as fast as pandas, but takes only rows of one length, and no padding."""
    quoted = b'"' in data
    padded = quoted and b' "' in data and re.search(rb'[%b\r\n] +"' % separator.encode(), data)
    if separator == " " or padded or data[offset : offset + 1] == b" ":
        return []
    places = [str(place) for place in range(width)]
    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(data)[offset:],
            pyarrow.csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=places),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(places, CODED_TEXT)
            ),
        ).columns
    except pa.ArrowInvalid:
        return []


def _uneven_rows(data: bytes, offset: int, separator: str, width: int) -> list[pa.ChunkedArray]:
    body = io.BytesIO(data)
    body.seek(offset)
    blocks = pd.read_csv(
        body,
        sep=separator,
        names=range(width),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        chunksize=BLOCK_CELLS // width,
    )
    coded = [
        [pa.array(column, pa.string()).dictionary_encode() for column in block.to_numpy().T]
        for block in blocks
    ]
    return [pa.chunked_array([block[i] for block in coded], CODED_TEXT) for i in range(width)]


def _find_header(path: Path, lines: list[str], key: str) -> tuple[int, str]:
    """Its line, and the separator. Spaces separate only in a file that has no other."""
    top = "".join(lines)
    one_column = names((line.strip('"\r\n') for line in lines), key)
    marks = SEPARATORS if one_column or any(mark in top for mark in SEPARATORS) else " "
    if "\0" in top and key.casefold() not in top.casefold():
        raise InputError(
            f"'{path}' is not a text table. Unpack it, or give it the ending of its format (.xlsx, "
            ".parquet, .sav, .dta, .sas7bdat). If it is text, add --encoding, such as utf-16-le."
        )
    word = max(re.findall("[a-z0-9]+", normal(key)), key=len, default="")
    numbers = range(HEADER_SEARCH)
    last = max((n for n in numbers if word in lines[n].casefold()), default=HEADER_SEARCH)
    places = list(itertools.product(numbers[: last + 1], marks))
    return places[find_header([_row(lines, *place)[0] for place in places], key)]


def _holding(column: pa.DictionaryArray, pattern: str) -> Flags:
    return cells.containing(column.dictionary, pattern)[column.indices.to_numpy()]


def _within_header(
    path: Path, columns: list[pa.DictionaryArray], rows: pd.Index, width: int, separator: str
) -> list[pa.DictionaryArray]:
    """As many columns as the header has."""
    if len(columns) <= width:
        lacking = range(width - len(columns))
        return columns + [pa.repeat("", len(rows)).dictionary_encode() for _ in lacking]
    spare = [_holding(column, r"[^\s\xa0]") for column in columns[width:]]
    long = rows[np.any(spare, axis=0)]
    # R's write.table numbers every row, and gives that column no name.
    first = columns[0].dictionary
    one_more = 1 < len(long) == len(rows) == len(first) and not np.any(spare[1:])
    if one_more and cells.matching(first, r"\d+").all():
        return columns[1 : width + 1]
    if len(long):
        raise InputError(
            f"Row {listing(long)} of '{path}' has more cells than the header. Put quotes "
            f"around values that contain {separator!r}."
        )
    return columns[:width]


def _require_closed_quotes(
    path: Path, columns: list[pa.DictionaryArray], rows: pd.Index, titles: list[str], separator: str
) -> None:
    """A stray quote makes one cell of all the rows up to the next quote."""
    marks = min(max(len(titles) - 1, 1), 100)
    whole_row = rf"[\r\n](?:[^\r\n{separator}]*[{separator}]){{{marks}}}"
    opened = [rows.start - 1 for title in titles if re.search(whole_row, title)]
    opened += [row for column in columns for row in rows[_holding(column, whole_row)][:1]]
    if opened:
        raise InputError(
            f"Row {min(opened)} of '{path}' opens a quote that takes in the rows below it. "
            "Close or remove that quote."
        )
