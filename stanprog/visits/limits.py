"""How large a table may be. Within these limits it is read in under 4 GB of memory."""

from stanprog.core.errors import InputError

MAX_BYTES = 600_000_000
MAX_ROWS = 10_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 100_000_000
# The readers of workbooks and of SPSS, Stata, SAS and R files make a Python object of each cell.
MAX_OBJECT_CELLS = 20_000_000


def check_bytes(size: int, most: int = MAX_BYTES) -> None:
    """`size` is that of the unpacked contents."""
    if size > most:
        raise InputError(
            f"The file holds over {most // 10**6} MB, the limit. Export only the columns you need."
        )


def check_shape(rows: int, columns: int, cells: int = MAX_CELLS) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"The data have over {MAX_ROWS:,} rows, the limit. Split the cohort.")
    for count, most, what in ((columns, MAX_COLUMNS, "columns"), (rows * columns, cells, "cells")):
        if count > most:
            raise InputError(
                f"The data have over {most:,} {what}, the limit. Export only the columns you need."
            )
