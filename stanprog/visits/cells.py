"""What a cell means: nothing, a number as clinics write it, or an eye."""

import re
from typing import Any

import numpy as np
import pandas as pd

from stanprog.arrays import Flags, Floats
from stanprog.errors import InputError

PADDING = " \t\r\n\0\xa0\u200b\u3000\ufeff"
BLANKS = {"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<na>", "nat", ".", "-", "--", "–", "—"}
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

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MAYBE_THOUSANDS = r"[-+]?[1-9]\d{0,2}%s\d{3}"


def as_text(value: Any) -> str:
    """A typed cell as a person would have typed it: 7.0 is '7'."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return str(value).strip(PADDING)


def eye_key(label: str) -> str:
    return re.sub(r"[\s._]", "", label).casefold()


def eye_meanings(declared: str | None) -> dict[str, str]:
    """The usual labels, and those declared as 'OD=1,OS=2' or '1=OD,2=OS'."""
    meanings = dict(EYES)
    for pair in re.split(r"[,;]", declared) if declared else []:
        first, _, second = map(eye_key, pair.partition("="))
        side, code = (first, second) if first in EYES or first in BOTH_EYES else (second, first)
        if not code or not (side in EYES or side in BOTH_EYES):
            raise InputError(f"--eye-codes must look like 'OD=1,OS=2', not '{declared}'.")
        meanings[code] = EYES.get(side, "")
    return meanings


def decimal_mark(words: pd.Series, file_uses_comma: bool) -> str | None:
    """The column's decimal mark, or None when 1,234 or 1.234 could be read two ways."""
    commas, points = (words[words.str.contains(mark, regex=False)] for mark in ",.")
    if len(commas) and len(points):
        return "," if commas.str.contains(r"\..*,").any() or file_uses_comma else "."
    if len(commas):
        unclear = commas.str.fullmatch(_MAYBE_THOUSANDS % ",").all() and not file_uses_comma
        return None if unclear else ","
    unclear = len(points) and points.str.fullmatch(_MAYBE_THOUSANDS % r"\.").all()
    return None if unclear and file_uses_comma else "."


def parse_numbers(words: pd.Series, decimal: str) -> tuple[Floats, Flags]:
    """The numbers, and which words are none. '5%' is 0.05 and '3/14' is 0.214."""
    group = "[%s '’\xa0\u202f]" % ("." if decimal == "," else ",")
    words = words.str.replace("−", "-")
    grouped = words.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{decimal}]\d*)?")
    if grouped.any():
        words = words.mask(grouped, words.str.replace(group, "", regex=True))
    if decimal == ",":
        words = words.str.replace(",", ".")
    simple = words.str.fullmatch(_NUMBER).to_numpy(bool)
    numbers = np.full(len(words), np.nan)
    numbers[simple] = words[simple].to_numpy(object).astype(float)
    bad = np.isinf(numbers)
    for position, word in zip(np.flatnonzero(~simple), words[~simple], strict=True):
        number = _special(word)
        numbers[position], bad[position] = (np.nan, True) if number is None else (number, False)
    return numbers, bad


def _special(word: str) -> float | None:
    if word.casefold() in NO_NUMBER:
        return np.nan
    if re.fullmatch(r"<\s*0(\.0*)?", word):
        return UNSEEN_DB
    if share := re.fullmatch(rf"({_NUMBER})\s*%", word):
        return float(share[1]) / 100
    if ratio := re.fullmatch(r"(\d+)\s*/\s*(\d+)", word):
        return int(ratio[1]) / int(ratio[2]) if int(ratio[2]) else np.nan
    return None
