"""Changes of slope, rate covariates, curves and transformed outcomes."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import stanprog
from stanprog.analyses.rates.options import RatesOptions
from stanprog.mixed import defaults
from stanprog.mixed.prepare import prepare
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

LME4 = {"family": "gaussian", "noise": "constant", "method": "ml"}
ML = {"outcome": "md", "method": "ml"}
RATES_ONLY = ML | {"calibrate": False}


@pytest.fixture(scope="module")
def fields():
    """Simulated. Half of the patients are operated on, and pressure acts on the rate."""
    fields, rng = stanprog.simulate("field", 400, 3), np.random.default_rng(0)
    patient, eye = pd.factorize(fields["patient"])[0], fields.groupby(["patient", "eye"]).ngroup()
    fields["surgery"] = np.where(patient % 2, rng.uniform(1, 4, 400)[eye], np.nan).round(3)
    fields["true_change"] = rng.normal(0.4, 0.25, 400)[eye]
    after = (fields["years"] - fields["surgery"]).clip(lower=0).fillna(0)
    fields["operated"] = fields["md"] + fields["true_change"] * after - 0.5 * (after > 0)
    fields["iop"] = rng.normal(16, 2, 400)[eye] + rng.normal(0, 3, len(fields))
    dose = fields.groupby(eye).apply(
        lambda e: pd.Series(
            integrate.cumulative_trapezoid(e["iop"] - 16, e["years"], initial=0), e.index
        )
    )
    fields["dose"] = dose.droplevel(0)
    return fields.eval("pressed = md - 0.08 * dose").assign(arm=np.where(patient % 2, "b", "a"))


def test_a_change_of_slope_and_a_curve_match_lme4(real, data):
    theirs = json.loads((data / "trajectories_lme4.json").read_text())
    fields = pd.read_csv(real / "uwhvf_visits.csv").query("patient % 3 == 0")
    fields["event"] = fields["eye"].map({"OD": 1.5, "OS": 2.5}).where(fields["patient"] % 2 == 0)
    change = stanprog.fit_rates(fields, outcome="mtd", change_at="event", screen=False, **LME4)
    curve = stanprog.fit_rates(fields, outcome="mtd", curve=4, at=[1, 5], screen=False, **LME4)
    for name, fit in (("change", change), ("curve", curve)):
        assert fit.summary["log_likelihood"] == pytest.approx(
            theirs[name]["log_likelihood"], abs=0.01
        )
    estimates = change.model["estimates"]
    for name in ("slope_change", "step"):
        assert estimates[name] == pytest.approx(theirs["change"]["fixed"][name], abs=0.002)
    assert estimates["eye_change_scale"] == pytest.approx(
        theirs["change"]["eye_change_scale"], abs=0.003
    )
    np.testing.assert_allclose(
        curve.curve["mean"], list(theirs["curve"]["means"].values()), atol=0.003
    )


def test_surgery_is_recovered_and_carries_into_forecasts(fields, tmp_path):
    fit = stanprog.fit_rates(fields, outcome="operated", change_at="surgery", method="ml")
    found, change = fit.population.set_index("parameter"), fit.change.set_index("quantity")
    for name, truth in {"slope_change": 0.4, "step": -0.5}.items():
        assert abs(found["estimate"][name] - truth) < 3 * found["sd"][name]
    assert change["lower"]["difference"] < 0.4 < change["upper"]["difference"]
    assert change["estimate"]["share_slowed"] > 0.8
    eyes = fit.eyes.merge(fields.drop_duplicates(["patient", "eye"]), on=["patient", "eye"])
    assert (eyes["slope_after"].isna() == eyes["surgery"].isna()).all()
    after = eyes.dropna(subset="surgery").eval("truth = true_slope + true_change")
    assert (
        after["truth"].between(after["slope_after_lower"], after["slope_after_upper"]).mean() > 0.88
    )

    pd.testing.assert_frame_equal(stanprog.predict(fit, fields).eyes, fit.eyes, atol=1e-9)
    trend = fit.predict(at=[20, 21], valid_range=(-999, 999))["trend"].to_numpy().reshape(-1, 2)
    np.testing.assert_allclose(
        np.diff(trend)[:, 0], eyes["slope_after"].fillna(eyes["slope"]), atol=0.02
    )
    assert "Share of eyes that slowed" in (fit.save(tmp_path) / "report.html").read_text()


def test_a_rate_covariate_is_its_integral_and_a_visit_may_lack_it(fields):
    fit = stanprog.fit_rates(fields, outcome="pressed", rate_covariates="iop", **LME4)
    by_hand = stanprog.fit_rates(fields, outcome="pressed", visit_covariates="dose", **LME4)
    assert fit.summary["log_likelihood"] == pytest.approx(
        by_hand.summary["log_likelihood"], abs=0.005
    )
    assert fit.effects["estimate"][0] == pytest.approx(by_hand.model["estimates"]["dose"], abs=1e-4)
    # An eye's slope includes what its own pressure did.
    last = fields.groupby(["patient", "eye"]).last().reset_index()
    whole = by_hand.eyes["slope"] + fit.effects["estimate"][0] * last["dose"] / last["years"]
    np.testing.assert_allclose(fit.eyes["slope"], whole, atol=0.002)

    gaps = fields.assign(iop=fields["iop"].mask(fields.index % 4 == 0))
    fit = stanprog.fit_rates(
        gaps,
        outcome="pressed",
        rate_covariates="iop",
        covariates="sex",
        univariable=True,
        method="ml",
    )
    assert fit.summary["visits"] == len(fields)
    assert fit.effects.query("term == 'iop'")["model"].tolist() == ["adjusted", "unadjusted"]
    cohort, eye = (
        prepare(gaps, RatesOptions(outcome="pressed", rate_covariates="iop")).cohort,
        gaps[:5],
    )
    known = eye.dropna(subset="iop")
    filled = np.interp(eye["years"], known["years"], known["iop"]) - gaps["iop"].mean()
    np.testing.assert_allclose(
        cohort.exposure[1:4, 0], integrate.cumulative_trapezoid(filled, eye["years"])[:3]
    )
    pd.testing.assert_frame_equal(stanprog.predict(fit, gaps).eyes, fit.eyes, atol=1e-9)


def test_a_forecast_row_may_state_its_pressure(fields):
    fit = stanprog.fit_rates(fields, outcome="pressed", rate_covariates="iop", **LME4)
    eye = fields.head(5).query("eye == eye.iloc[0]")
    later = eye.tail(1).assign(years=eye["years"].max() + 4, pressed=np.nan)
    low, high = (
        stanprog.predict(fit, pd.concat([eye, later.assign(iop=iop)])).forecast["trend"][0]
        for iop in (12, 22)
    )
    assert high - low == pytest.approx(fit.effects["estimate"][0] * 10 * 4 / 2, abs=1e-6)


def test_each_group_has_its_own_curve(fields, tmp_path):
    gain = 3 * (1 - np.exp(-fields["years"])) * (fields["arm"] == "b")
    fit = stanprog.fit_rates(
        fields.assign(md=fields["md"] + gain),
        curve=3,
        arm="arm",
        control="a",
        at=[2, 6],
        **RATES_ONLY,
    )
    change = fit.curve.pivot(index="years", columns="group", values="change")
    np.testing.assert_allclose(change["b"] - change["a"], 3 * (1 - np.exp(-change.index)), atol=0.5)
    assert (
        "first_visit" not in fit.model["estimates"]
        and "In the group b, the change in md from baseline" in fit.summary["headline"]
    )
    assert (fit.save(tmp_path) / "figures" / "curve.svg").exists()


def test_a_plain_bend_gets_a_curve_by_default_and_a_line_does_not(fields):
    bent = fields.eval("md = md + 4 * (1 - exp(-years))")
    assert "curve" not in stanprog.fit_rates(fields, **RATES_ONLY).tables
    fit = stanprog.fit_rates(bent, **RATES_ONLY)
    assert "curve" in fit.tables and "per year" not in fit.summary["headline"]
    assert "curve" not in stanprog.fit_rates(bent, curve=1, **RATES_ONLY).tables
    assert "plainly" in " ".join(stanprog.fit_rates(bent, outcome="md", **LME4).summary["notes"])


def test_small_straight_cohorts_seldom_get_a_curve():
    """Judged by χ², as in a large cohort, seven of these would."""
    rng, eye, curves = np.random.default_rng(0), np.repeat(np.arange(32), 7), 0
    for _ in range(400):
        years = rng.uniform(0.4, 1.6, (32, 7)).cumsum(axis=1)
        noise = rng.lognormal(0, 0.4, (32, 1)) * rng.normal(size=years.shape)
        visits = eye, (years - years[:, :1]).ravel(), noise.ravel(), np.empty((len(eye), 0))
        cohort = Cohort(*visits, np.arange(32), np.empty((32, 0)))
        curves += defaults.plain_curve(cohort, Variant("gaussian", True, True)) > 1
    assert curves <= 3


def test_a_part_of_a_registry_finds_its_bend(fields, monkeypatch):
    monkeypatch.setattr(defaults, "MOST_PATIENTS", 120)
    options, bent = RatesOptions.given(ML), fields.eval("md = md + 4 * (1 - exp(-years))")
    assert [prepare(data, options).beyond.curve for data in (fields, bent)] == [1, 8]


def test_the_curve_follows_treated_acuity(real):
    visits = pd.read_csv(real / "moorfields_dme.csv").query("patient % 3 == 0")
    fit = stanprog.fit_rates(
        visits, time="days", time_unit="days", **RATES_ONLY | {"outcome": "va"}
    )
    np.testing.assert_allclose(fit.visit_means["fitted"], fit.visit_means["observed"], atol=0.8)
    assert 4 < fit.curve.set_index("years")["change"][0.5] < 7


@pytest.mark.parametrize(("transform", "back"), [("log", np.exp), ("sqrt", np.square)])
def test_a_transformed_outcome_is_the_model_of_that_column(fields, transform, back):
    plain = fields.eval("md = 4 + md / 10").query("md > 0.5 and patient < 'SIM000100'")
    raw = plain.assign(md=back(plain["md"]))
    theirs, ours = (
        stanprog.fit_rates(plain, **ML),
        stanprog.fit_rates(raw, transform=transform, **ML),
    )
    np.testing.assert_allclose(ours.eyes["slope"], theirs.eyes["slope"], atol=1e-4)
    a = stanprog.predict(theirs, plain, at=8, until=3, valid_range=(0, 10))
    b = stanprog.predict(ours, raw, at=8, until=back(3))
    for column in ("predicted", "lower", "trend"):
        np.testing.assert_allclose(b.forecast[column], back(a.forecast[column]), rtol=2e-3)
    np.testing.assert_allclose(b.forecast["p_past"], a.forecast["p_past"], atol=2e-3)
    page = b.report_files()["report.html"].decode()
    assert f"Rates are in {'log' if transform == 'log' else 'square-root'} units per year" in page
    if transform == "log":
        assert ours.summary["percent_per_year"] == pytest.approx(
            100 * np.expm1(theirs.summary["mean_eye_slope"]), abs=0.01
        )


def test_backtest_takes_every_kind_of_term(fields):
    visits = fields.assign(
        y=np.exp((fields["operated"] - 0.08 * fields["dose"]).clip(lower=-14) / 10)
    )
    terms = {
        "change_at": "surgery",
        "rate_covariates": "iop",
        "curve": 2,
        "transform": "log",
        "floor": np.exp(-1.4),
    }
    found = stanprog.backtest(
        visits,
        outcome="y",
        history=4,
        folds=2,
        bootstrap=0,
        family="gaussian",
        method="ml",
        **terms,
    )
    errors = found.errors.set_index("method")
    assert errors["mae"]["gaussian"] < errors["mae"].drop("gaussian").min()
    assert errors["coverage_95"]["gaussian"] == pytest.approx(0.95, abs=0.035)
    assert found.forecasts["observed"].max() == pytest.approx(
        visits.groupby(["patient", "eye"]).tail(-4)["y"].max()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"family": "sech", "change_at": "surgery"},
            "--change-at is not offered with --family sech",
        ),
        ({"family": "loggamma", "floor": -20}, "--floor is not offered"),
        ({"floor": 3, "ceiling": 1}, "below --ceiling"),
        ({"transform": "log"}, "cannot take"),
        ({"transform": "log", "preset": "field"}, "not offered with --preset"),
        ({"change_at": "age"}, "before their event and two after"),
        ({"rate_covariates": "mean(iop)"}, "one value per eye"),
        ({"rate_covariates": "iop", "covariates": "iop"}, "given twice"),
        ({"ceiling": -99}, "uncensored"),
    ],
)
def test_what_is_not_offered_is_refused_before_any_work(
    fields, options, message, tmp_path, monkeypatch
):
    monkeypatch.setenv("STANPROG_TOOLCHAIN", str(tmp_path / "none"))
    with pytest.raises(stanprog.InputError, match=message):
        stanprog.fit_rates(fields, outcome="md", **options)
