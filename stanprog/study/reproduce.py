"""`reproduce`: run a release on the original data, and compare the numbers."""

import io
import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.bundle import require_version
from stanprog.core.commands import COMMANDS
from stanprog.core.declaration import Table
from stanprog.core.errors import InputError, listing
from stanprog.core.options import takes
from stanprog.core.output import csv_bytes
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.study.agreement import gap
from stanprog.study.basis import Basis
from stanprog.study.inputs import checksum
from stanprog.study.options import ReproduceOptions
from stanprog.study.plan import Job, read_study
from stanprog.study.release import FORMAT_VERSION
from stanprog.study.run import Done, Study, claim_folders, execute, indexed, save
from stanprog.study.suppression import shared_tables


@takes(ReproduceOptions)
def reproduce(
    release: str | os.PathLike[str],
    out: str | os.PathLike[str] = "stanprog-reproduction",
    **options: Any,
) -> Study:
    """Each run's state is `done` when its released tables come out again, and else `different`."""
    chosen, source, folder = ReproduceOptions.given(options), Path(release), Path(out)
    if folder.resolve().is_relative_to(source.resolve()):
        raise InputError("The results hold patients' data, so choose an --out outside the release.")
    manifest = _manifest(source)
    originals = _originals(manifest["inputs"], chosen.data)
    analyses = read_study(source / "study.toml", chosen.seed, originals)
    listed = manifest.get("tables", {})
    if lost := set(listed) - {job.folder for analysis in analyses for job in analysis.jobs}:
        raise InputError(f"The release's study.toml no longer runs {listing(lost)}. Restore it.")
    claim_folders(folder, analyses)
    with running(chosen):
        done = execute(analyses, partial(_compare, source.absolute(), listed, folder.absolute()))
    compared = any(one.kept and one.kept["gaps"] for one in done)
    return indexed([_judged(one, compared) for one in done], folder)


def _manifest(source: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((source / "release.json").read_bytes())
        version = manifest["format_version"]
        manifest["inputs"] = {name: facts["sha256"] for name, facts in manifest["inputs"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"'{source}' holds no sound release.json. Give a release's folder."
        ) from None
    require_version(version, FORMAT_VERSION, f"'{source}'")
    return manifest


def _originals(wanted: dict[str, str], places: tuple[str, ...]) -> dict[str, Path]:
    """An input without a suffix may be a folder of files."""
    suffixes = {Path(name).suffix for name in wanted}
    paths = [path for place in map(Path, places) for path in (place, *place.rglob("*"))]
    found = {
        checksum(path): path
        for path in paths
        if (path.suffix.lower() in suffixes if path.is_file() else "" in suffixes and path.is_dir())
    }
    if missing := [name for name, digest in wanted.items() if digest not in found]:
        raise InputError(
            f"No file in {listing(places)} has the checksum of {listing(missing)}. Give the "
            "original, unedited files with --data."
        )
    return {name: found[digest] for name, digest in wanted.items()}


def _compare(
    source: Path,
    listed: dict[str, dict[str, int]],
    folder: Path,
    job: Job,
    result: Result,
    report: bool | None,
) -> dict[str, Any]:
    """The tables that the release holds or lists, apart from those of single patients.

    A table must match what would be released today or else, as in an older or a per-eye release,
    the rows of the whole table.
    """
    place, rows = source / "results" / job.folder, listed.get(job.folder, {})
    shared, gaps = shared_tables(job.command, result, Basis.of(job, result)), {}
    for name in sorted({*rows, *(path.stem for path in place.glob("*.csv"))}):
        if "patient" in result.tables.get(name, ()) or rows.get(name) == 0:
            continue
        released = _read(place / f"{name}.csv")
        exact = bool(COMMANDS[job.command].release.tables.get(name, Table()).about)
        ours = [tables[name] for tables in (shared, result.tables) if name in tables]
        found = [gap(released, _read(io.BytesIO(csv_bytes(one))), exact=exact) for one in ours]
        whole = len(released) == rows.get(name, len(released))
        gaps[name] = min(found) if found and whole else np.inf
    return {"gaps": gaps, "report": save(folder, job, result, report)}


def _read(source: Path | io.BytesIO) -> pd.DataFrame:
    try:
        return pd.read_csv(source)
    except (OSError, ValueError):
        return pd.DataFrame()


def _judged(one: Done, any_compared: bool) -> Done:
    if one.kept is None:
        return one
    gaps, one = one.kept["gaps"], one._replace(kept=one.kept["report"])
    if differing := [f"{name}.csv" for name, size in gaps.items() if size > 1]:
        return one._replace(
            state="different", message=f"The release's {listing(differing)} did not come out."
        )
    if not gaps:
        # A command whose every table is of single eyes has nothing to release.
        excused = any_compared and not COMMANDS[one.job.command].release.tables
        message = "No table was compared, since the release holds none of this run."
        return one._replace(state="not compared" if excused else "failed", message=message)
    agreement = "are identical" if max(gaps.values()) < 1e-6 else "agree within Monte Carlo error"
    return one._replace(message=f"The released tables {agreement} ({len(gaps)} compared).")
