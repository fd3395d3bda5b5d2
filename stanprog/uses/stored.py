"""A fitted model of any kind, and opening its model.json from any release."""

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from stanprog.core.commands import HOOKS, hook
from stanprog.core.errors import InputError
from stanprog.core.result import Result
from stanprog.mixed.request import Request, Scored
from stanprog.mixed.trial import TrialEyes
from stanprog.visits.covariates import Term
from stanprog.visits.table import Visits

ModelSource: TypeAlias = Result | Mapping[str, Any] | str | os.PathLike[str]

MAX_BYTES = 50_000_000


class FittedModel(Protocol):
    """It can score eyes and simulate them. An analysis declares its reader as "KIND model".

    `columns` and `rules` are the options that new data are read with. `from_zero` says that the
    fitted eyes' times began at 0, and `direction` is -1 when higher is worse.
    """

    kind: str
    columns: Mapping[str, Any]
    rules: Mapping[str, Any]
    covariates: Sequence[Term]
    visit_covariates: Sequence[Term]
    unit: str
    direction: int
    from_zero: bool
    converged: bool
    simulated: bool
    started: str | None  # See `Request.started`.

    def usable(self, visits: Visits, outcome: str) -> Visits:
        """Leave out the measurements that the model cannot take."""

    def score(self, request: Request) -> Scored: ...

    def trial_eyes(self) -> TrialEyes: ...

    def stored(self) -> dict[str, Any]: ...


def stored_model(source: ModelSource) -> tuple[Any, str]:
    """The contents of a result's model, a model.json or its folder, and what errors call it."""
    stored: Any = source.model if isinstance(source, Result) else source
    name = "The model"
    if isinstance(source, str | os.PathLike):
        path = Path(source, "model.json") if Path(source).is_dir() else Path(source)
        name = f"'{path}'"
        if not path.is_file():
            raise InputError(f"There is no file {name}. Give the model.json of a finished fit.")
        with contextlib.suppress(ValueError, RecursionError):
            stored = json.loads(path.read_bytes()) if path.stat().st_size < MAX_BYTES else None
    return stored, name


def is_pointwise(stored: Any) -> bool:
    """A model of whole visual fields follows no single outcome, so it is no `FittedModel`."""
    return isinstance(stored, Mapping) and stored.get("kind") == "fields"


def open_model(source: ModelSource) -> FittedModel:
    """From a result, a model.json or the folder that holds one."""
    return read_model(*stored_model(source))


def read_model(stored: Any, name: str) -> FittedModel:
    if not isinstance(stored, Mapping) or f"{stored.get('kind')} model" not in HOOKS:
        raise InputError(f"{name} is not a model.json written by 'rates' or 'growth'. Give one.")
    try:
        return hook(f"{stored['kind']} model")(stored, name)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        fault = f"lacks {error}" if isinstance(error, KeyError) else f"is damaged ({error})"
        raise InputError(f"{name} {fault}. Use the model.json as it was written.") from error


def inherited(model: FittedModel) -> tuple[list[str], list[str]]:
    """The problems and notes that travel with a model to whatever is computed from it."""
    failed = "The model failed its convergence checks when it was fitted. Fit it again."
    return [failed] * (not model.converged), [
        "The model was fitted to simulated data."
    ] * model.simulated
