import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog.engine import cmdstan, diagnostics, sampling
from stanprog.engine.mode import find_mode
from stanprog.mixed.options import PRIORS, ModelOptions
from stanprog.mixed.prepare import prepare
from stanprog.mixed.program import Program
from stanprog.study.methods import methods_text

QUICK = {
    "outcome": "rnfl",
    "family": "gaussian",
    "noise": "constant",
    "nest": "eye",
    "cache": False,
}


def test_metropolis_corrects_a_wrong_proposal():
    rng = np.random.default_rng(0)
    points = rng.normal(1, 2, 40_000)
    log_weights = -(points**2) / 2 + ((points - 1) / 2) ** 2 / 2
    chain = points[sampling.metropolis(log_weights, np.log(rng.random(len(points))))]
    assert (chain.mean(), chain.std()) == pytest.approx((0, 1), abs=0.03)


def test_a_stuck_or_undefined_chain_never_passes():
    good = np.random.default_rng(0).normal(size=(4, 1000))
    draws = {
        "good": good,
        "apart": good + np.arange(4)[:, None],
        "stuck": 0 * good,
        "nan": good * np.nan,
    }
    table = diagnostics.summarise(draws)
    assert not diagnostics.problems(table[:1], 400)
    assert all(diagnostics.problems(table[i : i + 1], 400) for i in (1, 2, 3))


def test_nuts_takes_over_unasked_when_the_weights_fail(monkeypatch, capsys):
    monkeypatch.setattr(diagnostics, "MAX_PARETO_K", -9)
    monkeypatch.setattr(sampling, "_even", lambda weights: False)
    monkeypatch.setattr(sampling, "BUDGET", 1)
    fit = stanprog.fit_rates(stanprog.simulate("rnfl", 100), **QUICK)
    assert f"by NUTS, since {fit.summary['why_nuts']}" in capsys.readouterr().err
    assert f"NUTS sampler, since {fit.summary['why_nuts']}." in str(fit)
    assert "chains of Stan's no-U-turn sampler" in methods_text({"fit": fit.summary}, "")
    assert fit.converged and fit.summary["method"] == "nuts" and fit.summary["divergences"] == 0


def test_an_unconverged_fit_says_so_everywhere(monkeypatch, cli, tmp_path):
    monkeypatch.setenv("STANPROG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(diagnostics, "MAX_R_HAT", 0.5)
    stanprog.simulate("rnfl", 30).to_csv(tmp_path / "eyes.csv")
    words = [
        "rates",
        tmp_path / "eyes.csv",
        "--outcome",
        "rnfl",
        "--family",
        "gaussian",
        "--nest",
        "eye",
    ]
    words += ["--noise", "constant", "--method", "nuts", "--chains", 2, "--out", tmp_path / "out"]
    for from_cache in (False, True):
        status, out, _ = cli(*words)
        saved = stanprog.load(tmp_path / "out")
        assert status == 3 and out.startswith("NOT CONVERGED")
        assert saved.summary["from_cache"] == from_cache and not saved.converged
        assert not saved.model["converged"] and not saved.comparison["converged"].any()
        assert "do not rely" in (tmp_path / "out" / "report.html").read_text()


def test_results_do_not_depend_on_the_cores():
    cohort = stanprog.simulate("rnfl", 700)
    one, two = (stanprog.fit_rates(cohort, jobs=jobs, **QUICK) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.eyes, two.eyes, check_exact=True)
    pd.testing.assert_frame_equal(one.population, two.population, check_exact=True)


@pytest.mark.parametrize("use_prior", [False, True])
def test_a_scale_stranded_near_zero_is_not_taken_for_the_peak(monkeypatch, use_prior):
    prepared = prepare(
        stanprog.simulate("rnfl", 300), ModelOptions(outcome="rnfl", noise="constant")
    )
    target = Program(prepared.cohort, prepared.variant("gaussian"), PRIORS).target()
    right, optimise, calls = (
        find_mode(target, use_prior=use_prior, tolerance=0.01),
        cmdstan.optimise,
        [],
    )

    def overshooting_once(target, start, *rest):
        calls.append(start)
        scales = [name in ("scales.3", "scales.4") for name in target.columns]
        found = optimise(target, np.where(scales, 1e-9, start) if len(calls) == 1 else start, *rest)
        return np.where(scales, 1e-9, found) if len(calls) == 1 else found

    monkeypatch.setattr(cmdstan, "optimise", overshooting_once)
    found = find_mode(target, use_prior=use_prior, tolerance=0.01)
    assert found.height == pytest.approx(right.height, abs=0.02)


def test_smoothing_keeps_the_weights_order_and_finds_their_tail():
    log_weights = np.log(np.random.default_rng(0).pareto(1 / 0.8, 20_000) + 1)
    smoothed, k = diagnostics.smooth_weights(log_weights)
    assert np.corrcoef(smoothed, log_weights)[0, 1] > 0.99 and k == pytest.approx(0.8, abs=0.2)
