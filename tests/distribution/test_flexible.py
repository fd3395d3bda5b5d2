import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import stanprog
from stanprog.analyses.distribution.deconvolve import flexible_fit, slope_likelihood
from stanprog.analyses.distribution.flexible import SplineMixture
from stanprog.analyses.distribution.noise import MeasuredSlopes, Noise, fit_noise
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant

pytestmark = pytest.mark.usefixtures("one_thread")


def measured(rates, rng, noise=1.0):
    """Eyes with 3 to 10 yearly visits, whose noise variances are inverse gamma on 5 df."""
    visits = rng.integers(3, 11, len(rates))
    sxx, variance = visits * (visits**2 - 1) / 12, noise**2 * 5 / rng.chisquare(5, len(rates))
    slopes, squares = rng.normal(rates, np.sqrt(variance / sxx)), rng.chisquare(visits - 2)
    return MeasuredSlopes(slopes, sxx, variance * squares, visits - 2, np.arange(len(rates)))


def two_groups(eyes, rng):
    return np.where(rng.random(eyes) < 0.1, rng.normal(-2, 0.4, eyes), rng.normal(0, 0.15, eyes))


def likelihood_of(eyes):
    return slope_likelihood(eyes, fit_noise(eyes, "varying"), Scale())


def test_the_noise_is_the_mode_of_scipys_f_likelihood():
    rng = np.random.default_rng(1)
    eyes = measured(np.zeros(1000), rng)

    def loss(point):
        scale, df = np.exp(point)
        log_likelihood = stats.f.logpdf(eyes.squares / eyes.df, eyes.df, df, scale=scale**2).sum()
        return -log_likelihood - stats.gamma.logpdf(df, 2, scale=10) - point[1]

    best, noise = optimize.minimize(loss, [0, 1], tol=1e-4), fit_noise(eyes, "varying")
    assert noise.point == pytest.approx(best.x, abs=1e-3)
    errors = np.sqrt(
        np.diag(
            np.linalg.inv(
                optimize.approx_fprime(
                    best.x, lambda p: optimize.approx_fprime(p, loss, 1e-4), 1e-3
                )
            )
        )
    )
    assert np.linalg.norm(noise.root, axis=0) == pytest.approx(errors, rel=0.15)  # A sandwich.


def test_cells_lose_little_against_each_eyes_own_student_likelihood():
    rng, truth, other = np.random.default_rng(2), Secant(4.36, 1.33, -0.39), Secant(2, 2, -0.7)
    eyes, noise = measured(truth.draw(rng, 1000), rng), Noise(np.log([1, 5]), np.eye(2) / 50)
    cells, rates = slope_likelihood(eyes, noise, Scale()), np.arange(-12, 6, 0.02)
    scale = np.sqrt((5 + eyes.squares) / (5 + eyes.df) / eyes.sxx)
    each = stats.t.pdf(eyes.slope, 5 + eyes.df, rates[:, None], scale)
    exact = np.log(truth.pdf(rates) @ each).sum() - np.log(other.pdf(rates) @ each).sum()
    ours = [cells.log_likelihood(cells.grid.masses(one)) for one in (truth, other)]
    assert ours[0] - ours[1] == pytest.approx(exact, rel=0.05)


@pytest.mark.long
def test_a_limit_is_where_scipys_constrained_fit_reaches_the_critical_deviance():
    rng = np.random.default_rng(3)
    eyes = measured(two_groups(400, rng), rng)
    cells = slope_likelihood(eyes, Noise(np.log([1, 5]), np.eye(2) / 1e6), Scale())
    model = SplineMixture(cells, [cells.grid.below(-2)])

    def least(*logits):
        held = [
            {"type": "eq", "fun": lambda p, x=x: model.quantities(p[None])[0][0, 2] - x}
            for x in logits
        ]
        return optimize.minimize(
            lambda p: [part[0] for part in model.objective(p[None])[:2]],
            model.start,
            jac=True,
            method="SLSQP",
            constraints=held,
            options={"maxiter": 500},
        ).fun

    for limit in flexible_fit(cells, Scale()).limits["share_rapid"][1:]:
        assert 2 * (least(special.logit(limit)) - least()) == pytest.approx(3.84, abs=0.15)


@pytest.mark.long
def test_intervals_hold_the_shares_of_two_groups():
    rng, held = np.random.default_rng(4), []
    truth = {"mean": -0.2, "half": 0.1 * special.ndtr(2.5), "share_rapid": 0.05}
    for _ in range(12):
        fit = flexible_fit(likelihood_of(measured(two_groups(800, rng), rng)), Scale())
        assert fit.converged and np.ptp(fit.limits["share_rapid"]) < 0.06
        held += [fit.limits[name][1] < value < fit.limits[name][2] for name, value in truth.items()]
    assert sum(held) >= 31  # Of 36: fewer has a chance of under 1% at 95% coverage.


@pytest.mark.parametrize(
    ("eyes", "mean", "sd", "noise"),
    [(20, 0, 0.5, 1), (300, 0, 0, 1), (300, -0.5, 1, 1e-3), (300, -6, 0.3, 1), (300, 0, 0.3, 10)],
)
def test_extreme_cohorts_give_ordered_limits_about_their_own_share(eyes, mean, sd, noise):
    rng = np.random.default_rng(5)
    rates = rng.normal(mean, sd, eyes)
    fit = flexible_fit(likelihood_of(measured(rates, rng, noise)), Scale())
    assert fit.converged
    assert all(lower <= estimate <= upper for estimate, lower, upper in fit.limits.values())
    _, lower, upper = fit.limits["share_rapid"]
    assert lower - 0.005 < np.mean(rates < -2) < upper + 0.005


def test_real_fields_agree_with_the_nonparametric_fit_where_the_secant_does_not(real):
    result = stanprog.fit_distribution(
        real / "uwhvf_visits.csv", outcome="mtd", only="age>=40", bootstrap=0, studies=False
    )
    tails = result.tails.set_index("rate")
    for rate, nonparametric in pd.Series({-1: 0.028, -2: 0.0075}).items():
        assert tails.loc[rate, "lower"] < nonparametric < tails.loc[rate, "upper"]
    assert result.summary["share_rapid"] == tails.loc[-2, "share"]
    assert result.converged and "The secant misfits" in str(result)
