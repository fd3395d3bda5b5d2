"""Integrating the eyes out must give the posterior of the model that samples them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cmdstanpy import CmdStanModel
from scipy import special, stats

import stanprog
from stanprog.engine.build import executable
from stanprog.mixed.options import PRIORS, ModelOptions
from stanprog.mixed.prepare import prepare
from stanprog.mixed.program import Program
from stanprog.mixed.simulate import RNFL, simulate_cohort

# Effects that are small beside the noise, where the plain program mixes well.
TRUTH = RNFL | {"eye_intercept_scale": 2.5, "patient_intercept_scale": 2.5, "eye_slope_scale": 0.6}


def plain_fit(program):
    cohort, variant, standard = program.cohort, program.variant, program.standard(program.cohort)
    cluster = cohort.patient if variant.nested else np.arange(cohort.eyes)
    days = pd.DataFrame({"cluster": cluster[cohort.eye], "day": cohort.day}).reset_index()
    partner = days.groupby(["cluster", "day"])["index"].transform("first")
    data = {
        "visits": len(cohort.eye),
        "eyes": cohort.eyes,
        "clusters": cluster.max() + 1,
        "family": variant.distribution.code,
        "nested": int(variant.nested),
        "varying": int(variant.varying),
        "eye": cohort.eye + 1,
        "cluster": cluster + 1,
        "t": standard.random[:, 1],
        "y": standard.outcome,
        "x": standard.by_eye[:, 0],
        "z": standard.fixed,
        "partner": partner.to_numpy() + 1,
        "paired": 1.0 * (partner != days["index"]).to_numpy(),
        "skew_limits": list(variant.distribution.skew_limits),
    }
    model = CmdStanModel(exe_file=executable(Path(__file__).with_name("plain.stan")))
    settings = {"iter_warmup": 400, "iter_sampling": 3000, "adapt_delta": 0.9, "inits": 0.2}
    fit = model.sample(data, chains=1, seed=1, show_progress=False, **settings)
    return (
        dict.fromkeys(["tail_df", "noise_df", "same_day_share"], np.empty(0)) | fit.stan_variables()
    )


@pytest.mark.parametrize(
    ("family", "nest", "noise", "worse"),
    [
        ("gaussian", "patient", "varying", "lower"),
        ("student", "patient", "varying", "lower"),
        ("loggamma", "patient", "constant", "higher"),
        ("sech", "eye", "varying", "lower"),
    ],
)
@pytest.mark.long
def test_posterior_matches_one_parameter_per_eye(family, nest, noise, worse):
    cohort = simulate_cohort(
        36, 5, TRUTH | {"shape": 0.4, "same_day_share": 0.4, "first_visit": -1}, family
    )
    cohort["signal"] = np.random.default_rng(0).normal(8, 1, len(cohort))
    cohort["rnfl"] += cohort["signal"]
    cohort["rnfl"] *= 1 if worse == "lower" else -1
    options = {"outcome": "rnfl", "family": family, "nest": nest, "noise": noise, "worse": worse}
    options |= {"covariates": "age", "visit_covariates": "signal"}
    options |= {"first_visit": True, "same_day": nest == "patient"}
    fit = stanprog.fit_rates(cohort, **options)
    prepared = prepare(cohort, ModelOptions.given(options))
    program = Program(prepared.cohort, prepared.variant(family), PRIORS)
    plain = plain_fit(program)
    assert fit.converged

    # With 400 or more effective draws a side, a quartile's Monte Carlo error is under 0.07 IQR.
    for name, draws in program.report(plain).items():
        theirs, ours = (np.quantile(x, [0.25, 0.5, 0.75]) for x in (draws, fit.draws[name]))
        if name == "shape" and family == "loggamma":
            theirs, ours = theirs[::-1] ** -0.5, ours[::-1] ** -0.5
        np.testing.assert_allclose(ours, theirs, atol=0.22 * (theirs[2] - theirs[0]), err_msg=name)

    slopes, eyes = plain["rate"] * program.unit / prepared.cohort.years.std(), fit.eyes
    sd = slopes.std(axis=0)
    assert np.abs((eyes["slope"] - slopes.mean(axis=0)) / sd).max() < 0.15
    np.testing.assert_allclose(eyes["slope_sd"], sd, rtol=0.1)
    for column, p in (("slope_lower", 0.025), ("slope_upper", 0.975)):
        assert np.abs((eyes[column] - np.quantile(slopes, p, axis=0)) / sd).mean() < 0.12
    worsening = (slopes < 0 if worse == "lower" else slopes > 0).mean(axis=0)
    np.testing.assert_allclose(eyes["p_progressing"], worsening, atol=0.05)

    # WAIC from its definition, over the sampled effects. Its Monte Carlo error is about 1.
    standard, eye = program.standard(prepared.cohort), prepared.cohort.eye
    cluster = prepared.cohort.patient[eye] if nest == "patient" else eye
    mean = plain["level"][:, eye] + plain["rate"][:, eye] * standard.random[:, 1]
    mean += plain["coefficients"][:, 4:] @ standard.fixed.T
    scale = plain["noise_scale"][:, None] / np.sqrt(plain["v"][:, cluster])
    log_p = stats.norm.logpdf(standard.outcome, mean, scale) - np.log(abs(program.unit))
    waic = -2 * (special.logsumexp(log_p, axis=0, b=1 / len(log_p)) - log_p.var(axis=0)).sum()
    assert fit.comparison["waic"][0] == pytest.approx(waic, abs=5)
