"""Against PyVisualFields 2.0.9, whose results on `varied()` scripts/peers records."""

import json
import math

import numpy as np
import pytest
from fields.series import BLIND, eye, fit, varied
from scipy import stats

from stanprog.analyses.fields import trends


@pytest.fixture(scope="module")
def both(data):
    return fit(varied()), json.loads((data / "fields_pyvisualfields.json").read_text())["eyes"]


def test_poplr_matches(both):
    ours, theirs = both
    for row, peer in zip(ours.eyes.itertuples(), theirs, strict=True):
        assert row.poplr_s == pytest.approx(peer["poplr_s"], rel=1e-6)
        if row.visits <= 7:  # The peer leaves the observed order out of its count.
            assert row.poplr_p == pytest.approx(peer["poplr_p"] + 1 / math.factorial(row.visits))
        else:  # Three standard errors of the difference between two samples of 5,000 orders.
            assert row.poplr_p == pytest.approx(peer["poplr_p"], abs=0.03)


@pytest.mark.parametrize("column", ["ols_slope", "ols_p"])
def test_least_squares_matches(both, column):
    ours, theirs = both
    found = ours.locations[column].to_numpy().reshape(len(theirs), -1)[:, :5]
    assert found == pytest.approx(np.array([peer[column] for peer in theirs]), abs=1e-6)


@pytest.mark.parametrize("rule", ["agis", "cigts", "plr"])
def test_event_rules_match(both, rule):
    ours, theirs = both
    assert set(ours.eyes[rule]) == {"worsening", "stable", "improving"}
    assert list(ours.eyes[rule]) == [peer[rule] for peer in theirs]


@pytest.mark.parametrize("score", ["agis_score", "cigts_score"])
def test_scores_match(both, score):
    ours, theirs = both
    expected = np.concatenate([peer[score] for peer in theirs])
    assert ours.tests[score].to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("tests", [3, 4, 5, 6])
def test_poplr_is_exact_although_it_uses_a_table(tests):
    rng = np.random.default_rng(tests)
    for _ in range(10):
        years, values = np.sort(rng.random(tests)), rng.normal(size=(tests, 52))
        times = trends.shuffled_times(years, 0)
        r = times @ stats.zscore(values) / np.sqrt(tests)
        p = stats.t.cdf(r * np.sqrt((tests - 2) / (1 - r**2)), tests - 2)
        s = -np.log(p.clip(1e-6, 1 - 1e-6)).sum(axis=1)
        assert trends.poplr(times, values) == pytest.approx((s[0], np.mean(s >= s[0])))


@pytest.mark.parametrize(
    ("locations", "tests", "verdict"),
    [(5, [2, 3], "worsening"), (4, [2, 3], "stable"), (5, [1, 3], "stable")],
)
def test_five_locations_must_be_down_on_two_tests_running(locations, tests, verdict):
    series = eye(tests=4, noise=0)
    assert not BLIND[:locations].any()
    series.loc[tests, [f"l{i + 1}" for i in range(locations)]] -= 7
    assert fit(series).eyes["five_locations"][0] == verdict
