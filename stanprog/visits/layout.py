"""Other arrangements of a cohort, brought to one row per test of one eye."""

import re

import numpy as np
import pandas as pd

from stanprog.errors import InputError
from stanprog.visits import cells
from stanprog.visits.fields import with_mean_sensitivity
from stanprog.visits.files import Source, normal, read_grid
from stanprog.visits.options import FileOptions
from stanprog.visits.sheet import Sheet

_SIDE = "od|os|re|le|r|l|right|left"
_SIDED = re.compile(
    rf"(?P<stem>.+?)[_.(-]+(?P<side>{_SIDE})\)?|(?P<first>{_SIDE})[_.-]+(?P<rest>.+)"
)


def open_sheet(source: Source, options: FileOptions, measures: list[str]) -> Sheet:
    """The rows that hold anything, with wide eyes made long and the baseline file joined."""
    sheet = _open(source, options, options.sheet)
    if options.eye is None and not sheet.has("eye") and not all(map(sheet.has, measures)):
        sheet = Sheet(_lengthened(sheet.grid), options)
    if options.baseline_file:
        sheet = _joined(sheet, _open(options.baseline_file, options, None))
    if options.field_points and measures:
        sheet = with_mean_sensitivity(sheet, options.field_points, measures[0], eye_column(sheet))
    return sheet


def eye_column(sheet: Sheet) -> str | None:
    """None when each patient has one eye. Two eyes are never merged for want of --eye."""
    name = sheet.options.eye or "eye"
    if sheet.options.eye or sheet.has(name):
        sheet.column(name, "Name the eyes' column with --eye.")
        return name
    patients = sheet.text(sheet.options.patient, [""])
    for other, column in sheet.grid.items():
        labels = {cells.eye_key(str(label)) for label in column[:2000].dropna().unique()[:20]}
        sided = len(labels & set(cells.EYES)) > 1 and len(labels) < 10
        if sided or re.fullmatch(r"(study_?)?(eye|laterality|side)(_?(id|code))?", normal(other)):
            pairs = pd.DataFrame(
                {"patient": patients, "label": column.to_numpy()}
            ).drop_duplicates()
            if pairs["patient"].duplicated().any():
                raise InputError(
                    f"There is no column 'eye', but '{other}' seems to tell a patient's eyes "
                    f"apart. Add --eye '{other}', or remove that column if it does not."
                )
    return None


def _open(source: Source, options: FileOptions, name: str | None) -> Sheet:
    sheet = Sheet(read_grid(source, options.patient, name, options.encoding), options)
    sheet.column(options.patient, "Name the patients' column with --patient.")
    empty = sheet.text(options.patient, [""]) == ""
    rest = sheet.grid[empty].to_numpy(object)
    empty[empty] = [all(pd.isna(cell) or not str(cell).strip() for cell in row) for row in rest]
    return Sheet(sheet.grid[~empty], options) if empty.any() else sheet


def _lengthened(grid: pd.DataFrame) -> pd.DataFrame:
    """Columns such as rnfl_OD and rnfl_OS become `rnfl` and `eye`."""
    sides: dict[str, dict[str, str]] = {"OD": {}, "OS": {}}
    for name in grid.columns:
        if found := _SIDED.fullmatch(normal(name)):
            side = cells.EYES[found["side"] or found["first"]]
            sides[side][found["stem"] or found["rest"]] = name
    stems = [stem for stem in sides["OD"] if stem in sides["OS"]]
    if not stems:
        return grid
    shared = grid.drop(columns=[names[stem] for names in sides.values() for stem in stems])
    return pd.concat(
        shared.assign(eye=side, **{stem: grid[names[stem]] for stem in stems})
        for side, names in sides.items()
    )


def _joined(sheet: Sheet, baseline: Sheet) -> Sheet:
    """Join by patient, and by eye too when both files have one."""
    patient, eye = sheet.options.patient, sheet.options.eye or "eye"
    by_eye = sheet.has(eye) and baseline.has(eye)

    def keys(table: Sheet) -> pd.Index:
        return pd.Index(table.text(patient, [""]) + "\n" + (table.eyes(eye) if by_eye else ""))

    known = keys(baseline)
    if known.has_duplicates:
        raise InputError(
            f"--baseline-file repeats {'an eye' if by_eye else 'a patient'} "
            f"({baseline.rows(known.duplicated())}). Keep one row for each."
        )
    extra = baseline.grid.loc[
        :, [normal(n) not in map(normal, (patient, eye)) for n in baseline.grid]
    ]
    if twice := [name for name in extra if name != "" and sheet.has(name)]:
        raise InputError(f"'{twice[0]}' is in both files. Remove or rename it in one of them.")
    matched = extra.set_axis(known).reindex(keys(sheet)).set_axis(np.arange(len(sheet.grid)))
    grid = pd.concat([sheet.grid.reset_index(drop=True), matched], axis=1)
    return Sheet(grid.set_axis(sheet.grid.index), sheet.options)
