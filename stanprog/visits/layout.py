"""Other arrangements of a cohort, brought to one row per test of one eye."""

import re
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.errors import InputError
from stanprog.visits import cells
from stanprog.visits.baseline import joined
from stanprog.visits.column import Column
from stanprog.visits.fields import with_mean_sensitivity
from stanprog.visits.files import Source, read_grid
from stanprog.visits.header import normal
from stanprog.visits.options import FileOptions
from stanprog.visits.sheet import Sheet
from stanprog.visits.wide import lengthened, paired_columns

# What a spreadsheet or a float makes of a long number, such as 1.23457E+11.
_ROUNDED = r"\d[.,]\d+[Ee]\+\d\d"
# So many columns are searched for eye labels, when none is named as the eyes'.
SEARCHED_COLUMNS = 500


def open_sheet(source: Source, options: FileOptions, measures: list[str]) -> Sheet:
    """The rows that hold anything, with wide eyes made long and the baseline file joined."""
    sheet = _long(_open(source, options), measures)
    if options.baseline_file:
        sheet = joined(sheet, _open(options.baseline_file, options, baseline=True), measures)
    if options.field_points and measures:
        sheet = with_mean_sensitivity(sheet, options.field_points, measures[0], eye_column(sheet))
    return sheet


def eye_column(sheet: Sheet) -> str | None:
    """None when each patient has one eye. Two eyes are never merged for want of --eye."""
    name = sheet.options.eye or "eye"
    if sheet.options.eye or sheet.has(name):
        sheet.column(name, "Name the eyes' column with --eye.")
        return name
    patients = sheet.coded(sheet.options.patient, [""])[0]
    for place, other in enumerate(sheet.names):
        named = re.fullmatch(r"(study_?)?(eye|laterality|side)(_?(id|code))?", normal(other))
        if named or (place < SEARCHED_COLUMNS and _has_sides(sheet.at(place))):
            pairs = pd.DataFrame({"patient": patients, "label": sheet.at(place).codes})
            if pairs.drop_duplicates()["patient"].duplicated().any():
                raise InputError(
                    f"There is no column 'eye', but '{other}' seems to tell a patient's eyes "
                    f"apart. Add --eye '{other}', or remove that column if it does not."
                )
    return None


def _has_sides(column: Column) -> bool:
    if not column.is_text:
        return False
    labels = set(map(cells.eye_key, Column(column.series.iloc[:2000]).written[:20].to_pylist()))
    return len(labels & set(cells.EYES)) > 1 and len(labels) < 10


def _open(source: Source, options: FileOptions, *, baseline: bool = False) -> Sheet:
    hints: dict[str, Any] = {"time": options.time, "missing": options.missing, "baseline": baseline}
    title = None if baseline else options.sheet
    try:
        sheet = Sheet(read_grid(source, options.patient, title, options.encoding, **hints), options)
        sheet.column(options.patient, "Name the patients' column with --patient.")
        return _without_filler(sheet)
    except InputError as error:
        if baseline:
            raise InputError(f"In --baseline-file: {error}") from error
        raise


def _without_filler(sheet: Sheet) -> Sheet:
    """Drop empty rows, rules of dashes, and the header where it comes again."""
    name = sheet.options.patient
    codes, words = sheet.coded(name, [""])
    rounded = np.append(cells.matching(words, _ROUNDED), False)[codes]
    if (column := sheet.column(name)).dtype in (np.float32, np.float64):
        rounded |= np.spacing(column.abs().to_numpy()) > 1
    if rounded.any():
        raise InputError(
            f"'{name}' has {words[codes[rounded][0]]} ({sheet.rows(rounded)}): storing them as "
            "numbers rounded the identifiers, which merges patients. Export them as text."
        )
    header = [normal(title) for title in sheet.names]
    odd = cells.matching(words, "-+") | cells.among(words, [cells.as_text(column.name)])
    if not (filler := np.append(odd, True)[codes]).any():
        return sheet
    filler[filler] = [
        all(pd.isna(cell) or not str(cell).strip(cells.PADDING + "-") for cell in row)
        or list(map(normal, row)) == header
        for row in sheet.grid[filler].to_numpy(object)
    ]
    return Sheet(sheet.grid[~filler], sheet.options) if filler.any() else sheet


def _long(sheet: Sheet, measures: list[str]) -> Sheet:
    eye, absent = sheet.options.eye or "eye", [name for name in measures if not sheet.has(name)]
    if absent and not sheet.has(eye):
        return lengthened(sheet, eye)
    for name in absent:
        if sides := paired_columns(sheet.grid).get(normal(name)):
            raise InputError(
                f"'{sides['OD']}' and '{sides['OS']}' hold both eyes in one row, but the column "
                f"'{eye}' gives each row one eye. Remove or rename '{eye}'."
            )
    return sheet
