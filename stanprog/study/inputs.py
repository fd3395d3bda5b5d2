"""A study's input files as a release describes them: by checksum, and by a simulated stand-in."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

from stanprog.core.commands import COMMANDS
from stanprog.core.errors import InputError
from stanprog.core.output import csv_bytes
from stanprog.study.basis import mentioned, named_columns, other_columns
from stanprog.study.plan import Analysis, Job
from stanprog.study.stand_in import stand_in
from stanprog.visits.declaration import COLUMNS, LAYOUT
from stanprog.visits.header import normal
from stanprog.visits.options import FileOptions

_READING = {field.name for field in dataclasses.fields(FileOptions)} - {"seed", *COLUMNS}
# Options that name a column with the time of each eye's event.
_EVENT_TIMES = ("change_at", "event_time")


def checksum(path: Path) -> str:
    """A folder's is that of its files' checksums, whatever their names."""
    if path.is_dir():
        parts = sorted(checksum(part) for part in path.rglob("[!.]*") if part.is_file())
        return hashlib.sha256("".join(parts).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def aliases(analyses: list[Analysis]) -> dict[Path, str]:
    """A neutral name for each input, since a file's own name or folder may say too much."""
    paths = dict.fromkeys(path for analysis in analyses for path in analysis.jobs[0].paths())
    return {
        path: f"input{number}{path.suffix.lower() * path.is_file()}"
        for number, path in enumerate(paths, 1)
    }


def released_entry(entry: dict[str, Any], names: dict[Path, str]) -> dict[str, Any]:
    return {
        key.rstrip("_"): names[value] if isinstance(value, Path) else value
        for key, value in entry.items()
        if key not in COMMANDS[entry["command"]].personal
    }


def stand_in_study(
    analyses: list[Analysis], names: dict[Path, str]
) -> tuple[list[dict[str, Any]], dict[str, bytes]]:
    """The entries of a study that runs on simulated files, and those files.

    An analysis is left out if it needs a further file, or if its data are not a file of visits.
    """
    entries: list[dict[str, Any]] = []
    files: dict[str, bytes] = {}
    for analysis in analyses:
        job, entry = analysis.jobs[0], released_entry(analysis.entry, names)
        layout = {*_READING, *LAYOUT, *COMMANDS[job.command].layout}
        entry = {key: value for key, value in entry.items() if key not in layout}
        if "model" not in job.inputs and isinstance(job.inputs.get("data"), Path):
            entry["data"] = f"{len(files) + 1}_simulated.csv"
            try:
                files[entry["data"]] = _simulated(job, analysis.entry)
            except InputError:
                continue
        fitted = job.needs in (None, *(earlier["name"] for earlier in entries))
        if fitted and not any(value in names.values() for value in map(str, entry.values())):
            entries.append(entry)
    return entries, files


def _simulated(job: Job, entry: dict[str, Any]) -> bytes:
    """It serves every run of a batch, so it has all of their subgroups and outcomes."""
    visits = job.visits(subgroup=None)
    outcomes = entry["outcome"] if isinstance(entry.get("outcome"), list) else []
    batch = mentioned("+".join(map(str, outcomes)), other_columns(visits))
    named = dict.fromkeys([*named_columns(job, visits), *batch])
    used = [name for name in named if normal(name) not in ("patient", "eye", "years", "simulated")]
    events = named_columns(job, visits, _EVENT_TIMES)
    return csv_bytes(stand_in(visits, used, events, entry["seed"]))
