"""The output folder. It replaces only its own earlier files, and never looks half-written."""

import io
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
import pyarrow.csv
from filelock import FileLock

from stanprog.core.bundle import json_bytes, stage, write_atomically
from stanprog.core.errors import InputError, listing

LEDGER = ".stanprog-files.json"
# Removed first and put in place last: a folder with both of these is complete.
SEALS = ("fit.zip", "summary.json")


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Arrow writes numbers ten times faster than pandas, but quotes all text or none.
    """
    numeric = [dtype.kind in "iuf" for dtype in table.dtypes]
    columns = [c if n else _inert(c) for (_, c), n in zip(table.items(), numeric, strict=True)]
    texts = [column for column, number in zip(columns, numeric, strict=True) if not number]
    quoted = any(text.str.contains('[",\r\n]').any() for text in texts)
    header = pd.DataFrame(columns=_inert(pd.Series(table.columns))).to_csv(
        index=False, lineterminator="\n"
    )
    body = io.BytesIO()
    arrays = {str(i): pyarrow.array(column, from_pandas=True) for i, column in enumerate(columns)}
    style = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if quoted else "none"
    )
    pyarrow.csv.write_csv(pyarrow.table(arrays), body, style)
    return header.encode() + body.getvalue()


def _inert(column: pd.Series) -> pd.Series:
    text = column.astype("string")
    risky = text.str.match(r"[=+\-@\t\r]") & ~text.str.fullmatch(r"[-+]?[\d.]+")
    return text.mask(risky.fillna(False), "'" + text)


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
        moved = {f"superseded/{name}": (folder / name).read_bytes() for name in earlier}
        write_folder(folder, command, moved)


def write_folder(folder: Path, command: str, files: Mapping[str, bytes]) -> None:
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
            for partial in staged.values():
                partial.unlink(missing_ok=True)


def _record(folder: Path, command: str, names: Iterable[str]) -> None:
    ledger = {"format_version": 1, "command": command, "files": sorted(names)}
    write_atomically(folder / LEDGER, json_bytes(ledger))
