"""A study file, checked as a whole and expanded into jobs. It is data: nothing in it is run."""

from __future__ import annotations

import dataclasses
import re
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stanprog.core.bundle import require_version
from stanprog.core.commands import COMMANDS, DECLARATIONS, options_of
from stanprog.core.errors import InputError, listing, suggestion
from stanprog.core.options import Options
from stanprog.core.result import folder_names
from stanprog.uses.simulate import check_simulation, simulate
from stanprog.visits.layout import open_sheet
from stanprog.visits.options import FileOptions
from stanprog.visits.reading import visits_in
from stanprog.visits.table import Visits

FORMAT_VERSION = 2
MAX_BYTES = 1_000_000
MAX_JOBS = 2000
# How a study runs is for whoever runs it to say, so a stranger's file cannot pick a scheduler.
RUNNING = {"jobs", "scheduler", "cache", "progress", "out"}
_NAME = re.compile(r"\w[\w .-]{0,79}(?<![ .])")


@dataclasses.dataclass(frozen=True)
class Job:
    """One run of a command. `folder` is where it goes, under the study's own.

    An input is a path, a simulation's settings, or the name of an earlier analysis.
    """

    folder: str
    command: str
    inputs: dict[str, Any]
    options: dict[str, Any]

    @property
    def needs(self) -> str | None:
        """The earlier analysis whose model it uses."""
        key = COMMANDS[self.command].model_argument
        named = self.inputs.get(key) or (self.options.get(key) if key.endswith("_file") else None)
        return named if isinstance(named, str) else None

    def checked(self) -> Options:
        return options_of(self.command).given(self.options)

    def data(self) -> Any:
        source = self.inputs["data"]
        return simulate(**source) if isinstance(source, dict) else source

    def visits(self, **changes: Any) -> Visits:
        """The rows of the job's file that have a measurement and are in its subgroup."""
        if "data" not in self.inputs:
            raise InputError(f"'{self.command}' reads no visits.")
        settings = dataclasses.asdict(self.checked()) | changes
        reading = {
            field.name: settings.get(field.name) for field in dataclasses.fields(FileOptions)
        }
        measures = [settings[key] for key in ("outcome", "event") if settings.get(key)]
        sheet = open_sheet(self.data(), FileOptions.given(reading), measures)
        return visits_in(sheet, measures[-1:])

    def paths(self) -> list[Path]:
        return [v for v in [*self.inputs.values(), *self.options.values()] if isinstance(v, Path)]


@dataclasses.dataclass(frozen=True)
class Analysis:
    """An `[[analysis]]` with the shared settings filled in, and the jobs of its batch."""

    name: str
    entry: dict[str, Any]
    jobs: list[Job]


def read_study(path: Path, seed: int, files: Mapping[str, Path] | None = None) -> list[Analysis]:
    """`seed` serves where the file sets none. `files` replace paths, as the file spells them."""
    document, version = _load(path)
    shared, entries = _keys(document.pop("settings", {})), document.pop("analysis", None)
    if twice := set(shared) & set(_keys(document)):
        raise InputError(f"'{path}' sets {listing(twice)} both above and in [settings]. Keep one.")
    shared |= _keys(document)
    if not entries or not isinstance(entries, list):
        raise InputError(f"'{path}' lists no analysis. Start each one with the line [[analysis]].")
    analyses: list[Analysis] = []
    for number, raw in enumerate(entries, 1):
        try:
            entry = _filled({"seed": seed} | shared, _keys(raw), version)
            _check_name(entry, analyses)
            _locate(entry, path.parent, files or {}, analyses)
            analyses.append(Analysis(entry["name"], entry, _jobs(entry)))
        except InputError as error:
            name = f" ({raw['name']})" if isinstance(raw, dict) and "name" in raw else ""
            raise InputError(f"'{path}', analysis {number}{name}: {error}") from None
        if sum(len(analysis.jobs) for analysis in analyses) > MAX_JOBS:
            raise InputError(f"'{path}' asks for over {MAX_JOBS:,} runs, the limit. Split it.")
    commands = {analysis.entry["command"] for analysis in analyses}
    taken = {key for command in commands for key in (*_takes(command), *COMMANDS[command].retired)}
    if unused := set(shared) - taken:
        raise InputError(f"No analysis of '{path}' takes the setting {listing(unused)}. Remove it.")
    return analyses


def _load(path: Path) -> tuple[dict[str, Any], int]:
    """A file without a format version means today's."""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise InputError(f"'{path}' is not a study file of under 1 MB. Check the path.")
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"'{path}' is not valid TOML in UTF-8 ({error}). Correct it.") from None
    version = document.pop("format_version", FORMAT_VERSION)
    require_version(version, FORMAT_VERSION, f"'{path}'")
    return document, version


def _keys(table: Any) -> dict[str, Any]:
    """Flags' spellings to Python's."""
    if not isinstance(table, dict):
        raise InputError("Settings must be written as name = value.")
    named = {"lambda_" if k == "lambda" else k.replace("-", "_"): v for k, v in table.items()}
    if len(named) < len(table):
        raise InputError("A setting is given twice, once with - and once with _. Keep one.")
    if given := RUNNING & set(named):
        raise InputError(f"Give {listing(given)} on the command line, not in the study file.")
    return named


