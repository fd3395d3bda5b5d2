"""Columns such as rnfl_OD and rnfl_OS, made into one column and a row per eye."""

import re

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags
from stanprog.visits.cells import EYES
from stanprog.visits.header import normal
from stanprog.visits.sheet import Sheet

_SIDE = r"(?P<side>od|os|re|le|r|l|right|left)(?:_?eye)?"
# Tried in turn on a normal name. What is left of the name is its stem.
_MARKS = [
    re.compile(rf"(?<=.)[_.(\[-]+{_SIDE}[)\]]?$"),
    re.compile(rf"^{_SIDE}[_.-]+(?=.)"),
    re.compile(rf"(?<=.)[_.(\[-]+{_SIDE}[)\]]?(?=[_.(\[-])"),
    re.compile(r"(?<=.)(?P<side>od|os)$"),
    re.compile(r"^(?P<side>od|os)(?=.)"),
]


def paired_columns(grid: pd.DataFrame) -> dict[str, dict[str, str]]:
    """For each stem that both eyes have, the column of OD and that of OS."""
    stems: dict[str, dict[str, str]] = {}
    for column in grid.columns:
        name = normal(column)
        if found := next(filter(None, (mark.search(name) for mark in _MARKS)), None):
            stem = name[: found.start()] + name[found.end() :]
            stems.setdefault(stem, {})[EYES[found["side"]]] = column
    return {stem: sides for stem, sides in stems.items() if len(sides) == 2}


def lengthened(sheet: Sheet, eye: str) -> Sheet:
    """The new column `eye` says which eye each row is. Without paired columns, nothing changes."""
    grid, pairs = sheet.grid, paired_columns(sheet.grid)
    if not pairs:
        return sheet
    sided = [column for sides in pairs.values() for column in sides.values()]
    # A column named like a stem, such as a binocular value, gives way to the eyes' own.
    shared = grid.loc[:, [name not in sided and normal(name) not in pairs for name in grid]]
    seen = {side: _ever_seen(sheet, [s[side] for s in pairs.values()]) for side in ("OD", "OS")}
    halves = []
    for side, fellow in (("OD", "OS"), ("OS", "OD")):
        own = pd.DataFrame({stem: grid[sides[side]] for stem, sides in pairs.items()} | {eye: side})
        halves.append(pd.concat([shared, own], axis=1)[seen[side] | ~seen[fellow]])
    return Sheet(pd.concat(halves), sheet.options)


def _ever_seen(sheet: Sheet, columns: list[str]) -> Flags:
    """Whether each row's patient has any value in these columns: one-eyed patients do not."""
    patient = sheet.coded(sheet.options.patient, [""])[0]
    filled = np.any([sheet.coded(name)[0] >= 0 for name in columns], axis=0)
    return np.isin(patient, patient[filled])
