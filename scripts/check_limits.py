"""Read tables just inside and just past the stated limits, each in a process capped at 4 GB.

Usage: python scripts/check_limits.py [CASE ...]. It needs Linux, and 1 GB in the temporary folder.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

CAP = 4 * 2**30
# Rows and columns.
CASES = {
    "long.csv": (5_000_000, 10),
    "long.parquet": (5_000_000, 10),
    "wide.csv": (1000, 19_990),
    "long.dta": (2_000_000, 10),
    "too_long.csv": (5_000_010, 4),
    "too_long.parquet": (5_000_010, 4),
    "too_wide.csv": (100, 100_000),
}
READ = """
import resource, sys
from stanprog.core.errors import InputError
from stanprog.visits.options import CohortOptions
from stanprog.visits.reading import read_visits
try:
    visits = read_visits(sys.argv[1], CohortOptions(outcome="y"), ["y"])
    outcome = f"{len(visits.table):,} visits {visits.notes()}"
except InputError as error:
    outcome = error
used = resource.getrusage(resource.RUSAGE_SELF)
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"{used.ru_utime + used.ru_stime:.0f} CPU s, {int(peak) / 2**20:.1f} GB: {outcome}")
"""


def write(path: Path, rows: int, columns: int) -> None:
    rng, visit = np.random.default_rng(1), np.arange(rows)
    data = {
        "patient": visit // 10,
        "eye": pa.array(["OD", "OS"]).take(visit // 5 % 2),
        "years": (visit % 5 + rng.uniform(0, 0.5, rows)).round(4),
        "y": rng.normal(80, 3, rows).round(4),
    }
    filler = pa.array(rng.uniform(10, 99, rows).round(6))
    table = pa.table(data | {f"x{number}": filler for number in range(columns - 4)})
    if path.suffix == ".dta":
        table.to_pandas().to_stata(path, write_index=False)
    else:
        (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(
            table, path
        )


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, name), *CASES[name])
            print(f"{name}, {path.stat().st_size // 10**6} MB: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", READ, path], preexec_fn=cap, check=False)
