"""The true starting level as a covariate, where maximum likelihood is on a boundary."""

import numpy as np
import pandas as pd

import stanprog


def test_both_methods_give_an_interval_when_slopes_do_not_vary():
    rng, years = np.random.default_rng(0), np.arange(5.0)
    noise = rng.normal(0, 1, (100, 5))
    noise -= 0.5 * np.outer(noise @ (years - 2) / 10, years - 2)  # Less spread than chance gives.
    y = rng.normal(-5, 3, (100, 1)) - 0.4 * years + noise
    columns = {"patient": np.repeat(np.arange(100), 5), "years": np.tile(years, 100)}
    visits = pd.DataFrame(columns | {"y": y.ravel(), "simulated": True})
    model = {"outcome": "y", "covariates": "baseline", "family": "gaussian", "noise": "constant"}
    peak = stanprog.fit_rates(visits, method="ml", **model)
    assert peak.converged and peak.population["sd"].hasnans
    # The least-squares slopes' errors over the levels' spread.
    expected = np.sqrt(1 / 10) / (3 * np.sqrt(100))
    for fit in (peak, stanprog.fit_rates(visits, **model)):
        effect = fit.effects.iloc[0]
        assert effect["lower"] < 0 < effect["upper"]
        assert 0.6 < (effect["upper"] - effect["lower"]) / 3.92 / expected < 1.2
