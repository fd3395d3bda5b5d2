import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import stanprog
from stanprog.mixed.calibration import Calibration
from stanprog.mixed.forecast import Forecaster
from stanprog.mixed.model import read_model
from stanprog.mixed.simulate import RNFL, simulate_cohort
from stanprog.visits.cohort import Cohort


@pytest.fixture(scope="module")
def cohort():
    cohort = stanprog.simulate("rnfl", 600, 1)
    rng = np.random.default_rng(0)
    return cohort.assign(
        iop=rng.normal(16, 3, len(cohort)), signal=rng.integers(6, 11, len(cohort))
    )


@pytest.fixture(scope="module")
def fit(cohort):
    gaps = cohort.assign(rnfl=cohort["rnfl"].mask(cohort.index % 17 == 0))[:1500]
    options = {"covariates": "age + sex + mean(iop)", "visit_covariates": "signal"}
    return stanprog.fit_rates(gaps, outcome="rnfl", quality="signal>=7", **options), gaps


@pytest.fixture(scope="module")
def plain(cohort):
    return stanprog.fit_rates(cohort, outcome="rnfl")


def test_scoring_the_training_eyes_reproduces_the_fit_without_cmdstan(fit, tmp_path, monkeypatch):
    fit, data = fit
    fit.save(tmp_path / "fit", report=False)
    monkeypatch.setenv("STANPROG_TOOLCHAIN", str(tmp_path / "none"))
    scored = stanprog.predict(tmp_path / "fit" / "model.json", data)
    pd.testing.assert_frame_equal(scored.eyes, fit.eyes, atol=1e-9)
    assert len(stanprog.load(tmp_path / "fit").predict(at=[1, 2, 5])) == 3 * len(fit.eyes)
    assert not (tmp_path / "none").exists()


def test_the_model_holds_no_identifier_and_does_not_grow_with_the_cohort(plain):
    text = json.dumps(plain.model)
    assert "SIM0" not in text and len(text) < 30_000


@pytest.fixture(scope="module")
def gaussian():
    cohort = simulate_cohort(600, 1, RNFL | {"same_day_share": 0.5, "first_visit": -1})
    terms = {"same_day": True, "first_visit": True}
    return stanprog.fit_rates(
        cohort, outcome="rnfl", family="gaussian", noise="constant", method="ml", **terms
    )


@pytest.mark.parametrize("years", [6, 4])
def test_gaussian_forecasts_match_the_dense_normal_equations(gaussian, years):
    """At 4 years the fellow eye was measured, so part of the day's noise is known."""
    p = gaussian.model["estimates"]
    new = pd.DataFrame(
        [
            ("a", "OD", 0, 70),
            ("a", "OD", 2, 66),
            ("a", "OD", 4, 65),
            ("a", "OS", 0, 75),
            ("a", "OS", years, None),
        ],
        columns=["patient", "eye", "years", "rnfl"],
    )
    z, same = (
        np.column_stack([np.ones(5), new["years"]]),
        np.equal.outer(*[new["eye"].to_numpy()] * 2),
    )

    def effects(level):
        scales = np.diag([p[f"{level}_intercept_scale"], p[f"{level}_slope_scale"]])
        rho = p[f"{level}_correlation"]
        return z @ scales @ [[1, rho], [rho, 1]] @ scales @ z.T

    noise = np.equal.outer(z[:, 1], z[:, 1]) * np.where(same, 1, p["same_day_share"])
    joint = effects("patient") + same * effects("eye") + p["noise_scale"] ** 2 * noise
    mean = z @ [p["intercept"], p["slope"]] + p["first_visit"] * (z[:, 1] == 0)
    gain = np.linalg.solve(joint[:4, :4], joint[:4, 4])
    exact = stats.norm(
        mean[4] + gain @ (new["rnfl"] - mean)[:4], np.sqrt(joint[4, 4] - gain @ joint[:4, 4])
    )
    found = stanprog.predict(gaussian, new).forecast.iloc[0]
    assert (found["eye"], found["years"], found["row"]) == ("OS", years, 6)
    # The coefficients' own uncertainty widens the interval by a few parts in a thousand.
    for name, quantile in {
        "lower": 0.025,
        "lower_50": 0.25,
        "predicted": 0.5,
        "upper": 0.975,
    }.items():
        assert found[name] == pytest.approx(exact.ppf(quantile), abs=0.01 * exact.std())


@pytest.mark.parametrize("known", [0, 1, 3])
def test_forecasts_of_new_eyes_cover_with_any_history(plain, known):
    new = stanprog.simulate("rnfl", 1500, 9)
    order = new.groupby(["patient", "eye"]).cumcount()
    new = new[(order < known) | (order == 4)].reset_index(drop=True)
    hidden = new.groupby(["patient", "eye"]).cumcount() == known
    found = stanprog.predict(plain, new.assign(rnfl=new["rnfl"].mask(hidden)))
    forecast, truth = found.forecast, new[hidden].reset_index(drop=True)
    assert (found.eyes["visits"] == known).all()
    np.testing.assert_allclose(forecast["years"], truth["years"])
    # Binomial error for 900 patients, and that of a model fitted to 600 eyes.
    assert truth["rnfl"].between(forecast["lower"], forecast["upper"]).mean() == pytest.approx(
        0.95, abs=0.025
    )
    assert truth["rnfl"].between(
        forecast["lower_50"], forecast["upper_50"]
    ).mean() == pytest.approx(0.5, abs=0.06)
    line = truth["true_intercept"] + truth["true_slope"] * truth["years"]
    assert line.between(forecast["trend_lower"], forecast["trend_upper"]).mean() == pytest.approx(
        0.95, abs=0.03
    )


