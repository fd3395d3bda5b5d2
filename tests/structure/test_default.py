"""The default: the mixed model of the fields, with the structural slope as a covariate."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import stanprog
from stanprog.analyses.structure import population
from stanprog.analyses.structure.averaged import model_weight
from stanprog.analyses.structure.evaluation import imaging_gain
from stanprog.analyses.structure.simulate import simulate_paired

SLOPES = ["slope", "slope_lower", "slope_upper"]


def fit(*sources, **options):
    usual = {"outcome": "ms", "structure": "rnfl", "method": "laplace", "longest_series": 3}
    return stanprog.fit_structure(*sources, **usual | options)


def simulated(patients, visits, seed=0):
    """Two eyes each, with skewed slopes that the imaging, taken on other days, shows well."""
    rng = np.random.default_rng(seed)
    eyes = pd.MultiIndex.from_product([[f"P{i:03}" for i in range(patients)], ["OD", "OS"]])
    eyes = eyes.to_frame(False, ["patient", "eye"]).assign(simulated=True)
    thinning = -np.repeat(rng.gamma(1, 0.5, patients), 2) - rng.gamma(2, 0.5, len(eyes))
    eyes = eyes.assign(thinning=thinning, truth=0.4 * thinning + rng.normal(0, 0.1, len(eyes)))
    eyes = eyes.assign(level=rng.normal(27, 2, len(eyes)), depth=rng.normal(85, 10, len(eyes)))
    rows = eyes.merge(pd.DataFrame({"years": np.arange(visits) * 0.75}), "cross")
    fields = rows.assign(ms=rng.normal(rows["level"] + rows["truth"] * rows["years"], 1))
    rows = rows.assign(years=rows["years"] + 0.2)
    images = rows.assign(rnfl=rng.normal(rows["depth"] + rows["thinning"] * rows["years"], 0.8))
    return fields, images, eyes["truth"]


@pytest.fixture(scope="module")
def cohort():
    return simulated(30, 5)


@pytest.fixture(scope="module")
def result(cohort):
    return fit(*cohort[:2])


def test_informative_imaging_helps_and_eyes_without_it_keep_wide_intervals():
    fields, images, truth = simulated(200, 6)
    result = fit(fields, images[images["patient"] < "P160"], longest_series=4)
    eyes, summary = result.eyes, result.summary
    imaged, covered = eyes["images"] > 0, truth.between(eyes["slope_lower"], eyes["slope_upper"])
    errors = eyes[["slope", "fields_only_slope"]].sub(truth, axis=0)[imaged].pow(2).mean() ** 0.5
    assert (len(eyes), imaged.sum(), len(result.excluded)) == (400, 320, 0)
    assert summary["imaging_coefficient_lower"] < 0.4 < summary["imaging_coefficient_upper"]
    assert errors["slope"] < 0.75 * errors["fields_only_slope"]
    assert 0 < summary["gain_lower"] < summary["gain"] < summary["gain_upper"]
    # Three binomial standard errors below 95%.
    assert covered[imaged].mean() > 0.913
    assert covered[~imaged].mean() > 0.877
    assert eyes["prior_sd"][~imaged].min() > 1.5 * eyes["prior_sd"][imaged].max()


@pytest.mark.long
@pytest.mark.parametrize(("mismatch", "nearly_normal"), [("moderate", True), ("none", False)])
def test_a_large_cohort_is_approximated_only_where_that_agrees_with_sampling(
    monkeypatch, mismatch, nearly_normal
):
    cohort, options = (
        simulate_paired(1000, 0, mismatch),
        {"structure": "rim_area", "method": "auto"},
    )
    large = fit(cohort, **options)
    monkeypatch.setattr(population, "SMALL_COHORT", 2000)
    sampled = fit(cohort, **options, cache=False)
    assert sampled.summary["sampled"] and large.summary["sampled"] != nearly_normal
    gaps = (large.eyes[SLOPES] - sampled.eyes[SLOPES]).div(sampled.eyes["slope_sd"], axis=0)
    assert (gaps.abs().mean() < 0.25).all()


def test_with_imaging_that_has_no_trend_it_is_rates_even_in_a_large_cohort(cohort, monkeypatch):
    monkeypatch.setattr(population, "SMALL_COHORT", 60)
    monkeypatch.setattr(population, "WELL_DETERMINED", 1)
    fields, images, _ = cohort
    flat = images["depth"] + np.tile([1, -1, 0, -1, 1], 60)
    result = fit(fields, images.assign(rnfl=flat), method="auto")
    rates = stanprog.fit_rates(fields, outcome="ms")
    assert result.summary["imaging_weight"] == 0
    assert result.summary["gain_lower"] <= 0 <= result.summary["gain_upper"]
    pd.testing.assert_frame_equal(result.eyes[SLOPES], rates.eyes[SLOPES])
    forecast = ["predicted", "lower", "upper"]
    pd.testing.assert_frame_equal(result.forecast[forecast], rates.predict(at=4)[forecast])


def test_no_later_test_of_any_eye_reaches_a_prediction(cohort, result):
    fields, images, _ = cohort
    changed = fit(
        fields.assign(ms=fields["ms"] - 2 * (fields["years"] > 2)),
        images.assign(rnfl=images["rnfl"] - 5 * (images["years"] > 2)),
    )
    before, after = (r.predictions.drop(columns="observed") for r in (result, changed))
    pd.testing.assert_frame_equal(before, after, check_exact=True)


def test_fellow_eyes_that_started_apart_are_each_predicted_in_turn(cohort):
    fields, images = (t.assign(years=t["years"] + 1.5 * (t["eye"] == "OS")) for t in cohort[:2])
    predictions = fit(fields, images).predictions
    fourth = fields.groupby(["patient", "eye"]).nth(3)
    assert list(predictions["observed"]) == list(fourth["ms"])
    assert (predictions[["visits", "images"]] == 3).all(axis=None)
    assert (predictions["predicted"] - predictions["observed"]).std() < 1.5  # The noise's SD is 1.


def test_the_structures_unit_and_sign_do_not_matter(cohort, result):
    fields, images, _ = cohort
    cup = fit(fields, images.assign(rnfl=7 - images["rnfl"] / 100))
    assert cup.summary["imaging_coefficient"] == pytest.approx(
        -100 * result.summary["imaging_coefficient"], rel=0.02
    )
    # The approximation's draws are mirrored, and so differ by Monte Carlo error.
    assert cup.eyes["slope"].to_numpy() == pytest.approx(result.eyes["slope"], abs=0.02)


def test_each_test_is_used_or_recorded(cohort):
    fields, images, _ = cohort
    surgery = np.where(fields["patient"] == "P001", 1.0, np.nan)
    fields = fields.assign(surgery=surgery)[fields["patient"] != "P000"]
    result = fit(fields, images[images["years"] < 1], stop_after="surgery", show_patient="P001")
    lost = result.excluded.value_counts(["test", "reason"]).to_dict()
    assert lost == {("field", "after 'surgery'"): 6, ("image", "the eye has no usable field"): 4}
    assert list(result.eyes["visits"][:3]) == [2, 2, 5]
    assert "no trends to model" in result.summary["notes"][-1]
    assert result.eyes[SLOPES].notna().all(axis=None)
    assert "figures/example.svg" in result.files()


def test_images_from_other_years_are_refused(cohort):
    fields, images, _ = cohort
    with pytest.raises(stanprog.InputError, match="patients and times agree"):
        fit(fields, images.assign(years=images["years"] + 50))


@pytest.mark.parametrize(("mean", "prior_sd"), [(3, 4), (1.5, 1), (-4, 0.5)])
def test_the_weight_gives_the_posterior_mean_under_a_spike_and_slab(mean, prior_sd):
    def moment(power):
        density = stats.norm(0, prior_sd).pdf
        return integrate.quad(lambda b: b**power * density(b) * stats.norm.pdf(mean - b), -9, 9)[0]

    exact = moment(1) / (moment(0) + stats.norm.pdf(mean))
    assert mean * model_weight(mean + np.array([-1, 1]), prior_sd) == pytest.approx(exact)


def test_the_gains_interval_matches_scipys_bootstrap(result):
    errors = result.patients["rmspe"], result.patients["fields_only_rmspe"]
    theirs = stats.bootstrap(
        errors, lambda a, b: 1 - a.mean() / b.mean(), paired=True, method="percentile", rng=0
    )
    ours = imaging_gain(result.patients, 1)
    # 1,000 resamples place a limit to about 0.085 standard errors.
    assert (ours["gain_lower"], ours["gain_upper"]) == pytest.approx(
        theirs.confidence_interval, abs=0.3 * theirs.standard_error
    )


def test_a_result_saved_in_format_version_1_draws_its_report(data):
    files = stanprog.load(data / "formats" / "1" / "structure").files()
    assert "figures/example.svg" in files
    assert b"The prior allows for both" in files["report.html"]
