"""The screen names wrong rows, and leaves clean cohorts and real change alone."""

import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog.core.errors import InputError
from stanprog.visits import series
from stanprog.visits.describe import baseline_table, usual_characteristics
from stanprog.visits.options import CohortOptions
from stanprog.visits.reading import read_visits
from stanprog.visits.rules import apply_rules


def cohort(seed=0, patients=40, noise=np.random.Generator.standard_normal):
    """Simulated: both eyes at eight half-yearly visits, so eye i has rows 8i to 8i + 7."""
    rng, eyes = np.random.default_rng(seed), 2 * patients
    eye = np.repeat(np.arange(eyes), 8)
    patient = eye // 2
    years = np.tile((np.arange(8) + rng.uniform(-0.2, 0.2, (patients, 8))) / 2, 2).ravel()
    level = rng.normal(85, 9, patients)[patient] + rng.normal(0, 7, eyes)[eye]
    rnfl = level - rng.exponential(0.6, eyes)[eye] * years + 2 * noise(rng, size=len(eye))
    days = rng.integers(1500, size=patients)[patient] + (365.25 * years).round()
    by_patient = {
        "age": rng.normal(65, 9, patients).round(1),
        "iop": rng.normal(17, 4, patients).round(),
        "sex": rng.choice(["F", "M"], patients),
        "smoker": rng.integers(2, size=patients),
    }
    columns = {"patient": patient, "eye": np.where(eye % 2, "OS", "OD"), "rnfl": rnfl.round(1)}
    columns["date"] = pd.Timestamp("2012-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame(columns | {name: values[patient] for name, values in by_patient.items()})


def changed(rows, column, value):
    table = cohort()
    table.loc[rows, column] = value(table.loc[rows, column]) if callable(value) else value
    return table


def read(table, **options):
    chosen = CohortOptions.given({"outcome": "rnfl", "time": "date"} | options)
    return apply_rules(read_visits(table, chosen, [chosen.outcome]), chosen)


def left_out(visits):
    return np.flatnonzero(visits.rows["reason"].str.startswith("implausible")).tolist()


def later(years):
    return lambda dates: dates + pd.DateOffset(years=years)


@pytest.mark.parametrize(
    ("rows", "column", "value"),
    [
        *(([row], "rnfl", lambda y, f=f: f * y) for row in (8, 11, 15) for f in (10, 0.1, -1)),
        ([11], "rnfl", lambda y: y - 45),
        (range(8, 16), "rnfl", lambda y: 10 * y),
        *((range(3, 640, 20), "rnfl", code) for code in (999, -99, -1, 0)),
        (range(8, 16), "rnfl", 999),
        *(([11], "date", later(years)) for years in (94, -94, 10, -10)),
        (range(3, 640, 40), "date", pd.Timestamp("1920-01-01")),
    ],
)
def test_wrong_rows_are_left_out_and_named(rows, column, value):
    table = changed(list(rows), column, value)
    visits = read(table)
    assert left_out(visits) == list(rows)
    (note,) = visits.notes()
    assert f"implausible '{column}'" in note and f" {rows[0] + 2}" in note
    assert read(table, screen=False).excluded.empty


@pytest.mark.parametrize("start", range(1, 8))
@pytest.mark.parametrize("value", [lambda y: y - 40, 0])
def test_a_sudden_loss_stays_in(start, value):
    """Only a fall to nothing at the very last visit, with no visit to confirm it, is doubted."""
    visits = read(changed(list(range(8 + start, 16)), "rnfl", value))
    assert left_out(visits) == ([15] if start == 7 and value == 0 else [])


def test_an_unconfirmed_loss_is_kept_and_named():
    assert "Kept 1 measurement far from the eye's others (row 17)" in str(
        read(changed([15], "rnfl", lambda y: y - 40)).notes()
    )


def test_a_tenfold_deviation_is_left_out_unless_it_may_be_a_last_visits_loss():
    table = stanprog.simulate("field", 120, 6)
    eyes = table.groupby(["patient", "eye"])["md"]
    mild = table["md"].between(-4, -2.8)
    for rows, kept in ((eyes.cumcount() == 0, False), (eyes.cumcount(ascending=False) == 0, True)):
        row = np.flatnonzero(mild & rows)[0]
        spoilt = table.assign(md=table["md"].mask(table.index == row, 10 * table["md"]))
        visits = read(spoilt, outcome="md", time="years")
        assert left_out(visits) == [row] * (not kept) and f"(row {row + 2})" in visits.notes()[1]


def test_a_patient_who_returns_after_years_stays_in():
    assert read(changed([14, 15], "date", later(10))).excluded.empty


def test_a_row_to_forecast_may_lie_far_ahead():
    table = changed([15], "date", later(45))
    table.loc[15, "rnfl"] = None
    options = CohortOptions(outcome="rnfl", time="date")
    assert read_visits(table, options, ["rnfl"], keep_empty=True).excluded.empty


def test_of_a_days_two_tests_only_the_wrong_one_goes():
    table = cohort()
    assert left_out(read(pd.concat([table, table[11:12].assign(rnfl=200)]))) == [640]


def test_a_users_own_rule_takes_a_row_before_the_screen_does():
    visits = read(changed([11], "rnfl", 999), valid_range=(30, 130))
    assert visits.notes() == ["Left out 1 row of 1 eye: 'rnfl' outside 30 to 130."]


@pytest.mark.parametrize(
    ("column", "value"), [("age", 999), ("age", 628), ("iop", -1), ("iop", 99), ("smoker", 9)]
)
def test_a_code_or_a_wild_value_in_a_covariate_is_refused(column, value):
    table = changed(list(range(16, 32)), column, value)
    with pytest.raises(InputError, match=rf"'{column}' has {value} \(rows 18, 19"):
        read(table).values(column)
    assert read(table, missing=f"{column}={value}").values(column).isna().sum() == 16


@pytest.mark.parametrize("seed", range(10))
def test_clean_cohorts_lose_nothing_under_heavy_tails_and_skewed_covariates(seed):
    table = cohort(seed, noise=lambda rng, size: rng.standard_t(3, size))
    rng, patient = np.random.default_rng(seed), table["patient"]
    table["crp"] = rng.lognormal(1, 1.2, 40).round(1)[patient]
    table["packs"] = (rng.gamma(2, 12, 40).round() * rng.integers(2, size=40))[patient]
    visits = read(table)
    assert visits.excluded.empty
    assert all(visits.values(name).notna().all() for name in ("crp", "packs", "age", "iop"))


@pytest.mark.parametrize(
    ("kind", "outcome"), [("rnfl", "rnfl"), ("field", "md"), ("atrophy", "area"), ("paired", "ms")]
)
def test_the_simulators_lose_nothing(kind, outcome):
    assert read(stanprog.simulate(kind), outcome=outcome, time="years").excluded.empty


@pytest.mark.parametrize(
    ("name", "outcome", "time"),
    [
        ("uwhvf_visits", "mtd", "years"),
        ("moorfields_dme", "va", "days"),
        ("moorfields_amd", "va", "days"),
        ("moorfields_amd", "crt", "days"),
    ],
)
def test_real_cohorts_lose_nothing(real, name, outcome, time):
    assert not left_out(read(real / f"{name}.csv", outcome=outcome, time=time, time_unit=time))


def test_a_large_cohort_is_judged_in_blocks_as_it_would_be_whole(monkeypatch):
    visits = read(changed([11, 300], "rnfl", lambda y: y - 45), screen=False)
    arrays = visits.eye, visits.time, visits.numbers("rnfl")
    whole = series.spikes(*arrays)
    monkeypatch.setattr(series, "VISITS_AT_ONCE", 7)
    np.testing.assert_equal(vars(series.spikes(*arrays)), vars(whole))
    assert visits.first_rows[whole.errors].tolist() == [11, 300]


def two_sites():
    table = cohort()
    return table.assign(
        site=np.where(table["patient"] < 20, "A", "B"), patient=table["patient"] % 20
    )


def test_reused_identifiers_are_refused_with_the_columns_that_change():
    with pytest.raises(InputError, match=r"share an identifier: .*'sex'.* within \d+ patients"):
        read(two_sites())
    visited_together = two_sites().drop(columns="sex")
    visited_together["date"] = np.tile(visited_together["date"][:320], 2)
    visited_together.loc[320:, "date"] += pd.Timedelta(days=30)
    with pytest.raises(InputError, match=r"share an identifier: .*'site'"):
        read(visited_together)


def test_one_shared_identifier_leaves_out_that_patient_but_a_slip_in_sex_does_not():
    table = changed(list(range(16, 32)), "patient", 0)
    table.loc[:15, "sex"], table.loc[16:31, "sex"] = "F", "M"
    table.loc[16:31, "rnfl"] = table.loc[:15, "rnfl"].to_numpy() - 25
    assert left_out(read(table)) == list(range(32))
    assert read(changed([2, 3], "sex", "X")).excluded.empty


def test_two_devices_in_turn_are_not_two_patients():
    table = cohort().assign(device=["Cirrus", "Spectralis"] * 320)
    table["rnfl"] += 12 * (table["device"] == "Spectralis")
    assert read(table).excluded.empty


def test_two_eyes_under_one_label_are_refused_but_repeats_are_averaged():
    with pytest.raises(InputError, match="tests of one day disagree far beyond the noise"):
        read(cohort().assign(eye="OS"))
    one = changed(list(range(8)), "eye", "OS")
    one.loc[:7, "rnfl"] = one.loc[8:15, "rnfl"].to_numpy() - 25
    assert left_out(read(one)) == list(range(16))
    table = cohort()
    again = table.assign(rnfl=table["rnfl"] + np.random.default_rng(1).normal(0, 2.8, 640))
    (note,) = read(pd.concat([table, again])).notes()
    assert note.startswith("Averaged 1,280 rows into 640 visits, in 80 eyes")


def test_a_column_that_nobody_asked_for_is_described_without_its_codes():
    table = changed(list(range(16, 32)), "age", 999).assign(sex=lambda table: table["smoker"])
    table.loc[:15, "sex"] = 9
    visits = read(table)
    found = baseline_table(visits, "rnfl", usual_characteristics(visits, []))
    rows, patients = found.set_index(["characteristic", "level"]), table[::16]
    assert rows["mean"]["age", ""] == pytest.approx(patients["age"][patients["age"] < 999].mean())
    assert rows["count"]["age"].to_dict() == {"": 39, "(implausible)": 1}
    men = patients["sex"][1:].sum()
    assert rows["count"]["sex"].to_dict() == {"1": men, "0": 39 - men, "(implausible)": 1}
