"""Command-line flags, made from a dataclass of options."""

import argparse
import dataclasses
import inspect
from typing import Any, Literal, get_args, get_origin

from stanprog.cli.parser import Switch
from stanprog.core.options import FORMULAS, REQUIRED, Options, flag, unwrap

# Where the help lists the options that each shared class declares.
SECTIONS = {
    "CohortOptions": "cohort rules",
    "FileOptions": "reading the file",
    "SamplingOptions": "sampling",
    "Options": "running",
}


def add_flags(parser: argparse.ArgumentParser, options: type[Options]) -> list[str]:
    """Values stay text: the options check and convert them. Returns the required flags' usage."""
    fields = {field.name: field for field in dataclasses.fields(options)}
    titles = ["required", "analysis", *dict.fromkeys(SECTIONS.values())]
    sections = {title: parser.add_argument_group(title) for title in titles}
    required = []
    for owner in options.__mro__:
        for name in inspect.get_annotations(owner):
            if field := fields.pop(name, None):
                settings, title = _settings(field), SECTIONS.get(owner.__name__, "analysis")
                if field.default is REQUIRED:
                    required.append(f"{flag(name)} {settings['metavar']}")
                    title = "required"
                sections[title].add_argument(flag(name), dest=name, **settings)
    return required


def _settings(field: dataclasses.Field[Any]) -> dict[str, Any]:
    kind, several = unwrap(field.type)
    text = field.metadata["help"]
    default: Any = field.default
    if default not in (REQUIRED, None, "", ()):
        values = default if several else [default]
        shown = [
            ("no", "yes")[v] if kind is bool else f"{v:g}" if kind is float else v for v in values
        ]
        text = f"{text.removesuffix('.')} (default: {' '.join(map(str, shown))})."
    settings: dict[str, Any] = {"help": text.replace("%", "%%")}
    if kind is bool:
        return settings | {"action": Switch}
    if get_origin(kind) is Literal:
        settings["metavar"] = "|".join(get_args(kind))
    elif field.name.endswith("_file") or text.startswith("Column "):
        settings["metavar"] = "FILE" if field.name.endswith("_file") else "COLUMN"
    else:
        settings["metavar"] = {int: "N", float: "X", str: "TEXT"}[kind]
    if several or field.name.endswith(FORMULAS) or field.metadata["repeatable"]:
        settings |= (
            {"action": "extend", "nargs": "+"} if kind in (int, float) else {"action": "append"}
        )
    return settings
