"""What a cell means: nothing, a number as clinics write it, or an eye."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stanprog.core.arrays import Flags, Floats
from stanprog.core.errors import InputError

# An Arrow array of text, without nulls. Its methods cost a tenth of those of pandas.
Words: TypeAlias = Any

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
_ASCII = dict(zip("−–－＋．０１２３４５６７８９", "---+.0123456789", strict=True))


def as_text(value: Any) -> str:
    """A typed cell as a person would have typed it: 7.0 is '7'."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, Decimal):  # A database pads it with zeros.
        return re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", f"{value:f}")
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip(
        PADDING
    )


def containing(words: Words, pattern: str) -> Flags:
    return pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)


def matching(words: Words, pattern: str) -> Flags:
    return containing(words, f"^(?:{pattern})$")


def among(words: Words, others: Iterable[str]) -> Flags:
    return pc.is_in(words, pa.array(list(others), pa.string())).to_numpy(zero_copy_only=False)


def tidied(words: Words) -> Words:
    """Words that print alike are spelled alike. Some exports write ="007" to keep its zeros."""
    if not containing(words, r"^[= ]|[^ -~]|  | $").any():
        return words
    foreign = pc.invert(pc.string_is_ascii(words))
    composed = [unicodedata.normalize("NFC", word) for word in words.filter(foreign).to_pylist()]
    words = pc.replace_with_mask(words, foreign, pa.array(composed, pa.string()))
    words = pc.replace_substring_regex(pc.utf8_trim(words, PADDING), _INVISIBLE, "")
    words = pc.utf8_trim_whitespace(pc.replace_substring_regex(words, _SPACES, " "))
    return pc.replace_substring_regex(words, r'^="(.*)"$', r"\1")


def tidy(word: str) -> str:
    """What the user typed in an option, as it would be read from a cell."""
    return str(tidied(pa.array([word], pa.string()))[0])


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


def plain_numbers(words: Words) -> Floats | None:
    """The numbers of a column that has only such cells as -1.5, NA and empty ones. Else None."""
    simple = matching(words, _NUMBER)
    if not simple.all() and not among(words.filter(~simple), ("", "NA")).all():
        return None
    return _numbers(words, simple)


def _numbers(words: Words, simple: Flags) -> Floats:
    numbers = np.full(len(words), np.nan)
    numbers[simple] = (words if simple.all() else words.filter(simple)).cast(pa.float64())
    return numbers


def without_unit(words: Words) -> Words:
    """'-1.5 dB' is '-1.5', provided that every number of the column has that unit."""
    found = next(filter(None, (re.search(_UNIT, word) for word in words[:3].to_pylist())), None)
    if found and (containing(words, f"{found[1]}$") | ~containing(words, r"\d")).all():
        return pc.replace_substring_regex(words, f" ?{found[1]}$", "")
    return words


def decimal_mark(words: Words, file_uses_comma: Callable[[], bool]) -> str | None:
    """The column's decimal mark, or None when 1,234 or 1.234 could be read two ways."""
    commas, points = (words.filter(pc.match_substring(words, mark)) for mark in ",.")
    thousands = _MAYBE_THOUSANDS % r"\."
    unclear = len(points) > 0 and all(
        matching(part, thousands).all() for part in (points[:9], points)
    )
    if len(commas) and len(points):
        if containing(commas, r"\..*,").any():
            return ","
        # 1.200 beside 980,5 is a thousand and more. Beside 1,5 it may well be 1.2.
        if file_uses_comma() and unclear and not containing(commas, r"\d{3},").any():
            return None
        return "," if file_uses_comma() else "."
    if len(commas):
        unclear = bool(matching(commas, _MAYBE_THOUSANDS % ",").all()) and not file_uses_comma()
        return None if unclear else ","
    return None if unclear and file_uses_comma() else "."


def parse_numbers(
    words: Words, decimal: str, spellings: Callable[[str], float | None] | None = None
) -> tuple[Floats, Flags]:
    """The numbers, and which words are none. '5%' is 0.05.

    `spellings` reads the words that have a meaning in this column alone.
    """
    if containing(words, r"[^ -~]").any():
        for typed, meant in _ASCII.items():
            words = pc.replace_substring(words, typed, meant)
    group = "[%s '’]" % ("." if decimal == "," else ",")
    grouped = matching(words, rf"[-+]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{decimal}]\d*)?")
    if decimal == "," and (containing(words, r"\d\.\d") & ~grouped).any():
        # Where 2.5 has a decimal point too, 2.125 cannot be read either way.
        words = pc.if_else(matching(words, _MAYBE_THOUSANDS % r"\."), "?", words)
    if grouped.any():
        words = pc.if_else(grouped, pc.replace_substring_regex(words, group, ""), words)
    if decimal == ",":
        words = pc.replace_substring(words, ",", ".")
    simple = matching(words, _NUMBER)
    numbers = _numbers(words, simple)
    bad = ~simple | np.isinf(numbers)
    special = ~simple & (bool(spellings) or containing(words, f"(?i)%|{'|'.join(NO_NUMBER)}"))
    for place, word in zip(np.flatnonzero(special), words.filter(special).to_pylist(), strict=True):
        number = spellings(word) if spellings else None
        number = _percent_or_nothing(word) if number is None else number
        if number is not None:
            numbers[place], bad[place] = number, False
    return numbers, bad


def number_in(option: str, spellings: Callable[[str], float | None] | None = None) -> float:
    """The number that the user typed in an option, or NaN."""
    return float(parse_numbers(pa.array([option], pa.string()), ".", spellings)[0][0])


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
