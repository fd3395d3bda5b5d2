"""A column of dates or numbers to years."""

import re

import numpy as np
import pandas as pd

from stanprog.arrays import Floats
from stanprog.errors import InputError
from stanprog.visits.files import normal
from stanprog.visits.options import PER_YEAR
from stanprog.visits.sheet import Sheet

EXCEL_EPOCH = pd.Timestamp("1899-12-30")
# Excel's day numbers from 1954 to 2119.
EXCEL_DAYS = (20_000, 80_000)
_CLOCK = r"(?i)[T ,]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:Z|UTC|[-+]\d\d:?\d\d)?$"
# Tried after every separator has become a hyphen.
_SPELLINGS = [
    "%Y-%m-%d",
    "%Y%m%d",
    *(
        order.format(year)
        for order in (
            "%d-%m-{}",
            "%m-%d-{}",
            "%d-%b-{}",
            "%d-%B-{}",
            "%b-%d-{}",
            "%B-%d-{}",
            "%d%b{}",
        )
        for year in ("%Y", "%y")
    ),
    "%Y-%b-%d",
]


def read_times(sheet: Sheet, name: str) -> tuple[Floats, bool]:
    """Years on the column's own axis (NaN where empty), and whether they were dates."""
    column, unit = sheet.column(name), sheet.options.time_unit
    if pd.api.types.is_timedelta64_dtype(column):
        return (column / pd.Timedelta(days=1)).to_numpy(float) / PER_YEAR["days"], False
    numbers, not_numbers = sheet.try_numbers(name)
    known = numbers[np.isfinite(numbers)]
    if not_numbers.any() and not_numbers.sum() <= len(known):
        sheet.numbers(name)
    compact = len(known) and ((known >= 19000101) & (known <= 21991231) & (known % 1 == 0)).all()
    if not_numbers.any() or compact or (len(known) and sheet.options.date_format):
        return _days(sheet, name) / PER_YEAR["days"], True
    if unit is None and len(known) and EXCEL_DAYS[0] < known.min() <= known.max() < EXCEL_DAYS[1]:
        return np.floor(numbers) / PER_YEAR["days"], True
    hinted = re.search(r"(?:^|[^a-z])(day|week|month)s?(?:$|[^a-z])", normal(name))
    if unit is None and hinted and len(known):
        raise InputError(
            f"'{name}' sounds like {hinted[1]}s, but numeric times are read as years. Add "
            f"--time-unit {hinted[1]}s, or --time-unit years if they are years."
        )
    return numbers / PER_YEAR[unit or "years"], False


def _days(sheet: Sheet, name: str) -> Floats:
    """One spelling must fit the whole column, and every spelling that fits must agree."""
    codes, words = sheet.words(name)
    declared = sheet.options.date_format
    dates = words if declared and ":" in declared else words.str.replace(_CLOCK, "", regex=True)
    if not declared or (dates.str.fullmatch(r"\d{4}-\d\d-\d\d").all() and "%Y-%d" not in declared):
        dates, declared = dates.str.replace(r"[-/., ]+", "-", regex=True), None
    spellings = [declared] if declared else _SPELLINGS
    readings = {s: _read(dates, s) for s in spellings if _read(dates[:20], s).notna().any()}
    whole = {spelling: days for spelling, days in readings.items() if days.notna().all()}
    if not whole:
        best = max(readings.values(), key=pd.Series.count, default=pd.Series(np.nan, words.index))
        odd = np.flatnonzero(best.isna())
        raise InputError(
            f"'{name}' must hold numbers, or dates in one format, but has '{words[odd[0]][:30]}' "
            f"({sheet.rows(np.isin(codes, odd))}). Correct it, or give --date-format."
        )
    first, *others = whole.values()
    if any(not first.equals(other) for other in others):
        example = words[first != others[0]].iloc[0]
        mark, year = re.sub(r"\d", "", example)[0], next(iter(whole))[-2:]
        raise InputError(
            f"Day and month cannot be told apart in '{name}' (such as {example}). Add "
            f"--date-format {mark.join(['%d', '%m', year])} for day first, or "
            f"{mark.join(['%m', '%d', year])} for month first."
        )
    return np.append(first.to_numpy(float), np.nan)[codes]


def _read(dates: pd.Series, spelling: str) -> pd.Series:
    try:
        parsed = pd.to_datetime(dates, format=spelling, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(
            f"--date-format '{spelling}' is not valid ({error}). Try %d/%m/%Y."
        ) from None
    return (parsed.where(parsed.dt.year.between(1850, 2200)) - EXCEL_EPOCH).dt.days.astype(float)
