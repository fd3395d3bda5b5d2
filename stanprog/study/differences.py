"""What the runs of one study would give away together, though none does alone."""

import dataclasses
from pathlib import Path

import pandas as pd

from stanprog.core.commands import COMMANDS
from stanprog.core.declaration import LEAST_PATIENTS
from stanprog.core.errors import InputError, listing
from stanprog.study.run import Done
from stanprog.study.shareable import Shared
from stanprog.study.support import differ_by_few
from stanprog.visits.header import normal


def without_differences(done: list[Done]) -> list[Done]:
    """Two runs whose cohorts or groups differ by a few patients would give theirs by subtraction.

    Runs of one command and outcome are refused. Others share only their description of the
    cohort, which then goes for the first of them alone.
    """
    alike: dict[tuple[str, ...], list[Done]] = {}
    described: dict[str, list[Done]] = {}
    for one in (one for one in done if one.kept.rows and len(one.kept.eyes)):
        data, outcome = one.job.inputs["data"], one.kept.summary["settings"].get("outcome")
        data = repr(data.resolve() if isinstance(data, Path) else data)
        alike.setdefault((data, one.job.command, normal(outcome)), []).append(one)
        if _descriptions(one):
            described.setdefault(data, []).append(one)
    for runs in (runs for runs in alike.values() if len(runs) > 1):
        if differ_by_few([eyes for one in runs for eyes in (one.kept.eyes, *one.kept.groups)]):
            raise InputError(
                f"Nothing was released: by subtraction, {listing(one.job.folder for one in runs)} "
                f"would give the results of fewer than {LEAST_PATIENTS} patients. Give those "
                "analyses the same patients and groups, or release only some of them."
            )
    repeats = {
        one.job.folder
        for runs in described.values()
        if _counts_differ_by_few([one.kept for one in runs])
        for one in runs[1:]
    }
    return [_undescribed(one) if one.job.folder in repeats else one for one in done]


def _counts_differ_by_few(runs: list[Shared]) -> bool:
    """Of the cohorts, or of one column's categories. Equal or separate cohorts give nothing new."""
    cohorts = [run.eyes for run in runs]
    times = pd.concat(cohorts).value_counts()
    if (times == len(runs)).all() or (times == 1).all():
        return False
    columns = {name for run in runs for name in run.categories}
    parts = [[eyes for run in runs for eyes in run.categories.get(name, [])] for name in columns]
    return any(differ_by_few([*cohorts, *more]) for more in [[], *parts])


def _descriptions(one: Done) -> list[str]:
    rules = COMMANDS[one.job.command].release.tables
    return [name for name in one.kept.rows if rules[name].about]


def _undescribed(one: Done) -> Done:
    kept, gone = one.kept, _descriptions(one)
    names = [f"{name}.csv" for name in gone]
    fewer = dataclasses.replace(
        kept,
        files={name: content for name, content in kept.files.items() if name not in names},
        rows={name: count for name, count in kept.rows.items() if name not in gone},
        withheld=[said for said in kept.withheld if said.split()[-1] not in names] + names,
    )
    return one._replace(kept=fewer)
