"""Where and how loudly the current analysis runs. None of it changes a result."""

import contextlib
import dataclasses
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TypeAlias

from stanprog.core.errors import InputError, counted
from stanprog.core.options import Options

Tick: TypeAlias = Callable[..., object]
# A step that ends sooner than this logs no time left.
QUIET_SECONDS = 10.0


@dataclasses.dataclass(frozen=True)
class Context:
    """`run` tags the processes of one analysis. Under `dry`, nothing uncached is computed.

    `said` holds the progress lines written so far.
    """

    jobs: int | None = None
    cache: Path | None = None
    progress: bool = False
    in_task: bool = False
    run: str = "alone"
    dry: bool = False
    said: set[str] = dataclasses.field(default_factory=set, compare=False, repr=False)


_current: ContextVar[Context] = ContextVar("stanprog")


def current() -> Context:
    return _current.get(Context())


def cache_folder() -> Path:
    """A task uses the cache of the process that sent it."""
    chosen = current().cache or os.environ.get("STANPROG_CACHE") or ".stanprog-cache"
    return Path(chosen).absolute()


@contextlib.contextmanager
def within(context: Context) -> Iterator[None]:
    token = _current.set(context)
    try:
        yield
    finally:
        _current.reset(token)


@contextlib.contextmanager
def running(options: Options) -> Iterator[None]:
    """Run an analysis under its options. One that runs within another keeps the outer context.

    If it fails or is interrupted, none of its Stan processes or their files is left.
    """
    if _current.get(None) is not None:
        yield
        return
    from threadpoolctl import threadpool_limits

    from stanprog.engine.cluster import cluster
    from stanprog.engine.processes import stop_stan, tidied_on_signals
    from stanprog.engine.scratch import remove_abandoned

    cache, run = cache_folder() if options.cache else None, uuid.uuid4().hex[:12]
    remove_abandoned(run)
    # Cores go to whole tasks. One BLAS thread also keeps sums in one order on any machine.
    with (
        within(Context(options.jobs, cache, options.progress, run=run)),
        threadpool_limits(1),
        cluster(options.scheduler),
        tidied_on_signals(run),
    ):
        try:
            yield
        except BaseException as error:
            if not isinstance(error, InputError):
                stop_stan(run)
            raise


@contextlib.contextmanager
def progress(label: str, total: int = 0, *, always: bool = False) -> Iterator[Tick]:
    """A bar on a terminal or in a notebook. In a log, one line, which a run never repeats.

    Yields `tick`: `tick()` counts one of the `total` steps as done, and `tick(n)` counts n. Any
    thread may call it. With a `total`, the time left is shown; in a log, only once it is long.
    """
    if not (label and (always or current().progress)):
        yield lambda steps=1: None
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        from tqdm import tqdm

        layout = "{desc} {bar:25} {percentage:3.0f}% [{elapsed}, {remaining} left]"
        layout = layout if total else "{desc} ... [{elapsed}]"
        with tqdm(desc=label, total=total, bar_format=layout, leave=always, smoothing=0) as bar:
            yield bar.update
    else:
        say(f"{label} ...")
        yield _Countdown(label, total)


def say(line: str) -> None:
    """Write a line to standard error, unless this run has already written it."""
    if line not in (said := current().said):
        said.add(line)
        print(line, file=sys.stderr, flush=True)


class _Countdown:
    """Logs the time left. Each wait for the next line is half as long again as the one before."""

    def __init__(self, label: str, total: int) -> None:
        self.label, self.total, self.done = label, total, 0
        self.began, self.due, self.lock = time.monotonic(), QUIET_SECONDS, threading.Lock()

    def __call__(self, steps: int = 1) -> None:
        with self.lock:
            self.done += steps
            elapsed = time.monotonic() - self.began
            if elapsed >= self.due and 0 < self.done < self.total:
                self.due = QUIET_SECONDS + 1.5 * elapsed
                share = self.done / self.total
                left = _duration(elapsed / share - elapsed)
                say(f"{self.label}: {int(100 * share)}% done, about {left} left")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return counted(max(round(seconds), 1), "second")
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
