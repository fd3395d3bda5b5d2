"""Errors whose message is written for the user: what happened, where, and what to do next."""

import difflib
from collections.abc import Iterable, Sequence


class StanprogError(Exception):
    """A failure that needs no traceback."""


class InputError(StanprogError, ValueError):
    """The data or the options cannot be used. Exit status 2."""


class SetupError(StanprogError):
    """CmdStan could not be installed, or a program could not be compiled."""


class FitError(StanprogError):
    """Stan stopped without a result."""


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    every = [str(item) for item in items]
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more


def counted(count: int, noun: str, plural: str = "") -> str:
    """'1 eye' or '2 eyes'. Give the `plural` where it is not the noun with an s."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def suggestion(word: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f" Did you mean '{close[0]}'?" if close else ""
