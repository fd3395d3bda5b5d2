"""How eye disease progresses: mixed models for ophthalmic cohorts.

Public names load on first use, so that importing stanprog costs nothing.
"""

from typing import Any

from stanprog.core.commands import PUBLIC, public
from stanprog.core.errors import FitError, InputError, SetupError, StanprogError

__version__ = "0.1.0"
__all__ = ["FitError", "InputError", "SetupError", "StanprogError", *PUBLIC]


def __getattr__(name: str) -> Any:
    if name not in PUBLIC:
        raise AttributeError(f"module 'stanprog' has no attribute {name!r}")
    return public(name)


def __dir__() -> list[str]:
    return sorted(__all__)
