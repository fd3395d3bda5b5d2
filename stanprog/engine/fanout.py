"""Independent tasks spread over this machine's cores by joblib, or over a cluster."""

import contextlib
import dataclasses
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from functools import partial
from typing import Literal, TypeVar

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.errors import FitError, SetupError
from stanprog.engine import cluster
from stanprog.engine.cache import source_digest
from stanprog.engine.context import Context, current, progress, within

ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")
# A cluster may be about to grow, so it gets at least this many shares of a task's rows.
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
    spreads in turn runs its own tasks one by one, so cores are never oversubscribed; a lone
    task runs here, so that its own tasks can spread.
    For results not to depend on the cores, fix the items and their seeds beforehand.
    """
    items, context = list(items), current()
    with progress(label, len(items)) as tick:
        if len(items) > 1 and prefer != "here" and cluster.backend():
            return _remote(task, items, tick)
        if context.in_task or len(items) < 2 or context.jobs == 1:
            results: Iterable[Value] = map(task, items)
        else:
            results = _parallel(task, items, prefer)
        return [value for value in results if tick() or True]


def by_rows(task: Callable[[Floats], Floats], rows: Floats, least: int, label: str = "") -> Floats:
    """`task` on a share of the rows per worker, `least` or more each. It must treat rows alike."""
    workers = 1 if current().in_task else _local_workers()
    if cluster.backend():
        workers = max(cluster.threads(), CLUSTER_SHARES)
    shares = np.array_split(rows, max(min(workers, len(rows) // least), 1))
    return np.concatenate(spread(task, shares, label))


@contextlib.contextmanager
def in_background(task: Callable[[], Value]) -> Iterator[Callable[[], Value]]:
    """Runs `task` on another core during the block. Yields a function that waits for its value.

    Without another core, or on a cluster, that function runs the task itself.
    """
    if current().in_task or cluster.backend() or _local_workers() < 2:
        yield task
        return
    pool = ThreadPoolExecutor(1)
    try:
        yield pool.submit(_run, _inner(), operator.call, task).result
    finally:
        pool.shutdown(wait=False)  # After a failure, `running` stops the task's Stan.


def on_a_worker(task: Callable[[], Value]) -> Value:
    """One task on the cluster that is in use."""
    return _remote(operator.call, [task], lambda: None)[0]


def _local_workers() -> int:
    if jobs := current().jobs:
        return jobs
    import joblib

    _, configured = joblib.parallel.get_active_backend()
    return configured if (configured or 0) > 0 else cores()


def _inner() -> Context:
    return dataclasses.replace(current(), in_task=True, progress=False)


def _parallel(task: Callable[[Item], Value], items: list[Item], prefer: str) -> Iterator[Value]:
    import joblib

    where = {"require": "sharedmem"} if prefer == "here" else {"prefer": prefer}
    # Without `max_nbytes`, joblib would pass patients' data through files, which a kill leaves.
    pool = joblib.Parallel(_local_workers(), return_as="generator", max_nbytes=None, **where)
    inner = _inner()
    try:
        yield from pool(joblib.delayed(_run)(inner, task, item) for item in items)
    except BrokenExecutor as error:
        raise FitError(
            "A worker process was killed, most likely for want of memory. Run again with fewer "
            "--jobs to resume from the cache."
        ) from error


def _remote(
    task: Callable[[Item], Value], items: list[Item], tick: Callable[[], object]
) -> list[Value]:
    return cluster.on_cluster(partial(_run_same, source_digest(), _inner(), task), items, tick)


def cores() -> int:
    """Those of the machine that this job may use: by affinity, cgroup and the scheduler's word."""
    import joblib

    allotted = [os.environ.get(name, "") for name in ALLOCATIONS]
    return min([joblib.cpu_count(), *(int(n) for n in allotted if n.isdigit() and int(n))])


def _run(context: Context, task: Callable[[Item], Value], item: Item) -> Value:
    with within(context):
        return task(item)


def _run_same(source: str, context: Context, task: Callable[[Item], Value], item: Item) -> Value:
    if source != source_digest():
        raise SetupError(
            "A worker has another stanprog. Install the same, and restart the workers."
        )
    return _run(context, task, item)
