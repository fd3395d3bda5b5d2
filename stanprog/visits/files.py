"""Any supported file, or a DataFrame, to a grid of cells under its header.

The grid's index is each row's number as a spreadsheet shows it. A DataFrame and
the binary formats count their header as row 1, like the same table saved as CSV.
"""

import csv
import io
import os
import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stanprog.errors import InputError, listing, suggestion

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str]

MAX_BYTES = 1_000_000_000
MAX_ROWS = 5_000_000
HEADER_SEARCH = 100
EXCEL = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
STATISTICAL = {
    ".sav": "sav",
    ".zsav": "sav",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}


def normal(name: object) -> str:
    """A name without its letter case and stray spaces."""
    return re.sub(r"[\s_]+", "_", str(name).strip().strip("\ufeff")).casefold()


def no_such_column(name: str, columns: Iterable[object], remedy: str) -> InputError:
    known = [str(column).strip() for column in columns if str(column).strip()]
    return InputError(
        f"There is no column '{name}'.{suggestion(name, known)} "
        f"The columns are {listing((c[:40] for c in known), 20)}. {remedy}"
    )


def read_grid(
    source: Source, key: str, sheet: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """The header is the first row that names the column `key`."""
    if isinstance(source, pd.DataFrame):
        named_index = any(name and name not in source.columns for name in source.index.names)
        grid = _numbered(source.reset_index() if named_index else source)
    elif isinstance(source, str | os.PathLike):
        grid = _read_file(Path(source).expanduser(), key, sheet, encoding)
    else:
        raise InputError(f"The data must be a DataFrame or a path, not {type(source).__name__}.")
    if len(grid) > MAX_ROWS:
        raise InputError(f"The data have over {MAX_ROWS:,} rows, the limit. Split the cohort.")
    return grid


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(np.arange(len(table)) + 2)


def _read_file(path: Path, key: str, sheet: str | None, encoding: str | None) -> pd.DataFrame:
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no file '{path}'. Check the path.")
    suffix = path.suffix.lower()
    try:
        _check_size(path)
        if suffix in EXCEL:
            return _read_workbook(path, key, sheet)
        if suffix in (".parquet", ".pq"):
            return read_grid(pd.read_parquet(path), key)
        if suffix in STATISTICAL:
            return _numbered(_read_statistical(path, STATISTICAL[suffix]))
        return _read_text(path, key, encoding)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each reader has its own errors for a damaged file.
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise InputError(
            f"'{path}' cannot be read ({cause}). Mend it or export it again."
        ) from error


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if path.suffix.lower() in EXCEL and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES:
        raise InputError(f"'{path}' holds over 1 GB, the limit. Export only the columns you need.")


def _read_statistical(path: Path, kind: str) -> pd.DataFrame:
    import pyreadstat

    labels = {"apply_value_formats": True} if kind in ("sav", "dta") else {}
    return getattr(pyreadstat, f"read_{kind}")(path, row_limit=MAX_ROWS + 1, **labels)[0]


def _read_text(path: Path, key: str, encoding: str | None) -> pd.DataFrame:
    from bs4.dammit import UnicodeDammit

    declared = [encoding] if encoding else []
    decoded = UnicodeDammit(path.read_bytes(), declared, user_encodings=["utf-8", "windows-1252"])
    text = io.StringIO(decoded.unicode_markup, newline=None)
    lines = [text.readline()[:100_000] for _ in range(HEADER_SEARCH)]
    rows = [
        (
            number,
            separator,
            next(csv.reader([line], delimiter=separator, skipinitialspace=True), []),
        )
        for number, line in enumerate(lines)
        for separator in ",;\t|"
    ]
    number, separator, header = rows[_header([cells for *_, cells in rows], key)]
    text.seek(0)
    for _ in range(number):
        text.readline()
    # One spare column takes a trailing separator, and shows up a row with too many cells.
    width = len(header)
    cells = pd.read_csv(
        io.StringIO("\n" * number + text.read()),
        sep=separator,
        names=range(width + 1),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        nrows=MAX_ROWS + HEADER_SEARCH + 2,
    )
    long = np.flatnonzero(cells.pop(width).astype(str).str.strip() != "") + 1
    if len(long):
        raise InputError(
            f"Row {listing(long)} of '{path}' has more cells than the header. Put quotes around "
            f"values that contain {separator!r}."
        )
    return _below(cells, number)


def _read_workbook(path: Path, key: str, sheet: str | None) -> pd.DataFrame:
    with pd.ExcelFile(path, engine="calamine") as book:

        def cells(name: Any, rows: int | None = None) -> pd.DataFrame:
            settings = {"header": None, "dtype": object, "keep_default_na": False, "nrows": rows}
            return pd.read_excel(book, name, **settings)

        names = [n for n in book.sheet_names if sheet is None or normal(n) == normal(sheet)]
        if len(names) > 1:
            tops = {name: cells(name, HEADER_SEARCH).to_numpy().ravel() for name in names}
            names = [n for n in names if normal(key) in map(normal, tops[n])] or names[:1]
        if len(names) != 1:
            choices = listing(names or book.sheet_names, 20)
            raise InputError(f"Choose a sheet of '{path}' with --sheet: {choices}.")
        grid = cells(names[0])
    return _below(grid, _header(grid[:HEADER_SEARCH].to_numpy().tolist(), key))


def _header(rows: Sequence[Sequence[Any]], key: str) -> int:
    """Of the rows that name `key`, the first with the most cells: a title may name it too."""
    filled = [[cell for cell in row if str(cell).strip()] for row in rows]
    named = [i for i, row in enumerate(filled) if normal(key) in map(normal, row)]
    if named:
        return max(named, key=lambda i: len(filled[i]))
    if not any(filled):
        raise InputError("The file is empty. Export it again.")
    widest = max(filled, key=len)
    raise no_such_column(key, widest, "Name the patients' column with --patient.")


def _below(cells: pd.DataFrame, header: int) -> pd.DataFrame:
    body = cells.iloc[header + 1 :].set_axis(cells.iloc[header].fillna("").astype(str), axis=1)
    return body.set_axis(np.arange(header + 2, len(cells) + 1))
