"""Column names, and the row of a file that holds them."""

import collections
import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from stanprog.core.errors import InputError, listing, suggestion
from stanprog.visits.cells import EYES, PADDING, as_text

HEADER_SEARCH = 100


def normal(name: object) -> str:
    """A name without its letter case and stray spaces."""
    return _normal(str(name))


@functools.lru_cache(2**16)
def _normal(name: str) -> str:
    bare = unicodedata.normalize("NFC", name).strip(PADDING).strip()
    return re.sub(r"[\s_]+", "_", bare).casefold()


def no_such_column(name: str, columns: Iterable[object], remedy: str) -> InputError:
    known = [" ".join(str(column).split()) for column in columns if str(column).strip()]
    hint = (
        suggestion(name, known)
        or suggestion(name.lower(), known)
        or suggestion(name.upper(), known)
    )
    return InputError(
        f"There is no column '{name}'.{hint} "
        f"The columns are {listing((c[:40] for c in known), 20)}. {remedy}"
    )


def names(row: Iterable[Any], name: str) -> bool:
    return normal(name) in map(normal, row)


def find_header(rows: Sequence[Sequence[Any]], key: str) -> int:
    """Of the rows that name `key`, the first with the most cells: a title may name it too."""
    filled = [[cell for cell in row if str(cell).strip()] for row in rows]
    named = [i for i, row in enumerate(filled) if names(row, key)]
    if named:
        return max(named, key=lambda i: len(filled[i]))
    if not any(filled):
        raise InputError("The file is empty. Export it again.")
    widest = max(filled, key=len)
    raise no_such_column(key, widest, "Name the patients' column with --patient.")


def choose_table(
    path: Path, tops: Mapping[str, list[Any]], key: str, name: str | None, time: str, baseline: bool
) -> str:
    """Of a file's tables, given by their top cells, the one called `name` or that names `key`.

    Visits have a time as well, and a baseline table seldom does.
    """
    allowed = [title for title in tops if name is None or normal(title) == normal(name)]
    keyed = [title for title in allowed if names(tops[title], key)]
    likely = [title for title in keyed if time and names(tops[title], time) != baseline]
    fitting = likely or keyed or sorted(allowed, key=lambda title: not tops[title])[:1]
    if len(fitting) != 1:
        remedy = f"Choose a sheet of '{path}' with --sheet"
        if baseline:
            remedy = f"Save one sheet of '{path}' as a file of its own for --baseline-file"
        raise InputError(f"{remedy}: {listing(fitting or tops, 20)}.")
    return fitting[0]


def column_titles(
    rows: Sequence[Sequence[Any]], key: str, above: Sequence[Any]
) -> tuple[list[str], int]:
    """The columns' names, and how many rows they take. `rows` begin at the header, under `above`.

    A header may take two rows, where one cell stands over several columns. Those columns are
    named from both, as 'VF 1'. The row that names `key` may be the upper or the lower one.
    """
    titles = [_title(cell) for cell in rows[0]]
    second = rows[1] if len(rows) > 1 else ()
    lower = ([_title(cell) for cell in second] + [""] * len(titles))[: len(titles)]
    if _is_lower_row(titles, lower, key):
        joined = _spans(titles, lower, list(map(bool, lower)))
        return [joined.get(i) or title or lower[i] for i, title in enumerate(titles)], 2
    if any(upper := [_title(cell) for cell in above]):
        joined = _spans(upper + [""] * len(titles), titles, _unclear(titles))
        titles = [joined.get(i, title) for i, title in enumerate(titles)]
    return titles, 1


def _title(cell: Any) -> str:
    return "" if pd.isna(cell) else as_text(cell)


def _is_lower_row(upper: list[str], lower: list[str], key: str) -> bool:
    """It fills gaps in the upper row and, unlike a visit, has no number under a lone name."""
    spanned = [not top and bool(sub) for top, sub in zip(upper, lower, strict=True)]
    lone = [i for i, more in enumerate([*spanned[1:], False]) if upper[i] and not more]
    unnamed = not any(lower[i] for i, title in enumerate(upper) if normal(title) == normal(key))
    return any(spanned) and unnamed and not any(lower[i].lstrip("-")[:1].isdigit() for i in lone)


def _unclear(titles: list[str]) -> list[bool]:
    """Names that need the row above: a bare number or eye, or one that comes twice."""
    counts = collections.Counter(titles)
    return [bool(t) and (t.isdigit() or t.lower() in EYES or counts[t] > 1) for t in titles]


def _spans(upper: list[str], lower: list[str], joinable: list[bool]) -> dict[int, str]:
    """Names by position. An upper cell reaches right over `joinable` columns that have none."""
    joined, over = {}, ""
    for i, sub in enumerate(lower):
        if upper[i] or not joinable[i]:
            reaches = i + 1 < len(lower) and joinable[i] and joinable[i + 1] and not upper[i + 1]
            over = upper[i] if reaches else ""
        if over:
            joined[i] = f"{over} {sub}"
    return joined
