"""Tables, arrays and plain values in one zip file: the format of saved fits and of the cache.

Tables are Parquet, arrays are .npy and everything else is JSON, so nothing is
pickled. The zip's checksums reveal a truncated or altered file.
"""

import io
import json
import os
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stanprog.core.errors import InputError

FORMAT_VERSION = 1
Bundle: TypeAlias = dict[str, Any]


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


def pack(bundle: Bundle) -> bytes:
    """Dictionaries and lists may nest. Tuples come back as lists."""
    members: dict[str, bytes] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        buffer = io.BytesIO()
        if isinstance(value, pd.DataFrame):
            name = f"{len(members)}.parquet"
            value.to_parquet(buffer)
        else:
            name = f"{len(members)}.npy"
            np.save(buffer, value, allow_pickle=False)
        members[name] = buffer.getvalue()
        return {"$member": name}

    index = json.dumps({"format_version": FORMAT_VERSION, "content": bundle}, default=set_aside)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in {"index.json": index.encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return packed.getvalue()


def unpack(packed: bytes, name: object) -> Bundle:
    """Raises InputError, naming `name`, when the bytes are damaged or from a later format."""
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            index = json.loads(archive.read("index.json"), object_hook=lambda v: _load(archive, v))
        version, content = index["format_version"], index["content"]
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


def stage(path: Path, content: bytes) -> Path:
    """Write `content` beside `path` under a hidden name, ready to be renamed into place."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    return partial


def write_atomically(path: Path, content: bytes) -> None:
    os.replace(stage(path, content), path)
