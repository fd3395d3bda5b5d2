"""Command-line flags, made from a dataclass of options."""

import argparse
import dataclasses
import inspect
from typing import Any, Literal, NoReturn, get_args, get_origin

from stanprog.errors import InputError
from stanprog.options import REQUIRED, Options, flag, unwrap


class Parser(argparse.ArgumentParser):
    """Usage errors are one line, like every other bad input."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def add_flags(parser: argparse.ArgumentParser, options: type[Options]) -> None:
    """Values stay text: the options check and convert them. A command's own flags come first."""
    fields = {field.name: field for field in dataclasses.fields(options)}
    for owner in options.__mro__:
        for name in inspect.get_annotations(owner):
            if name in fields:
                parser.add_argument(flag(name), dest=name, **_settings(fields.pop(name)))


def _settings(field: dataclasses.Field[Any]) -> dict[str, Any]:
    kind, several = unwrap(field.type)
    text = field.metadata["help"]
    default: Any = field.default
    if default not in (REQUIRED, None, "", ()):
        shown = " ".join(map(str, default)) if several else default
        text += f" [default: {shown}]"
    settings: dict[str, Any] = {"help": text.replace("%", "%%")}
    if kind is bool:
        return settings | {"action": argparse.BooleanOptionalAction}
    if get_origin(kind) is Literal:
        settings["metavar"] = "|".join(get_args(kind))
    else:
        settings["metavar"] = {int: "N", float: "X", str: "TEXT"}[kind]
    if several:
        settings |= (
            {"action": "extend", "nargs": "+"} if kind in (int, float) else {"action": "append"}
        )
    return settings
