"""Covariates in a second file, or on a patient's first row, are those of the full table."""

import pandas as pd
import pytest

from stanprog.core.errors import InputError
from stanprog.visits.covariates import Term, per_eye
from stanprog.visits.options import FileOptions
from stanprog.visits.reading import read_visits
from stanprog.visits.rules import apply_quality

VISITS = pd.DataFrame(
    {
        "patient": ["01"] * 4 + ["02"] * 2,
        "eye": ["OD", "OD", "OS", "OS", "OD", "OD"],
        "years": [0, 1] * 3,
        "md": [-1, -2, -3, -4, -5, -6],
    }
)
PATIENTS = pd.DataFrame({"patient": ["01", "02"], "age": [60, 70]})


def ages(tmp_path, baseline, visits=VISITS):
    baseline.to_csv(tmp_path / "baseline.csv", index=False)
    read = read_visits(visits, FileOptions(baseline_file=tmp_path / "baseline.csv"), ["md"])
    assert read.numbers("md").tolist() == VISITS["md"].tolist()
    return per_eye(read, Term("age")).tolist()


@pytest.mark.parametrize(
    "baseline",
    [
        PATIENTS,
        pd.concat([PATIENTS, PATIENTS]),
        PATIENTS.assign(years=0, MD=-9),
        PATIENTS.rename(columns={"age": "age_OD"}).assign(age_OS=[60, None]),
    ],
)
def test_a_second_file_is_joined(tmp_path, baseline):
    assert ages(tmp_path, baseline) == [60, 60, 70]


def test_a_column_in_both_files_is_an_error_only_if_they_disagree_and_it_is_used(tmp_path):
    both = VISITS.merge(PATIENTS).assign(note="a")
    assert ages(tmp_path, PATIENTS.assign(note="b"), both) == [60, 60, 70]
    with pytest.raises(InputError, match="counting --baseline-file"):
        ages(tmp_path, PATIENTS.assign(age=1), both)


def test_lost_leading_zeros_do_not_lose_patients_in_silence(tmp_path):
    with pytest.raises(InputError, match="'02' is not in --baseline-file, but '2' is"):
        ages(tmp_path, PATIENTS.assign(patient=["01", "2"]))


def test_one_workbook_can_hold_both_tables(tmp_path):
    path = tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as book:
        PATIENTS.to_excel(book, sheet_name="Patients", index=False)
        VISITS.to_excel(book, sheet_name="Visits", index=False)
    visits = read_visits(path, FileOptions(baseline_file=path), ["md"])
    assert per_eye(visits, Term("age")).tolist() == [60, 60, 70]


def test_a_patients_first_row_serves_for_both_eyes_but_a_later_row_does_not():
    first = read_visits(VISITS.assign(age=[60, None, None, None, 70, None]), FileOptions())
    assert first.values("age", baseline=True).tolist() == [60] * 4 + [70] * 2
    assert len(apply_quality(first, "age<65", baseline=True).table) == 4
    later = read_visits(VISITS.assign(age=[None, 60, None, None, 70, None]), FileOptions())
    assert later.values("age", baseline=True).count() == 2
