"""The default model, on simulated cohorts that were not drawn from it."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

import stanprog
from stanprog.analyses.growth.data import read_areas
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.posterior import MixedModel
from stanprog.analyses.growth.simulate import simulate_atrophy
from stanprog.analyses.growth.transformation import ResidualLikelihood, estimate_power
from stanprog.engine import cmdstan
from stanprog.engine.mode import examine
from stanprog.mixed.program import Program

EYE = ["patient", "eye"]


def fast(visits, **options):
    return stanprog.fit_growth(visits, **{"method": "ml", "checks": False} | options)


@pytest.fixture(scope="module")
def visits(data):
    return pd.read_csv(data / "atrophy_history.csv")


@pytest.fixture(scope="module")
def history(visits):
    return stanprog.fit_growth(visits, age="age", covariates="smoker + hypertension")


def test_the_power_the_risk_factors_and_the_onsets_are_the_true_ones(history, visits):
    summary, effects = history.summary, history.risk_factors.set_index("parameter")
    assert summary["profile"]["overruled"] is None
    assert history.converged and summary["lambda_lower"] < 0.5 < summary["lambda_upper"] < 0.56
    for name, percent in (("smoker", 25), ("hypertension", 0)):
        row = effects.loc[f"rate:{name}"]
        assert row["percent_lower"] < percent < row["percent_upper"]
        assert row["percent"] == pytest.approx(percent, abs=5)
    eyes = history.eyes.merge(visits.groupby(EYE, as_index=False).first(), on=EYE)
    held = eyes["true_onset_age"].between(eyes["onset_lower"].fillna(0), eyes["onset_upper"])
    assert held.mean() > 0.9 and summary["holdout"]["coverage"] > 0.92
    assert summary["onset_age_mean"] == pytest.approx(eyes["true_onset_age"].mean(), abs=1)
    assert f"mean age of onset is {summary['onset_age_mean']:.1f}" in summary["headline"]


def test_every_table_gives_an_effect_the_same_interval(history):
    effects, factors = history.effects, history.risk_factors[1:]
    limits = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(effects[limits], factors.filter(like="mm_per_year"))
    rows = history.population.set_index("parameter").loc[factors["parameter"]]
    np.testing.assert_allclose(rows[limits], factors[limits])


def test_draws_of_the_eyes_rates_fill_their_intervals(history):
    draws, eyes = history.slope_draws(400).to_numpy(), history.eyes
    lower, upper = eyes[["sqrt_area_rate_lower", "sqrt_area_rate_upper"]].to_numpy().T
    assert ((lower < draws) & (draws < upper)).mean() == pytest.approx(0.95, abs=0.005)


def test_a_trial_sized_from_it_needs_about_112_per_arm(history):
    found = stanprog.power(history, slowing=0.2, years=3, visits=5, power=0.9).summary
    assert found["per_arm"] == pytest.approx(112, abs=6)


def test_an_eye_whose_first_areas_are_0_keeps_its_clock(history, visits):
    late = visits[visits.groupby(EYE)["area"].transform("first") == 0]
    last = late.groupby(EYE).tail(1).query("area > 0 and years > 3.9")
    forecast = last.merge(history.predict(at=[4]), on=EYE)
    assert len(forecast) > 5
    np.testing.assert_allclose(forecast["predicted"] ** 0.5, forecast["area"] ** 0.5, atol=0.15)
    assert len(late.merge(history.fitted, on=[*EYE, "years"])) == (late["area"] > 0).sum()


def test_an_area_of_0_bounds_the_onset(visits):
    """Graders miss lesions under 1 mm² here, so the lines reach back past the empty visits."""
    missed = visits.assign(area=visits["area"].where(visits["area"] >= 1, 0))
    fit = fast(missed, age="age")
    began = missed[missed["area"] > 0].groupby(EYE)["years"].min().rename("began")
    empty = missed.join(began, on=EYE).query("years < began").groupby(EYE)["years"].max()
    for table in (fit.eyes, stanprog.predict(fit, missed, age="age").eyes):
        eyes = table.join(empty, on=EYE, how="inner").join(began, on=EYE)
        assert len(eyes) > 10
        assert (-eyes["disease_age_upper"] >= eyes["years"] - 1e-9).all()
        assert (-eyes["disease_age"] < eyes["began"]).all()
        assert (eyes["disease_age_lower"] < eyes["disease_age_upper"]).all()


def test_the_saved_model_scores_the_fitted_eyes_as_the_fit_did(history, visits, tmp_path):
    history.save(tmp_path)
    scored = stanprog.predict(tmp_path, visits, age="age", at=6, until=15)
    pd.testing.assert_frame_equal(
        scored.eyes[history.eyes.columns], history.eyes, check_dtype=False
    )
    sure = scored.eyes["years_until_upper"] < 6
    assert sure.any() and (scored.forecast["p_past"][sure] >= 0.975).all()
    assert "P0001" not in (tmp_path / "model.json").read_text()
    assert "Per cent" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("asked", [{"covariates": "arm"}, {"arm": "arm", "control": "control"}])
def test_a_trials_arms_get_their_own_mean_rates(data, asked):
    """Their eyes' true means are 0.299 and 0.245 mm/year."""
    visits = pd.read_csv(data / "atrophy_trial.csv")
    fit = fast(
        visits.assign(arm=visits["arm"].where(visits["arm"] == "treated", "control")), **asked
    )
    rates = fit.groups["slope"] if "arm" in asked else fit.risk_factors["mm_per_year"].cumsum()
    assert list(rates) == pytest.approx([0.299, 0.245], abs=0.008)
    assert fit.summary["lambda_lower"] < 0.5 < fit.summary["lambda_upper"]


