import itertools

import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog.mixed.families import FAMILIES
from stanprog.mixed.simulate import FIELD, RNFL, RNFL_PAPER, simulate_cohort

QUICK = {"outcome": "rnfl", "family": "gaussian", "noise": "constant", "method": "ml"}
NUMBERS = ["intercept", "slope", "slope_sd", "slope_lower", "slope_upper", "p_progressing"]


@pytest.fixture(scope="module")
def cohort():
    return stanprog.simulate("rnfl", 300, 1)


@pytest.mark.parametrize(
    ("kind", "outcome", "truth"),
    [("rnfl", "rnfl", RNFL | {"same_day_share": 0, "first_visit": 0}), ("field", "md", FIELD)],
)
def test_default_model_recovers_the_truth_and_covers_the_eyes(kind, outcome, truth):
    cohort = stanprog.simulate(kind, 1500, 2)
    fit = stanprog.fit_rates(cohort, outcome=outcome, calibrate=False)
    population = fit.population.set_index("parameter")
    assert fit.converged and set(population.index) == set(truth)
    assert (((population["estimate"] - pd.Series(truth)) / population["sd"]).abs() < 3.5).all()
    eyes = fit.eyes.merge(cohort.drop_duplicates(["patient", "eye"]), on=["patient", "eye"])
    covered = eyes["true_slope"].between(eyes["slope_lower"], eyes["slope_upper"])
    assert covered.mean() == pytest.approx(0.95, abs=0.02)  # Three binomial SDs.
    assert (eyes["slope"] - eyes["true_slope"]).std() < 0.8 * (
        eyes["ols_slope"] - eyes["true_slope"]
    ).std()
    assert "These data are simulated." in fit.summary["notes"]


@pytest.mark.parametrize(
    ("family", "nest", "noise"),
    [
        pytest.param(f, n, v, marks=[pytest.mark.long] * bool(FAMILIES[f].skew and n == "patient"))
        for f, n, v in itertools.product(FAMILIES, ["patient", "eye"], ["varying", "constant"])
    ],
)
def test_every_combination_recovers_its_covariates(family, nest, noise):
    """The cohort has eyes with one visit and patients with one eye."""
    cohort = simulate_cohort(70, 4, RNFL | {"shape": 0.3}, family)
    cohort = cohort[(cohort["years"] == 0) | (cohort["patient"] > "SIM000004")].copy()
    cohort["device"] = np.random.default_rng(0).choice(["new", "old"], len(cohort))
    cohort["rnfl"] += 3 * (cohort["device"] == "old") - 2 * (cohort["sex"] == "M") * cohort["years"]
    model = {"family": family, "nest": nest, "noise": noise}
    fit = stanprog.fit_rates(
        cohort, **QUICK | model, covariates="age + sex", visit_covariates="device"
    )
    found = fit.population.set_index("parameter")
    assert fit.converged and np.isfinite(fit.eyes[NUMBERS]).all(axis=None)
    for name, truth in {"device[old]": 3, "slope:sex[M]": -2, "slope:age": 0}.items():
        assert abs(found["estimate"][name] - truth) < 3.5 * found["sd"][name]
    assert (fit.eyes["visits"] == 1).any() and fit.eyes["ols_slope"].isna().any()


@pytest.mark.parametrize("method", ["auto", "ml"])
def test_a_variance_of_zero_is_ordinary(method):
    truth = RNFL | {"eye_slope_scale": 0, "patient_slope_scale": 0, "patient_intercept_scale": 0}
    fit = stanprog.fit_rates(simulate_cohort(120, 1, truth), outcome="rnfl", method=method)
    assert fit.converged
    assert (fit.eyes["slope_upper"] - fit.eyes["slope_lower"]).min() > 0.05
    assert fit.eyes["slope"].std() < 0.1


def test_units_change_only_the_units(cohort):
    options = {"outcome": "rnfl", "covariates": "age", "calibrate": False}
    fit = stanprog.fit_rates(cohort, **options)
    other = cohort.assign(
        rnfl=cohort["rnfl"] / 1000 + 5, years=cohort["years"] * 3, age=cohort["age"] * 12
    )
    scaled = stanprog.fit_rates(other, **options)
    np.testing.assert_allclose(scaled.eyes["slope"] * 3000, fit.eyes["slope"], atol=1e-5)
    np.testing.assert_allclose(scaled.eyes["p_progressing"], fit.eyes["p_progressing"], atol=1e-5)
    np.testing.assert_allclose(scaled.draws["slope:age"] * 36000, fit.draws["slope:age"], atol=1e-7)
    days = cohort.assign(years=cohort["years"] * 365.25)
    assert stanprog.fit_rates(days, **options, time_unit="days").summary["from_cache"]


