"""What of one run may be published. Whatever its command does not declare stays private."""

import dataclasses
import re
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.bundle import json_bytes
from stanprog.core.commands import COMMANDS
from stanprog.core.declaration import LEAST_PATIENTS, Release
from stanprog.core.options import unwrap
from stanprog.core.output import csv_bytes
from stanprog.core.result import Result
from stanprog.study.basis import Basis
from stanprog.study.guard import Private, labels_in, listed, require_none
from stanprog.study.plan import Job
from stanprog.study.refusals import groups_of, require_enough
from stanprog.study.suppression import incomplete, is_small, shared_tables

_ALWAYS = ("format_version", "stanprog", "command", "converged", "patients", "eyes", "visits")
HEADLINE = "The results are in the tables beside this file."
PROBLEM = "The fit failed its convergence checks."


@dataclasses.dataclass(frozen=True)
class Shared:
    """A run's files, and what the study as a whole must know of it. `rows` is by table.

    `groups` and `categories` are the parts of `eyes` whose rates, or counts, are released.
    """

    files: dict[str, bytes]
    summary: dict[str, Any]
    rows: dict[str, int]
    withheld: list[str] = dataclasses.field(default_factory=list)
    eyes: pd.DataFrame | None = None
    private: Private | None = None
    groups: list[pd.DataFrame] = dataclasses.field(default_factory=list)
    categories: dict[str, list[pd.DataFrame]] = dataclasses.field(default_factory=dict)


def everything(result: Result, report: bool | None) -> Shared:
    rows = {name: len(table) for name, table in result.tables.items()}
    return Shared(result.files(report), result.summary, rows)


def shared(job: Job, result: Result) -> Shared:
    release, basis = COMMANDS[job.command].release, Basis.of(job, result)
    require_enough(job, basis)
    groups, labels = groups_of(job, result, basis), basis.labels()
    private = Private.of(basis.identifiers, labels, basis.rare_in_file(labels))
    require_none(private.in_prose(_own_words(job, basis)), "study.toml")
    tables = shared_tables(job.command, result, basis)
    cut = incomplete(tables, result, release.tables)
    files = {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
    withheld = [
        f"{'part of ' * (name in tables)}{name}.csv" for name in release.tables if name in cut
    ]
    # A spline's last knot is the longest follow-up, which may be one patient's.
    knots_shared = basis.followed_for(max(listed(result.model, "knots"), default=0))
    whole = release.model is not None and knots_shared and not cut & set(release.model)
    model = result.model if whole else None
    if model is not None:
        files["model.json"] = json_bytes(model)
    elif result.model is not None:
        withheld.append("model.json")
    require_none(private.in_labels(labels_in(tables, model)), "results")
    summary = _summary(job, result, basis, private)
    files |= _figures(release, result, cut) | {"summary.json": json_bytes(summary)}
    for path, content in files.items():
        require_none(private.in_file(path, content), path)
    rows = {name: len(table) for name, table in tables.items()}
    return Shared(files, summary, rows, withheld, basis.eyes, private, groups, basis.categories())


def _figures(release: Release, result: Result, cut: set[str]) -> dict[str, bytes]:
    from stanprog.report.pooled import pooled_histogram

    wanted = {
        f"figures/{name}.svg"
        for name, tables in release.figures.items()
        if not cut & set(tables) and (not tables or result.tables.keys() & set(tables))
    }
    drawn = result.report_files() if wanted else {}
    figures = {name: svg for name, svg in drawn.items() if name in wanted}
    for name, histogram in release.histograms.items():
        table = result.tables.get(histogram.table, pd.DataFrame())
        if histogram.column in table and len(known := table[np.isfinite(table[histogram.column])]):
            values, patient = known[histogram.column].to_numpy(), pd.factorize(known["patient"])[0]
            if svg := pooled_histogram(values, patient, LEAST_PATIENTS, histogram.label):
                figures[f"figures/{name}.svg"] = svg
    return figures


def _summary(job: Job, result: Result, basis: Basis, private: Private) -> dict[str, Any]:
    """Sentences may hold any count, row or value, so only notes that have none are kept."""
    command, whole = COMMANDS[job.command], result.summary
    summary = {key: whole[key] for key in (*_ALWAYS, *command.release.summary) if key in whole}
    for key in (key for key in command.release.counts if whole.get(key) is not None):
        unit = "patients" if "patients" in key else "eyes"
        small = is_small(whole[key], basis.total(unit), basis.least(unit)).item()
        summary[key] = None if small else whole[key]
    if "rows_excluded" in whole:
        # Less the steps of flow.csv, the total would give the rows of a rule that met only a few.
        few = result.tables["excluded"].groupby("reason")["patient"].nunique() < LEAST_PATIENTS
        summary["rows_excluded"] = None if few.any() else whole["rows_excluded"]
    notes = [
        note
        for note in whole["notes"]
        if not re.search(r"\d|\B'|\b[Oo]ne (eye|patient)", note) and not private.in_prose(note)
    ]
    settings = {
        key: value
        for key, value in whole["settings"].items()
        if key not in command.personal and not key.endswith("_file")
    }
    problems = [PROBLEM] * (not whole["converged"])
    return summary | {
        "headline": HEADLINE,
        "problems": problems,
        "notes": notes,
        "notes_withheld": len(whole["notes"]) - len(notes),
        "settings": settings,
    }


def _own_words(job: Job, basis: Basis) -> str:
    """What the user wrote freely in the study file, apart from the names of columns."""
    options = job.checked()
    free = {
        field.name
        for field in dataclasses.fields(options)
        if unwrap(field.type)[0] is str
        and field.name not in COMMANDS[job.command].personal
        and not field.name.endswith("_file")
    }
    name = "" if job.folder == job.command else job.folder
    text = " ".join([name, *(str(getattr(options, key)) for key in free & set(job.options))])
    for column in sorted(basis.named, key=len, reverse=True):
        text = re.sub(rf"(?i)(?<![\w-]){re.escape(column)}(?![\w-])", " ", text)
    return text
