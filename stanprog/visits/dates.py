"""A column of dates, in whichever one format it has, to day numbers."""

import re

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats
from stanprog.core.errors import InputError
from stanprog.visits.sheet import Sheet

EXCEL_EPOCH = np.datetime64("1899-12-30")
YEARS = (1850, 2200)
_ISO = r"\d{4}-\d\d-\d\d"
_ZONE = r"(?:Z|[A-Z]{3,4}|[-+]\d\d(?::?\d\d)?)"
_CLOCK = rf"(?i)[T ,:]+\d{{1,2}}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?{_ZONE}?$"
# Each leaves only what says the day, in the form that `_SPELLINGS` expects.
_SIMPLER = {
    _CLOCK: "",
    r"^(\d{8})(?:\.0+|[T ]?\d{6})$": r"\1",
    r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[,. ]+": "",
    r"(?i)\b(sep)t\b": r"\1",
    r"[-/., 年月日]+": "-",
    r"-$": "",
}
_ORDERS = ("%d-%m-{}", "%m-%d-{}", "%d-%b-{}", "%d-%B-{}", "%b-%d-{}", "%B-%d-{}", "%d%b{}")
_SPELLINGS = [
    "%Y-%m-%d",
    "%Y%m%d",
    *(order.format(year) for order in _ORDERS for year in ("%Y", "%y")),
    "%Y-%b-%d",
    *("%Y-%m", "%m-%Y", "%b-%Y", "%B-%Y"),  # A month alone is its first day.
]
_PLAIN_WORDS = {"YYYY": "%Y", "YY": "%y", "MMM": "%b", "MM": "%m", "DD": "%d"}


def read_days(sheet: Sheet, name: str) -> Floats:
    """One spelling must fit the whole column, and every spelling that fits must agree."""
    codes, words = sheet.words(name)
    dates, spellings = _candidates(words, sheet.options.date_format)
    # With clock times the words may be millions, but the days are few.
    day_of_word, days = pd.factorize(dates)
    first = np.unique(day_of_word, return_index=True)[1]
    codes, dates = np.append(day_of_word, -1)[codes], pd.Series(days)
    words = words[first].reset_index(drop=True)
    readings = {s: _read(dates, s) for s in spellings if _read(dates[:20], s).notna().any()}
    whole = {spelling: days for spelling, days in readings.items() if days.notna().all()}
    if not whole:
        best = max(readings.values(), key=pd.Series.count, default=pd.Series(np.nan, words.index))
        odd = np.flatnonzero(best.isna())
        raise InputError(
            f"'{name}' must hold numbers, or dates in one format, but has '{words[odd[0]][:30]}' "
            f"({sheet.rows(np.isin(codes, odd))}). Correct it, or give --date-format."
        )
    if len(spellings) > 1:
        _require_one_reading(name, words, dates, whole)
    return np.append(next(iter(whole.values())).to_numpy(float), np.nan)[codes]


def typed_days(sheet: Sheet, name: str) -> Floats:
    """`read_days` for a column that is stored as dates."""
    dates = _dates(sheet.column(name))
    declared = [code for code in sheet.missing_codes(name) if re.fullmatch(_ISO, code)]
    dates[np.isin(dates.astype(str), declared) if declared else []] = np.datetime64("NaT")
    if (odd := _out_of_range(dates)).any():
        raise InputError(
            f"'{name}' has the date {dates[odd][0]} ({sheet.rows(odd)}). Correct it or, if it "
            f"stands for none, add --missing {dates[odd][0]}."
        )
    return _day_numbers(dates)


def _candidates(words: pd.Series, declared: str | None) -> tuple[pd.Series, list[str]]:
    """The dates, and the spellings to try on them. ISO dates need no declaration."""
    if declared and "%" not in declared:
        declared = re.sub("|".join(_PLAIN_WORDS), lambda m: _PLAIN_WORDS[m[0]], declared.upper())
    if declared and re.search("%[HIaA]", declared) and _read(words, declared).notna().any():
        return words, [declared]
    dates = words if words.str.fullmatch(_ISO).all() else _simplified(words)
    if dates.str.fullmatch(_ISO).all() and "%Y-%d" not in (declared or ""):
        return dates, _SPELLINGS[:1]
    if not declared:
        return dates, _SPELLINGS
    if re.fullmatch("(%[dmyY]){3}", declared):  # A spreadsheet drops the zero of 01032013.
        dates = dates.str.zfill(8 if "%Y" in declared else 6)
    _read(words[:1], declared)
    return dates, [_simplified(pd.Series([re.sub(r"[T ,:]*%[HI].*", "", declared)], dtype=str))[0]]


def _simplified(words: pd.Series) -> pd.Series:
    for pattern, simpler in _SIMPLER.items():
        words = words.str.replace(pattern, simpler, regex=True)
    return words


def _require_one_reading(
    name: str, words: pd.Series, dates: pd.Series, whole: dict[str, pd.Series]
) -> None:
    (spelling, first), *others = whole.items()
    mark, year = re.sub(r"\d", "", words[0])[:1], spelling[-2:]
    day_first, month_first = mark.join(["%d", "%m", year]), mark.join(["%m", "%d", year])
    for _, other in others:
        if not first.equals(other):
            raise InputError(
                f"Day and month cannot be told apart in '{name}' (such as "
                f"{words[first != other].iloc[0]}). Add --date-format {day_first} for day first, "
                f"or {month_first} for month first."
            )
    # 13-03-21 always reads both ways. Days taken for years spread a cohort over three decades.
    if spelling == "%d-%m-%y":
        other = _read(dates, "%y-%m-%d")
        if other.notna().all() and np.ptp(other) < np.ptp(first):
            raise InputError(
                f"Day and year cannot be told apart in '{name}' (such as {words[0]}). Add "
                f"--date-format {day_first} for day first, or {mark.join(['%y', '%m', '%d'])} for "
                "year first."
            )


def _read(dates: pd.Series, spelling: str) -> pd.Series:
    try:
        parsed = pd.to_datetime(dates, format=spelling, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(
            f"--date-format '{spelling}' is not valid ({error}). Try %d/%m/%Y."
        ) from None
    days = _dates(parsed)
    return pd.Series(np.where(_out_of_range(days), np.nan, _day_numbers(days)))


def _dates(moments: pd.Series) -> np.ndarray:
    return moments.dt.tz_localize(None).to_numpy("datetime64[s]").astype("datetime64[D]")


def _out_of_range(dates: np.ndarray) -> Flags:
    return (dates < np.datetime64(str(YEARS[0]))) | (dates >= np.datetime64(str(YEARS[1] + 1)))


def _day_numbers(dates: np.ndarray) -> Floats:
    return (dates - EXCEL_EPOCH) / np.timedelta64(1, "D")
