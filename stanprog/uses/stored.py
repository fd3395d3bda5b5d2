"""Opening a model.json, from any release."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from stanprog.core.bundle import require_version
from stanprog.core.errors import InputError
from stanprog.core.result import Result

ModelSource: TypeAlias = Result | Mapping[str, Any] | str | os.PathLike[str]

NEWEST = {"rates": 1, "growth": 1}
MAX_BYTES = 50_000_000


def open_model(source: ModelSource) -> Mapping[str, Any]:
    """A rates or growth model, from a result, a model.json or the folder that holds one."""
    stored: Any = source.model if isinstance(source, Result) else source
    name = "The model"
    if isinstance(source, str | os.PathLike):
        path = Path(source, "model.json") if Path(source).is_dir() else Path(source)
        name = f"'{path}'"
        if not path.is_file():
            raise InputError(f"There is no file {name}. Give the model.json of a finished fit.")
        with contextlib.suppress(ValueError, RecursionError):
            stored = json.loads(path.read_bytes()) if path.stat().st_size < MAX_BYTES else None
    if not isinstance(stored, Mapping) or str(stored.get("kind")) not in NEWEST:
        raise InputError(f"{name} is not a model.json written by 'rates' or 'growth'. Give one.")
    require_version(stored.get("format_version"), NEWEST[stored["kind"]], name)
    return stored


@contextlib.contextmanager
def intact() -> Iterator[None]:
    """A model that lacks a part is bad input."""
    try:
        yield
    except KeyError as error:
        raise InputError(
            f"The model lacks {error}. Use the model.json as it was written."
        ) from error


def inherited(model: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The problems and notes that travel with a model to whatever is computed from it."""
    failed = "The model failed its convergence checks when it was fitted. Fit it again."
    simulated = "The model was fitted to simulated data."
    return [failed] * (model.get("converged") is False), [simulated] * bool(model.get("simulated"))
