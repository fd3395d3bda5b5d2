"""The `stanprog` command."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from stanprog import __version__
from stanprog.cli.flags import add_flags
from stanprog.cli.parser import Parser, Switch
from stanprog.cli.tools import TOOLS
from stanprog.core.commands import COMMANDS, function_of, options_of
from stanprog.core.errors import InputError, StanprogError, suggestion

INPUTS = {
    "data": ("FILE", "A row per test of one eye: CSV, Excel, Parquet, SPSS, Stata, SAS or R."),
    "model": ("MODEL", "A model.json, or the folder that holds it."),
}
FIRST_STEPS = (
    "Start with 'stanprog demo'. 'stanprog COMMAND --help' lists a command's options. The exit "
    "status is 0 when done, 2 for bad input, 3 when a result was written but did not converge, "
    "and 1 otherwise."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        _set_up_process()
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments = vars(_parser(words[:1]).parse_args(words))
        return arguments.pop("run")(arguments)
    except (StanprogError, OSError) as error:
        print(f"stanprog: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        print("stanprog: out of memory. Try fewer --jobs, or a larger machine.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("stanprog: interrupted. Run it again to resume from the cache.", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)


def _set_up_process() -> None:
    """Settings that suit a short process of our own, and not a caller's."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle BLAS threads only slow the start.
    # Arrow's own allocator reserves gigabytes that it never uses, and a job's cap counts them.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Imports and figures make many objects and little garbage. Searching them for cycles,
    # as they are made and again at exit, takes a sixth of a fast command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has a λ or a µ.


def _parser(chosen: list[str]) -> argparse.ArgumentParser:
    """Only the chosen command's options are loaded."""
    known = [*COMMANDS, *TOOLS]
    for word in chosen:
        if word not in known and not word.startswith("-"):
            hint = suggestion(word, known)
            raise InputError(f"There is no command '{word}'.{hint} See 'stanprog --help'.")
    parser = Parser(
        prog="stanprog", description="Measure how eye disease progresses.", epilog=FIRST_STEPS
    )
    parser.add_argument("--version", action="version", version=f"stanprog {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        sub = commands.add_parser(name, help=command.help, description=command.help)
        if name in chosen:
            _declare_analysis(sub, name)
    for name, (help_text, declare, run) in TOOLS.items():
        sub = commands.add_parser(name, help=help_text, description=help_text)
        declare(sub)
        sub.set_defaults(run=run)
    return parser


def _declare_analysis(parser: argparse.ArgumentParser, name: str) -> None:
    command = COMMANDS[name]
    for argument in command.inputs:
        (word, text), count = INPUTS[argument], "?" if argument in command.optional else None
        parser.add_argument(argument, metavar=word, help=text, nargs=count)
    parser.add_argument(
        "--out",
        metavar="DIR",
        default=f"stanprog-{name}",
        help="Folder for the results (default: %(default)s).",
    )
    parser.add_argument(
        "--report",
        action=Switch,
        default=command.report_by_default,
        help=f"Write report.html (default: {'yes' if command.report_by_default else 'no'}).",
    )
    required = add_flags(parser, options_of(name))
    inputs = [
        ("[{}]" if n in command.optional else "{}").format(INPUTS[n][0]) for n in command.inputs
    ]
    parser.usage = " ".join(["%(prog)s", *inputs, *required, "[options]"])
    parser.set_defaults(run=partial(_analyse, name))


def _analyse(name: str, arguments: dict[str, Any]) -> int:
    command = COMMANDS[name]
    out, report = Path(arguments.pop("out")), arguments.pop("report")
    inputs = [arguments.pop(argument) for argument in command.inputs]
    options_of(name).given(arguments)  # A wrong option fails before the slow imports.
    from stanprog.core.output import claim

    claim(out, command.alias_of or name)
    result = function_of(name)(*inputs, **arguments)
    result.save(out, report=report)
    print(result)
    print(f"Written to {out / 'report.html' if report else out}")
    return 0 if result.converged else 3
