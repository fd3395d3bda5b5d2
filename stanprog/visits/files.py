"""Any supported file, or a DataFrame, to a grid of cells under its header.

The grid's index is each row's number as a spreadsheet shows it. A DataFrame and
the binary formats count their header as row 1, like the same table saved as CSV.
"""

import contextlib
import os
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from stanprog.core.errors import InputError, suggestion
from stanprog.visits.header import MAX_ROWS

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str]

MAX_BYTES = 1_000_000_000
EXCEL = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
STATISTICAL = {
    ".sav": "sav",
    ".zsav": "sav",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}


def read_grid(
    source: Source,
    key: str,
    sheet: str | None = None,
    encoding: str | None = None,
    *,
    time: str = "",
    missing: Collection[str] = (),
    baseline: bool = False,
) -> pd.DataFrame:
    """The header is the first row that names the column `key`.

    The keywords help to choose a workbook's sheet, and to apply value labels.
    Each format's reader is imported only when it is needed.
    """
    if isinstance(source, pd.DataFrame):
        return _checked(_numbered(source))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The data must be a DataFrame or a path, not {type(source).__name__}.")
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    with _reading(path):
        if suffix in EXCEL:
            from stanprog.visits.workbook import read_workbook

            grid = read_workbook(path, key, sheet, time, baseline)
        elif suffix in (".parquet", ".pq"):
            grid = _numbered(pd.read_parquet(path))
        elif suffix in STATISTICAL:
            from stanprog.visits.statistical import read_statistical

            grid = _numbered(read_statistical(path, STATISTICAL[suffix], time, missing))
        else:
            from stanprog.visits.delimited import read_delimited

            grid = read_delimited(path, key, encoding)
    return _checked(grid)


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    if any(name and name not in table.columns for name in table.index.names):
        table = table.reset_index()
    return table.set_axis(np.arange(len(table)) + 2)


def _checked(grid: pd.DataFrame) -> pd.DataFrame:
    if len(grid) > MAX_ROWS:
        raise InputError(f"The data have over {MAX_ROWS:,} rows, the limit. Split the cohort.")
    return grid


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.exists() or path.is_dir():
        beside = [str(other) for other in path.parent.glob("*.*") if other.is_file()]
        raise InputError(
            f"There is no file '{path}'.{suggestion(str(path), beside)} Check the path."
        )
    try:
        _check_size(path)
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:  # Each reader has its own errors for a damaged file.
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        text = " If it is really text, rename it to .csv." * (path.suffix.lower() in EXCEL)
        raise InputError(
            f"'{path}' cannot be read ({cause}). Mend it or export it again.{text}"
        ) from error


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if path.suffix.lower() in EXCEL and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES:
        raise InputError(f"'{path}' holds over 1 GB, the limit. Export only the columns you need.")
