"""Independent tasks spread over cores or a cluster by joblib."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TypeVar

from stanprog.engine.context import Context, current, progress, within
from stanprog.errors import InputError

Item = TypeVar("Item")
Value = TypeVar("Value")


def spread(
    task: Callable[[Item], Value],
    items: Iterable[Item],
    label: str = "",
    prefer: Literal["threads", "processes"] = "threads",
) -> list[Value]:
    """`task(item)` for each item, in order.

    Threads suit tasks that wait on Stan or on large NumPy operations. A task that
    spreads in turn runs its own tasks one by one, so cores are never oversubscribed.
    For results not to depend on the cores, fix the items and their seeds beforehand.
    """
    items, context = list(items), current()
    with progress(label, len(items)) as tick:
        if context.in_task or len(items) < 2 or context.jobs == 1:
            results: Iterable[Value] = map(task, items)
        else:
            results = _parallel(task, items, context, prefer)
        return [value for value in results if tick() or True]


def _parallel(
    task: Callable[[Item], Value], items: list[Item], context: Context, prefer: str
) -> Iterable[Value]:
    import joblib

    _, configured = joblib.parallel.get_active_backend()
    inner = dataclasses.replace(context, in_task=True, progress=False)
    pool = joblib.Parallel(context.jobs or configured or -1, prefer=prefer, return_as="generator")
    return pool(joblib.delayed(_run)(inner, task, item) for item in items)


def _run(context: Context, task: Callable[[Item], Value], item: Item) -> Value:
    with within(context):
        return task(item)


@contextlib.contextmanager
def cluster(address: str) -> Iterator[None]:
    """Send the tasks to a Dask scheduler, waiting up to ten minutes for a first worker."""
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install stanprog's 'cluster' extra.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}' ({error}). Check --scheduler."
        ) from error
    with client, joblib.parallel_config("dask", wait_for_workers_timeout=600):
        yield


def stop_children() -> None:
    """Kill every process that this one started, Stan's among them."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
