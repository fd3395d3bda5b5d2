"""A small registry's fit through a subsample, against the fit of every eye."""

import numpy as np
import pytest

import stanprog
from stanprog.mixed import subsample
from stanprog.mixed.options import PRIORS, ModelOptions
from stanprog.mixed.prepare import prepare
from stanprog.mixed.program import Program
from stanprog.mixed.simulate import RNFL, simulate_cohort
from stanprog.study.methods import methods_text

GAUSSIAN = {"outcome": "rnfl", "family": "gaussian", "noise": "constant", "cache": False}


@pytest.fixture(scope="module")
def registry():
    """Patients do not differ in slope, so a variance is at its bound. One site has 3 patients."""
    parameters = {n: v for n, v in RNFL.items() if not n.endswith("_df")}
    cohort = simulate_cohort(3000, 4, parameters | {"patient_slope_scale": 0.0}, family="gaussian")
    return cohort.assign(site=np.where(cohort.groupby("patient").ngroup() < 3, "rare", "usual"))


def both_ways(monkeypatch, data, **options):
    whole = stanprog.fit_rates(data, **GAUSSIAN, **options)
    monkeypatch.setattr(subsample, "SUBSAMPLE", 1000)
    part = stanprog.fit_rates(data, **GAUSSIAN, **options)
    assert "subsample" not in whole.summary and 800 < part.summary["subsample"] < 1400
    said = f"subsample of {part.summary['subsample']:,} eyes"
    assert said in str(part) and said in methods_text({"fit": part.summary | {"notes": []}}, "")
    assert part.converged and len(part.eyes) == len(whole.eyes)
    return whole, part


def test_the_posterior_is_the_whole_cohorts(monkeypatch, registry):
    whole, part = both_ways(monkeypatch, registry, covariates="site", min_ess=1000)
    exact, found = whole.population, part.population
    # Uncorrected, the estimates would be 1.4 SDs out. Monte Carlo error alone has an SD of 0.04.
    assert (abs(found["estimate"] - exact["estimate"]) / exact["sd"]).max() < 0.15
    # 600 patients give a variance's SD to √(2/600), or 6%, and Monte Carlo error adds 3%.
    np.testing.assert_allclose(found["sd"], exact["sd"], rtol=0.2)
    assert (abs(part.eyes["slope"] - whole.eyes["slope"]) / whole.eyes["slope_sd"]).max() < 0.1


def test_the_censored_maximum_is_the_whole_cohorts(monkeypatch, registry):
    floored = registry.assign(rnfl=registry["rnfl"].clip(lower=65))
    whole, part = both_ways(monkeypatch, floored, method="ml", nest="eye", floor=65)
    exact, found = whole.population, part.population
    assert (abs(found["estimate"] - exact["estimate"]) / exact["sd"]).max() < 0.15
    np.testing.assert_allclose(found["sd"], exact["sd"], rtol=0.12)


def test_draws_that_leave_the_corrected_peak_are_a_problem(monkeypatch, registry):
    monkeypatch.setattr(subsample, "SUBSAMPLE", 1000)
    prepared = prepare(registry, ModelOptions(outcome="rnfl", noise="constant", nest="eye"))
    fitted = subsample.ready(Program(prepared.cohort, prepared.variant("gaussian"), PRIORS), True)
    peak = fitted.report(fitted.named(fitted.start))
    draws = {name: value + np.array([-0.01, 0.01]) for name, value in peak.items()}
    assert not subsample.strayed(fitted, draws)
    assert "does not stand" in subsample.strayed(fitted, draws | {"slope": draws["slope"] + 1})[0]


def test_a_rare_category_is_kept_whole_and_the_weights_add_up(registry):
    prepared = prepare(registry, ModelOptions(outcome="rnfl", covariates="site"))
    cohort = prepared.cohort
    weights = subsample.sampling_weights(Program(cohort, prepared.variant("gaussian"), PRIORS), 300)
    assert (weights[cohort.patient < 3] == 1).all() and (weights > 0).mean() < 0.15
    of_patients = weights[np.diff(cohort.patient, prepend=-1) > 0]
    assert of_patients.sum() == pytest.approx(len(of_patients))
