"""Where and how loudly the current analysis runs. None of it changes a result."""

import contextlib
import dataclasses
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path

from stanprog.core.errors import InputError
from stanprog.core.options import Options


@dataclasses.dataclass(frozen=True)
class Context:
    """`run` tags the processes of one analysis. Under `dry`, nothing uncached is computed."""

    jobs: int | None = None
    cache: Path | None = None
    progress: bool = False
    in_task: bool = False
    run: str = "alone"
    dry: bool = False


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
