"""Commands that are not analyses."""

from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import stanprog
from stanprog.cli.flags import add_flags
from stanprog.core.commands import SIMULATORS
from stanprog.core.errors import InputError
from stanprog.core.options import DEFAULT_SEED, Options
from stanprog.engine.context import cache_folder
from stanprog.study.options import ReleaseOptions, ReproduceOptions, RunOptions

KINDS = ", ".join(f"{kind} suits '{one.suits}'" for kind, one in SIMULATORS.items()) + "."


def _declare_simulate(parser: ArgumentParser) -> None:
    parser.add_argument("kind", choices=list(SIMULATORS), help=KINDS)
    parser.add_argument("--eyes", type=int, default=500, help="Eyes (default: %(default)s).")
    parser.add_argument("--seed", type=int, default=DEFAULT_SEED, help="Seed of the cohort.")
    parser.add_argument("--out", help="CSV file to write (default: KIND_simulated.csv).")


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
    print(f"Wrote {len(cohort):,} simulated visits to {path}")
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
    parser.add_argument("action", nargs="?", default="list", choices=["list", "verify", "prune"])
    parser.add_argument(
        "--older-than",
        type=float,
        metavar="DAYS",
        help="prune removes damaged entries, and also those unused for so long (0 for all).",
    )


def _cache(arguments: dict[str, Any]) -> int:
    entries, action = stanprog.manage_cache(**arguments), arguments["action"]
    sizes = entries.groupby(["kind", "state"])["bytes"].agg(entries="size", megabytes="sum")
    print(f"The cache is {cache_folder()}")
    if len(entries):
        print(sizes.assign(megabytes=(sizes["megabytes"] / 1e6).round(1)).to_string())
    damaged = (entries["state"] == "damaged").sum()
    if action == "verify":
        print(f"{damaged} of {len(entries)} entries are damaged. A damaged one is computed again.")
    return int(damaged > 0)


def _declare_study(source: str, out: str, options: type[Options], parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar=source)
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
