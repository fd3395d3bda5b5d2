"""Temporary folders for Stan's files, which hold patients' data and must not be left behind.

A folder's process holds a lock in it. The system frees that lock however the process ends, so the
next run can tell an abandoned folder from one in use.
"""

import contextlib
import functools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from stanprog.core.errors import SetupError
from stanprog.engine.context import current

DATA, LOCK = "data.json", "in-use.lock"
# Without both of those files, a folder may be just starting, or belong to an older stanprog.
GRACE_SECONDS = 86_400


def require_usable_parent() -> None:
    if "," in (parent := os.path.realpath(tempfile.gettempdir())):
        raise SetupError(
            f"CmdStan cannot use the temporary folder '{parent}', whose path has a comma. Set "
            "TMPDIR to another folder."
        )


@contextlib.contextmanager
def scratch(prefix: str) -> Iterator[Path]:
    from filelock import FileLock

    require_usable_parent()
    remove_abandoned(current().run)
    with tempfile.TemporaryDirectory(prefix=prefix) as name, FileLock(Path(name, LOCK)):
        try:
            yield Path(name)
        finally:
            Path(name, DATA).unlink(missing_ok=True)


def _folders(run: str) -> list[Path]:
    return list(Path(tempfile.gettempdir()).glob(f"stanprog-{run}-*"))


def remove(run: str) -> None:
    for folder in _folders(run):
        shutil.rmtree(folder, ignore_errors=True)


@functools.lru_cache(maxsize=16)
def remove_abandoned(run: str) -> None:
    """Those of this user's killed runs. It is done once in each process for each `run`."""
    for folder in [*_folders("[0-9a-f]" * 12), *_folders("alone")]:
        with contextlib.suppress(OSError):  # A lock that is held raises a TimeoutError.
            _remove_if_abandoned(folder)


def _remove_if_abandoned(folder: Path) -> None:
    from filelock import FileLock

    found = folder.lstat()
    if folder.is_symlink() or (hasattr(os, "getuid") and found.st_uid != os.getuid()):
        return
    locked = (folder / LOCK).exists()
    if (locked and (folder / DATA).exists()) or time.time() - found.st_mtime > GRACE_SECONDS:
        if locked:
            FileLock(folder / LOCK).acquire(timeout=0).lock.release()
        shutil.rmtree(folder, ignore_errors=True)
