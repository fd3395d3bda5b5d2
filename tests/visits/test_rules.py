import numpy as np
import pandas as pd
import pytest

from stanprog.core.errors import InputError
from stanprog.visits.covariates import Term, complete_cases, per_eye
from stanprog.visits.options import CohortOptions
from stanprog.visits.reading import read_visits
from stanprog.visits.rules import apply_rules

TABLE = pd.DataFrame(
    {
        "patient": list("aaaaaabbb"),
        "eye": ["OD"] * 3 + ["OS"] * 3 + ["OD"] * 3,
        "years": [0, 1, 3] * 3,
        "y": [90, 89, 200, 35, 34, 33, 70, 71, 69],
        "fp": ["20%", "1%", "0/9", "", "2%", "2%", "1/14", "3/14", "0%"],
        "surgery": [None] * 7 + [1, None],
        "sex": ["F", *[None] * 5, "m", "M", "M"],
        "age": [60, 61, 63, None, 61, 63, 70, 71, 73],
    }
)


def visits(table=TABLE, **options):
    chosen = CohortOptions.given({"outcome": "y"} | options)
    return apply_rules(read_visits(table, chosen, ["y"]), chosen)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, []),
        ({"valid_range": (30, 130)}, [4]),
        ({"valid_range": (30, 130), "min_visits": 3}, [2, 3, 4]),
        ({"quality": "fp<=15%"}, [2, 9]),
        ({"min_baseline": 38}, [5, 6, 7]),
        ({"stop_after": "surgery"}, [10]),
        ({"stop_after": "surgery", "min_follow_up": 2}, [8, 9, 10]),
        ({"subgroup": "sex=f"}, [8, 9, 10]),
    ],
)
def test_each_rule_leaves_out_its_rows_with_a_record(options, rows):
    found = visits(**options)
    assert found.excluded["row"].tolist() == rows and len(found.table) == 9 - len(rows)


def test_time_counts_from_the_first_kept_visit():
    assert visits(quality="fp<=15%").table["years"][:2].tolist() == [0, 2]


@pytest.mark.parametrize("name", ["Fixation losses", "errors"])
def test_a_reliability_index_that_was_not_measured_fails_no_rule(name):
    written = ["0/0", "N/A", "Off", "5/14 xx", "-100", "", "1/14", "40% XX", "0"]
    found = visits(TABLE.assign(**{name: written}), quality=f"{name}<=20%")
    assert found.excluded["row"].tolist() == [5, 9]


def test_another_quality_column_must_have_a_value():
    found = visits(TABLE.assign(signal=[None, 6, *[8] * 7]), quality="signal>=7")
    assert found.excluded["reason"].tolist() == ["no 'signal' value", "fails signal >= 7"]


def test_a_placeholder_for_no_surgery_does_not_empty_the_eye():
    dated = TABLE.assign(years=["2015-01-20", "2016-01-20", "2018-01-20"] * 3, surgery="1900-01-01")
    with pytest.raises(InputError, match=r"before 1905 \(rows 2, 3"):
        visits(dated, stop_after="surgery")


def test_the_notes_count_what_each_rule_cost_and_what_was_averaged():
    table = pd.concat([TABLE, TABLE[-1:]])
    notes = visits(table, valid_range=(30, 130), min_visits=3, stop_after="surgery").notes()
    assert notes == [
        "Left out 2 eyes of 3 (4 rows): fewer than 3 visits.",
        "Left out 2 rows of 1 eye: after 'surgery'.",
        "Left out 1 row of 1 eye: 'y' outside 30 to 130.",
    ]
    averaged = visits(table).notes()
    assert averaged[0].startswith("Averaged 2 rows into 1 visit, in 1 eye")


def test_the_note_on_eyes_lost_to_a_covariate_says_how_to_keep_them():
    (note,) = complete_cases(visits(), [Term("age")], []).notes()
    assert note.startswith("Left out 1 eye of 3 (3 rows)") and "first(age)" in note


def test_a_limit_in_the_wrong_unit_is_refused():
    with pytest.raises(InputError, match="like 15%"):
        visits(quality="fp<=15")


def test_a_covariate_on_the_patients_first_row_serves_both_eyes():
    assert per_eye(visits(), Term("sex")).tolist() == ["F", "F", "M"]


def test_a_later_age_does_not_stand_in_for_the_baseline():
    assert complete_cases(visits(), [Term("age")], []).excluded["row"].tolist() == [5, 6, 7]
    np.testing.assert_allclose(per_eye(visits(), Term("age", mean=True)), [184 / 3, 62, 214 / 3])


def test_covariates_join_from_a_second_file(tmp_path):
    (tmp_path / "people.csv").write_text("Patient;site\nb;north\na;south\nc;east\n")
    found = visits(baseline_file=tmp_path / "people.csv")
    assert per_eye(found, Term("site")).tolist() == ["south", "south", "north"]
