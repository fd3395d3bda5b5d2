"""Where and how loudly the current analysis runs. None of it changes a result."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path

from stanprog.options import Options


@dataclasses.dataclass(frozen=True)
class Context:
    jobs: int | None = None
    cache: Path | None = None
    progress: bool = False
    in_task: bool = False


_current: ContextVar[Context] = ContextVar("stanprog")


def current() -> Context:
    return _current.get(Context())


def cache_folder() -> Path:
    return Path(os.environ.get("STANPROG_CACHE") or ".stanprog-cache").absolute()


@contextlib.contextmanager
def within(context: Context) -> Iterator[None]:
    token = _current.set(context)
    try:
        yield
    finally:
        _current.reset(token)


@contextlib.contextmanager
def running(options: Options) -> Iterator[None]:
    """Run an analysis under its options. One that runs inside a task keeps that task's context."""
    with contextlib.ExitStack() as stack:
        if not current().in_task:
            cache = cache_folder() if options.cache else None
            stack.enter_context(within(Context(options.jobs, cache, options.progress)))
            if options.scheduler:
                from stanprog.engine.fanout import cluster

                stack.enter_context(cluster(options.scheduler))
        yield


@contextlib.contextmanager
def progress(label: str, total: int = 0, *, always: bool = False) -> Iterator[Callable[[], object]]:
    """A bar on a terminal or in a notebook, and one line in a log. Yields the bar's tick."""
    shown = bool(label) and (always or current().progress)
    if not (shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        if shown:
            print(f"{label} ...", file=sys.stderr, flush=True)
        yield lambda: None
        return
    from tqdm import tqdm

    layout = "{desc} {bar:25} {n}/{total} [{elapsed}]" if total else "{desc} ... [{elapsed}]"
    with tqdm(desc=label, total=total or None, bar_format=layout, leave=always) as bar:
        yield bar.update
