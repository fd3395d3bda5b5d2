"""Options, declared once as frozen dataclasses for Python, the command line and study files.

A field's annotation is its rule: `str`, `int`, `float`, `bool`, a `Literal`, a
`tuple[X, ...]` of those, or `X | None`. Modules of options import nothing heavy.
"""

import dataclasses
import inspect
import math
import os
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self, TypeVar, Union, get_args, get_origin

from stanprog.core.errors import InputError, suggestion

DEFAULT_SEED = 20240101
MAX_SIMULATED_EYES = 1_000_000
REQUIRED: Any = dataclasses.MISSING
# How the names of the options that list columns end. Given twice, they add up.
FORMULAS = ("covariates", "describe", "predictors")

Function = TypeVar("Function", bound=Callable[..., Any])


def option(
    default: Any,
    help: str,
    *,
    low: float = -math.inf,
    high: float = math.inf,
    repeatable: bool = False,
) -> Any:
    """A field with its help text and, for numbers, an inclusive range.

    The flags of a `repeatable` text reach the command's function as a list.
    """
    return dataclasses.field(
        default=default, metadata={"help": help, "low": low, "high": high, "repeatable": repeatable}
    )


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def unwrap(annotation: Any) -> tuple[Any, bool]:
    """The type of one value, and whether the option takes several."""
    if get_origin(annotation) in (Union, types.UnionType):
        annotation = get_args(annotation)[0]
    if get_origin(annotation) is tuple:
        return get_args(annotation)[0], True
    return annotation, False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """What every command takes. Only `seed` can change a result."""

    seed: int = option(DEFAULT_SEED, "Seed of all random numbers.", low=0, high=2**31 - 1)
    jobs: int | None = option(None, "Cores to use here (default: all that are allotted).", low=1)
    scheduler: str | None = option(None, "Address of a Dask scheduler to run the tasks on.")
    cache: bool = option(True, "Keep fits on disk and reuse them.")
    progress: bool = option(True, "Show progress on standard error.")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    @classmethod
    def given(cls, values: Mapping[str, Any]) -> Self:
        """Build from a user's keywords. None means the default."""
        fields = {field.name: field for field in dataclasses.fields(cls)}
        for name in values:
            if name not in fields:
                raise InputError(f"There is no option '{name}'.{suggestion(name, list(fields))}")
        chosen = {name: value for name, value in values.items() if value is not None}
        for name, field in fields.items():
            if field.default is REQUIRED and name not in chosen:
                raise InputError(f"{flag(name)} is needed. {field.metadata['help']}")
        return cls(**chosen)

    def settings(self) -> dict[str, Any]:
        """The options that shape the result, for its record. Paths are cut to the file's name."""
        ignored = {"jobs", "scheduler", "cache", "progress"}
        return {
            name.rstrip("_"): os.path.basename(value) if name.endswith("_file") and value else value
            for name, value in dataclasses.asdict(self).items()
            if name not in ignored
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class SamplingOptions(Options):
    """How much MCMC is enough."""

    chains: int = option(4, "Markov chains.", low=2, high=64)
    min_ess: int = option(
        400, "Bulk and tail effective sample size to reach.", low=100, high=100_000
    )


def takes(options: type[Options]) -> Callable[[Function], Function]:
    """Show a function's `**options` one by one in `help()` and in editors' tooltips."""

    def describe(function: Function) -> Function:
        signature = inspect.signature(function)
        named = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        lines = [inspect.cleandoc(function.__doc__ or ""), "", "Options:"]
        for field in dataclasses.fields(options):
            default = inspect.Parameter.empty if field.default is REQUIRED else field.default
            named.append(
                inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default)
            )
            lines.append(f"    {field.name}: {field.metadata['help']}")
        function.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(lines)
        return function

    return describe


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    if value is None:
        return None
    kind, several = unwrap(field.type)
    if not several:
        return _one(field, kind, value)
    if isinstance(value, Mapping):
        value = [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = [value]
    if kind is not str:
        value = [part for v in value for part in (v.split(",") if isinstance(v, str) else [v])]
    return tuple(_one(field, kind, item) for item in value)


def _one(field: dataclasses.Field[Any], kind: Any, value: Any) -> Any:
    def refuse(rule: str) -> InputError:
        return InputError(f"{flag(field.name)} must be {rule}, not {value!r}.")

    if get_origin(kind) is Literal:
        if str(value).strip().lower() not in get_args(kind):
            raise refuse("one of " + ", ".join(get_args(kind)))
        return str(value).strip().lower()
    if kind is bool:
        if value not in (True, False):
            raise refuse("true or false")
        return bool(value)
    if kind is str:
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            return " + ".join(value)
        if not isinstance(value, str | int | float | os.PathLike):
            raise refuse("text")
        return str(value)
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise refuse("a number") from None
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise refuse("a whole number" if kind is int else "a finite number")
    if number < field.metadata["low"]:
        raise refuse(f"at least {field.metadata['low']:,}")
    if number > field.metadata["high"]:
        raise refuse(f"at most {field.metadata['high']:,}")
    return kind(number)