def test_a_cohort_that_follows_the_model_keeps_its_forecasts(plain):
    calibration = plain.model["calibration"]
    np.testing.assert_allclose(calibration["stretch"], 1, atol=0.05)
    np.testing.assert_allclose(
        [calibration["own_slope"], calibration["last_residual"]], 0, atol=0.1
    )


def test_the_calibrated_density_integrates_to_its_quantiles(plain):
    population, y = read_model(plain.model).population.middle(), np.linspace(-40, 200, 9601)
    none = np.empty((1, 0))
    history = Cohort(
        np.zeros(3, int),
        np.arange(3.0),
        np.array([80.0, 74, 77]),
        np.empty((3, 0)),
        np.zeros(1, int),
        none,
    )
    future = Cohort(
        np.zeros(len(y), int), np.full(len(y), 6.0), y, np.empty((len(y), 0)), history.patient, none
    )
    calibration = Calibration(
        own_slope=-0.7,
        last_residual=0.3,
        horizons=(1, 8),
        offset=(0.1, 0.3),
        stretch=[(1.3, 1.7), (1, 1.2), (1, 1), (0.9, 0.7), (1, 0.8)],
    )
    forecaster = Forecaster(population, history, future, calibration)
    found = population.summarise(history, [forecaster.scores])
    area = integrate.cumulative_trapezoid(np.exp(found["log_score"]), y, initial=0)
    at = [found[name][0] for name in ("lower", "lower_50", "predicted", "upper_50", "upper")]
    np.testing.assert_allclose(
        np.interp([*at, 200], y, area), [0.025, 0.25, 0.5, 0.75, 0.975, 1], atol=0.003
    )


def test_time_until_a_threshold_is_where_the_trend_crosses_it(plain):
    falling = pd.DataFrame({"patient": "a", "years": np.arange(8), "rnfl": 80 - 2.5 * np.arange(8)})
    eye = stanprog.predict(plain, falling, until=50).eyes.iloc[0]
    at = eye[["years_until_lower", "years_until", "years_until_upper"]].tolist()
    trend = stanprog.predict(plain, falling, at=at).forecast
    crossings = trend["trend_lower"][0], trend["trend"][1], trend["trend_upper"][2]
    np.testing.assert_allclose(crossings, 50, atol=0.15)
    assert stanprog.predict(plain, falling, until=120).eyes["years_until"][0] == 0


def test_an_unseen_level_is_named(fit):
    fit, data = fit
    with pytest.raises(stanprog.InputError, match="'sex' has the level 'X'"):
        stanprog.predict(fit, data[:20].assign(sex="X"))


def test_a_model_that_did_not_converge_taints_its_predictions(plain, cohort, cli, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(plain.model | {"converged": False}))
    cohort[:20].to_csv(tmp_path / "new.csv")
    words = ["predict", tmp_path / "model.json", tmp_path / "new.csv", "--at", 1, 5, "--report"]
    status, out, _ = cli(*words, "--out", tmp_path / "out")
    assert status == 3 and "NOT CONVERGED" in out
    assert "Not converged" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not a model.json"),
        ('{"kind": "rates", "format_version": 99}', "Upgrade"),
        ('{"kind": "rates", "format_version": 1}', "lacks"),
    ],
)
def test_a_damaged_or_later_model_is_refused(cohort, tmp_path, text, message):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(stanprog.InputError, match=message):
        stanprog.predict(tmp_path, cohort)


def test_too_many_times_are_refused(plain, cohort):
    with pytest.raises(stanprog.InputError, match="Give fewer --at"):
        stanprog.predict(plain, cohort[:20], at=np.linspace(0, 9, 100_000))


def test_a_fault_of_ours_is_not_blamed_on_the_model(plain, cohort, monkeypatch):
    monkeypatch.setattr("stanprog.mixed.model.score_eyes", lambda *_: {}["ours"])
    with pytest.raises(KeyError, match="ours"):
        stanprog.predict(plain, cohort[:20])


def test_the_fits_reading_options_apply_to_new_data(cohort):
    coded = cohort.assign(rnfl=cohort["rnfl"].mask(cohort.index == 3, 75.5))[:600]
    fit = stanprog.fit_rates(coded, outcome="rnfl", missing="rnfl=75.5", method="ml")
    scored = stanprog.predict(fit, coded)
    assert scored.eyes["visits"].equals(fit.eyes["visits"]) and 5 in set(scored.forecast["row"])
