"""Covariates that reverse the rate's sign give the likelihood several peaks."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from growth.reading import paper_program
from scipy import special, stats

from stanprog.analyses.growth.paper import estimate, maximum
from stanprog.analyses.growth.paper.program import ANGLE, EFFECTS
from stanprog.analyses.growth.simulate import simulate_atrophy

RATE, EFFECT, AGE, SPREAD, NOISE = 0.05, 0.1, 2.0, 2.0, 0.02


def reversing(seed):
    """Lesions that shrink where x < −0.5, and their log-likelihood at the truth, by SciPy."""
    rng, years = np.random.default_rng(seed), np.array([0, 0.5, 1])
    parts, height = [], 0
    for patient, x in enumerate(rng.standard_normal(80)):
        rate = RATE + EFFECT * x
        law = stats.multivariate_normal(
            2 + rate * (AGE + years), (rate * SPREAD) ** 2 + NOISE**2 * np.eye(3)
        )
        z = law.rvs(random_state=rng)
        area = special.inv_boxcox(z, 0.5)
        height += law.logpdf(z) - 0.5 * np.log(area).sum()
        parts.append(pd.DataFrame({"patient": patient, "years": years, "area": area, "x": x}))
    return pd.concat(parts, ignore_index=True), height


@pytest.mark.parametrize("method", ["ml", "iterated", "auto"])
def test_the_true_peak_is_found_where_a_covariate_reverses_the_rate(quick, method):
    """A single climb from no effect stops 180 below the truth here, with a third of the effect."""
    visits, truth = reversing(4)
    fit = quick(visits, covariates="x", lambda_=0.5, lambda_step=0.25, method=method)
    row = fit.population.set_index("parameter").loc["rate:x"]
    assert fit.converged and abs(row["estimate"] - EFFECT) < 3 * row["sd"] < 0.4 * EFFECT
    # Twice the gain over the truth is chi-square, on six parameters.
    gain = fit.comparison.query("chosen")["log_likelihood"].item() - truth
    assert 0 < 2 * gain < stats.chi2.ppf(0.999, 6)


@pytest.mark.parametrize("halves", [-2, 1])
def test_the_posterior_starts_on_the_priors_turn_of_the_angle(monkeypatch, risks, halves):
    program = paper_program(simulate_atrophy(300, 21), covariates=risks)
    peak, _ = maximum.find_optimum(program, False)
    point = peak.point.copy()
    point[ANGLE] += halves * np.pi
    point[EFFECTS] *= (-1) ** halves
    monkeypatch.setattr(
        estimate, "find_optimum", lambda *_: (dataclasses.replace(peak, point=point), 0)
    )
    start = program.points(estimate._posterior_target(program).each("start"))
    assert abs(start[ANGLE] - 0.5) < np.pi / 2
    for name in ("rate:hypertension", "intercept:hypertension"):
        assert program.report(start)[name] == pytest.approx(program.report(point)[name])


def test_an_ordinary_cohort_needs_no_search(monkeypatch, risks):
    monkeypatch.delattr(maximum.Slopes, "candidates")
    program = paper_program(simulate_atrophy(60, 21), covariates=risks)
    assert maximum.find_optimum(program, False)[0].converged
