"""Any supported file, or a DataFrame, to a grid of cells under its header.

The grid's index is each row's number as a spreadsheet shows it. A DataFrame and
the binary formats count their header as row 1, like the same table saved as CSV.
"""

import contextlib
import os
import unicodedata
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stanprog.core.errors import InputError, suggestion
from stanprog.visits.column import CODED_TEXT
from stanprog.visits.limits import check_bytes, check_shape

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str]

PARQUET = {".parquet", ".pq"}
R_DATA = {".rds", ".rda", ".rdata"}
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
        return _numbered(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The data must be a DataFrame or a path, not {type(source).__name__}.")
    path = _existing(Path(source).expanduser())
    suffix, codes = path.suffix.lower(), {code.rpartition("=")[2].strip() for code in missing}
    with _reading(path):
        if path.is_dir() or suffix in PARQUET:
            from stanprog.visits.parquet import read_parquet

            root = path if path.is_dir() else path.parent
            return _numbered(read_parquet(_parts(path) if path.is_dir() else [path], root))
        if suffix in EXCEL:
            from stanprog.visits.workbook import read_workbook

            return read_workbook(path, key, sheet, time, baseline)
        if suffix in STATISTICAL:
            from stanprog.visits.statistical import read_statistical

            return _numbered(read_statistical(path, STATISTICAL[suffix], time, codes))
        if suffix in R_DATA:
            from stanprog.visits.r_data import read_r

            return _numbered(read_r(path, key, sheet, time, baseline, codes))
        from stanprog.visits.delimited import read_delimited

        return read_delimited(path, key, encoding)


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    check_shape(*table.shape)
    if any(name and name not in table.columns for name in table.index.names):
        table = table.reset_index()
    table = table.set_axis(pd.RangeIndex(2, len(table) + 2))
    if isinstance(table.columns, pd.MultiIndex):
        table.columns = [" ".join(map(str, levels)).strip() for levels in table.columns]
    for place in np.flatnonzero([_may_hold_lists(dtype) for dtype in table.dtypes]):
        column = table.iloc[:, place]
        first = column.first_valid_index()
        if first is not None and not pd.api.types.is_scalar(column[first]):
            table.isetitem(place, column.map(str, na_action="ignore"))  # Lists cannot be compared.
    return table


def _may_hold_lists(dtype: Any) -> bool:
    text = isinstance(dtype, pd.StringDtype) or getattr(dtype, "pyarrow_dtype", None) == CODED_TEXT
    return dtype.kind == "O" and not text


def _existing(path: Path) -> Path:
    """The same accent has two spellings, and a file copied from a Mac may have the other."""
    for name in (str(path), *(unicodedata.normalize(form, str(path)) for form in ("NFC", "NFD"))):
        if Path(name).exists():
            return Path(name)
    beside = [str(other) for other in path.parent.glob("*.*") if other.is_file()]
    raise InputError(f"There is no file '{path}'.{suggestion(str(path), beside)} Check the path.")


def _parts(folder: Path) -> list[Path]:
    """Spark and its kin begin the names of their own notes with _ or a point."""
    found = [part for part in sorted(folder.rglob("*")) if part.suffix.lower() in PARQUET]
    found = [p for p in found if not any(n[0] in "_." for n in p.relative_to(folder).parts)]
    if not found:
        raise InputError(f"'{folder}' is a folder without Parquet parts. Name a file in it.")
    return found


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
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
    check_bytes(size)
