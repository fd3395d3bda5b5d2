"""What changed the cohort on its way from the file, in sentences for the console and the report."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from stanprog.core.arrays import Flags
from stanprog.core.errors import counted

if TYPE_CHECKING:
    from stanprog.visits.table import Visits

# The screen's reasons begin with this word.
IMPLAUSIBLE = "implausible"
_NO_BASELINE = re.compile(r"the eye has no baseline '(.+)'")


def cohort_notes(visits: Visits, ignore: Sequence[str]) -> list[str]:
    """One note for each reason, in the order of the eyes and then the rows that it cost."""
    reason, eye = visits.rows["reason"], visits.rows["eye_key"].to_numpy()
    # A row without a patient, or without an eye where the others have one, belongs to no eye.
    sided = (visits.rows["eye"] != "").to_numpy()
    named = (visits.rows["patient"] != "").to_numpy() & (sided | ~sided.any())
    lost = named & ~np.isin(eye, eye[visits.kept])
    last = _last_reasons(visits, lost)
    losses = []
    for why in sorted(set(reason.unique()) - {"", *ignore}):
        rows = (reason == why).to_numpy()
        losses.append((why, rows, len(np.unique(eye[rows & named])), int((last == why).sum())))
    losses.sort(key=lambda loss: (-loss[3], -loss[1].sum()))
    total = len(np.unique(eye[named]))
    return [
        *(_left_out(visits, *loss, total) for loss in losses),
        *_averaged(visits),
        *_kept(visits),
    ]


def _last_reasons(visits: Visits, lost: Flags) -> np.ndarray:
    """For each lost eye, the reason that took its last rows."""
    rows = visits.rows[lost].sort_values("step", kind="stable")
    return rows.groupby("eye_key")["reason"].last().to_numpy(object)


def _left_out(visits: Visits, why: str, rows: Flags, eyes: int, lost: int, total: int) -> str:
    text = counted(rows.sum(), "row") + (f" of {counted(eyes, 'eye')}" if eyes else "")
    if lost:
        text = f"{counted(lost, 'eye')} of {total:,} ({counted(rows.sum(), 'row')})"
    if 0 < lost < eyes:
        text = (
            f"{counted(rows.sum(), 'row')} of {eyes:,} eyes, which loses {lost:,} of all {total:,}"
        )
    if why.startswith(IMPLAUSIBLE):
        return (
            f"Left out {text}: {why} ({visits.sheet.rows(rows)}). Correct the file or, if it is "
            "right, add --no-screen."
        )
    lacking = _NO_BASELINE.fullmatch(why)
    return f"Left out {text}: {why}." + (_how_to_keep(visits, lacking[1], rows) if lacking else "")


def _how_to_keep(visits: Visits, column: str, rows: Flags) -> str:
    sheet = visits.sheet
    later = (
        visits.rows["eye_key"][rows & (sheet.words(column)[0] >= 0)].nunique()
        if sheet.has(column)
        else 0
    )
    if not later:
        return " To keep them, fill it in or drop that covariate."
    return f" It is recorded at a later visit in {later:,} of them: first({column}) keeps those."


def _averaged(visits: Visits) -> list[str]:
    several = np.bincount(visits.visit_of_row) > 1
    if not several.any():
        return []
    rows, eyes = several[visits.visit_of_row].sum(), visits.table["eye_index"][several].nunique()
    return [
        f"Averaged {rows:,} rows into {counted(several.sum(), 'visit')}, in "
        f"{counted(eyes, 'eye')}: they are tests of one eye at one time."
    ]


def _kept(visits: Visits) -> list[str]:
    if not len(rows := np.intersect1d(np.array(visits.unconfirmed, int), visits.kept)):
        return []
    return [
        f"Kept {counted(len(rows), 'measurement')} far from the eye's others "
        f"({visits.sheet.rows(rows)}). Check whether that is a real, sudden change or an error."
    ]
