"""The diagnostics are ArviZ's, to rounding."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from stanprog.engine.diagnostics import problems, summarise
from stanprog.engine.pareto import smooth_weights


@pytest.mark.parametrize(("chains", "length"), [(2, 101), (4, 250), (4, 1003)])
def test_effective_sizes_and_r_hat_are_arvizs(chains, length):
    rng = np.random.default_rng(length)
    normal = rng.normal(size=(chains, length))
    draws = {f"{lag}": lfilter([1], [1, -lag], normal) for lag in (-0.8, 0, 0.5, 0.98)}
    draws |= {"tied": normal.round(), "heavy": rng.standard_cauchy(normal.shape)}
    draws |= {"apart": normal + 3 * np.arange(chains)[:, None], "bounded": np.minimum(normal, 1)}
    table, stacked = summarise(draws), np.stack(list(draws.values()))
    expected = {
        "ess_bulk": array_stats.ess(stacked, method="bulk"),
        "ess_tail": array_stats.ess(stacked, method="tail", prob=(0.05, 0.95)),
        "r_hat": array_stats.rhat(stacked),
    }
    for name, values in expected.items():
        assert table[name].to_numpy() == pytest.approx(values, rel=1e-9), name


def test_a_stuck_chain_or_a_nan_does_not_pass():
    good = np.random.default_rng(0).normal(size=(4, 500))
    assert not problems(summarise({"a": good}), 400)
    for bad in (np.ones_like(good), np.where(good == good.max(), np.nan, good)):
        assert problems(summarise({"a": bad}), 400)


@pytest.mark.parametrize("count", [60, 225, 4000])
def test_smoothed_weights_are_arvizs(count):
    log_weights = np.random.default_rng(count).normal(size=(4, count)) * [[0.01], [1], [3], [20]]
    for given in (log_weights, log_weights[1]):
        for ours, theirs in zip(smooth_weights(given), array_stats.psislw(-given), strict=True):
            assert ours == pytest.approx(theirs, rel=1e-8)


def test_equal_weights_stay_equal_and_have_no_pareto_k():
    weights, k = smooth_weights(np.zeros(100))
    assert np.exp(weights) == pytest.approx(0.01) and np.isnan(k)
