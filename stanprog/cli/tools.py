"""Commands that are not analyses."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any

import stanprog
from stanprog.commands import SIMULATORS, resolve
from stanprog.errors import InputError
from stanprog.options import DEFAULT_SEED


def _declare_simulate(parser: ArgumentParser) -> None:
    parser.add_argument("kind", choices=list(SIMULATORS))
    parser.add_argument("--eyes", type=int, default=500, help="Eyes (default: %(default)s).")
    parser.add_argument("--seed", type=int, default=DEFAULT_SEED, help="Seed of the cohort.")
    parser.add_argument("--out", help="CSV file to write (default: KIND_simulated.csv).")


def _simulate(arguments: dict[str, Any]) -> int:
    path = Path(arguments.pop("out") or f"{arguments['kind']}_simulated.csv")
    if path.exists() and not _is_simulated(path):
        raise InputError(f"'{path}' exists and is not a simulated cohort. Choose another --out.")
    cohort = stanprog.simulate(**arguments)
    path.parent.mkdir(parents=True, exist_ok=True)
    resolve("bundle:write_atomically")(path, resolve("output:csv_bytes")(cohort))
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


Tool = tuple[str, Callable[[ArgumentParser], None], Callable[[dict[str, Any]], int]]
TOOLS: dict[str, Tool] = {
    "simulate": ("Write a simulated cohort with known truth.", _declare_simulate, _simulate),
    "doctor": ("Check the set-up, and say how to mend it.", _declare_doctor, _doctor),
}