def test_with_constant_noise_it_is_lme4(atrophy):
    """lme4 2.0.6, ML: z ~ years + (years | patient) + (years | patient:eye), plus the Jacobian."""
    fit = fast(atrophy, lambda_=0.4, noise="constant", at_area=20)
    rows = fit.population.set_index("parameter")["estimate"]
    assert fit.summary["log_likelihood"] == pytest.approx(-1171.150512, abs=0.01)
    assert list(rows[["rate", "patient_slope_scale"]]) == pytest.approx(
        [0.397433, 0.063908], abs=1e-3
    )
    assert rows["area_rate"] == pytest.approx(0.397433 * 20**0.6, rel=0.002)


def test_moving_the_fit_along_lambda_gives_the_fit_at_that_lambda(small, small_fit):
    power, moved = small_fit.model["powers"][-1], small_fit.model["populations"][-1]
    options = {"covariates": "hypertension", "noise": "constant", "checks": False}
    exact = stanprog.fit_growth(small, lambda_=power, **options).model["populations"][0]
    for name in ("intercept", "slope", "eye_intercept_scale", "eye_slope_scale", "noise_scale"):
        mean, sd = np.mean(exact[name]), np.std(exact[name])
        assert np.mean(moved[name]) == pytest.approx(mean, abs=0.2 * sd)
        assert np.std(moved[name]) == pytest.approx(sd, rel=0.15)


@pytest.mark.parametrize("noise", ["constant", "varying"])
def test_the_residual_likelihood_is_that_of_error_contrasts(noise):
    options = GrowthOptions(noise=noise)
    prepared = read_areas(simulate_atrophy(30, 1), options).prepared
    cohort, power = prepared.cohort, 0.3
    contrasts, jacobian = [[] for _ in range(cohort.patient[-1] + 1)], 0
    for eye, patient in enumerate(cohort.patient):
        years, area = cohort.years[cohort.eye == eye], cohort.outcome[cohort.eye == eye]
        basis = linalg.null_space(np.vander(years, 2).T)
        contrasts[patient].extend(special.boxcox(area, power) @ basis)
        jacobian += (power - 1) * (basis**2).sum(axis=1) @ np.log(area)
    sd = np.sqrt(np.mean(np.concatenate(contrasts) ** 2))
    normal = stats.norm.logpdf(np.concatenate(contrasts), 0, sd).sum() + jacobian
    found = ResidualLikelihood(cohort, prepared.variant("gaussian"), gross=0)(power).sum()
    # Varying noise has constant noise as its limit, and one more parameter.
    assert -0.05 < found - normal < (3 if noise == "varying" else 1e-8)


