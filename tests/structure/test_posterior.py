import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats

from stanprog.analyses.structure.lines import LineStatistics, lines_up_to, plain_cohort
from stanprog.analyses.structure.posterior import Prior, summarise
from stanprog.analyses.structure.priors import Noise

AHEAD = 1.7


class Adaptive:
    """The posterior as an integral over the slope, where stanprog integrates over the noise."""

    def __init__(self, n, spread, squares, mean, sd, c0=0.001, d0=0.001):
        self.n, self.spread, self.rest, self.df = n, spread, squares + d0, n - 1 + c0
        self.mean, self.sd = mean, sd
        lines = LineStatistics(*(np.array([v]) for v in (n, 0.0, 0.0, 0.0, spread, squares)))
        prior = Prior(*(np.array([v]) for v in (mean, sd, c0, d0)))
        self.ours = {k: v[0] for k, v in summarise(lines, prior, np.array([AHEAD])).items()}
        steps = np.array([-40, -8, -2, 0, 2, 8, 40])
        spike = np.sqrt(self.rest / spread / self.df)
        ours = self.ours["slope"] + steps * self.ours["slope_sd"]
        self.knots = np.unique([steps * spike, mean + steps * sd, ours])
        self.peak = self.log_density(self.knots).max()
        self.mass = 1
        self.mass = self.expect(lambda b: 1)

    def log_density(self, b):
        own = self.df / 2 * np.log(self.rest + self.spread * b * b)
        return -0.5 * ((b - self.mean) / self.sd) ** 2 - own

    def expect(self, function, below=np.inf):
        def integrand(b):
            return function(b) * np.exp(self.log_density(b) - self.peak)

        pieces = itertools.pairwise(np.unique(self.knots.clip(max=below)))
        return (
            sum(integrate.quad(integrand, *piece, epsabs=1e-11)[0] for piece in pieces) / self.mass
        )

    def future_below(self, y):
        def given(b):
            variance = (self.rest + self.spread * b * b) / self.df * (1 + 1 / self.n)
            return special.stdtr(self.df, (y - AHEAD * b) / np.sqrt(variance))

        return self.expect(given)

    def misses(self):
        """In posterior SDs for the moments, and in probability for the rest."""
        ours, mean = self.ours, self.expect(lambda b: b)
        sd = np.sqrt(self.expect(lambda b: (b - mean) ** 2))
        return np.abs(
            [
                (ours["slope"] - mean) / sd,
                ours["slope_sd"] / sd - 1,
                self.expect(lambda b: 1, ours["slope_lower"]) - 0.025,
                self.expect(lambda b: 1, ours["slope_upper"]) - 0.975,
                self.expect(lambda b: 1, 0) - ours["p_progressing"],
                self.future_below(ours["lower"]) - 0.025,
                self.future_below(ours["upper"]) - 0.975,
            ]
        )


@pytest.mark.parametrize(
    "case",
    [(3, 2, 0, -1, 0.3), (3, 2, 1e-3, 2, 0.5), (3, 30, 0, -3, 0.7), (5, 10, 0.01, -1, 0.19)],
)
def test_two_moded_posteriors_match_adaptive_integration(case):
    exact = Adaptive(*case)
    heights = exact.log_density(np.linspace(-5, 5, 100_001))
    assert np.sum(np.diff(np.sign(np.diff(heights))) < 0) == 2
    moments, limits = np.split(exact.misses(), [2])
    assert moments.max() < 1e-8
    assert limits.max() < 1e-5  # A quantile stops within 0.004 of its normal score, plus one step.


@pytest.mark.parametrize("seed", range(40))
def test_any_posterior_matches_adaptive_integration(seed):
    rng = np.random.default_rng(seed)
    n, c0 = rng.choice([3, 3, 4, 8, 40]), rng.choice([0.001, 0.001, 6, 200])
    spread, noise, sd = 10 ** rng.uniform([-1, -4, -3], [2, 1, 0.5])
    mean = rng.normal() * rng.choice([0.1, 2])
    assert Adaptive(n, spread, noise * n, mean, sd, c0, c0 * noise).misses().max() < 1e-4


def test_running_lines_and_their_flat_posterior_are_least_squares():
    rng = np.random.default_rng(0)
    eye, years = np.repeat([0, 1], 7), np.tile(np.sort(rng.uniform(0, 9, 7)), 2)
    values = 1e5 + rng.normal(size=14)
    ends = np.array([2, 6, 9, 12])
    lines = lines_up_to(plain_cohort(eye, years, values, np.arange(2)), ends)
    ours = summarise(lines, Prior.flat(4), np.full(4, 11.0))
    for i, end in enumerate(ends):
        t, y = years[end // 7 * 7 : end + 1], values[end // 7 * 7 : end + 1]
        line, reach = stats.linregress(t, y), stats.t.ppf(0.975, len(t) - 2)
        assert ours["slope_upper"][i] == pytest.approx(line.slope + reach * line.stderr)
        error = line.stderr * np.sqrt((len(t) + 1) * t.var() + (11 - t.mean()) ** 2)
        expected = line.intercept + 11 * line.slope - reach * error
        assert ours["lower"][i] == pytest.approx(expected, abs=1e-6)


def test_the_cohorts_noise_is_recovered():
    rng, eyes = np.random.default_rng(0), 20_000
    variance, count = 0.5 * 6 / rng.chisquare(6, eyes), rng.integers(3, 9, eyes)
    spread, zero = count * 2.0, np.zeros(eyes)
    lines = LineStatistics(count, zero, zero, zero, spread, variance * rng.chisquare(count - 2))
    noise = Noise.of(lines)
    # The tolerance is about three standard errors.
    assert (noise.df, noise.variance) == pytest.approx((6, 0.5), rel=0.06)
