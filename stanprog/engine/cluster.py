"""Tasks on a Dask cluster, which may start empty, grow and lose workers.

They go straight to `distributed`. joblib's Dask back end counts the workers once, scatters
arguments that a dying worker takes with it, and never hears of a task that Dask gave up on.
"""

import contextlib
import operator
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stanprog.core.errors import FitError, InputError, SetupError
from stanprog.engine.context import current

DIVISION = "Stan and parallel tasks run on the cluster; reading, scoring eyes and reports run here."
WAIT_SECONDS = 600
_JOBLIB_WAIT_SECONDS = 10  # Its default, which no queue meets.


@contextlib.contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Use the scheduler at `address`, or else that of the caller's `joblib.parallel_config`."""
    with contextlib.ExitStack() as stack:
        if address:
            import joblib

            client = stack.enter_context(_connect(address))
            stack.enter_context(joblib.parallel_config("dask", client=client))
        if backend() and current().progress:
            print(DIVISION, file=sys.stderr, flush=True)
        yield


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install stanprog's 'cluster' extra.") from None
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}' ({error}). Check --scheduler."
        ) from error


def backend() -> Any:
    """joblib's record of the cluster in use, or None. A task has none: it is already there."""
    if current().in_task or current().dry or "distributed" not in sys.modules:
        return None
    import joblib

    active, _ = joblib.parallel.get_active_backend()
    return active if "dask" in type(active).__module__ else None


def threads() -> int:
    """Those of the workers that are there now."""
    with _explained():
        return sum(backend().client.nthreads().values())


def on_cluster(
    task: Callable[[Any], Any], items: Sequence[Any], tick: Callable[[], Any]
) -> list[Any]:
    """`task(item)` for each item, in order. The first failure cancels the rest."""
    import cloudpickle

    client = backend().client
    with _explained():
        with warnings.catch_warnings():
            # The scheduler keeps the pickled task, so that it outlives any worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(cloudpickle.loads, cloudpickle.dumps(task), pure=False)
            own = client.map(cloudpickle.loads, list(map(cloudpickle.dumps, items)), pure=False)
            futures = client.map(operator.call, [shared] * len(own), own, pure=False)
        try:
            return _collected(futures, tick)
        except BaseException:
            with contextlib.suppress(Exception):  # The scheduler may be gone.
                client.cancel(futures)
            raise


def _collected(futures: list[Any], tick: Callable[[], Any]) -> list[Any]:
    """No step waits for ever: a worker may die even between finishing a task and sending it."""
    from distributed import wait

    pending, values, seconds, occupied = dict(enumerate(futures)), {}, 2.0, time.monotonic()
    announce = True
    while pending:
        with contextlib.suppress(TimeoutError):
            wait(list(pending.values()), timeout=1, return_when="FIRST_COMPLETED")
        for future in pending.values():
            if future.status in ("error", "cancelled"):
                future.result()
        before = len(pending)
        try:
            for place in [place for place in pending if pending[place].status == "finished"]:
                values[place] = pending[place].result(timeout=seconds)
                pending.pop(place).release()  # Or else Dask computes it again if its worker dies.
                tick()
        except TimeoutError:
            seconds *= 2  # It may only be large.
        if len(pending) < before or threads():
            occupied, announce = time.monotonic(), True
        else:
            _await_workers(time.monotonic() - occupied, announce)
            announce = False
    return [values[place] for place in range(len(futures))]


def _await_workers(waited: float, announce: bool) -> None:
    patience = backend().wait_for_workers_timeout
    patience = WAIT_SECONDS if patience == _JOBLIB_WAIT_SECONDS else patience
    if announce:
        print("Waiting for the cluster's workers ...", file=sys.stderr, flush=True)
    if waited > patience:
        raise FitError(
            f"The cluster has had no worker for {patience:g} seconds. Check its queue and its "
            "workers' logs, then run again to resume from the cache."
        )


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise FitError(
            "A task killed every worker that ran it. Give the workers more memory or time, and see "
            "their logs. Then run again to resume from the cache."
        ) from error
    except ImportError as error:
        raise SetupError(
            f"A worker cannot run the task ({error}). Install the same stanprog for the workers."
        ) from error
    except Exception as error:  # A closed client's error differs from one Dask to the next.
        lost = isinstance(error, CancelledError | CommClosedError)
        if not lost and backend().client.status == "running":
            raise
        raise FitError(
            "The Dask scheduler was lost, or cancelled the work. Start it again, then run again to "
            "resume from the cache."
        ) from error
