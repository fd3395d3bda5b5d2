import numpy as np
import pytest
from scipy import stats

from stanprog.mixed.families import FAMILIES
from stanprog.mixed.kernel.mixture import NORMAL_DF, Scalar
from stanprog.mixed.representative import representative


@pytest.mark.parametrize("df", [5, 30, NORMAL_DF])
@pytest.mark.parametrize("seed", range(3))
def test_a_lumpy_mixture_matches_scipy(df, seed):
    rng = np.random.default_rng(seed)
    weight = rng.dirichlet([0.5] * 4, 200).T
    centre, scale = rng.normal(0, 6, weight.shape), rng.lognormal(0, 1, weight.shape)
    mixture, parts = Scalar(weight, centre, scale**2, np.full(200, df)), stats.t(df, centre, scale)
    for p in (0.025, 0.5, 0.975):
        x = mixture.quantile(p)
        # Wallace's approximation to the t distribution is within 0.001 from 5 degrees of freedom.
        np.testing.assert_allclose((weight * parts.cdf(x)).sum(axis=0), p, atol=1e-3)
        np.testing.assert_allclose((weight * parts.pdf(x)).sum(axis=0), mixture.pdf(x), rtol=1e-5)


def test_representative_draws_keep_the_mean_and_covariance():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 6)) @ rng.normal(size=(6, 6)) + 50
    draws = dict(zip(["eye_slope_scale", *"abcde"], values.T, strict=True))
    few = np.array(list(representative(draws, FAMILIES["gaussian"], 5000).values()))
    assert few.shape == (6, 24)
    np.testing.assert_allclose(few.mean(axis=1), values.mean(axis=0))
    np.testing.assert_allclose(np.cov(few, ddof=0), np.cov(values.T, ddof=0), atol=1e-8)
