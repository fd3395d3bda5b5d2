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
    function_seconds: float = 0.0


def measure(words: list[object], **settings) -> Cost:
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, words)), stdout=log, stderr=log, **settings)
        while True:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                status = process.wait(0.05)
                break
        if status:
            log.seek(0)
            raise SystemExit(f"{words} ended with status {status}:\n{log.read()}")
    return Cost(time.perf_counter() - start, peak / 1e6)


def stanprog_cost(*words: object, folder: Path, cached: bool = False) -> Cost:
    """One command in `folder`, from an empty fit cache unless `cached`."""
    cache, record = folder / "cache", folder / "function_seconds"
    for entry in [record, *([] if cached else cache.glob("*.zip"))]:
        entry.unlink(missing_ok=True)
    environment = os.environ | {"STANPROG_CACHE": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    program = [sys.executable, Path(__file__).with_name("timed_command.py"), record]
    cost = measure([*program, *words], cwd=folder, env=environment)
    return cost._replace(function_seconds=float(record.read_text()))


def print_table(header, lines):
    """As Markdown, each line as soon as it is known."""
    print("\n| " + " | ".join(header) + " |\n|" + " --- |" * len(header))
    for line in lines:
        print("| " + " | ".join(map(str, line)) + " |", flush=True)
