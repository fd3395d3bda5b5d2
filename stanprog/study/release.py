"""`release`: a folder to attach to a paper, with the analysis and without the patients."""

import os
import platform
import re
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from stanprog import __version__
from stanprog.core.bundle import json_bytes
from stanprog.core.declaration import LEAST_PATIENTS
from stanprog.core.errors import FitError, InputError, listing
from stanprog.core.options import takes
from stanprog.core.output import LEDGER, claim, write_folder
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.engine.toolchain import locate
from stanprog.study import inputs, plan
from stanprog.study.differences import without_differences
from stanprog.study.guard import require_none
from stanprog.study.methods import methods_text
from stanprog.study.options import ReleaseOptions
from stanprog.study.plan import Analysis, Job, read_study
from stanprog.study.run import Done, Study, execute
from stanprog.study.shareable import Shared, everything, shared
from stanprog.study.software import software_files, versions

FORMAT_VERSION = 2
PRIVACY = (
    f"It holds no identifier or date.\nWhatever would rest on fewer than {LEAST_PATIENTS} "
    "patients, directly or by subtraction, is withheld."
)
README = """\
# Released analysis

This folder was written by stanprog {version}. {privacy}

| Path | Content |
| --- | --- |
| `methods.md` | What was done, with references |
| `results/` | Tables, figures and fitted models; `data_dictionary.md` explains them |
| `study.toml` | Every analysis's settings and seed |
| `release.json` | Checksums of the input files, versions, and what was withheld |
| `stan/`, `software/`, `requirements.txt` | The Stan programs, the source, exact versions |
| `stand-in/` | A study on simulated cohorts of the same shape, which are no one's data |

## Reproduce it

In this folder, with Python {python} and a new virtual environment:

    pip install -r requirements.txt && stanprog reproduce . --data FOLDER --out ../reproduction

`FOLDER` holds the original files, under any names. The command runs every analysis afresh and
compares the numbers. Its exit status is 0 when they agree.

Without the original data, `stanprog run stand-in/study.toml --out ../stand-in-results` shows the
analysis at work. Its numbers are not the study's.
"""


@takes(ReleaseOptions)
def release(
    study: str | os.PathLike[str], out: str | os.PathLike[str] = "stanprog-release", **options: Any
) -> Study:
    """Run the study, from the cache where it can, and write what may be published."""
    chosen, folder = ReleaseOptions.given(options), Path(out)
    analyses = read_study(Path(study), chosen.seed)
    _require_own_folder(folder)
    with running(chosen):
        done = execute(analyses, partial(_keep, chosen.per_eye))
    if failed := [one for one in done if one.kept is None]:
        error = InputError if all(one.state != "failed" for one in failed) else FitError
        raise error(
            f"Nothing was released, because of '{failed[0].job.folder}': {failed[0].message}"
        )
    done = done if chosen.per_eye else without_differences(done)
    files = _study_files(analyses, done)
    for private in {one.kept.private for one in done} - {None}:
        for path in (path for path in files if not path.startswith("results/")):
            require_none(private.in_file(path, files[path]), path)
    privacy = PRIVACY
    if chosen.per_eye:
        privacy = "IT HOLDS PATIENTS' IDENTIFIERS AND DATA: DO NOT PUBLISH IT."
    python = ".".join(platform.python_version_tuple()[:2])
    readme = README.format(version=__version__, privacy=privacy, python=python)
    write_folder(folder, "release", files | software_files() | {"README.md": readme.encode()})
    return Study.of(list(map(_with_withheld, done)), folder)


def _with_withheld(one: Done) -> Done:
    said = f" Withheld: {', '.join(one.kept.withheld)}." if one.kept.withheld else ""
    return one._replace(message=one.message + said)


def _require_own_folder(folder: Path) -> None:
    """Whatever else lay in the folder would be published with it."""
    ours = {folder / name for name in [*claim(folder, "release", []), LEDGER, ".stanprog.lock"]}
    others = [
        p for p in folder.rglob("*") if p.is_file() and p not in ours and p.suffix != ".partial"
    ]
    if others:
        raise InputError(
            f"'{folder}' holds other files ({listing((p.name for p in others), 3)}), which would "
            "be published with the release. Choose an empty --out."
        )


def _keep(per_eye: bool, job: Job, result: Result, report: bool | None) -> Shared:
    return everything(result, report) if per_eye else shared(job, result)


def _study_files(analyses: list[Analysis], done: list[Done]) -> dict[str, bytes]:
    names, cmdstan = inputs.aliases(analyses), locate().version
    entries, cohorts = inputs.stand_in_study(analyses, names)
    manifest = {
        "format_version": FORMAT_VERSION,
        "stanprog": __version__,
        "cmdstan": cmdstan,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": versions(),
        "seeds": {analysis.name: analysis.entry["seed"] for analysis in analyses},
        "inputs": {name: {"sha256": inputs.checksum(path)} for path, name in names.items()},
        "tables": {one.job.folder: one.kept.rows for one in done},
        "withheld": {one.job.folder: one.kept.withheld for one in done if one.kept.withheld},
    }
    return {
        **{
            f"results/{one.job.folder}/{n}": content
            for one in done
            for n, content in one.kept.files.items()
        },
        **{f"stand-in/{name}": content for name, content in cohorts.items()},
        "stand-in/study.toml": _toml(entries),
        "study.toml": _toml(
            [inputs.released_entry(analysis.entry, names) for analysis in analyses]
        ),
        "methods.md": methods_text(
            {one.job.folder: one.kept.summary for one in done}, cmdstan
        ).encode(),
        "release.json": json_bytes(manifest),
    }


def _toml(entries: list[dict[str, Any]]) -> bytes:
    """Written afresh from the settings, so the user's comments do not travel."""
    tables = "".join(f"\n[[analysis]]\n{_entry(entry)}" for entry in entries)
    return f"format_version = {plan.FORMAT_VERSION}\n{tables}".encode()


def _entry(entry: dict[str, Any]) -> str:
    """A table within an entry, such as its priors, must be headed as part of it."""
    return re.sub(r"(?m)^\[(?=\w+\]$)", "[analysis.", tomli_w.dumps(entry))
