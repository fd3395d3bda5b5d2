import numpy as np
import pandas as pd
import pytest

from stanprog import InputError
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.pairs import Question, build_pairs, nearest_visits
from stanprog.analyses.risk.predictors import choose_predictors, fellow_visits, round_cuts, roundest
from stanprog.visits.reading import read_visits


def read(columns, **options):
    chosen = RiskOptions.given({"predictors": "years"} | options)
    return read_visits(pd.DataFrame({"patient": "a"} | columns), chosen), chosen


def paired(columns, **options):
    visits, chosen = read(columns, **options)
    pairs = build_pairs(visits, Question.of(chosen))
    years = visits.table["years"].to_numpy()
    return list(zip(years[pairs.start], years[pairs.end], pairs.event, strict=True)), pairs.notes


@pytest.mark.parametrize("seed", range(20))
def test_the_nearest_visit_is_the_one_that_a_search_of_all_visits_finds(seed):
    rng = np.random.default_rng(seed)
    eye, day = np.divmod(np.unique(rng.integers(6 * 60, size=90)), 60)
    horizon = rng.integers(2, 20)
    tolerance = rng.integers(horizon)
    expected = []
    for own, start in zip(eye, day, strict=True):
        miss = np.where(eye == own, abs(day - start - horizon), 999)
        expected.append(miss.argmin() if miss.min() <= tolerance else -1)
    found = nearest_visits(eye, day / 365.25, horizon / 365.25, tolerance / 365.25)
    assert list(found) == expected


def test_seven_yearly_visits_give_the_21_pairs_of_the_papers_figure():
    visits = {"years": range(7), "ga": 0}
    counts = [len(paired(visits, event="ga", horizon=years)[0]) for years in range(1, 7)]
    assert counts == [6, 5, 4, 3, 2, 1]


@pytest.mark.parametrize(
    "answers",
    [[0, 0, 1, 1], [0.0, 0.0, 1.0, 1.0], [False, False, True, True], ["no", "No", "YES", "1.0"]],
)
def test_a_pair_starts_only_where_the_eye_is_free_of_the_event(answers):
    pairs, notes = paired({"years": range(4), "ga": answers}, event="ga")
    assert (pairs, notes) == ([(0, 1, False), (1, 2, True)], [])


def test_a_visit_without_the_outcome_gives_way_to_the_next_nearest():
    visits = {"years": [0, 1, 1.2], "va": [70, None, 65]}
    assert paired(visits, outcome="va", loss=5)[0] == [(0, 1.2, True)]


def test_a_loss_counts_from_exactly_its_size_and_in_the_worse_direction():
    visits = {"years": range(4), "logmar": [0.2, 0.3, 0.39, 0.2]}
    pairs, _ = paired(visits, outcome="logmar", loss=0.1, worse="higher")
    assert [event for *_, event in pairs] == [True, False, False]


def test_a_combined_outcome_needs_both():
    visits = {"patient": list("aabbcc"), "years": [0, 1] * 3}
    visits |= {"ga": [0, 1, 0, 1, 0, 0], "va": [70, 60, 70, 70, 70, 60]}
    pairs, _ = paired(visits, event="ga", outcome="va", loss=5)
    assert [event for *_, event in pairs] == [True, False, False]


def test_an_event_that_reverts_is_reported_and_stays():
    pairs, notes = paired({"years": range(4), "ga": [0, 1, 0, 1]}, event="ga")
    assert pairs == [(0, 1, True)]
    assert "reverts to absent in 1 eye (row 4)" in notes[0]


def test_rows_of_one_day_that_disagree_count_as_the_event():
    pairs, notes = paired({"years": [0, 0, 1, 1, 1], "ga": [0, None, 0, 0, 1]}, event="ga")
    assert pairs == [(0, 1, True)]
    assert "disagree" in notes[0]


def test_follow_up_that_stops_at_the_event_is_reported():
    pairs, notes = paired({"years": [0, 1], "ga": [0, 1]}, event="ga", horizon=2)
    assert not pairs
    assert "1 starting visit had 'ga' within the horizon" in notes[0]


def test_an_event_column_with_other_values_is_refused_by_row():
    with pytest.raises(InputError, match=r"yes/no, but has '2' \(row 3\)"):
        paired({"years": [0, 1], "ga": [0, 2]}, event="ga")


def test_predictors_come_from_the_same_visit_or_earlier_and_never_from_later():
    columns = {"eye": ["R"] * 3 + ["L"] * 2, "years": [0, 1, 2, 0, 2], "ga": 0, "sex": "F"}
    columns |= {"va": [70, None, 60, 50, 40], "gene": [None, 3, None, 3, 3]}
    visits, options = read(columns, event="ga", predictors="va + sex + gene")
    chosen = choose_predictors(visits, options, fellow_visits(visits))
    assert {predictor.name: list(values.fillna(-1)) for predictor, values in chosen} == {
        "va": [70, -1, 60, 50, 40],
        "sex": ["F"] * 5,
        "gene": [-1, 3, 3, 3, 3],
        "fellow eye's va": [50, -1, 40, 70, 60],
    }


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [(0, 1, 1), (69, 70, 70), (0.2431, 0.2519, 0.25), (-0.3, 0.2, 0), (91, 118, 100), (-7, -4, -5)],
)
def test_cuts_are_round(low, high, cut):
    assert roundest(low, high) == cut


@pytest.mark.parametrize("scale", [1e-12, 1e-3, 1, 1e15])
def test_cuts_part_every_two_values_at_any_scale(scale):
    values = np.sort(np.random.default_rng(1).normal(size=200) * scale)
    values = np.append(values, np.nextafter(values[-1], np.inf))
    assert list(np.searchsorted(round_cuts(values), values, "right")) == list(range(201))
