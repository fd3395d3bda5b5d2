"""SPSS, Stata and SAS files to a table, with their value labels."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from stanprog.visits.cells import as_text
from stanprog.visits.header import MAX_ROWS, normal


def read_statistical(path: Path, kind: str, time: str, missing: Collection[str]) -> pd.DataFrame:
    """Times keep their numbers, whatever their labels, and so do the codes in `missing`."""
    table, about = getattr(pyreadstat, f"read_{kind}")(path, row_limit=MAX_ROWS + 1)
    for name, stored in about.readstat_variable_types.items():
        if stored == "float" and table[name].dtype == float:
            table[name] = table[name].astype("float32")
    codes = {code.rpartition("=")[2].strip() for code in missing}
    for name, labels in about.variable_value_labels.items():
        if normal(name) != normal(time):
            table[name] = _labelled(table[name], labels, codes)
    return table


def _labelled(column: pd.Series, labels: Mapping[Any, str], codes: set[str]) -> pd.Series:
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
