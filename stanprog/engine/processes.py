"""Stopping an analysis's Stan and compiler processes, which outlive it unless told not to.

Each works in a folder named with the analysis's tag, so its command line gives it away.
"""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from stanprog.core.errors import FitError
from stanprog.engine import scratch
from stanprog.engine.context import current

# Ctrl-C, a scheduler's notice, and a terminal that closes.
ENDINGS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
_stopped: set[str] = set()


def folder_prefix() -> str:
    """For the working folder of a process that is about to start."""
    if current().run in _stopped:
        raise FitError("The analysis was stopped.")
    return f"stanprog-{current().run}-"


@contextlib.contextmanager
def tidied_on_signals(run: str) -> Iterator[None]:
    """A signal that would end the analysis does so once Stan is stopped and its files are gone.

    One that is ignored, as under nohup, or that has the caller's own handler, is left alone.
    """
    main = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in ENDINGS if main}
    usual = {n: h for n, h in usual.items() if h in (signal.SIG_DFL, signal.default_int_handler)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def tidy(number: int, frame: Any) -> None:
        signal.signal(number, signal.SIG_IGN)  # A closing terminal sends two.
        try:
            _stop_here(run)
            if usual[number] == signal.SIG_DFL:  # No exception will follow to do this.
                _stop_on_workers(run)
        finally:
            restore()
        signal.raise_signal(number)

    for number in usual:
        signal.signal(number, tidy)
    try:
        yield
    finally:
        restore()


def stop_stan(run: str) -> None:
    """Here, and on the workers of a Dask cluster that is in use."""
    _stop_here(run)
    _stop_on_workers(run)


def _stop_on_workers(run: str) -> None:
    if "distributed" in sys.modules:
        with contextlib.suppress(Exception):  # There is no client, or it no longer answers.
            sys.modules["distributed"].default_client().run(_stop_here, run, on_error="ignore")


def _stop_here(run: str) -> None:
    import psutil

    # The second sweep catches a process that was just starting.
    pauses = (0,) if run in _stopped else (0.3, 0)
    _stopped.add(run)
    for pause in pauses:
        for process in psutil.process_iter(["cmdline"]):
            if f"stanprog-{run}-" in " ".join(process.info["cmdline"] or ()):
                with contextlib.suppress(psutil.Error):
                    process.kill()
        time.sleep(pause)
    scratch.remove(run)