def test_worse_higher_mirrors_a_skewed_fit():
    cohort = simulate_cohort(200, 1, RNFL_PAPER | {"shape": 1, "eye_slope_scale": 1}, "loggamma")
    options = QUICK | {"family": "loggamma", "nest": "eye", "categories": (1, 2)}
    fit = stanprog.fit_rates(cohort, **options)
    mirrored = stanprog.fit_rates(cohort.assign(rnfl=-cohort["rnfl"]), **options, worse="higher")
    np.testing.assert_allclose(mirrored.eyes["slope_upper"], -fit.eyes["slope_lower"], atol=0.005)
    np.testing.assert_allclose(
        mirrored.eyes["p_progressing"], fit.eyes["p_progressing"], atol=0.002
    )
    np.testing.assert_allclose(mirrored.eyes["ols_p"], fit.eyes["ols_p"])
    assert (mirrored.eyes["category"] == fit.eyes["category"]).mean() > 0.99


def test_comparison_finds_the_true_family_and_describes_it():
    cohort = simulate_cohort(600, 1, RNFL_PAPER | {"tail_df": 3})
    options = {"outcome": "rnfl", "nest": "eye", "noise": "constant", "min_tail_df": 1}
    fit = stanprog.fit_rates(cohort, family=["gaussian", "student", "sech"], **options)
    assert fit.summary["family"] == fit.comparison["family"][0] == "student"
    assert fit.comparison["elpd_loo"].is_monotonic_decreasing
    assert "tail_df" in set(fit.population["parameter"])
    assert fit.comparison["elpd_given_first"].idxmax() == 0
    assert {"B", "C", "t"} < set(fit.details["families"]["sech"]["population"]["parameter"])


def test_a_changed_prior_moves_the_posterior(cohort):
    options = QUICK | {"method": "auto"}
    free, held = (
        stanprog.fit_rates(cohort, **options, prior=p) for p in (None, {"coefficient_sd": 0.001})
    )
    assert abs(held.draws["slope"].mean()) < 0.1 * abs(free.draws["slope"].mean())


def test_the_rnfl_preset_applies_the_papers_rules(cohort):
    cohort = cohort.assign(signal_strength=9)
    cohort.loc[0, "signal_strength"], cohort.loc[100, "rnfl"] = 6, 131
    fit = stanprog.fit_rates(cohort, **QUICK, preset="rnfl")
    reasons = fit.excluded.set_index("row")["reason"]
    assert reasons[2] == "fails signal_strength >= 7" and reasons[102] == "'rnfl' outside 30 to 130"
    assert fit.eyes["visits"].min() == 5 and len(reasons) + fit.summary["visits"] == len(cohort)
    fast = fit.eyes["category"] == "fast"
    assert (fast == (fit.eyes["slope"] <= -2)).all() and "µm" in fit.summary["headline"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda c: c.drop(columns="rnfl"), {}, "no column 'rnfl'"),
        (lambda c: c.assign(rnfl=80), {}, "is constant"),
        (lambda c: c.assign(rnfl=c["true_intercept"]), {}, "no noise"),
        (lambda c: c.assign(rnfl=c["rnfl"].clip(lower=82)), {"censor": False}, "floor or ceiling"),
        (lambda c: c[c["patient"] < "SIM000003"], {}, "Too few eyes"),
        (lambda c: c, {"min_visits": 99}, "fewer than 99 visits"),
        (lambda c: c[c["years"] == 0], {}, "second visit"),
        (
            lambda c: c.groupby(["patient", "eye"]).head(2).eval("years = 2.5 * (years > 0)"),
            {},
            "cannot be told apart",
        ),
        (lambda c: c, {"nest": "eye", "same_day": True}, "links fellow eyes"),
        (
            lambda c: c.assign(twice=2 * c["age"]),
            {"covariates": "age + twice"},
            "'twice' follows from 'age'",
        ),
        (lambda c: c.assign(late=c["years"]), {"visit_covariates": "late"}, "follows from 'time'"),
        (lambda c: c.assign(site="A"), {"covariates": "site"}, "never varies"),
        (lambda c: c, {"covariates": "rnfl"}, "own covariate"),
        (lambda c: c, {"covariates": "__import__('os').getcwd()"}, "no column"),
        (lambda c: c, {"family": "cauchy"}, "--family must be one of"),
        (lambda c: c, {"prior": "scal=2"}, "Did you mean 'scale'"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(
    cohort, change, options, message, tmp_path, monkeypatch
):
    monkeypatch.setenv("STANPROG_TOOLCHAIN", str(tmp_path / "toolchain"))
    with pytest.raises(stanprog.InputError, match=message):
        stanprog.fit_rates(change(cohort), **{"outcome": "rnfl"} | options)
    assert not (tmp_path / "toolchain").exists()


def test_the_real_field_cohort_converges_by_default(real, cli, tmp_path):
    status, _, _ = cli("rates", real / "uwhvf_visits.csv", "--outcome", "mtd", "--out", tmp_path)
    fit = stanprog.load(tmp_path)
    assert status == 0 and fit.converged and (tmp_path / "report.html").exists()
    assert [fit.summary[n] for n in ("patients", "eyes", "visits")] == [2345, 4452, 23021]
    assert fit.population[["ess_bulk", "ess_tail"]].min().min() >= 400
