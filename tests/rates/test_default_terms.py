"""The same-day and first-visit terms, the mean rate and its shares, and each eye's noise."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanprog
from stanprog.mixed.simulate import RNFL, simulate_cohort

TERMS = {"same_day_share", "first_visit"}
ML = {"outcome": "md", "method": "ml", "calibrate": False}


@pytest.fixture(scope="module")
def fields():
    return stanprog.simulate("field", 200, 1)


def terms(fit):
    return TERMS & set(fit.population["parameter"])


def test_the_terms_follow_the_noise_unless_asked(fields):
    assert terms(stanprog.fit_rates(fields, **ML)) == TERMS
    assert not terms(stanprog.fit_rates(fields, **ML, noise="constant"))
    assert terms(stanprog.fit_rates(fields, **ML, same_day=False)) == {"first_visit"}


@pytest.mark.parametrize(
    ("change", "options", "lost", "reason"),
    [
        (lambda f: f.query("eye == 'OD'"), {}, "same_day", "no patient has two eyes"),
        (
            lambda f: f.eval("years = years + 0.01 * (eye == 'OS')"),
            {},
            "same_day",
            "fewer than 10 days",
        ),
        (
            lambda f: f.eval("new = 1 * (years == 0)"),
            {"visit_covariates": "new"},
            "first_visit",
            "already mark",
        ),
    ],
)
def test_a_term_that_the_cohort_cannot_identify_is_left_out_with_a_note(
    fields, change, options, lost, reason
):
    fit = stanprog.fit_rates(change(fields), **ML, **options)
    assert fit.summary["settings"][lost] is False and len(terms(fit)) == 1
    assert any(reason in note for note in fit.summary["notes"])


def test_days_are_matched_by_date_when_a_fellow_starts_late(fields):
    late = fields[(fields["eye"] == "OD") | (fields["years"] > 0)]
    dates = pd.Timestamp("2001-01-01") + pd.to_timedelta((late["years"] * 365.25).round(), "D")
    fit = stanprog.fit_rates(late.assign(date=dates), time="date", **ML)
    assert fit.model["estimates"]["same_day_share"] == pytest.approx(0.47, abs=0.12)
    again = stanprog.predict(fit, late.assign(date=dates), at=[12]).forecast
    np.testing.assert_allclose(fit.predict(at=[12])["predicted"], again["predicted"], atol=1e-6)


def test_the_headline_is_the_same_whatever_the_reference_category(fields):
    fields = fields.eval("md = md - 0.5 * (sex == 'M') * years")
    fits = [
        stanprog.fit_rates(data, **ML, covariates="sex")
        for data in (fields, fields.replace({"sex": {"F": "W"}}))
    ]
    assert abs(fits[0].model["estimates"]["slope"] - fits[1].model["estimates"]["slope"]) > 0.3
    for key in ("mean_eye_slope", "mean_eye_slope_lower", "mean_eye_slope_upper"):
        assert fits[0].summary[key] == pytest.approx(fits[1].summary[key], abs=0.003)
    assert f"{fits[0].summary['mean_eye_slope']:.3f}" in fits[0].summary["headline"]


@pytest.mark.parametrize("method", ["auto", "ml"])
def test_a_gaussian_cohorts_mean_and_shares_are_the_populations(method):
    """There the mean rate is `slope`, and the shares' intervals hold the normal curve's areas."""
    truth = {name: value for name, value in RNFL.items() if not name.endswith("df")}
    cohort = simulate_cohort(2000, 1, truth, "gaussian")
    options = {"family": "gaussian", "noise": "constant", "categories": (-0.5, -1)}
    fit = stanprog.fit_rates(cohort, outcome="rnfl", method=method, **options)
    p, slope = fit.model["estimates"], fit.population.set_index("parameter").loc["slope"]
    for end, column in (("", "estimate"), ("_lower", "lower"), ("_upper", "upper")):
        assert fit.summary[f"mean_eye_slope{end}"] == pytest.approx(
            slope[column], abs=slope["sd"] / 4
        )
    curve = stats.norm(p["slope"], np.hypot(p["eye_slope_scale"], p["patient_slope_scale"]))
    shares = fit.shares.set_index("category")
    assert list(shares.index) == ["fast", "moderate", "slow", "improving"]
    areas = pd.Series(np.diff(curve.cdf([-99, -1, -0.5, 0, 99])), shares.index)
    assert areas.between(shares["lower"], shares["upper"]).all()
    assert shares["share"]["fast"] == pytest.approx(areas["fast"], abs=0.03)
    assert shares["share"].sum() == pytest.approx(1)


def test_shares_mirror_when_higher_is_worse(fields):
    lower = stanprog.fit_rates(fields, **ML, categories=(0.5, 1))
    higher = stanprog.fit_rates(fields.eval("md = -md"), **ML, categories=(0.5, 1), worse="higher")
    pd.testing.assert_frame_equal(lower.shares, higher.shares, atol=0.005)


def test_a_noisy_eye_does_not_make_its_fellow_noisy(fields):
    noisy = fields["eye"] == "OS"
    scatter = np.random.default_rng(0).normal(0, 4, len(fields))
    eyes = stanprog.fit_rates(fields.assign(md=fields["md"] + noisy * scatter), **ML).eyes
    both = eyes.pivot(index="patient", columns="eye", values="noise_sd").dropna()
    assert (both["OS"] > both["OD"]).mean() > 0.85


def test_log_gamma_describes_the_real_fields_slopes_and_not_their_baselines(real):
    paper = {"family": "loggamma", "nest": "eye", "noise": "constant", "method": "ml"}
    fields = pd.read_csv(real / "uwhvf_visits.csv").query("patient % 6 == 0")
    fit = stanprog.fit_rates(fields, outcome="mtd", **paper)
    assert fit.converged and fit.eyes["progressing"].mean() < 1 / 3
    assert abs(fit.model["estimates"]["eye_correlation"]) < 0.2
