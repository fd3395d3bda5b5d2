"""Commands that are not analyses."""

from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import stanprog
from stanprog.cli.flags import add_flags
from stanprog.core.commands import SIMULATORS
from stanprog.core.errors import InputError, counted
from stanprog.core.options import DEFAULT_SEED, Options
from stanprog.engine.context import cache_folder
from stanprog.study.options import ReleaseOptions, ReproduceOptions, RunOptions

SOURCES = {
    "STUDY.toml": "A study file, with an [[analysis]] table for each analysis.",
    "RELEASE": "A folder that 'stanprog release' wrote.",
}


def _declare_simulate(parser: ArgumentParser) -> None:
    kinds = (
        f"{', '.join(kind for kind, _ in group)} (for '{command}')"
        for command, group in groupby(SIMULATORS.items(), lambda item: item[1].suits)
    )
    parser.add_argument("kind", choices=list(SIMULATORS), metavar="KIND", help="; ".join(kinds))
    for name, default, text in (("eyes", 500, "Eyes to simulate"), ("seed", DEFAULT_SEED, "Seed")):
        parser.add_argument(
            f"--{name}",
            type=int,
            default=default,
            metavar="N",
            help=f"{text} (default: {default}).",
        )
    parser.add_argument(
        "--out", metavar="FILE", help="CSV file to write (default: KIND_simulated.csv)."
    )


def _simulate(arguments: dict[str, Any]) -> int:
    from stanprog.core.bundle import write_atomically
    from stanprog.core.output import write_csv

    path = Path(arguments.pop("out") or f"{arguments['kind']}_simulated.csv")
    if path.suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(
            f"A simulated cohort is written as CSV. End --out with .csv, not {path.suffix}."
        )
    if path.exists() and not _is_simulated(path):
        raise InputError(f"'{path}' exists and is not a simulated cohort. Choose another --out.")
    cohort = stanprog.simulate(**arguments)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, partial(write_csv, cohort))
    print(f"Wrote {counted(len(cohort), 'simulated visit')} to {path}")
    return 0


def _is_simulated(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"simulated" in file.readline(10_000).strip().split(b",")


def _declare_doctor(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--build", action="store_true", help="Install CmdStan and compile every program now."
    )


def _doctor(arguments: dict[str, Any]) -> int:
    findings = stanprog.doctor(**arguments)
    print("\n".join(map(str, findings)))
    return int(any(finding.state == "problem" for finding in findings))


def _declare_cache(parser: ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        default="list",
        choices=["list", "verify", "prune"],
        help="Show the entries (default), check them, or remove the damaged ones.",
    )
    parser.add_argument(
        "--older-than",
        type=float,
        metavar="DAYS",
        help="With prune, also remove the entries unused for so long (0 for all).",
    )


def _cache(arguments: dict[str, Any]) -> int:
    entries = stanprog.manage_cache(**arguments)
    print(f"The cache is {cache_folder()}")
    for state, sizes in entries.groupby("state")["bytes"]:
        print(f"{state}: {counted(len(sizes), 'entry', 'entries')}, {sizes.sum() / 1e6:,.1f} MB")
    damaged = (entries["state"] == "damaged").sum()
    if entries.empty:
        print("It is empty.")
    elif damaged:
        print("A damaged entry is computed again when it is needed.")
    return int(damaged > 0)


def _declare_study(source: str, out: str, options: type[Options], parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar=source, help=SOURCES[source])
    parser.usage = f"%(prog)s {source} [options]"
    parser.add_argument(
        "--out", metavar="DIR", default=out, help="Folder to write (default: %(default)s)."
    )
    add_flags(parser, options)


def _study(function: str, arguments: dict[str, Any]) -> int:
    outcome = getattr(stanprog, function)(arguments.pop("source"), **arguments)
    print(outcome)
    return outcome.status


Tool = tuple[str, Callable[[ArgumentParser], None], Callable[[dict[str, Any]], int]]
TOOLS: dict[str, Tool] = {
    "run": (
        "Run every analysis of a study file.",
        partial(_declare_study, "STUDY.toml", "stanprog-study", RunOptions),
        partial(_study, "run_study"),
    ),
    "release": (
        "Write a study's folder for a paper, without patients' data.",
        partial(_declare_study, "STUDY.toml", "stanprog-release", ReleaseOptions),
        partial(_study, "release"),
    ),
    "reproduce": (
        "Run a release again on the original data, and compare the numbers.",
        partial(_declare_study, "RELEASE", "stanprog-reproduction", ReproduceOptions),
        partial(_study, "reproduce"),
    ),
    "cache": ("List, verify or prune the cache of fits.", _declare_cache, _cache),
    "simulate": ("Write a simulated cohort with known truth.", _declare_simulate, _simulate),
    "doctor": ("Check the set-up, and say how to mend it.", _declare_doctor, _doctor),
}
