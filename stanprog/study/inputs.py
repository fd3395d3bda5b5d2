"""A study's input files as a release describes them: by checksum, and by a simulated stand-in."""

import dataclasses
import hashlib
import re
from pathlib import Path
from typing import Any

from stanprog.core.commands import COMMANDS
from stanprog.core.errors import InputError
from stanprog.core.output import csv_bytes
from stanprog.study.plan import Analysis, Job
from stanprog.study.stand_in import stand_in
from stanprog.visits.declaration import COLUMNS, LAYOUT
from stanprog.visits.header import normal
from stanprog.visits.layout import open_sheet
from stanprog.visits.options import FileOptions
from stanprog.visits.table import visits_in

_READING = {field.name for field in dataclasses.fields(FileOptions)} - {"seed", *COLUMNS}


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def aliases(analyses: list[Analysis]) -> dict[Path, str]:
    """A neutral name for each input, since a file's own name or folder may say too much."""
    paths = dict.fromkeys(path for analysis in analyses for path in analysis.jobs[0].paths())
    return {path: f"input{number}{path.suffix.lower()}" for number, path in enumerate(paths, 1)}


def released_entry(entry: dict[str, Any], names: dict[Path, str]) -> dict[str, Any]:
    return {
        key.rstrip("_"): names[value] if isinstance(value, Path) else value
        for key, value in entry.items()
        if key not in COMMANDS[entry["command"]].personal
    }


def identifiers(analyses: list[Analysis]) -> set[str]:
    """Of every patient in the study's files, left out or not."""
    found: set[str] = set()
    for job in (analysis.jobs[0] for analysis in analyses):
        for source in (job.inputs.get("data"), job.options.get("structure_file")):
            if isinstance(source, Path) and not job.options.get("slopes"):
                reading = job.reading(
                    sheet=job.options.get(
                        "sheet" if source == job.inputs["data"] else "structure_sheet"
                    )
                )
                found |= set(open_sheet(source, reading, []).text(reading.patient, [""]))
    return found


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
        fitted = job.inputs.get("model") in (None, *(earlier["name"] for earlier in entries))
        if fitted and not any(value in names.values() for value in map(str, entry.values())):
            entries.append(entry)
    return entries, files


def _simulated(job: Job, entry: dict[str, Any]) -> bytes:
    settings = dataclasses.asdict(job.checked()) | entry
    naming = [*COLUMNS, *COMMANDS[job.command].columns]
    text = normal(" + ".join(str(settings[key]) for key in naming if settings.get(key)))
    measures = [name for name in (job.options.get("outcome"), job.options.get("event")) if name]
    sheet = open_sheet(job.data(), job.reading(subgroup=None), measures)
    own = {normal(settings.get(key) or key) for key in ("patient", "eye", "time")} | {
        "years",
        "simulated",
    }
    used = [
        str(name).strip()
        for name in sheet.grid
        if normal(name) and normal(name) not in own
        if re.search(rf"(?<![^\W_]){re.escape(normal(name))}(?![^\W_]|_[^\W_])", text)
    ]
    return csv_bytes(stand_in(visits_in(sheet), used, settings["seed"]))
