"""Listing, verifying and pruning the cache. Only its own entries are ever touched."""

import re
import time
from pathlib import Path
from typing import Literal

import pandas as pd

from stanprog.core.bundle import unpack
from stanprog.core.errors import InputError
from stanprog.engine.context import cache_folder

_ENTRY = re.compile(r"\.?(?P<kind>[a-z_-]+)-(?P<key>[0-9a-f]{32})\.zip(?P<partial>\.\w+\.partial)?")
# A partial file that is younger than this may still be being written.
GRACE_DAYS = 1 / 24


def manage_cache(
    action: Literal["list", "verify", "prune"] = "list", older_than: float | None = None
) -> pd.DataFrame:
    """A line per entry, with its state: stored, sound, damaged, unfinished or removed.

    Pruning removes damaged and abandoned entries, and those unused for `older_than` days.
    """
    if action not in ("list", "verify", "prune"):
        raise InputError(f"The action must be list, verify or prune, not '{action}'.")
    if older_than is not None and (action != "prune" or not older_than >= 0):
        raise InputError("--older-than takes 0 or more days, and goes with 'prune'.")
    rows = []
    for path in sorted(cache_folder().glob("*")):
        if name := _ENTRY.fullmatch(path.name):
            found = path.stat()
            days = max(time.time() - found.st_mtime, 0) / 86400
            state = "unfinished" if name["partial"] else "stored"
            if state == "stored" and action != "list":
                state = "sound" if _sound(path, name["key"]) else "damaged"
            stale = older_than is not None and days >= older_than
            if action == "prune" and (
                days > GRACE_DAYS if name["partial"] else stale or state == "damaged"
            ):
                path.unlink(missing_ok=True)
                state = "removed"
            rows.append((path.name, name["kind"], found.st_size, days, state))
    return pd.DataFrame(rows, columns=["file", "kind", "bytes", "days_unused", "state"])


def _sound(path: Path, key: str) -> bool:
    try:
        return unpack(path, path)["key"] == key
    except InputError:
        return False
