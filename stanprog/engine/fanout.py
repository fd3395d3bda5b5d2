"""Independent tasks spread over cores or a cluster by joblib."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TypeVar

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError
from stanprog.engine.context import Context, current, progress, within

ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")
CLUSTER_SHARES = 8
Item = TypeVar("Item")
Value = TypeVar("Value")


def spread(
    task: Callable[[Item], Value],
    items: Iterable[Item],
    label: str = "",
    prefer: Literal["threads", "processes", "here"] = "threads",
) -> list[Value]:
    """`task(item)` for each item, in order.

    Threads suit tasks that wait on Stan or on large NumPy operations; "here" keeps them
    off a cluster, when their data would cost more to send than they save. A task that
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


def by_rows(task: Callable[[Floats], Floats], rows: Floats, least: int, label: str = "") -> Floats:
    """`task` on a share of the rows per worker, `least` or more each. It must treat rows alike."""
    context = current()
    workers = 1 if context.in_task else _workers(context, "threads")
    shares = np.array_split(
        rows, max(min(workers if workers > 0 else CLUSTER_SHARES, len(rows) // least), 1)
    )
    return np.concatenate(spread(task, shares, label))


def _workers(context: Context, prefer: str) -> int:
    """-1 stands for all of a cluster's."""
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    remote = prefer != "here" and "dask" in type(backend).__module__
    return context.jobs or (-1 if remote else configured if (configured or 0) > 0 else cores())


def _parallel(
    task: Callable[[Item], Value], items: list[Item], context: Context, prefer: str
) -> Iterable[Value]:
    import joblib

    where = {"require": "sharedmem"} if prefer == "here" else {"prefer": prefer}
    inner = dataclasses.replace(context, in_task=True, progress=False)
    pool = joblib.Parallel(_workers(context, prefer), return_as="generator", **where)
    return pool(joblib.delayed(_run)(inner, task, item) for item in items)


def cores() -> int:
    """Those of the machine that this job may use: by affinity, cgroup and the scheduler's word."""
    import joblib

    allotted = [os.environ.get(name, "") for name in ALLOCATIONS]
    return min([joblib.cpu_count(), *(int(n) for n in allotted if n.isdigit() and int(n))])


def _run(context: Context, task: Callable[[Item], Value], item: Item) -> Value:
    with within(context):
        return task(item)


@contextlib.contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send the tasks to a Dask scheduler, waiting up to ten minutes for a first worker."""
    if not address:
        yield
        return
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
