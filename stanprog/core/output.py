"""The output folder. It replaces only its own earlier files, and never looks half-written."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from filelock import FileLock

from stanprog.core.bundle import Content, as_bytes, json_bytes, stage, write_atomically
from stanprog.core.errors import InputError, listing

LEDGER = ".stanprog-files.json"
# Removed first and put in place last: a folder with both of these is complete.
SEALS = ("fit.zip", "summary.json")


def write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Arrow writes numbers ten times faster than pandas, but quotes all text or none.
    """
    columns = [
        pa.array(column, from_pandas=True) if column.dtype.kind in "iuf" else _inert(column)
        for _, column in table.items()
    ]
    texts = [column for column in columns if pa.types.is_large_string(column.type)]
    quoted = any(pc.any(pc.match_substring_regex(text, '[",\r\n]')).as_py() for text in texts)
    names = _inert(pd.Series(table.columns)).to_pylist()
    file.write(pd.DataFrame(columns=names).to_csv(index=False, lineterminator="\n").encode())
    style = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if quoted else "none"
    )
    pyarrow.csv.write_csv(pa.table({str(i): c for i, c in enumerate(columns)}), file, style)


def csv_bytes(table: pd.DataFrame) -> bytes:
    return as_bytes(partial(write_csv, table))


def _inert(column: pd.Series) -> pa.Array:
    if column.dtype == bool:
        return pc.if_else(column.to_numpy(), "True", "False")
    text = pa.array(column.astype("string")).cast(pa.large_string())
    formula = pc.match_substring_regex(text, r"^[=+\-@\t\r]")
    if not pc.any(formula).as_py():
        return text
    risky = pc.and_not(formula, pc.match_substring_regex(text, r"^[-+]?[\d.]+$"))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def claim(folder: Path, command: str, names: Iterable[str] = SEALS) -> list[str]:
    """Refuse a folder where `names` would overwrite other work. Returns the earlier run's files."""
    _require_writable(folder)
    earlier: list[str] = []
    if (folder / LEDGER).exists():
        try:
            ledger = json.loads((folder / LEDGER).read_bytes())
            ledger = {"command": ledger["command"], "files": list(map(str, ledger["files"]))}
        except (ValueError, KeyError, TypeError):
            raise InputError(f"'{folder / LEDGER}' is damaged. Choose another --out.") from None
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


def _require_writable(folder: Path) -> None:
    """Only a trial tells, since permissions say nothing of a read-only disk or of a quota."""
    try:
        nearest = next(
            path for path in (folder, *folder.absolute().parents) if os.path.lexists(path)
        )
        if not nearest.is_dir():
            raise InputError(f"'{nearest}' is a file. Give a folder for --out.")
        tempfile.TemporaryFile(dir=nearest).close()
        folder.exists()  # A name that is too long raises here.
    except OSError as error:
        raise InputError(
            f"'{folder}' cannot be written ({error.strerror}). Choose another --out."
        ) from None


def supersede(folder: Path, command: str) -> None:
    """Move an earlier result into `superseded`, where it stays until the next one is written."""
    earlier = [name for name in claim(folder, command, []) if (folder / name).is_file()]
    if any(not name.startswith("superseded/") for name in earlier):
        moved = {f"superseded/{name}": partial(_copy, folder / name) for name in earlier}
        write_folder(folder, command, moved)


def _copy(path: Path, file: BinaryIO) -> None:
    with path.open("rb") as source:
        shutil.copyfileobj(source, file)


def write_folder(folder: Path, command: str, files: Mapping[str, Content]) -> None:
    """A failure while writing, such as a full disk, leaves the earlier run whole."""
    claim(folder, command, files)
    folder.mkdir(parents=True, exist_ok=True)
    staged: dict[str, Path] = {}
    with FileLock(folder / ".stanprog.lock"):
        earlier = claim(folder, command, files)
        for parent in {(folder / name).parent for name in [*earlier, *files]}:
            for abandoned in parent.glob(f".*.{'[0-9a-f]' * 32}.partial"):
                abandoned.unlink()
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
            for path in staged.values():
                path.unlink(missing_ok=True)


def _record(folder: Path, command: str, names: Iterable[str]) -> None:
    ledger = {"format_version": 1, "command": command, "files": sorted(names)}
    write_atomically(folder / LEDGER, json_bytes(ledger))
