"""What a cell means: nothing, a number as clinics write it, or an eye."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats
from stanprog.core.errors import InputError

PADDING = " \t\r\n\0\xa0\u200b\u3000\ufeff"
BLANKS = {"", "na", "n/a", "n.a.", "nan", "null", "\\n", "<na>", "nat", ".", "-", "--", "–", "—"}
BLANKS |= {"#n/a", "#null!", "#div/0!", "#value!", "#num!", "#ref!"}  # A formula without a result.
# "None" is an ordinary category, but no number.
NO_NUMBER = {"none", "missing"}
# A field point that was not seen at the brightest stimulus, printed as "<0".
UNSEEN_DB = -1.0
EYES = {
    **dict.fromkeys(["od", "r", "re", "rt", "right", "righteye"], "OD"),
    **dict.fromkeys(["os", "l", "le", "lt", "left", "lefteye"], "OS"),
}
BOTH_EYES = {"ou", "both", "botheyes", "be", "bilateral"}
DECIMAL_COMMA = r"[-+−]?[\d.]*,(?:\d{1,2}|\d{4,})\s*%?|[-+−]?0,\d+"

FRACTION = r"(\d+)\s*/\s*(\d+(?:\.\d)?)"

_INVISIBLE = "[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"
_SPACES = "[ \t\r\n\xa0\u2000-\u200a\u202f\u205f\u3000]+"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MAYBE_THOUSANDS = r"[-+]?[1-9]\d{0,2}%s\d{3}"
_UNIT = r"(?i)\d\s*(dB|[µμu]m|mm|mm[²2³3]|mmHg|letters)$"
# Dashes typed for a minus, and the full-width digits and signs of East Asian keyboards.
_ASCII = str.maketrans("−–－＋．０１２３４５６７８９", "---+.0123456789")


def as_text(value: Any) -> str:
    """A typed cell as a person would have typed it: 7.0 is '7'."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, Decimal):  # A database pads it with zeros.
        return re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", f"{value:f}")
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip(
        PADDING
    )


def tidied(words: pd.Series) -> pd.Series:
    """Words that print alike are spelled alike. Some exports write ="007" to keep its zeros."""
    if not words.str.contains(r"^=|[^ -~]|  ").any():
        return words
    words = words.str.normalize("NFC").str.replace(_INVISIBLE, "", regex=True)
    words = words.str.replace(_SPACES, " ", regex=True).str.strip()
    return words.str.replace(r'^="(.*)"$', r"\1", regex=True)


def tidy(word: str) -> str:
    """What the user typed in an option, as it would be read from a cell."""
    return str(tidied(pd.Series([word.strip()], dtype=str))[0])


def eye_key(label: str) -> str:
    """'O.D.' is 'od' and '1.0' is '1'. So is 'Right (OD)' 'od', since its halves agree."""
    label = re.sub(r"[.,]0+$", "", unicodedata.normalize("NFKC", label).strip())
    key = re.sub(r"[\s._]", "", label).casefold()
    sides = {EYES.get(half) for half in re.split(r"[(/-]", key.rstrip(")"))}
    return str(sides.pop()).lower() if sides in ({"OD"}, {"OS"}) and key not in EYES else key


def eye_meanings(declared: str | None) -> dict[str, str]:
    """The usual labels, and those declared as 'OD=1,OS=2' or '1=OD,2=OS'."""
    meanings: dict[str, str] = {}
    for pair in re.split(r"[,;]", declared) if declared else []:
        first, _, second = map(eye_key, pair.replace(":", "=").partition("="))
        side, code = (first, second) if first in EYES or first in BOTH_EYES else (second, first)
        if not code or code in meanings or not (side in EYES or side in BOTH_EYES):
            raise InputError(f"--eye-codes must look like 'OD=1,OS=2', not '{declared}'.")
        meanings[code] = EYES.get(side, "")
    return EYES | meanings


def without_unit(words: pd.Series) -> pd.Series:
    """'-1.5 dB' is '-1.5', provided that every number of the column has that unit."""
    found = next(filter(None, (re.search(_UNIT, word) for word in words[:3])), None)
    if found and (words.str.endswith(found[1]) | ~words.str.contains(r"\d")).all():
        return words.str.removesuffix(found[1]).str.strip(PADDING)
    return words


def decimal_mark(words: pd.Series, file_uses_comma: bool) -> str | None:
    """The column's decimal mark, or None when 1,234 or 1.234 could be read two ways."""
    commas, points = (words[words.str.contains(mark, regex=False)] for mark in ",.")
    if len(commas) and len(points):
        if commas.str.contains(r"\..*,").any():
            return ","
        # 1.200 beside 980,5 is a thousand and more. Beside 1,5 it may well be 1.2.
        small = not commas.str.contains(r"\d{3},").any()
        if file_uses_comma and small and points.str.fullmatch(_MAYBE_THOUSANDS % r"\.").all():
            return None
        return "," if file_uses_comma else "."
    if len(commas):
        unclear = commas.str.fullmatch(_MAYBE_THOUSANDS % ",").all() and not file_uses_comma
        return None if unclear else ","
    unclear = len(points) and points.str.fullmatch(_MAYBE_THOUSANDS % r"\.").all()
    return None if unclear and file_uses_comma else "."


def parse_numbers(
    words: pd.Series, decimal: str, spellings: Callable[[str], float | None] | None = None
) -> tuple[Floats, Flags]:
    """The numbers, and which words are none. '5%' is 0.05.

    `spellings` reads the words that have a meaning in this column alone.
    """
    group = "[%s '’]" % ("." if decimal == "," else ",")
    if words.str.contains(r"[^ -~]").any():
        words = words.str.translate(_ASCII)
    grouped = words.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{decimal}]\d*)?")
    if decimal == "," and (words.str.contains(r"\d\.\d") & ~grouped).any():
        # Where 2.5 has a decimal point too, 2.125 cannot be read either way.
        words = words.mask(words.str.fullmatch(_MAYBE_THOUSANDS % r"\."), "?")
    if grouped.any():
        words = words.mask(grouped, words.str.replace(group, "", regex=True))
    if decimal == ",":
        words = words.str.replace(",", ".")
    simple = words.str.fullmatch(_NUMBER).to_numpy(bool)
    numbers = np.full(len(words), np.nan)
    numbers[simple] = words[simple].to_numpy(object).astype(float)
    bad = np.isinf(numbers)
    for position, word in zip(np.flatnonzero(~simple), words[~simple], strict=True):
        number = spellings(word) if spellings else None
        number = _percent_or_nothing(word) if number is None else number
        numbers[position], bad[position] = (np.nan, True) if number is None else (number, False)
    return numbers, bad


def _percent_or_nothing(word: str) -> float | None:
    if found := re.fullmatch(rf"({_NUMBER})\s*%", word):
        return float(found[1]) / 100
    return np.nan if word.casefold() in NO_NUMBER else None


def field_point(word: str) -> float | None:
    return UNSEEN_DB if re.fullmatch(r"<\s*0(\.0*)?", word) else None


def share(word: str) -> float | None:
    """A reliability index: '3/14' is 0.214. The perimeter marks a poor one with 'xx'."""
    word = re.sub(r"(?i)\s*xx$", "", word)
    if word.casefold() == "off":
        return np.nan
    if ratio := re.fullmatch(FRACTION, word):
        errors, trials = int(ratio[1]), float(ratio[2])
        return None if errors > trials else errors / trials if trials else np.nan
    return float(word) if re.fullmatch(_NUMBER, word) else _percent_or_nothing(word)
