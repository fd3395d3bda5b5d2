import numpy as np
import pytest
from statsmodels.duration.survfunc import survdiff

import stanprog
from stanprog.mixed.simulate import RNFL_PAPER, simulate_cohort
from stanprog.uses.validation.detection_tables import _log_rank

TIMES = [0, 1.2, 2.6, 3.9, 5.1, 6.2, 7.1, 8.1]


def study(**options):
    model = {"nest": "eye", "noise": "constant", "family": ["gaussian", "student"], "method": "ml"}
    cohort = simulate_cohort(2000, 1, RNFL_PAPER)
    return stanprog.detection(
        cohort, outcome="rnfl", preset="rnfl", times=TIMES, **model, **options
    )


def test_false_positives_are_held_over_the_whole_follow_up(tmp_path):
    result = study()
    ever = result.false_positives.groupby("method")["so_far"].last()
    # 10,000 eyes set the cut-off and 10,000 check it, so the error's SD is 0.003.
    np.testing.assert_allclose(ever, 0.05, atol=0.01)
    assert result.summary["noise_sd"] == pytest.approx(3.1, rel=0.06)
    medians = result.medians.set_index(["rate", "method"])["median_years"]
    assert medians["fast"]["student"] < medians["fast"]["least_squares"]
    assert result.log_rank.query("rate == 'fast'")["p"].max() < 0.01
    bias = result.bias.query("rate == 'fast' and visit == 4").set_index("method")
    assert (
        abs(bias["bias"]["least_squares"])
        < 3 * bias["se"]["least_squares"]
        < bias["bias"]["gaussian"]
    )
    assert "Time to detection" in (result.save(tmp_path) / "report.html").read_text()


def test_per_test_cut_offs_give_the_papers_least_squares_medians():
    result = study(false_positives="per-test", eyes=1000)
    own = result.false_positives.query("method == 'least_squares'")
    # With normal noise the t test is exact, so its cut-off must come out near 5%.
    np.testing.assert_allclose(own[["cut_off", "at_this_test"]], 0.05, atol=0.011)
    assert own["so_far"].iloc[-1] == pytest.approx(0.17, abs=0.02)
    medians = result.medians.query("method == 'least_squares'").set_index("rate")["median_years"]
    assert medians[["moderate", "fast"]].tolist() == [5.1, 3.9]


@pytest.mark.parametrize("methods", [2, 4])
def test_the_log_rank_test_matches_statsmodels(methods):
    flagged = np.random.default_rng(methods).random((methods, 6, 80)) < 0.15
    flagged = np.logical_or.accumulate(flagged, axis=1)
    waited = (~flagged).sum(axis=1).ravel()
    theirs = survdiff(waited, waited < 6, np.repeat(np.arange(methods), 80))[1]
    assert _log_rank(flagged) == pytest.approx(theirs)
