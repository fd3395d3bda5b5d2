"""Read tables just inside and just past the stated limits, each in a process capped at 4 GB.

Usage: python scripts/check_limits.py [CASE ...]

It needs Linux, 1 GB in the temporary folder and, for R's files, Rscript on the PATH. It fails if a
table inside the limits is not read, or if one past them is not refused within 10 CPU seconds.
"""

import resource
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pyreadstat

CAP, REFUSAL_SECONDS = 4 * 2**30, 10
# Rows and columns. Those whose names begin with "too" are past a limit.
CASES = {
    "long.csv": (9_990_000, 7),
    "long.parquet": (9_990_000, 10),
    "wide.csv": (1000, 19_990),
    "wide.parquet": (2900, 19_990),
    "long.xlsx": (1_000_000, 14),
    "long.dta": (2_000_000, 10),
    "long.sav": (2_000_000, 10),
    "long.xpt": (2_000_000, 10),
    "long.rds": (580_000, 10),
    "too_long.csv": (10_000_010, 4),
    "too_long.parquet": (10_000_010, 4),
    "too_wide.csv": (100, 100_000),
    "too_long.xlsx": (1_000_000, 21),
    "too_long.dta": (2_000_010, 10),
    "too_long.sav": (2_000_010, 10),
    "too_long.xpt": (2_000_010, 10),
    "too_long.rds": (700_000, 10),
}
READ = """
import os, sys, time
# As the command line does.
os.environ.update(ARROW_DEFAULT_MEMORY_POOL="system", OPENBLAS_NUM_THREADS="1")
from stanprog.core.errors import InputError
from stanprog.visits.options import CohortOptions
from stanprog.visits.reading import read_visits
try:
    visits = read_visits(sys.argv[1], CohortOptions(outcome="y"), ["y"])
    outcome = f"{len(visits.eye):,} visits {visits.notes()}"
except InputError as error:
    outcome = f"Refused. {error}"
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"{time.process_time():.1f} CPU s, {int(peak) / 2**20:.1f} GB: {outcome}")
"""


def simulated(rows: int, columns: int) -> pa.Table:
    rng, visit = np.random.default_rng(1), np.arange(rows)
    data = {
        "patient": visit // 10,
        "eye": pa.array(["OD", "OS"]).take(visit // 5 % 2),
        "years": (visit % 5 + rng.uniform(0, 0.5, rows)).round(4),
        "y": rng.normal(80, 3, rows).round(4),
    }
    filler = pa.array(rng.uniform(10, 99, rows).round(6))
    return pa.table(data | {f"x{number}": filler for number in range(columns - 4)})


def write_workbook(table: pa.Table, path: Path) -> None:
    """Excel's own XML, put into an empty workbook: a library would take minutes."""
    openpyxl.Workbook().save(empty := path.with_name("empty.xlsx"))
    letters = [openpyxl.utils.get_column_letter(n + 1) for n in range(table.num_columns)]

    def template(is_text: list[bool]) -> str:
        forms = ("><v>{%d}</v>", ' t="inlineStr"><is><t>{%d}</t></is>')
        cells = (f'<c r="{c}{{0}}"{forms[is_text[n]] % (n + 1)}</c>' for n, c in enumerate(letters))
        return '<row r="{0}">' + "".join(cells) + "</row>"

    sheet, line = "xl/worksheets/sheet1.xml", template([n == "eye" for n in table.column_names])
    with zipfile.ZipFile(empty) as parts, zipfile.ZipFile(path, "w") as book:
        for name in set(parts.namelist()) - {sheet}:
            book.writestr(name, parts.read(name))
        top, bottom = (
            parts.read(sheet).decode().replace("Data/>", "Data></sheetData>").split("</sheetData>")
        )
        top = top.replace("A1:A1", f"A1:{letters[-1]}{len(table) + 1}")
        top += template([True] * len(letters)).format(1, *table.column_names)
        with book.open(sheet, "w") as xml:
            xml.write(top.encode())
            for start in range(0, len(table), 50_000):
                part = (column.cast(pa.string()).to_pylist() for column in table[start:][:50_000])
                xml.write("".join(map(line.format, range(start + 2, 2**21), *part)).encode())
            xml.write(f"</sheetData>{bottom}".encode())


def write_rds(table: pa.Table, path: Path) -> None:
    pyarrow.csv.write_csv(table, text := path.with_suffix(".csv"))
    kinds = f"c('integer', 'character', rep('numeric', {table.num_columns - 2}))"
    program = f"saveRDS(read.csv('{text}', colClasses={kinds}), '{path}', compress=FALSE)"
    subprocess.run(["Rscript", "-e", program], check=True)


WRITERS = {
    ".csv": pyarrow.csv.write_csv,
    ".parquet": pyarrow.parquet.write_table,
    ".xlsx": write_workbook,
    ".dta": lambda table, path: table.to_pandas().to_stata(path, write_index=False),
    ".sav": lambda table, path: pyreadstat.write_sav(table.to_pandas(), path),
    ".xpt": lambda table, path: pyreadstat.write_xport(table.to_pandas(), path),
    ".rds": write_rds,
}


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))


def passes(path: Path) -> bool:
    words = [sys.executable, "-c", READ, path]
    run = subprocess.run(words, preexec_fn=cap, check=False, capture_output=True, text=True)
    print(f"{path.name}, {path.stat().st_size // 10**6} MB:", run.stdout or run.stderr[-500:])
    if run.returncode or not path.name.startswith("too"):
        return not run.returncode and "Refused" not in run.stdout
    return "the limit" in run.stdout and float(run.stdout.split()[0]) < REFUSAL_SECONDS


if __name__ == "__main__":
    failed = []
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            WRITERS[path.suffix](simulated(*CASES[name]), path)
            failed += [] if passes(path) else [name]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
