import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import stanprog
from stanprog.analyses.distribution.bootstrap import METHODS, naive_fits
from stanprog.analyses.distribution.continuous import modified_secant
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.core import newton

TRUTH = Secant(4.36, 1.33, -0.39)
QUICK = {"bootstrap": 0, "studies": False, "progress": False}


def slopes(count, seed=0, truth=TRUTH):
    return truth.draw(np.random.default_rng(seed), count)


def fits(data, **options):
    return stanprog.fit_distribution(data, **QUICK | options).fits.set_index("method")


def naive_estimates(cohorts):
    """Both fits to each cohort, without reading it as a file."""
    scale, rows = Scale(), []
    for own in cohorts:
        (pair,), _ = naive_fits(own, np.arange(len(own)), [np.ones(len(own), bool)], scale, 0, 0)
        rows += [{"method": m} | scale.summary(f.one()) for m, f in zip(METHODS, pair, strict=True)]
    return pd.DataFrame(rows)


def test_least_squares_agrees_with_curve_fit():
    def curve(x, B, C, t):
        height = 1 / (B * np.exp(-C * (x - t)) + C * np.exp(B * (x - t)))
        return height / height.sum()

    for seed in range(3):
        rates, centres = slopes(600, seed), np.arange(-100, 101) / 10
        shares = np.histogram(rates, 201, (-10.05, 10.05))[0] / 600
        peer = optimize.curve_fit(curve, centres, shares, TRUTH, xtol=1e-12, ftol=1e-12)[0]
        ours = fits(rates).loc["least_squares"]
        assert list(ours[["B", "C", "t"]]) == pytest.approx(peer, rel=1e-3)
        unexplained = np.var(shares - curve(centres, *peer)) / np.var(shares)
        assert ours["r_squared"] == pytest.approx(1 - unexplained, abs=1e-6)


def test_likelihood_agrees_with_scipys_fit():
    rates = slopes(800)
    ours = fits(rates).loc["likelihood", ["B", "C", "t"]]
    assert list(ours) == pytest.approx(modified_secant.fit(rates)[:3], rel=1e-3)


def test_both_fits_allow_for_what_the_window_cuts_off():
    rates = slopes(40_000)
    result = stanprog.fit_distribution(rates, window=2, **QUICK)
    # The standard errors are under 2%.
    np.testing.assert_allclose(result.fits[["B", "C", "t"]], [TRUTH, TRUTH], rtol=0.05)
    outside = (np.abs(rates) > 2.05).sum()
    assert set(result.fits["eyes_outside_window"]) == {outside} == {(~result.eyes.in_window).sum()}
    assert f"{outside:,} slopes beyond" in str(result)


def test_bootstrap_limits_match_the_scatter_between_cohorts():
    others = naive_estimates([slopes(1500, seed) for seed in range(1, 41)]).groupby("method")
    one = fits(slopes(1500), bootstrap=400)
    for name in ("C", "t", "share_rapid", "share_improving"):
        ratio = (one[f"{name}_upper"] - one[f"{name}_lower"]) / 3.92 / others[name].std()
        assert ratio.between(0.65, 1.5).all()  # An SD from 40 cohorts is good to 11%.


def test_identical_fellow_eyes_add_no_information():
    single = pd.DataFrame({"patient": range(400), "eye": "OD", "rate": slopes(400)})
    both = pd.concat([single, single.assign(eye="OS")])
    one, two = (fits(data, slopes="rate", bootstrap=100) for data in (single, both))
    np.testing.assert_allclose(one.filter(like="share"), two.filter(like="share"), rtol=0.01)


def test_results_ignore_row_order_and_cores():
    rates, options = slopes(300), {"bootstrap": 300, "cache": False}
    pd.testing.assert_frame_equal(
        fits(rates, jobs=1, **options), fits(rates[::-1], jobs=2, **options)
    )


def test_units_and_direction_only_relabel_the_answer():
    rates = slopes(500)
    plain = fits(rates)
    other = fits(-10 * rates, worse="higher", window=100, bin_width=1, rapid=20, improving=-5)
    np.testing.assert_allclose(
        other[["C", "B", "t"]] * [10, 10, -0.1], plain[["B", "C", "t"]], 1e-3
    )
    shares = ["share_rapid", "share_improving"]
    np.testing.assert_allclose(other[shares], plain[shares], 2e-3)


def test_subgroups_show_a_shift_and_invent_none():
    rates = np.concatenate([slopes(1500, 1), slopes(1500, 2), slopes(1500, 3) - 0.5])
    data = pd.DataFrame({"rate": rates, "type": np.repeat(["NTG", "POAG", "PXF"], 1500)})
    data.loc[:4, "type"] = ""
    result = stanprog.fit_distribution(data, slopes="rate", by="type", **QUICK | {"bootstrap": 200})
    assert result.fits["eyes"].tolist()[::2] == [4500, 1495, 1500, 1500]
    assert "5 eyes count in no subgroup" in str(result)
    mode = result.differences.query("quantity == 't'")
    true = np.where(mode["group"] == "PXF", -0.5, 0)
    assert ((mode["lower"] < true) & (true < mode["upper"])).all()
    assert ((mode["p"] < 0.05) == (true != 0)).all()


def test_a_one_sided_sample_is_said_to_run_to_a_boundary():
    rates = -np.random.default_rng(0).exponential(size=300)
    result = stanprog.fit_distribution(rates, **QUICK | {"bootstrap": 100})
    row = result.fits.set_index("method").loc["likelihood"]
    assert row["status"] == "boundary"
    assert row["resamples_at_boundary"] > 50
    assert "runs to a boundary" in str(result)


def test_failed_fits_are_counted_and_fail_the_run(monkeypatch):
    monkeypatch.setattr(newton, "MOST_STEPS", 4)
    result = stanprog.fit_distribution(slopes(200), **QUICK | {"bootstrap": 100, "cache": False})
    assert not result.converged
    assert set(result.fits["resamples"]) == {100}
    assert f"{result.fits['resamples_failed'].sum()} failed" in str(result)
    assert "Over 2.5% of the resamples failed" in str(result)
