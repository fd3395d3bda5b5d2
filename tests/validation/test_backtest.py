import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanprog
from stanprog.uses.validation.anova import anova, pairs

QUICK = {"outcome": "rnfl", "nest": "eye", "noise": "constant", "family": "gaussian"}


@pytest.mark.parametrize("size", [3, 12, 2000])
def test_anova_and_tukey_match_scipy(size):
    values = np.random.default_rng(size).normal(np.arange(4)[:, None] / size**0.5, 1, (4, size))
    p, tukey = anova(values)
    assert p == pytest.approx(stats.f_oneway(*values).pvalue)
    theirs = stats.tukey_hsd(*values).pvalue
    np.testing.assert_allclose(tukey, [theirs[pair] for pair in pairs(4)], atol=2e-4)


def test_nothing_from_a_predicted_visit_reaches_the_fit():
    cohort = stanprog.simulate("rnfl", 150, 1)
    cohort["iop"] = np.random.default_rng(0).normal(16, 3, len(cohort))
    later = cohort.groupby(["patient", "eye"]).cumcount() >= 3
    changed = cohort.assign(rnfl=cohort["rnfl"] - 20 * later, iop=cohort["iop"] * (1 + later))
    options = {"outcome": "rnfl", "history": 3, "covariates": "mean(iop)", "method": "ml"}
    first, second = (stanprog.backtest(data, **options).forecasts for data in (cohort, changed))
    for column in ("predicted", "lower", "upper"):
        np.testing.assert_allclose(first[column], second[column], atol=1e-3)
    assert (first["visit"] > 3).all() and not np.allclose(first["observed"], second["observed"])


def test_baselines_are_each_eyes_line_and_mean_and_the_model_beats_them(tmp_path):
    cohort = stanprog.simulate("rnfl", 400, 2)
    result = stanprog.backtest(cohort, **QUICK, history=[3, 4, 40])
    eye = cohort[:5].query("eye == eye.iloc[0]")
    ours = (
        result.forecasts.query("history == 3 and visit == 4").groupby("method")["predicted"].first()
    )
    assert ours["least_squares"] == pytest.approx(
        np.polyval(np.polyfit(eye["years"][:3], eye["rnfl"][:3], 1), eye["years"][3])
    )
    assert ours["no_change"] == pytest.approx(eye["rnfl"][:3].mean())
    gaps = result.differences.query("method == 'gaussian' and visit.isna()")
    assert len(gaps) == 4 and (gaps["upper"] < 0).all()
    assert any("over 40 visits" in note for note in result.summary["notes"])
    assert "Gaussian against least squares" in (result.save(tmp_path) / "report.html").read_text()


def test_default_forecasts_are_calibrated_on_the_real_field_cohort(real):
    rules = {"min_visits": 5, "min_follow_up": 2, "method": "ml", "bootstrap": 0}
    result = stanprog.backtest(
        real / "uwhvf_visits.csv", outcome="mtd", folds=3, history=3, **rules
    )
    errors = result.errors.set_index("method")
    assert errors["mae"][["least_squares", "no_change"]].round(2).tolist() == [5.23, 2.07]
    model = errors.loc["student"]
    assert model["forecasts"] == 8581 and model["mae"] <= 1.89 and model["log_score"] >= -2.24
    assert 0.46 <= model["coverage_50"] <= 0.54 and 0.93 <= model["coverage_95"] <= 0.97
    forecasts = result.forecasts.query("method == 'student'")
    fields = pd.read_csv(real / "uwhvf_visits.csv", dtype={"patient": str}).query("years == 0")
    baseline = forecasts.merge(fields, "left", ["patient", "eye"])["mtd"].to_numpy()
    covered = forecasts["observed"].between(forecasts["lower"], forecasts["upper"])
    assert covered.groupby(np.digitize(baseline, [-12, -6, -3])).mean().between(0.92, 0.98).all()


def test_a_covariate_first_recorded_at_a_held_out_visit_is_not_seen():
    cohort = stanprog.simulate("rnfl", 80, 1)
    eyes = cohort.groupby(["patient", "eye"])
    late = eyes.ngroup() < 20
    values = np.random.default_rng(0).normal(540, 30, 80)[eyes.ngroup()]
    cohort["cct"] = np.where(late & (eyes.cumcount() < 3), np.nan, values)
    # The same mean over the eyes, which is the covariate's centre.
    changed = cohort.assign(cct=cohort["cct"] + late * np.where(eyes.ngroup() % 2, 40, -40))
    options = QUICK | {"history": 3, "covariates": "cct", "method": "ml", "bootstrap": 0}
    first, second = (stanprog.backtest(data, **options).forecasts for data in (cohort, changed))
    np.testing.assert_allclose(first["predicted"], second["predicted"], atol=1e-3)
