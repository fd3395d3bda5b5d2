"""An argument parser whose errors are one line, and say what was probably meant."""

import argparse
import re
from typing import Any, NoReturn

from stanprog.core.errors import InputError, suggestion


class _Once(argparse.Action):
    """A flag with one value. A second would otherwise cancel the first in silence."""

    given: str | None = None

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        self.note(parser, f"{option} {value}")
        setattr(namespace, self.dest, value)

    def note(self, parser: argparse.ArgumentParser, words: str) -> None:
        if self.given not in (None, words):
            parser.error(
                f"{self.option_strings[0]} can be given only once, not as '{self.given}' and "
                f"'{words}'. Keep one, or list the analyses in a study file"
            )
        self.given = words


class Switch(argparse.BooleanOptionalAction, _Once):
    """--name and --no-name."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        self.note(parser, option)
        super().__call__(parser, namespace, value, option)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, allow_abbrev=False)
        self.register("action", None, _Once)
        # Like Python 3.13, take -40,10 and -1e-3 for values and not for flags.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A command refuses stray words itself, since only it knows its flags."""
        parsed, stray = super().parse_known_args(args, namespace)
        if not stray:
            return parsed, stray
        hint = " Repeat a flag for each of its values, and put quotes around one with spaces."
        if stray[0].startswith("-"):
            hint = suggestion(stray[0].partition("=")[0], list(self._option_string_actions))
        raise InputError(
            f"unrecognized arguments: {' '.join(stray)}.{hint} See '{self.prog} --help'."
        )
