"""The output folder. It replaces only its own earlier files, and never looks half-written."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
from filelock import FileLock

from stanprog.bundle import json_bytes, stage, write_atomically
from stanprog.errors import InputError, listing

LEDGER = ".stanprog-files.json"
# Removed first and put in place last: a folder with both of these is complete.
SEALS = ("fit.zip", "summary.json")
_FORMULA = r"^(?![-+]?[\d.]+$)(?=[=+\-@\t\r])"


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.set_axis(_inert(pd.Series(table.columns, dtype=object)), axis=1)
    for position, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, _inert(safe.iloc[:, position]))
    return safe.to_csv(index=False, lineterminator="\n").encode()


def _inert(column: pd.Series) -> pd.Series:
    values = pd.Series([v for v in column.unique() if isinstance(v, str)], dtype=object)
    risky = values[values.str.contains(_FORMULA)]
    return column.astype(object).replace({v: f"'{v}" for v in risky}) if len(risky) else column


def claim(folder: Path, command: str, names: Iterable[str] = SEALS) -> list[str]:
    """Refuse a folder where `names` would overwrite other work. Returns the earlier run's files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"'{folder}' is a file. Give a folder for --out.")
    earlier: list[str] = []
    if (folder / LEDGER).exists():
        ledger = json.loads((folder / LEDGER).read_bytes())
        if ledger["command"] != command:
            raise InputError(
                f"'{folder}' holds the results of '{ledger['command']}', which '{command}' "
                "would overwrite. Choose another --out."
            )
        inside = folder.resolve()
        earlier = [n for n in ledger["files"] if (folder / n).resolve().is_relative_to(inside)]
    foreign = [name for name in names if name not in earlier and (folder / name).exists()]
    if foreign:
        raise InputError(
            f"'{folder}' already holds {listing(foreign)}, which stanprog did not write there. "
            "Move that away or choose another --out."
        )
    return earlier


def write_folder(folder: Path, command: str, files: Mapping[str, bytes]) -> None:
    """A failure while writing, such as a full disk, leaves the earlier run whole."""
    claim(folder, command, files)
    folder.mkdir(parents=True, exist_ok=True)
    staged: dict[str, Path] = {}
    with FileLock(folder / ".stanprog.lock"):
        earlier = claim(folder, command, files)
        try:
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                staged[name] = stage(folder / name, content)
            _record(folder, command, {*earlier, *files})
            for name in sorted(earlier, key=lambda name: name not in SEALS):
                (folder / name).unlink(missing_ok=True)
            for name in sorted(staged, key=lambda name: name in SEALS):
                os.replace(staged[name], folder / name)
            _record(folder, command, files)
        finally:
            for partial in staged.values():
                partial.unlink(missing_ok=True)


def _record(folder: Path, command: str, names: Iterable[str]) -> None:
    ledger = {"format_version": 1, "command": command, "files": sorted(names)}
    write_atomically(folder / LEDGER, json_bytes(ledger))
