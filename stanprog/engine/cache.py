"""Results on disk, keyed on everything that determines them and nothing else."""

import contextlib
import dataclasses
import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.bundle import Bundle, unpack, write_atomically, write_bundle
from stanprog.core.errors import InputError
from stanprog.engine.build import STAN
from stanprog.engine.context import current

PACKAGE = Path(__file__).parent.parent
SOURCE_SUFFIXES = (".py", ".html", ".json", ".stan", ".stanfunctions")


class NotCached(InputError):
    """A dry run reached work that is not in the cache."""


def cached(kind: str, ingredients: Any, compute: Callable[[], Bundle]) -> tuple[Bundle, bool]:
    """`compute()`, or its stored result, and whether it was stored.

    `ingredients` are arrays, tables, dataclasses and plain values, nested freely.
    The key also covers the whole package, so any change to its source is a miss.
    A damaged entry is computed again. A cache that cannot be written costs only time.
    """
    folder = current().cache
    if folder is None:
        return compute(), False
    key = fingerprint([ingredients, source_digest(), np.__version__])
    path = folder / f"{kind}-{key}.zip"
    try:
        entry = unpack(path, path)
        if entry["key"] == key:
            with contextlib.suppress(OSError):
                os.utime(path)  # Pruning goes by last use.
            return entry["value"], True
    except (OSError, InputError):
        pass
    if current().dry:
        raise NotCached
    value = compute()
    try:
        _create(folder)
        write_atomically(path, partial(write_bundle, {"key": key, "value": value}))
    except OSError as error:
        print(f"stanprog: not cached ({error}). Set STANPROG_CACHE.", file=sys.stderr)
    return value, False


def _create(folder: Path) -> None:
    """Fits derive from patient data, so the folder is private and keeps itself out of git."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / ".gitignore").write_text("*\n")


@cache
def source_digest() -> str:
    paths = [*PACKAGE.rglob("*"), *STAN.iterdir()]
    paths = [path for path in paths if path.suffix in SOURCE_SUFFIXES]
    return fingerprint([path.read_bytes() for path in sorted(paths)])


def fingerprint(value: Any) -> str:
    """A digest of the content alone: equal values give equal digests in any process."""
    digest = hashlib.sha256()
    _feed(digest.update, value)
    return digest.hexdigest()[:32]


def _feed(update: Callable[[Any], None], value: Any) -> None:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, pd.DataFrame):
        for name, column in value.items():
            plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
            codes, words = (column.to_numpy(), []) if plain else pd.factorize(column)
            _feed(update, [name, codes, np.asarray(words, object)])
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        update(f"array{value.shape}".encode())
        update(np.add(value, 0.0, dtype=float, order="C").reshape(-1).data)
    elif isinstance(value, np.ndarray):
        update(repr(value.tolist()).encode())
    elif dataclasses.is_dataclass(value):
        _feed(update, {f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
    elif isinstance(value, Mapping):
        _feed(update, sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple):
        update(f"list{len(value)}".encode())
        for item in value:
            _feed(update, item)
    elif value is None or isinstance(value, str | bytes | int | float):
        update(repr(value).encode() + b";")
    else:
        raise TypeError(f"cannot fingerprint a {type(value).__name__}")
