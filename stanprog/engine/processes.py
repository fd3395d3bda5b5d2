"""Stopping an analysis's Stan and compiler processes, which outlive it unless told not to.

Each works in a folder named with the analysis's tag, so its command line gives it away.
"""

import contextlib
import sys
import time

from stanprog.core.errors import FitError
from stanprog.engine.context import current

_stopped: set[str] = set()


def folder_prefix() -> str:
    """For the working folder of a process that is about to start."""
    if current().run in _stopped:
        raise FitError("The analysis was stopped.")
    return f"stanprog-{current().run}-"


def stop_stan(run: str) -> None:
    """Here, and on the workers of a Dask cluster that is in use."""
    _stop_here(run)
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError, OSError):  # There is no client, or no longer.
            sys.modules["distributed"].default_client().run(_stop_here, run, on_error="ignore")


def _stop_here(run: str) -> None:
    import psutil

    _stopped.add(run)
    for pause in (0.3, 0):  # The second sweep catches a process that was just starting.
        for process in psutil.process_iter(["cmdline"]):
            if f"stanprog-{run}-" in " ".join(process.info["cmdline"] or ()):
                with contextlib.suppress(psutil.Error):
                    process.kill()
        time.sleep(pause)
