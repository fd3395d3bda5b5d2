"""Column names, and the row of a file that holds them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.errors import InputError, listing, suggestion
from stanprog.visits.cells import PADDING

MAX_ROWS = 5_000_000
HEADER_SEARCH = 100


def normal(name: object) -> str:
    """A name without its letter case and stray spaces."""
    bare = unicodedata.normalize("NFC", str(name)).strip(PADDING).strip()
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


def below(cells: pd.DataFrame, header: int) -> pd.DataFrame:
    """The rows under the header, numbered as a spreadsheet shows them."""
    body = cells.iloc[header + 1 :].set_axis(cells.iloc[header].fillna("").astype(str), axis=1)
    return body.set_axis(np.arange(header + 2, len(cells) + 1))
