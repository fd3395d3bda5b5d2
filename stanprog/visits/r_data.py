"""R's .rds and .rda files to a table. They are parsed as data: no R code is run."""

import bz2
import gzip
import lzma
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata

from stanprog.core.errors import InputError
from stanprog.visits.header import choose_table
from stanprog.visits.limits import MAX_OBJECT_CELLS, check_bytes, check_shape
from stanprog.visits.statistical import dates_from, labelled

MAX_BYTES = 50_000_000
_PACKED: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def read_r(
    path: Path, key: str, name: str | None, time: str, baseline: bool, missing: set[str]
) -> pd.DataFrame:
    """One of an .rda file's data frames is chosen as a workbook's sheet is."""
    with path.open("rb") as file:
        opener = _PACKED.get(file.read(2), open)
    with opener(path, "rb") as file:  # The library would unpack it without a limit.
        contents = file.read(MAX_BYTES + 1)
    check_bytes(len(contents), MAX_BYTES)
    classes: dict[Any, Any] = {
        "Date": _date,
        "POSIXct": _moment,
        "difftime": _duration,
        "integer64": _integer64,
    }
    classes["haven_labelled"] = lambda values, attributes: _labelled(values, attributes, missing)
    with warnings.catch_warnings(action="ignore"):  # It warns of each subclass, such as a tibble.
        parsed = rdata.parser.parse_data(contents, extension=path.suffix.lower())
        found = rdata.conversion.convert(
            parsed, {**rdata.conversion.DEFAULT_CLASS_MAP, **classes}, default_encoding="utf-8"
        )
    objects = found if isinstance(found, dict) else {name or path.stem: found}
    tables = {str(n): table for n, table in objects.items() if isinstance(table, pd.DataFrame)}
    if not tables:
        raise InputError(f"'{path}' holds no data frame. Save the visits as one.")
    headers = {title: list(table.columns) for title, table in tables.items()}
    table = tables[choose_table(path, headers, key, name, time, baseline)]
    check_shape(len(table), table.shape[1], MAX_OBJECT_CELLS)
    return table.rename(columns=str)


def _numbers(values: Any) -> np.ndarray:
    """R's NA is a signalling NaN, or a mask over integers."""
    numbers = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _date(days: Any, _: Mapping[str, Any]) -> Any:
    return dates_from(np.floor(_numbers(days)), "1970", "D")


def _moment(seconds: Any, attributes: Mapping[str, Any]) -> Any:
    """The clock time in the column's own zone, so that midnight stays on its date."""
    zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    moments = pd.DatetimeIndex(dates_from(_numbers(seconds), "1970", "s"), tz="UTC")
    return moments.tz_convert(zone).tz_localize(None).to_numpy()


def _duration(lengths: Any, attributes: Mapping[str, Any]) -> Any:
    return pd.to_timedelta(_numbers(lengths) * _SECONDS[attributes["units"][0]], "s").array


def _integer64(bits: Any, _: Mapping[str, Any]) -> Any:
    """The package bit64 keeps integers in the bits of doubles, with the lowest for NA."""
    integers = np.asarray(bits, float).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)


def _labelled(values: Any, attributes: Mapping[str, Any], missing: set[str]) -> Any:
    """A column that the package haven brought from SPSS, Stata or SAS."""
    column, labels = pd.Series(values), attributes.get("labels")
    column = column.mask(column.isin(attributes.get("na_values", ())))
    if "na_range" in attributes:
        column = column.mask(column.between(*attributes["na_range"]))
    if labels is None:
        return column.array
    names = map(str, labels[labels.dims[0]].values)
    return labelled(column, dict(zip(labels.values, names, strict=True)), missing).array
