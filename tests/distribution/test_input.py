import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog.analyses.distribution.appraise import appraise
from stanprog.analyses.distribution.shrink import eye_rate
from stanprog.analyses.distribution.simulate import simulate_sech

VISITS = simulate_sech(60, 0).assign(age=lambda d: 30 + d.index // 6 + d["years"])
RATES = VISITS["true_slope"][::6].tolist()
TRUE_RATES = {"outcome": "md", "deconvolve": True}
QUICK = {"bootstrap": 0, "studies": False, "deconvolve": False, "progress": False}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (RATES[:19], {}, "Too few eyes.*at least 20"),
        ([], {}, "Too few eyes"),
        ([0.5] * 50, {}, "too alike"),
        ([100 * r for r in RATES], {}, "outside the window"),
        ([*RATES, "fast"], {}, "must hold numbers"),
        (np.zeros((30, 2)), {}, "flat list"),
        (RATES, {"min_visits": 3}, "--min-visits cannot apply"),
        (RATES, {"shift": "k=1"}, "--shift must be"),
        (RATES, {"shift": "C=-9"}, "must stay positive"),
        (RATES, {"rapid": 2}, "is an improvement"),
        (RATES, {"bin_width": 1e-4}, "bins"),
        (RATES, {"schedule": [0, 1]}, "go together"),
        (VISITS[VISITS["years"] % 5 == 0], TRUE_RATES, "Too few eyes have a third visit"),
        (VISITS.assign(md=VISITS["true_slope"] * VISITS["years"]), TRUE_RATES, "exactly on a line"),
        (VISITS.assign(md=VISITS["md"].where(VISITS.index > 90, 0)), TRUE_RATES, "floor or"),
        (VISITS, {}, "either --outcome"),
        (VISITS, {"slopes": "true_slope"}, "one row per eye"),
        (VISITS, {"outcome": "md", "only": "age=40"}, "--only must look like"),
        (VISITS, {"outcome": "md", "only": "age>=80"}, "does not meet age>=80"),
        (VISITS, {"outcome": "md", "by": "age"}, "--cuts"),
        (VISITS, {"outcome": "md", "by": "age", "cuts": 35}, "'under 35' has 5"),
    ],
)
def test_bad_input_is_refused_plainly(data, options, message):
    with pytest.raises(stanprog.InputError, match=message):
        stanprog.fit_distribution(data, **QUICK | options)


def test_impossible_priors_are_refused():
    with pytest.raises(stanprog.InputError, match="B and C positive"):
        eye_rate([0, 1], [0, 1], noise_sd=1, published=(-4, 1, 0))
    with pytest.raises(stanprog.InputError, match="cannot show"):
        appraise(published=(400, 100, 0))


def test_a_first_visits_offset_needs_visits():
    pairs = simulate_sech(60, 1, visits=2)
    with pytest.raises(stanprog.InputError, match="--first-visit needs 20 patients"):
        stanprog.fit_distribution(pairs, outcome="md", first_visit=True, deconvolve=False)
    with pytest.raises(stanprog.InputError, match="--first-visit cannot apply"):
        stanprog.fit_distribution(pairs["true_slope"][::2], first_visit=True)


def test_only_judges_whole_eyes_by_their_first_visit():
    result = stanprog.fit_distribution(VISITS[:-5], outcome="md", only="age>=40", **QUICK)
    assert (result.summary["eyes"], result.summary["visits"]) == (49, 49 * 6)
    assert result.excluded["reason"].value_counts().to_dict() == {
        "the first visit does not meet age>=40": 60,
        "one visit gives no slope": 1,
    }
    assert "too few to measure" in str(result)


def test_a_file_of_slopes_needs_no_other_column(cli, tmp_path):
    pd.DataFrame({"rate": [*RATES, "NA"]}).to_csv(tmp_path / "rates.csv", index=False)
    flags = ["--slopes", "rate", "--bootstrap", 50, "--no-studies", "--out", tmp_path / "out"]
    assert cli("distribution", tmp_path / "rates.csv", *flags)[0] == 0
    result = stanprog.load(tmp_path / "out")
    assert result.excluded["row"].tolist() == [62]
    listed = stanprog.fit_distribution(RATES, **QUICK | {"bootstrap": 50})
    pd.testing.assert_frame_equal(result.fits, listed.fits)