@pytest.mark.parametrize("noise", ["constant", "varying"])
def test_one_wrong_digit_moves_lambda_by_under_half_a_standard_error(noise, one_thread):
    """The errors go straight into the cohort, as if the input screen had missed them all."""
    prepared = read_areas(simulate_atrophy(120, 3), GrowthOptions(noise=noise)).prepared
    cohort, variant, rng = prepared.cohort, prepared.variant("gaussian"), np.random.default_rng(0)
    clean, area = estimate_power(cohort, variant), cohort.outcome
    extremes = [(area.argmin(), 4.0), (area.argmax(), 40.0), (area.argmax(), -10.0)]
    for row, error in [*extremes, *zip(rng.choice(len(area), 5), range(1, 10, 2), strict=True)]:
        spoilt = dataclasses.replace(cohort, outcome=area + error * (np.arange(len(area)) == row))
        assert abs(estimate_power(spoilt, variant).estimate - clean.estimate) < clean.sd / 2


@pytest.mark.parametrize("noise_power", [0, 1])
def test_lambda_makes_growth_straight_where_noise_is_even_on_another_scale(noise_power):
    """Radii grow steadily, while noise is a share of the area, or the same at every area."""
    rng, years = np.random.default_rng(1), np.arange(9) / 2
    area = (rng.uniform(1.2, 3.5, (400, 1)) + rng.gamma(5, 0.06, (400, 1)) * years) ** 2
    area += 0.25 * (area / 5) ** (1 - noise_power) * rng.standard_normal(area.shape)
    patient = np.arange(100, 500).repeat(9)
    visits = pd.DataFrame({"patient": patient, "years": np.tile(years, 400), "area": area.ravel()})
    fit = fast(visits, noise="constant")
    lower, upper = fit.summary["lambda_lower"], fit.summary["lambda_upper"]
    assert 0.4 < lower < 0.5 < upper < 0.6
    assert not lower < fit.summary["profile"]["overruled"] < upper
    assert "removes the curvature" in str(fit)
    assert b"growth curves on that scale" in fit.files()["report.html"]


def test_shrinking_areas_are_forecast_and_get_no_onset():
    """Like the ellipsoid zone in retinitis pigmentosa, they lose a steady share each year."""
    rng, years = np.random.default_rng(3), np.arange(6.0)
    level, rate = rng.normal(2.5, 0.7, (60, 1)), -rng.gamma(2, 0.04, (60, 1))
    area = np.exp(level + rate * years + rng.normal(0, 0.05, (60, 6)))
    visits = pd.DataFrame({"patient": np.arange(60).repeat(6), "years": np.tile(years, 60)})
    visits = visits.assign(
        area=area.ravel(), age=30 + visits["years"], patient=visits["patient"] + 100
    )
    fit = fast(visits, age="age")
    assert fit.summary["lambda_lower"] < 0 < fit.summary["lambda_upper"]
    assert fit.eyes["onset_age"].isna().all() and "no onset" in fit.summary["headline"]
    until = stanprog.predict(fit, visits, until=1).eyes
    true = (-level / rate).ravel()
    assert (
        (until["years_until_lower"] < true) & ~(until["years_until_upper"] < true)
    ).mean() > 0.85
    assert "report.html" in fit.files()


