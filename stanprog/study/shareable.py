"""What of a result may be published. Whatever is not listed here stays private."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from stanprog.core.bundle import json_bytes
from stanprog.core.commands import COMMANDS
from stanprog.core.declaration import Table
from stanprog.core.errors import InputError
from stanprog.core.output import csv_bytes
from stanprog.core.result import Result

# An extreme is one eye's own value.
EXTREMES = ["min", "max", "minimum", "maximum", "lowest", "highest"]
# A mean of so few is all but an eye's own value too. These tables' rows say how many they cover.
LEAST_GROUP = 5
_WORD = re.compile(r"[^\W_]+(?:[-_./][^\W_]+)*")


def shared_tables(command: str, result: Result) -> dict[str, pd.DataFrame]:
    rules = COMMANDS[command].release.tables
    return {
        name: table[~_too_few(rules[name], table)].drop(columns=EXTREMES, errors="ignore")
        for name, table in result.tables.items()
        if name in rules
    }


def _too_few(rule: Table, table: pd.DataFrame) -> pd.Series:
    if rule.size:
        return table[rule.size].between(1, LEAST_GROUP - 1)
    # Rows by visit that do not say how many eyes they rest on.
    return table["visit"].notna() if "against" in table and "visit" in table else table.index < 0


def _shared_figures(command: str, result: Result) -> set[str]:
    shared = shared_tables(command, result)
    cut = {name for name, table in shared.items() if len(table) < len(result.tables[name])}
    figures = COMMANDS[command].release.figures
    return {f"figures/{name}.svg" for name, drawn in figures.items() if not cut & set(drawn)}


def shared_files(command: str, result: Result) -> dict[str, bytes]:
    files = {
        f"{name}.csv": csv_bytes(table) for name, table in shared_tables(command, result).items()
    }
    if wanted := _shared_figures(command, result):
        files |= {name: svg for name, svg in result.report_files().items() if name in wanted}
    if result.model is not None:
        files["model.json"] = json_bytes(result.model)
    summary = {key: value for key, value in result.summary.items() if key != "from_cache"}
    return files | {
        "summary.json": json_bytes(summary | {"settings": anonymous(command, summary["settings"])})
    }


def anonymous(command: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without patients' names or files' names."""
    personal = COMMANDS[command].personal
    return {k: v for k, v in settings.items() if k not in personal and not k.endswith("_file")}


def require_anonymous(files: Mapping[str, bytes], identifiers: Iterable[str]) -> None:
    """A last guard, for an identifier or a date that became a category or a name.

    Short numbers and plain words cannot be told from results and prose, so it passes over them.
    """
    telling = {
        name.casefold()
        for name in identifiers
        if _WORD.fullmatch(name)
        and re.search(r"\d", name)
        and len(name) >= (7 if name.isdigit() else 4)
    }
    for path, content in files.items():
        text = content.decode(errors="ignore")
        if path.endswith(".svg"):
            text = " ".join(re.findall(r">([^<]+)</text>", text))
        text = f"{path.replace('/', ' ')} {text}".casefold()
        found = telling & set(_WORD.findall(text))
        found |= set(
            re.findall(r"(?<![\d.])(?:\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})(?!\d)", text)
        )
        if found:
            raise InputError(
                f"The release's {path} would hold the identifier or date '{min(found)}'. Remove "
                "that column from the covariates, predictors, subgroups and names of the study."
            )
