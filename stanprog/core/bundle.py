"""Tables, arrays and plain values in one zip file: the format of saved fits and of the cache.

Tables are Parquet, arrays are .npy and everything else is JSON, so nothing is
pickled. The zip's checksums reveal a truncated or altered file.
"""

import io
import json
import os
import uuid
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeAlias

import numpy as np
import pandas as pd

from stanprog.core.errors import InputError

FORMAT_VERSION = 1
Bundle: TypeAlias = dict[str, Any]
# A file's bytes or, so that a large one is never held in memory, a function that writes them.
Content: TypeAlias = bytes | Callable[[BinaryIO], object]


def plain(value: Any) -> Any:
    """The same value in JSON's own types. NaN and infinity become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def json_bytes(value: Any) -> bytes:
    return (json.dumps(plain(value), indent=2, ensure_ascii=False) + "\n").encode()


def write_bundle(bundle: Bundle, file: BinaryIO) -> None:
    """Dictionaries and lists may nest, and tuples come back as lists. No member is copied."""
    members: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = f"{len(members)}.{'parquet' if isinstance(value, pd.DataFrame) else 'npy'}"
        members[name] = value
        return {"$member": name}

    index = json.dumps({"format_version": FORMAT_VERSION, "content": bundle}, default=set_aside)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("index.json"), index)
        for name, value in members.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                if isinstance(value, pd.DataFrame):
                    _write_parquet(value, member)
                else:
                    np.save(member, value, allow_pickle=False)


def _write_parquet(table: pd.DataFrame, file: IO[bytes]) -> None:
    """Measurements seldom repeat or compress, and trying takes most of the time."""
    from pyarrow import Table, parquet, types

    arrow = Table.from_pandas(table, nthreads=1)
    coded = [field.name for field in arrow.schema if not types.is_floating(field.type)]
    parquet.write_table(arrow, file, use_dictionary=coded, write_statistics=False)


def unpack(packed: bytes | Path, name: object) -> Bundle:
    """Raises InputError, naming `name`, when the zip is damaged or from a later format."""
    try:
        with zipfile.ZipFile(
            io.BytesIO(packed) if isinstance(packed, bytes) else packed
        ) as archive:
            index = json.loads(archive.read("index.json"), object_hook=lambda v: _load(archive, v))
        version, content = index["format_version"], index["content"]
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # Damage surfaces as many different errors of the three readers.
        raise InputError(f"{name} is damaged ({error}). Run the analysis again.") from error
    require_version(version, FORMAT_VERSION, name)
    return content


def require_version(found: Any, newest: int, name: object) -> None:
    if type(found) is not int or found < 1:
        raise InputError(
            f"In {name}, format_version must be a whole number from 1 to {newest}, without quotes, "
            f"not {found!r}. Correct it."
        )
    if found > newest:
        raise InputError(
            f"{name} has format version {found}, and this stanprog reads up to {newest}. "
            "Upgrade stanprog to open it."
        )


def _load(archive: zipfile.ZipFile, value: dict[str, Any]) -> Any:
    if list(value) != ["$member"]:
        return value
    buffer = io.BytesIO(archive.read(value["$member"]))
    if value["$member"].endswith(".parquet"):
        return pd.read_parquet(buffer)
    return np.load(buffer, allow_pickle=False)


def as_bytes(content: Content) -> bytes:
    if isinstance(content, bytes):
        return content
    content(buffer := io.BytesIO())
    return buffer.getvalue()


def stage(path: Path, content: Content) -> Path:
    """Write `content` beside `path` under a hidden name, ready to be renamed into place."""
    staged = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with staged.open("wb") as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                content(file)
    except BaseException:
        staged.unlink(missing_ok=True)
        raise
    return staged


def write_atomically(path: Path, content: Content) -> None:
    os.replace(stage(path, content), path)
