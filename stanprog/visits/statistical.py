"""SPSS, Stata and SAS files to a table, with their value labels and declared dates."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from stanprog.core.arrays import Floats
from stanprog.visits.cells import as_text
from stanprog.visits.header import normal
from stanprog.visits.limits import MAX_OBJECT_CELLS, MAX_ROWS, check_shape

# A date is a plain number there, and its display format says what the number counts.
# pyreadstat converts only the commonest formats.
_STATA = {"d": ("D", 1), "c": ("s", 0.001), "m": ("M", 1), "q": ("M", 3), "h": ("M", 6)}
_SPSS_DATE = r"[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR"
_SAS_MOMENT = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|NLDATM[A-Z]*|([BE]|IS|ND)8601(D[NTXZ]|LX)|EURDFDT"
)
_SAS_DATE = (
    r"DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|JULDAY|JULIAN|MONNAME|MONTH|"
    r"MONYY|QTRR?|WEEK(DATE|DATX|DAY|[UVW])|WORDDAT[EX]|YEAR|YYMON|YYQZ|YYWEEK[UVW]|NLDATE[A-Z]*|"
    r"([BE]|IS|ND)8601DA|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|MINGUO|NENGO|HDATE|HEBDATE|PDJUL[GI]"
)


def read_statistical(path: Path, kind: str, time: str, missing: set[str]) -> pd.DataFrame:
    """Times keep their numbers, whatever their labels, and so do the codes in `missing`."""
    read = getattr(pyreadstat, f"read_{kind}")
    about = read(path, metadataonly=True)[1]
    check_shape(about.number_rows or 0, about.number_columns, MAX_OBJECT_CELLS)
    # A transport file does not say how many rows it has.
    most = min(MAX_ROWS, MAX_OBJECT_CELLS // max(about.number_columns, 1))
    table, about = read(path, row_limit=most + 1, disable_datetime_conversion=True)
    check_shape(len(table), table.shape[1], MAX_OBJECT_CELLS)
    for name, stored in about.readstat_variable_types.items():
        shown = about.original_variable_types.get(name) or ""
        if stored != "string" and (times := _times(table[name], kind, shown)) is not None:
            table[name] = times
            continue
        if stored == "float" and table[name].dtype == float:
            table[name] = table[name].astype("float32")
        if name in about.variable_value_labels and normal(name) != normal(time):
            table[name] = labelled(table[name], about.variable_value_labels[name], missing)
    return table


def dates_from(counts: Floats, epoch: str, unit: str) -> np.ndarray:
    """`counts` of a NumPy unit of time since `epoch`. NaN is no date."""
    steps = np.floor(counts).astype(f"timedelta64[{unit}]")
    return (np.datetime64(epoch).astype(f"datetime64[{unit}]") + steps).astype("datetime64[s]")


def _times(column: pd.Series, kind: str, shown: str) -> np.ndarray | None:
    """The dates or durations of a column whose format declares them. A period is its first day."""
    counts = column.to_numpy(float, na_value=np.nan)
    if kind == "dta":
        found = re.match(r"%-?(?:t([dcCwmqhy])|d)", shown)
        return _stata_dates(counts, (found[1] or "d").lower()) if found else None
    name = re.sub(r"[\d.]*$", "", shown.upper())
    if kind == "sav":
        if name == "DTIME":
            return counts.astype("timedelta64[s]")
        return dates_from(counts, "1582-10-14", "s") if re.fullmatch(_SPSS_DATE, name) else None
    if re.fullmatch(_SAS_MOMENT, name):
        return dates_from(counts, "1960", "s")
    return dates_from(counts, "1960", "D") if re.fullmatch(_SAS_DATE, name) else None


def _stata_dates(counts: Floats, period: str) -> np.ndarray:
    if period == "y":
        return dates_from(counts - 1960, "1960", "Y")
    if period == "w":  # Each year has 52 weeks, of which the last is longer.
        years, weeks = np.divmod(counts, 52)
        return dates_from(years, "1960", "Y") + (7 * weeks).astype("timedelta64[D]")
    unit, step = _STATA[period]
    return dates_from(counts * step, "1960", unit)


def labelled(column: pd.Series, labels: Mapping[Any, str], codes: set[str]) -> pd.Series:
    """A column is categorical only if every value has a label.

    Otherwise it is a measurement. A label there marks a code such as 999, and shows
    in its place so that the code is never taken for a number. A labelled 0 is just 0.
    """
    values = [value for value in column.dropna().unique() if as_text(value) not in codes]
    whole = all(value in labels for value in values)
    shown = {value: labels[value] for value in values if value in labels and (whole or value != 0)}
    if not shown:
        return column
    named = column.map(lambda value: shown.get(value, value), na_action="ignore").astype(object)
    return named.astype("category") if whole else named
