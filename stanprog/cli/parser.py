"""An argument parser whose errors are one line, and say what was probably meant."""

import argparse
import re
from typing import Any, NoReturn

from stanprog.core.errors import InputError, suggestion


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, allow_abbrev=False)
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
