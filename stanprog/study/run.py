"""`run`: every analysis of a study file, going on when one fails."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from stanprog.core.bundle import json_bytes
from stanprog.core.commands import COMMANDS, function_of
from stanprog.core.errors import InputError, StanprogError, listing
from stanprog.core.options import takes
from stanprog.core.output import claim, csv_bytes, supersede, write_folder
from stanprog.core.result import Result, load
from stanprog.engine.cache import NotCached
from stanprog.engine.context import current, progress, running, within
from stanprog.engine.fanout import spread
from stanprog.report.index import index_page
from stanprog.study.options import RunOptions
from stanprog.study.plan import Analysis, Job, read_study

# The exit status of each state, the gravest first.
STATUS = {"failed": 1, "different": 1, "refused": 2, "not converged": 3}

# What to do with a finished job. It runs where the job ran, and returns what travels back.
Keep = Callable[[Job, Result, bool | None], Any]


class Done(NamedTuple):
    job: Job
    state: str
    message: str
    kept: Any = None
    fit: Result | None = None  # Its summary and model alone, for a later analysis.


@dataclasses.dataclass(frozen=True, repr=False)
class Study:
    """`analyses` has a line per run: `name`, `command`, `state` and `message`."""

    analyses: pd.DataFrame
    folder: Path | None

    @classmethod
    def of(cls, done: list[Done], folder: Path | None) -> Study:
        rows = [(one.job.folder, one.job.command, one.state, one.message) for one in done]
        return cls(pd.DataFrame(rows, columns=["name", "command", "state", "message"]), folder)

    @property
    def status(self) -> int:
        states = set(self.analyses["state"])
        return next((status for state, status in STATUS.items() if state in states), 0)

    def __getitem__(self, name: str) -> Result:
        """One run's result, opened from the study's folder."""
        states = dict(zip(self.analyses["name"], self.analyses["state"], strict=True))
        if name not in states:
            raise InputError(f"The study has no run '{name}'. It has {listing(states, 20)}.")
        if self.folder is None or states[name] in ("refused", "skipped"):
            raise InputError(f"'{name}' has no result, since its state is '{states[name]}'.")
        return load(self.folder / name)

    def __repr__(self) -> str:
        lines = [
            f"{row.name}: {row.state}. {row.message}".rstrip() for row in self.analyses.itertuples()
        ]
        return "\n".join(lines + [f"Written to {self.folder}"] * (self.folder is not None))


@takes(RunOptions)
def run_study(
    study: str | os.PathLike[str], out: str | os.PathLike[str] = "stanprog-study", **options: Any
) -> Study:
    """Check the whole study file, then run each analysis into `out`/NAME and write an index."""
    chosen = RunOptions.given(options)
    analyses, folder = read_study(Path(study), chosen.seed), Path(out)
    if chosen.dry_run:
        with (
            running(chosen),
            within(dataclasses.replace(current(), dry=True, progress=False, jobs=1)),
        ):
            return Study.of(execute(analyses, None), None)
    claim_folders(folder, analyses)
    with running(chosen):
        return indexed(execute(analyses, partial(save, folder.absolute())), folder)


def claim_folders(folder: Path, analyses: list[Analysis]) -> None:
    """Refuse a clash before any work. An earlier index goes, since it is about to be wrong."""
    claim(folder, "run", ["index.html", "index.csv", "summary.json"])
    for job in (job for analysis in analyses for job in analysis.jobs):
        claim(folder / job.folder, COMMANDS[job.command].alias_of or job.command)
    write_folder(folder, "run", {})


def save(folder: Path, job: Job, result: Result, report: bool | None) -> bool:
    """Whether it has a report."""
    return (result.save(folder / job.folder, report) / "report.html").exists()


def indexed(done: list[Done], folder: Path) -> Study:
    """Write the index, and set aside the earlier result of a run that now has none."""
    study = Study.of(done, folder)
    for job in (one.job for one in done if one.kept is None):
        supersede(folder / job.folder, COMMANDS[job.command].alias_of or job.command)
    summary = {"format_version": 1, "command": "run", "analyses": study.analyses.to_dict("records")}
    files = {"index.html": index_page(study.analyses, [bool(one.kept) for one in done])}
    files |= {"index.csv": csv_bytes(study.analyses), "summary.json": json_bytes(summary)}
    write_folder(folder, "run", files)
    return study


def execute(analyses: list[Analysis], keep: Keep | None) -> list[Done]:
    """In the file's order. A batch spreads its runs; a single run spreads its own work."""
    done: list[Done] = []
    for analysis in analyses:
        source = analysis.jobs[0].needs
        fit = next((one for one in done if one.job.folder == source), None)
        task = partial(_attempt, keep, analysis.entry.get("report"), fit)
        if len(analysis.jobs) > 1:
            done += spread(task, analysis.jobs, f"Running {analysis.name}", "processes")
        else:
            with progress(f"Running {analysis.name}"):
                done.append(task(analysis.jobs[0]))
    return done


def _attempt(keep: Keep | None, report: bool | None, fit: Done | None, job: Job) -> Done:
    """`fit` is the earlier run whose model this one uses."""
    if fit is not None and fit.fit is None:
        state = fit.state if fit.state == "will run" else "skipped"
        return Done(job, state, f"It needs the model of '{fit.job.folder}'.")
    try:
        arguments = job.inputs | job.options | {"cache": bool(current().cache)}
        arguments |= {"data": job.data()} if "data" in job.inputs else {}
        arguments |= {COMMANDS[job.command].model_argument: fit.fit} if fit else {}
        inputs = [arguments.pop(name) for name in job.inputs]
        result = function_of(job.command)(*inputs, **arguments)
        kept = keep(job, result, report) if keep else None
    except NotCached:
        return Done(job, "will run", "")
    except Exception as error:  # Whatever went wrong, the other analyses go on.
        known = isinstance(error, StanprogError | OSError)
        state = "refused" if isinstance(error, InputError) else "failed"
        return Done(job, state, str(error) if known else f"{type(error).__name__}: {error}")
    state = "cached" if keep is None else "done" if result.converged else "not converged"
    message = " ".join([*result.summary["problems"], result.summary["headline"]])
    return Done(job, state, message, kept, Result(result.summary, {}, result.model))
