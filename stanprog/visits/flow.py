"""Who is left after each rule: the flow diagram of a paper."""

import numpy as np
import pandas as pd

from stanprog.core.declaration import LEAST_PATIENTS
from stanprog.visits.runs import begins, count_runs
from stanprog.visits.table import Visits

START = "in the file"


def flow_table(visits: Visits) -> pd.DataFrame:
    """`patients_affected` lost one row or more at that step."""
    keys, left, lines = visits.keys, visits.keys.order, []
    for step in (START, *dict.fromkeys(visits.reasons[1:])):
        lost = visits.left_out_for(step)[left]
        if step != START and not lost.any():
            continue
        affected, left = count_runs(keys.patient[left[lost]]), left[~lost]
        eye = keys.eye[left]
        # Rows without a time count as one visit of their eye.
        days = begins(eye) | begins(np.nan_to_num(keys.time[left], copy=False, nan=np.inf))
        counts = {"patients": count_runs(keys.patient[left]), "eyes": count_runs(eye)}
        lines.append({"step": step, **counts, "visits": days.sum(), "patients_affected": affected})
    return pd.DataFrame(lines)


def large_steps(table: pd.DataFrame, result: object) -> pd.DataFrame:
    """For a release: the analysed cohort, and earlier steps that differ from the next by many.

    A step that is passed over joins the one after it. Twice as many eyes are surely of enough
    patients.
    """
    kept = [table.iloc[-1].copy()]
    for _, step in table[-2::-1].iterrows():
        lost = step[["patients", "eyes"]] - kept[-1][["patients", "eyes"]]
        few = ((lost > 0) & (lost < [LEAST_PATIENTS, 2 * LEAST_PATIENTS - 1])).any()
        if few or kept[-1]["patients_affected"] < LEAST_PATIENTS:
            kept[-1]["step"] = "several rules"
            kept[-1]["patients_affected"] = max(
                kept[-1]["patients_affected"], step["patients_affected"]
            )
        else:
            kept.append(step.copy())
    kept[-1]["step"] = kept[-1]["step"] if kept[-1]["step"] == START else "at the start"
    return pd.DataFrame(kept[::-1]).drop(columns="patients_affected").reset_index(drop=True)
