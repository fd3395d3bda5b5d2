"""The true starting level as a covariate, where maximum likelihood is on a boundary."""

import numpy as np
import pandas as pd

import stanprog


def test_only_the_posterior_gives_an_interval_when_slopes_do_not_vary():
    rng, years = np.random.default_rng(0), np.arange(5.0)
    noise = rng.normal(0, 1, (100, 5))
    noise -= 0.5 * np.outer(noise @ (years - 2) / 10, years - 2)  # Less spread than chance gives.
    y = rng.normal(-5, 3, (100, 1)) - 0.4 * years + noise
    columns = {"patient": np.repeat(np.arange(100), 5), "years": np.tile(years, 100)}
    visits = pd.DataFrame(columns | {"y": y.ravel(), "simulated": True})
    model = {"outcome": "y", "covariates": "baseline", "family": "gaussian", "noise": "constant"}
    peak = stanprog.fit_rates(visits, method="ml", **model)
    assert not peak.converged and "no sound interval for 'baseline'" in str(peak)
    effect = stanprog.fit_rates(visits, **model).effects.iloc[0]
    assert effect["lower"] < 0 < effect["upper"]
