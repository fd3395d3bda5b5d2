import numpy as np
import pytest

from stanprog.analyses.distribution.continuous import modified_secant
from stanprog.analyses.distribution.shrink import eye_rate, shrink_rates
from stanprog.analyses.distribution.simulate import simulate_sech

SERIES = [
    ([0, 1, 2], [-3, -5, -6]),
    ([0, 0.2], [-3, 2]),
    ([0], [-4]),
    ([0, 1, 2, 3], [-20, -14, -9, -1]),
    (np.arange(12), -2.0 * np.arange(12) + np.tile([0.5, -0.5], 6)),
]


@pytest.mark.parametrize("noise_df", [None, 4])
@pytest.mark.parametrize("published", [(4.36, 1.33, -0.39), (0.8, 6.0, 0.2)])
@pytest.mark.parametrize(("years", "values"), SERIES)
def test_one_eyes_rate_matches_a_fine_grid(years, values, published, noise_df):
    rates = np.linspace(-20, 30, 50_001)
    squares = np.var(values - rates[:, None] * np.array(years), axis=1) * len(years) / 1.5**2
    if noise_df is None:
        log_likelihood = -squares / 2
    else:
        log_likelihood = -(noise_df + len(years) - 1) / 2 * np.log1p(squares / noise_df)
    weight = modified_secant(*published).pdf(rates) * np.exp(log_likelihood - log_likelihood.max())
    weight /= weight.sum()
    mean = weight @ rates
    sd = np.sqrt(weight @ (rates - mean) ** 2)
    ours = eye_rate(years, values, published=published, noise_sd=1.5, noise_df=noise_df)
    assert [ours["slope"], ours["slope_sd"]] == pytest.approx([mean, sd], abs=0.005 * sd)
    below = np.interp([ours["slope_lower"], ours["slope_upper"], -2, 0], rates, np.cumsum(weight))
    assert [0.025, 0.975, ours["p_rapid"], ours["p_progressing"]] == pytest.approx(below, abs=0.01)


def test_the_true_prior_beats_least_squares_and_covers():
    data = simulate_sech(3000, 5, visits=3)
    eyes = shrink_rates(data, outcome="md", noise_sd=1, progress=False).eyes
    truth = data["true_slope"].to_numpy()[::3]
    assert np.std(eyes["slope"] - truth) < 0.8 * np.std(eyes["ols_slope"] - truth)
    covered = (eyes["slope_lower"] < truth) & (truth < eyes["slope_upper"])
    assert covered.mean() == pytest.approx(0.95, abs=0.012)  # Three binomial errors.
