"""Events given as a time, and follow-up that stops at the event."""

import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog import InputError
from stanprog.analyses.risk.checks import checked_visits
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.pairs import Question, build_pairs


def pairs_of(data, **options):
    chosen = RiskOptions.given({"predictors": "years"} | options)
    return build_pairs(checked_visits(data, chosen), Question.of(chosen))


@pytest.fixture(scope="module")
def timed(cohort):
    eyes = cohort["years"].where(cohort["ga"] == 1).groupby([cohort["patient"], cohort["eye"]])
    return cohort.assign(onset=eyes.transform("min")).drop(columns="ga")


def test_a_date_on_one_row_of_each_eye_gives_the_same_tree_and_validates(fit, grow, timed):
    def dates(years):
        return (pd.Timestamp("2015-01-01") + pd.to_timedelta(years * 365.25, "D")).dt.date

    data = timed.assign(
        seen=dates(timed["years"]), onset=dates(timed["onset"].where(timed["years"] == 0))
    )
    options = {"time": "seen", "event_time": "onset", "bootstrap": 0}
    again = grow(data, event=None, predictors="foci + drusen", **options)
    columns = ["pairs", "events"]
    pd.testing.assert_frame_equal(again.nodes[columns], fit.nodes[columns])
    for tree, given in ((fit, options), (again, {"time": "seen", "bootstrap": 0})):
        checked = stanprog.fit_risk(data, tree_file=tree, **given)
        assert checked.summary["observed_over_expected"] == pytest.approx(1)


@pytest.mark.parametrize("discharged", [0, 0.3, 0.7, 1])
def test_the_two_year_risk_is_right_however_many_eyes_are_discharged_at_their_event(discharged):
    rng, (eye, years) = np.random.default_rng(0), np.divmod(np.arange(6000 * 5), 5)
    onset, last = rng.geometric(0.15, 6000)[eye], rng.geometric(0.2, 6000)[eye] - 1
    data = pd.DataFrame({"patient": eye, "years": years * 1.0, "ga": years >= onset})
    continues = rng.random(6000)[eye] >= discharged
    pairs = pairs_of(data[(years <= last) & (continues | (years <= onset))], event="ga", horizon=2)
    # Three standard errors. Dropping the early events gives 0.15, and keeping them all 0.33.
    assert pairs.event.mean() == pytest.approx(1 - 0.85**2, abs=0.02)
    assert ("stops at 'ga'" in " ".join(pairs.notes)) == (discharged > 0)


def test_one_row_per_eye_with_a_status_and_a_time_gives_the_true_risk(grow):
    rng = np.random.default_rng(1)
    high = rng.random(4000) < 0.3
    onset, end = rng.exponential(np.where(high, 2, 10)), rng.uniform(0, 5, 4000)
    data = pd.DataFrame({"patient": range(4000), "years": 0.0, "high": high * 1, "ga": onset < end})
    data["until"] = np.minimum(onset, end)
    fit = grow(data, event_time="until", predictors="high", horizon=2, bootstrap=0)
    # Two and a half standard errors of the smaller leaf.
    assert list(fit.nodes["risk"]) == pytest.approx(1 - np.exp([-0.2, -1]), abs=0.04)
    assert fit.pairs["end_row"].isna().all()
    assert len(fit.pairs) + len(fit.excluded) == 4000


def test_events_just_past_the_horizon_are_pointed_out():
    onset = np.where(np.arange(100) < 40, 1.05, 3)
    data = pd.DataFrame({"patient": range(100), "years": 0.0, "onset": onset, "ga": onset < 3})
    assert "use --horizon 1.25" in pairs_of(data, event="ga", event_time="onset").notes[0]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.assign(onset=d["onset"].fillna(6)), {}, "Every eye has a 'onset'"),
        (lambda d: d.assign(onset=d["onset"].fillna(999)), {}, "stands for no event"),
        (lambda d: d.assign(onset=d["onset"].fillna(-1)), {}, "stands for no event"),
        (lambda d: d.assign(onset=d["years"]), {}, "differs within an eye"),
        (lambda d: d.assign(onset="2020-01-31"), {}, "'years' must both be dates"),
        (lambda d: d[d["years"] == 0], {}, "for how long the eyes"),
        (lambda d: d.assign(ga=1), {"event": "ga"}, "but 'onset' no time"),
        (lambda d: d, {"predictors": "foci + onset"}, "events after the starting visit"),
    ],
)
def test_doubtful_event_times_are_refused(grow, timed, change, options, message):
    with pytest.raises(InputError, match=message):
        grow(change(timed), **{"event": None, "event_time": "onset"} | options)
