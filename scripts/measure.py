"""Time a whole command, and find the peak memory of it and its children together."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(words: list[object], **settings) -> Cost:
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, words)), stdout=log, stderr=log, **settings)
        while True:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                status = process.wait(0.1)
                break
        if status:
            log.seek(0)
            raise SystemExit(f"{words} ended with status {status}:\n{log.read()}")
    return Cost(time.perf_counter() - start, peak / 1e6)


def stanprog_cost(*words: object, folder: Path, cached: bool = False) -> Cost:
    """One command in `folder`, from an empty fit cache unless `cached`."""
    cache = folder / "cache"
    if not cached:
        for entry in cache.glob("*.zip"):
            entry.unlink()
    environment = os.environ | {"STANPROG_CACHE": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return measure([sys.executable, "-m", "stanprog", *words], cwd=folder, env=environment)


def median_cost(runs: int, *words: object, **settings) -> Cost:
    return sorted(stanprog_cost(*words, **settings) for _ in range(runs))[runs // 2]