def _takes(command: str) -> set[str]:
    fields = {field.name for field in dataclasses.fields(options_of(command))}
    batches = {"subgroups"} if "subgroup" in fields else set()
    return {"name", "command", "report", *COMMANDS[command].inputs, *fields, *batches}


def _filled(shared: dict[str, Any], own: dict[str, Any], version: int) -> dict[str, Any]:
    """A shared setting goes to every analysis whose command takes it.

    What the file leaves unsaid has the meaning that it had in the file's format version.
    """
    command = str((shared | own).get("command"))
    if command not in COMMANDS:
        raise InputError(
            f"There is no command '{command}'.{suggestion(command, list(COMMANDS))} "
            f"Set command to one of {', '.join(COMMANDS)}."
        )
    takes = _takes(command)
    for key in sorted((own.keys() - takes) & set(COMMANDS[command].retired)):
        print(f"stanprog: '{command}' no longer has '{key}', so it is ignored.", file=sys.stderr)
        del own[key]
    for key in own.keys() - takes:
        raise InputError(f"'{command}' has no option '{key}'.{suggestion(key, sorted(takes))}")
    declared = [item for one in DECLARATIONS for item in one.implied.items()]
    declared += COMMANDS[command].implied.items()
    older = [said for until, said in sorted(declared, key=lambda d: -d[0]) if version <= until]
    return (
        {"name": command, "command": command}
        | {k: v for implied in older for k, v in implied.items() if k in takes}
        | {k: v for k, v in shared.items() if k in takes}
        | own
    )


def _check_name(entry: dict[str, Any], earlier: list[Analysis]) -> None:
    name = entry["name"]
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name.startswith("index."):
        raise InputError("The name becomes a folder, so use only letters, digits, _, - and spaces.")
    if name.casefold() in (analysis.name.casefold() for analysis in earlier):
        raise InputError("An earlier analysis has this name. Give each its own.")


def _locate(
    entry: dict[str, Any], folder: Path, files: Mapping[str, Path], earlier: list[Analysis]
) -> None:
    """Turn the entry's files into paths that exist."""
    command = COMMANDS[entry["command"]]
    for key in [*command.inputs, *(key for key in entry if key.endswith("_file"))]:
        if key in command.optional and key not in entry:
            continue
        value = entry.get(key)
        named = [analysis for analysis in earlier if analysis.name == value]
        if key == "data" and isinstance(value, dict):
            entry[key] = check_simulation({"seed": entry["seed"]} | value)
        elif key == command.model_argument and named:
            kinds = [name for name, one in COMMANDS.items() if one.gives_model]
            kinds = kinds if key in command.inputs else [entry["command"]]
            if len(named[0].jobs) > 1 or named[0].entry["command"] not in kinds:
                wanted = " or ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]]))
                raise InputError(f"{key} must name one {wanted} fit, which '{value}' is not.")
        elif not isinstance(value, str):
            raise InputError(f'It needs {key} = "a path, relative to the study file".')
        else:
            path = files.get(value, folder / value).absolute()
            saved = key == command.model_argument and path.is_dir()
            entry[key] = path = path / "model.json" if saved else path
            if not (path.is_file() or (key == "data" and path.is_dir())):
                raise InputError(
                    f"There is no file '{path}'. Paths are relative to the study file."
                )


def _jobs(entry: dict[str, Any]) -> list[Job]:
    """A list of outcomes and a column of subgroups each multiply the analysis."""
    options = {
        key: value for key, value in entry.items() if key not in ("name", "command", "report")
    }
    inputs = {key: options.pop(key, None) for key in COMMANDS[entry["command"]].inputs}
    column, outcomes = options.pop("subgroups", None), options.get("outcome")
    jobs = [Job(entry["name"], entry["command"], inputs, options)]
    if not isinstance(entry.get("report", True), bool):
        raise InputError("report must be true or false.")
    if isinstance(outcomes, list):
        jobs = _multiplied(jobs, "outcome", {str(name): name for name in outcomes})
    for job in jobs:
        job.checked()
    if column is not None:
        visits = jobs[0].visits(screen=False)
        levels = sorted(set(visits.groups(str(column)).iloc[visits.kept]) - {""})
        given = options.get("subgroup") or []
        given = [given] if isinstance(given, str) else given
        rules = {level: [*given, f"{column}={level}"] for level in levels}
        jobs = _multiplied(jobs, "subgroup", rules)
    return jobs


def _multiplied(jobs: list[Job], option: str, values: dict[str, Any]) -> list[Job]:
    if not 0 < len(jobs) * len(values) <= MAX_JOBS:
        raise InputError(
            f"A batch needs from 1 to {MAX_JOBS:,} runs, not {len(jobs) * len(values):,}."
        )
    folders = folder_names(list(values))
    return [
        dataclasses.replace(
            job, folder=f"{job.folder}/{folder}", options=job.options | {option: value}
        )
        for job in jobs
        for folder, value in zip(folders, values.values(), strict=True)
    ]
