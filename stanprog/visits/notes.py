"""What changed the cohort on its way from the file, in sentences for the console and the report."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from stanprog.core.arrays import Flags
from stanprog.core.errors import counted
from stanprog.visits.runs import begins, count_runs

if TYPE_CHECKING:
    from stanprog.visits.table import Visits

# The screen's reasons begin with this word.
IMPLAUSIBLE = "implausible"
_NO_BASELINE = re.compile(r"the eye has no baseline '(.+)'")


def cohort_notes(visits: Visits, ignore: Sequence[str]) -> list[str]:
    """One note for each reason, in the order of the eyes and then the rows that it cost."""
    return [*_losses(visits, ignore), *_averaged(visits), *_kept(visits)]


def _losses(visits: Visits, ignore: Sequence[str]) -> list[str]:
    if not (reasons := sorted(set(visits.reasons) - {"", *ignore})):
        return []
    keys = visits.keys
    # A row without a patient, or without an eye where the others have one, belongs to no eye.
    named = (keys.patient > 0) & ((keys.side > 0) | ~keys.side.any())
    order = keys.order[named[keys.order]]
    eye, step = keys.eye[order], visits.step[order]
    starts = np.flatnonzero(begins(eye))
    # An eye that has no row left was lost at the step that took its last ones.
    last = np.maximum.reduceat(step, starts)[np.minimum.reduceat(step, starts) > 0]
    lost_for = np.array(visits.reasons, object)[last]
    losses = [
        (why, rows, count_runs(eye[rows[order]]), int((lost_for == why).sum()))
        for why in reasons
        if (rows := visits.left_out_for(why)).any()
    ]
    losses.sort(key=lambda loss: (-loss[3], -loss[1].sum()))
    return [_left_out(visits, *loss, len(starts)) for loss in losses]


def _left_out(visits: Visits, why: str, rows: Flags, eyes: int, lost: int, total: int) -> str:
    text = counted(rows.sum(), "row") + (f" of {counted(eyes, 'eye')}" if eyes else "")
    if 0 < lost < eyes:
        text += f", and with them {counted(lost, 'whole eye')} of {total:,}"
    elif lost:
        text = f"{counted(lost, 'eye')} of {total:,} ({counted(rows.sum(), 'row')})"
    if why.startswith(IMPLAUSIBLE):
        return (
            f"Left out {text}: {why} ({visits.sheet.rows(rows)}). Correct the file or, if it is "
            "right, add --no-screen."
        )
    lacking = _NO_BASELINE.fullmatch(why)
    return f"Left out {text}: {why}." + (_how_to_keep(visits, lacking[1], rows) if lacking else "")


def _how_to_keep(visits: Visits, column: str, rows: Flags) -> str:
    sheet = visits.sheet
    recorded = rows & (sheet.has(column) and sheet.coded(column)[0] >= 0)
    later = len(np.unique(visits.keys.eye[recorded]))
    if not later:
        return " To keep them, fill it in or drop that covariate."
    return f" It is recorded at a later visit in {later:,} of them: first({column}) keeps those."


def _averaged(visits: Visits) -> list[str]:
    if len(visits.kept) == len(visits.first_rows):
        return []
    rows_of_visit = np.bincount(visits.visit_of_row)
    several = rows_of_visit > 1
    rows, eyes = rows_of_visit[several].sum(), count_runs(visits.eye[several])
    return [
        f"Averaged {rows:,} rows into {counted(several.sum(), 'visit')}, in "
        f"{counted(eyes, 'eye')}: they are tests of one eye at one time."
    ]


def _kept(visits: Visits) -> list[str]:
    rows = np.array(sorted(set(visits.unconfirmed)), int)
    if not len(rows := rows[visits.step[rows] == 0]):
        return []
    return [
        f"Kept {counted(len(rows), 'measurement')} far from the eye's others "
        f"({visits.sheet.rows(rows)}). Check whether that is a real, sudden change or an error."
    ]
