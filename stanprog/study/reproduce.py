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
from stanprog.core.errors import InputError, listing
from stanprog.core.options import takes
from stanprog.core.output import csv_bytes
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.study.inputs import checksum
from stanprog.study.options import ReproduceOptions
from stanprog.study.plan import Job, read_study
from stanprog.study.release import FORMAT_VERSION
from stanprog.study.run import Done, Study, claim_folders, execute, indexed, save
from stanprog.study.shareable import shared_tables

# Another processor rounds differently, which can send a chain down another path. Numbers
# then agree to a quarter of their SD or, where there is none, to 2% of their column's size.
SDS, SHARE = 0.25, 0.02
CHAIN_CHECKS = ["ess_bulk", "ess_tail", "r_hat"]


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
    analyses = read_study(source / "study.toml", chosen.seed, _originals(source, chosen.data))
    claim_folders(folder, analyses)
    with running(chosen):
        done = execute(analyses, partial(_compare, source.absolute(), folder.absolute()))
    return indexed(list(map(_judged, done)), folder)


def _originals(source: Path, places: tuple[str, ...]) -> dict[str, Path]:
    try:
        manifest = json.loads((source / "release.json").read_bytes())
        require_version(manifest["format_version"], FORMAT_VERSION, f"'{source}'")
    except (OSError, json.JSONDecodeError, KeyError):
        raise InputError(
            f"'{source}' holds no sound release.json. Give a release's folder."
        ) from None
    suffixes = {Path(name).suffix for name in manifest["inputs"]}
    paths = [
        p for place in map(Path, places) for p in ([place] if place.is_file() else place.rglob("*"))
    ]
    found = {
        checksum(path): path for path in paths if path.suffix.lower() in suffixes and path.is_file()
    }
    wanted = {name: facts["sha256"] for name, facts in manifest["inputs"].items()}
    if missing := [name for name, digest in wanted.items() if digest not in found]:
        raise InputError(
            f"No file in {listing(places)} has the checksum of {listing(missing)}. Give the "
            "original, unedited files with --data."
        )
    return {name: found[digest] for name, digest in wanted.items()}


def _compare(
    source: Path, folder: Path, job: Job, result: Result, report: bool | None
) -> dict[str, Any]:
    """The tables that the release holds. A later stanprog may write more, and more columns."""
    gaps, tables = {}, shared_tables(job.command, result)
    for path in sorted((source / "results" / job.folder).glob("*.csv")):
        if path.stem in tables:
            ours = pd.read_csv(io.BytesIO(csv_bytes(tables[path.stem])))
            gaps[path.stem] = _gap(pd.read_csv(path), ours)
    return {"gaps": gaps, "report": save(folder, job, result, report)}


def _gap(released: pd.DataFrame, ours: pd.DataFrame) -> float:
    """The largest difference, as a share of what is allowed. Infinite if labels or gaps differ."""
    columns = [name for name in released if name not in CHAIN_CHECKS]
    if len(released) != len(ours) or not set(columns) <= set(ours):
        return np.inf
    worst = 0.0
    for name in columns:
        old, new = released[name], ours[name]
        unequal = (old != new) & (old.notna() | new.notna())
        if not unequal.any():
            continue
        if not (old.dtype.kind in "iuf" and new.dtype.kind in "iuf"):
            return np.inf
        allowed = SHARE * old[np.isfinite(old)].abs().max()
        if "parameter" in released and "sd" in released:
            allowed = SDS * released["sd"].fillna(SHARE * old.abs()) * (1 + (name != "estimate"))
        worst = max(worst, ((old - new).abs() / allowed)[unequal].fillna(np.inf).max())
    return float(worst)


def _judged(one: Done) -> Done:
    if one.kept is None:
        return one
    gaps, one = one.kept["gaps"], one._replace(kept=one.kept["report"])
    if differing := [f"{name}.csv" for name, gap in gaps.items() if gap > 1]:
        return one._replace(
            state="different", message=f"The release's {listing(differing)} did not come out."
        )
    exact = max(gaps.values(), default=0) < 1e-6
    agreement = "are identical" if exact else "agree within Monte Carlo error"
    return one._replace(message=f"Its {len(gaps)} released tables {agreement}.")