def test_imputed_eyes_keep_an_effect_and_are_forecast(monkeypatch):
    monkeypatch.setattr("stanprog.analyses.growth.impute.WARM_UP", 1)
    visits = simulate_atrophy(80, 1, slope_spread=0.1)
    lacking = visits["patient"].str[3:].astype(int) % 3 == 0
    gaps = visits.assign(hypercholesterolemia=visits["hypercholesterolemia"].mask(lacking))
    options = {"covariates": "hypercholesterolemia", "lambda_": 0.45, "noise": "constant"}
    whole, pooled = (fast(v, imputations=2, **options) for v in (visits, gaps))
    first, second = (fit.risk_factors.iloc[1] for fit in (whole, pooled))
    assert abs(second["estimate"] - first["estimate"]) < first["sd"]
    assert pooled.summary["eyes_imputed"] > 20 and len(pooled.predict(at=[3])) == 80


def test_a_large_cohort_is_checked_on_a_sample_of_its_own_last_visits(atrophy, monkeypatch):
    monkeypatch.setattr("stanprog.analyses.growth.default.SAMPLED_EYES", 40)
    held = fast(atrophy, checks=True, lambda_=0.45, noise="constant").holdout
    last = atrophy.groupby(EYE).tail(1)
    assert 20 < len(held) == len(held.merge(last, on=[*EYE, "area"])) < 60


@pytest.mark.parametrize("weight", [600.0, 2000.0])
def test_one_search_finds_the_mode_of_a_registrys_steep_posterior(weight):
    """Each eye stands for many. With Stan's own first step, the search ends over 17,000 short."""
    options = GrowthOptions(covariates="hypertension + hypercholesterolemia")
    prepared = read_areas(simulate_atrophy(100, 1, slope_spread=0.4), options).prepared
    cohort = dataclasses.replace(prepared.cohort, outcome=np.sqrt(prepared.cohort.outcome))
    variant, weights = prepared.variant("gaussian"), np.full(cohort.eyes, weight)
    target = Program(cohort, variant, options.priors(), weights=weights).target()
    point = cmdstan.optimise(target, target.each("start").astype(float), True, 0.001)
    assert examine(target, point, True).shortfall < 0.01


def test_a_second_core_changes_no_result(small, monkeypatch):
    monkeypatch.setattr(MixedModel, "eyes_at_once", 20)
    one, two = (fast(small, noise="constant", checks=True, cache=False, jobs=n) for n in (1, 2))
    for name in ("population", "eyes", "lambda_profile", "holdout"):
        pd.testing.assert_frame_equal(one.tables[name], two.tables[name], check_exact=True)


def test_options_choose_the_model():
    assert GrowthOptions().model == GrowthOptions(random_slope=True).model == "mixed"
    assert (
        GrowthOptions(method="iterated").model == GrowthOptions(random_slope=False).model == "paper"
    )
    assert not dataclasses.replace(GrowthOptions(model="paper")).random_slope


def test_a_study_file_of_the_first_format_means_the_papers_model(tmp_path):
    lines = ["format_version = 1", "[[analysis]]", 'name = "a"', 'command = "growth"']
    lines += [
        'data = { kind = "atrophy", eyes = 20 }',
        'method = "ml"',
        "checks = false",
        "report = false",
    ]
    (tmp_path / "study.toml").write_text("\n".join(lines))
    study = stanprog.run_study(tmp_path / "study.toml", out=tmp_path / "out", jobs=1)
    assert study["a"].summary["model"] == "paper"


@pytest.mark.long
def test_a_registry_whose_rates_do_not_vary_needs_no_nuts():
    """L-BFGS alone stops short of its mode, at which two SDs are nearly 0."""
    cohort = stanprog.simulate("atrophy", 57_660, 101)
    fit = stanprog.fit_growth(cohort, age="age", covariates="hypercholesterolemia + hypertension")
    assert fit.converged and "subsample" in str(fit) and "NUTS" not in str(fit)
