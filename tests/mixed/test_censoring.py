"""Censored visits against importance sampling, brms and a known truth."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanprog
from stanprog.mixed.comparison import log_likelihoods
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.simulate import FIELD, draw_effects
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

FLOOR = -9.0
SERIES = {
    "reaches the floor": [-6, -6.5, -8.5, -8.8, -9, -9],
    "hovers": [-9, -8.2, -9, -9, -7.9, -9],
    "never leaves it": [-9] * 6,
    "touches it once": [-5, -6, -9, -5.5, -6, -7],
}


@pytest.mark.parametrize("family", ["gaussian", "student"])
@pytest.mark.parametrize("name", SERIES)
def test_an_eyes_posterior_and_likelihood_match_importance_sampling(family, name, request):
    if (family, name) == ("student", "never leaves it"):
        reason = "Normal sites cut off the heavy tail of an eye that is never measured."
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    kept = ("intercept", "slope", "eye_", "noise_") + ("tail_",) * (family == "student")
    p = {n: v for n, v in FIELD.items() if n.startswith(kept)} | {"eye_slope_scale": 0.4}
    y, years = np.array(SERIES[name]), np.arange(6.0)
    level, slope, noise = (
        v.reshape(-1, 1) for v in draw_effects(np.random.default_rng(0), 100_000, family, p)
    )
    z = (y - level - slope * years) / noise
    weights = np.exp(
        np.where(y <= FLOOR, special.log_ndtr(z), stats.norm.logpdf(z) - np.log(noise)).sum(axis=1)
    )
    mean = np.average(slope[:, 0], weights=weights)
    sd = np.average((slope[:, 0] - mean) ** 2, weights=weights) ** 0.5

    eye = np.zeros(6, int)
    cohort = Cohort(eye, years, y, np.empty((6, 0)), eye[:1], np.empty((1, 0)))
    population = Population(
        Variant(family, False, True, floor=FLOOR), {n: np.array([v]) for n, v in p.items()}
    )
    found = population.summarise(
        cohort,
        [log_likelihoods, lambda c: {"rate": (c.eyes, np.array([c.rate().mean(), c.rate().sd()]))}],
    )
    assert found["rate"][0, 0] == pytest.approx(mean, abs=0.15 * sd)
    assert found["rate"][1, 0] == pytest.approx(sd, rel=0.12)
    assert found["log_likelihood"][0, 0] == pytest.approx(np.log(weights.mean()), abs=0.2)


@pytest.mark.parametrize("family", ["gaussian", "student"])
def test_the_posterior_matches_brms(data, family):
    """A fifth of the visits are at the floor. The bar is a quarter of a posterior SD.

    Two parameters miss it, as docs/validation/trajectories.md says. They are held where they stand.
    """
    misses = {("gaussian", "eye_intercept_scale"): 0.35, ("student", "tail_df"): 0.8}
    reference = json.loads((data / "censored_brms.json").read_text())[family]
    visits = pd.read_csv(data / "rnfl_simulated.csv", dtype={"patient": str})
    paper = {"nest": "eye", "noise": "constant", "min_tail_df": 1, "family": family}
    fit = stanprog.fit_rates(visits, outcome="rnfl", floor=70, **paper)
    ours, eyes = fit.population.set_index("parameter"), fit.eyes.set_index("patient")
    for name, (mean, sd) in reference["population"].items():
        bar = misses.get((family, name), 0.25)
        # Both means have Monte Carlo error, which is about 0.05 SD at an ESS of 400.
        assert ours["estimate"][name] == pytest.approx(mean, abs=sd * (bar + 0.05)), name
        assert ours["sd"][name] == pytest.approx(sd, rel=0.25), name
    for patient, (mean, sd) in reference["eyes"].items():
        assert eyes["slope"][patient] == pytest.approx(mean, abs=sd / 4), patient


def test_a_pile_at_the_ceiling_is_censored_by_default(data):
    visits = pd.read_csv(data / "vfi_ceiling_simulated.csv")
    fit = stanprog.fit_rates(visits, outcome="vfi", method="ml")
    assert fit.summary["settings"]["ceiling"] == 100 and "exactly 100" in " ".join(
        fit.summary["notes"]
    )
    eyes = fit.eyes.merge(visits.drop_duplicates(["patient", "eye"])).query("true_slope != 0")
    assert eyes["true_slope"].between(eyes["slope_lower"], eyes["slope_upper"]).mean() > 0.86
    scored = stanprog.predict(fit, visits, at=5)
    pd.testing.assert_frame_equal(scored.eyes, fit.eyes, atol=1e-9)
    assert scored.forecast["upper"].max() == 100
    with pytest.raises(stanprog.InputError, match="looks like a ceiling"):
        stanprog.fit_rates(visits, outcome="vfi", family="loggamma")
