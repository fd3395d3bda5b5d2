"""The `stanprog` command, which also records how long its Python function took.

Usage: python scripts/timed_command.py FILE WORD...
FILE gets the seconds of the function, so one run times both.
"""

import sys
import time
from pathlib import Path

from stanprog.cli import main
from stanprog.core import commands

record, untimed = Path(sys.argv.pop(1)), commands.resolve


def resolve(path):
    found = untimed(path)
    if path not in commands.PUBLIC.values() or record.exists():
        return found
    record.touch()

    def timed(*inputs, **options):
        start = time.perf_counter()
        result = found(*inputs, **options)
        record.write_text(str(time.perf_counter() - start))
        return result

    return timed


commands.resolve = resolve
sys.exit(main.main())
