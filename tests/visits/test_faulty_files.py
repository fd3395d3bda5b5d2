"""Simulated files with everyday faults give the right figure, or a message with the rows."""

import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog.core.errors import InputError
from stanprog.visits.options import CohortOptions
from stanprog.visits.reading import read_visits
from stanprog.visits.rules import apply_rules

ML = {"method": "ml", "family": "gaussian", "noise": "constant", "nest": "eye"}
SCANS, AREAS = {"outcome": "rnfl", "time": "date"}, {"outcome": "area"}


@pytest.fixture
def faulty(data):
    return lambda name: data / "faulty" / name.replace(".", "_simulated.")


def read(source, **options):
    chosen = CohortOptions.given(options)
    return apply_rules(read_visits(source, chosen, [chosen.outcome]), chosen)


def estimate(name, source, **options):
    table = stanprog.fit_rates(source, **ML, **options).population
    return table.set_index("parameter")["estimate"][name]


@pytest.mark.parametrize(
    ("name", "options", "rows", "column", "value"),
    [
        ("growth_clean.csv", AREAS, [32], "area", 86.73),
        ("growth_clean.csv", AREAS, [32], "years", 94.94),
        ("growth_clean.csv", AREAS, range(7, 500, 100), "area", 999),
        ("rnfl_clean.csv", SCANS, [1091], "date", "2109-08-15"),
        ("rnfl_clean.csv", SCANS, [1091], "date", "1921-08-15"),
        ("rnfl_clean.csv", SCANS, [1099], "rnfl", 986),
        ("rnfl_clean.csv", SCANS, range(7, 1600, 100), "rnfl", 999),
    ],
)
def test_the_wrong_rows_and_no_others_are_named(faulty, name, options, rows, column, value):
    table = pd.read_csv(faulty(name))
    assert read(table, **options).excluded.empty
    table.loc[rows, column] = value
    visits = read(table, **options)
    assert visits.excluded["row"].tolist() == [row + 2 for row in rows]
    assert f" {rows[0] + 2}" in visits.notes()[0]


def test_ages_of_999_are_refused_and_once_declared_leave_the_effect_of_age(faulty):
    path, options = faulty("rnfl_age_999.csv"), {"outcome": "rnfl", "covariates": "age"}
    with pytest.raises(InputError, match=r"'age' has 999 \(rows .* --missing 'age=999'"):
        estimate("slope:age", path, **options)
    found = estimate("slope:age", path, missing="age=999", **options)
    assert found == pytest.approx(-0.054, abs=0.001)


def test_merged_patients_and_merged_eyes_are_refused(faulty):
    with pytest.raises(InputError, match=r"share an identifier: 'site', 'sex'"):
        read(faulty("reused_identifiers.csv"), **SCANS)
    with pytest.raises(InputError, match="tests of one day disagree"):
        read(
            pd.read_csv(faulty("rnfl_clean.csv")).drop(columns="true_slope").assign(eye="OS"),
            **SCANS,
        )


def test_statas_quarters_give_the_rate_that_the_years_give(faulty):
    """A quarter is read as its first day, which moves a visit by up to three months."""
    by_years = estimate("slope", faulty("small.csv"), outcome="y")
    by_quarters = estimate("slope", faulty("quarters.dta"), outcome="y", time="visit")
    assert [by_years, by_quarters] == pytest.approx([-0.63, -0.63], abs=0.02)


def test_visits_after_a_surgery_in_another_date_format_are_left_out(faulty):
    path = faulty("mixed_date_formats.dta")
    days = pd.read_stata(path, convert_dates=False)  # Both count from 1960.
    late = np.flatnonzero(days["visit"] > days["surgery"])
    visits = read(path, outcome="y", time="visit", stop_after="surgery")
    assert len(late) and visits.excluded["row"].tolist() == list(late + 2)


def test_sites_that_differ_only_in_their_spaces_are_one(faulty):
    assert read(faulty("site_spaces.csv"), **SCANS).values("site").nunique() == 2


def test_a_stray_cell_at_the_foot_of_a_sheet_is_refused(faulty):
    with pytest.raises(InputError, match=r"row 1,048,576 and column 52,.* stray cell"):
        read(faulty("stray_cell.xlsx"), outcome="y")
