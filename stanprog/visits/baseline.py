"""A second file with one row per patient or eye, joined on to the visits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.core.errors import InputError
from stanprog.visits.header import normal
from stanprog.visits.sheet import SIDES, Sheet
from stanprog.visits.wide import lengthened


def joined(sheet: Sheet, baseline: Sheet, measures: Sequence[str]) -> Sheet:
    """Join by patient, and by eye too when both files have one.

    Times and `measures` always come from the visits. Another column that the two files
    disagree on is kept twice, so that it is an error only if it is used.
    """
    options = sheet.options
    patient, eye = options.patient, options.eye or "eye"
    if sheet.has(eye) and not baseline.has(eye):
        baseline = lengthened(baseline, eye)
    baseline = Sheet(baseline.grid[~baseline.grid.duplicated().to_numpy()], options)
    _require_same_identifiers(sheet, baseline)
    by_eye = sheet.has(eye) and baseline.has(eye)

    patients = pd.Index(baseline.words(patient, [""])[1])

    def keys(table: Sheet) -> pd.Index:
        """Below 0 for a patient whom the baseline file lacks. A blank one has the last place."""
        codes, words = table.words(patient, [""])
        place = np.append(patients.get_indexer(words), len(patients))[codes]
        return pd.Index(len(SIDES) * place + (table.sides(eye) if by_eye else 0))

    known = keys(baseline)
    if known.has_duplicates:
        raise InputError(
            f"--baseline-file repeats {'an eye' if by_eye else 'a patient'} "
            f"({baseline.rows(known.duplicated())}). Keep one row for each."
        )
    matched = baseline.grid.set_axis(known).reindex(keys(sheet)).reset_index(drop=True)
    own = {normal(name): name for name in sheet.grid}
    matched = matched.rename(columns=lambda name: own.get(normal(name), name))
    fixed = {normal(name) for name in (patient, options.time, *measures) if sheet.has(name)}
    fixed |= {normal(eye), ""}
    new = [normal(name) not in fixed and not _agree(sheet, matched, name) for name in matched]
    grid = pd.concat([sheet.grid.reset_index(drop=True), matched.loc[:, new]], axis=1)
    return Sheet(grid.set_axis(sheet.grid.index), options)


def _agree(sheet: Sheet, matched: pd.DataFrame, name: str) -> bool:
    """Whether the visits' own column already says all that the baseline file's does."""
    if not sheet.has(name):
        return False
    given = Sheet(matched, sheet.options).text(name)
    return bool(np.all((given == "") | (given == sheet.text(name))))


def _require_same_identifiers(sheet: Sheet, baseline: Sheet) -> None:
    """A spreadsheet may have dropped one file's leading zeros, which would lose those patients."""
    ours, theirs = (set(s.coded(s.options.patient, [""])[1].to_pylist()) for s in (sheet, baseline))
    unclaimed = {name.lstrip("0").casefold(): name for name in sorted(theirs - ours)}
    for name in sorted(ours - theirs):
        if alike := unclaimed.get(name.lstrip("0").casefold()):
            raise InputError(
                f"Patient '{name}' is not in --baseline-file, but '{alike}' is. Identifiers are "
                "text, so spell them alike in both files, with any leading zeros."
            )
    if ours and not ours & theirs:
        raise InputError(
            f"No patient of the visits, such as '{min(ours)}', is in --baseline-file. Check that "
            "both files use the same identifiers."
        )
