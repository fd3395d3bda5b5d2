"""A column of dates or numbers to years."""

import re

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError, listing
from stanprog.visits.dates import read_days, typed_days
from stanprog.visits.options import PER_YEAR
from stanprog.visits.sheet import Sheet

# Excel's day numbers from 1954 to 2119.
EXCEL_DAYS = (20_000, 80_000)


def read_times(sheet: Sheet, name: str) -> tuple[Floats, bool]:
    """Years on the column's own axis (NaN where empty), and whether they were dates."""
    column, unit = sheet.column(name), sheet.options.time_unit
    if pd.api.types.is_timedelta64_dtype(column):
        return (column / pd.Timedelta(days=1)).to_numpy(float) / PER_YEAR["days"], False
    if pd.api.types.is_datetime64_any_dtype(column):
        return typed_days(sheet, name) / PER_YEAR["days"], True
    numbers, not_numbers = sheet.try_numbers(name)
    known = numbers[np.isfinite(numbers)]
    if not_numbers.any() and not_numbers.sum() <= len(known):
        sheet.numbers(name)
    if not_numbers.any() or (len(known) and _numbers_are_dates(sheet, known)):
        return read_days(sheet, name) / PER_YEAR["days"], True
    if unit is None and len(known) and EXCEL_DAYS[0] < known.min() <= known.max() < EXCEL_DAYS[1]:
        return np.floor(numbers) / PER_YEAR["days"], True
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", f"{column.name} {name}").lower()
    hinted = re.search(r"(?:^|[^a-z])(day|week|month)s?(?:$|[^a-z])", spaced)
    if unit is None and hinted and len(known):
        raise InputError(
            f"'{name}' sounds like {hinted[1]}s, but numeric times are read as years. Add "
            f"--time-unit {hinted[1]}s, or --time-unit years if they are years."
        )
    if unit is None and name == sheet.options.time and _unit_is_unclear(spaced, known):
        found = listing((f"{number:g}" for number in np.unique(known)), 4)
        raise InputError(
            f"'{name}' holds only whole numbers ({found}), which may be months or visit numbers. "
            "Say what they are with --time-unit, or name a column of dates with --time."
        )
    return numbers / PER_YEAR[unit or "years"], False


def _unit_is_unclear(name: str, known: Floats) -> bool:
    """Whole numbers pass for years only by their column's name, or as calendar years."""
    if (
        re.search(r"year|(?<![a-z])(yrs?|age)(?![a-z])", name)
        or not known.any()
        or (known % 1).any()
    ):
        return False
    return not 1900 <= known.min() <= known.max() <= 2200


def _numbers_are_dates(sheet: Sheet, known: Floats) -> bool:
    """YYYYMMDD, with or without HHMMSS, reads as a number."""
    low, high = known.min(), known.max()
    if low >= 19000101 and high <= 21991231 and not (known % 1).any():
        return True
    if low // 1_000_000 >= 19000101 and high // 1_000_000 <= 21991231:
        return True
    # 010313 may be a date. A fraction or a 0 is not, though a model may bring a format with it.
    return bool(sheet.options.date_format and not sheet.options.time_unit and low >= 100)
