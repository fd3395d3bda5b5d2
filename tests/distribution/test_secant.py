import numpy as np
import pytest
from scipy import integrate, stats

from stanprog.analyses.distribution.continuous import modified_secant
from stanprog.mixed.sech import model_form, published_form
from stanprog.mixed.skew import Sech

REFERENCE = modified_secant(4.36, 1.33, -0.39)
SHAPES = np.exp(np.random.default_rng(0).uniform(-1.5, 2.5, (8, 2))).tolist()


def test_the_reference_distribution_has_its_closed_form_values():
    assert REFERENCE.pdf(-0.39) * (4.36 + 1.33) == pytest.approx(4.009167, abs=1e-6)
    assert REFERENCE.mean() == pytest.approx(-0.793, abs=5e-4)
    assert REFERENCE.std() == pytest.approx(0.824, abs=5e-4)
    assert REFERENCE.cdf(-2) == pytest.approx(0.081238, abs=1e-6)


def test_equal_tails_give_scipys_hyperbolic_secant():
    x, ours, theirs = np.linspace(-30, 30, 61), modified_secant(2, 2, 1), stats.hypsecant(1, 0.5)
    for name in ("pdf", "cdf", "sf"):
        np.testing.assert_allclose(getattr(ours, name)(x), getattr(theirs, name)(x), rtol=1e-11)


@pytest.mark.parametrize(("B", "C"), SHAPES)
def test_areas_and_moments_are_integrals_of_the_papers_formula(B, C):
    x = np.linspace(-45 / C, 45 / B, 200_001)
    height = np.exp(-np.logaddexp(np.log(B) - C * x, np.log(C) + B * x))
    height /= np.trapezoid(height, x)
    mean = np.trapezoid(x * height, x)
    m2, m3, m4 = (np.trapezoid((x - mean) ** n * height, x) for n in (2, 3, 4))
    ours, some = modified_secant(B, C), slice(1, None, 997)
    np.testing.assert_allclose(ours.pdf(x[some]), height[some], rtol=1e-9)
    area = integrate.cumulative_simpson(height, x=x, initial=0)
    np.testing.assert_allclose(ours.cdf(x[some]), area[some], atol=1e-9)
    np.testing.assert_allclose(ours.stats("mvsk"), [mean, m2, m3 / m2**1.5, m4 / m2**2 - 3], 1e-7)


@pytest.mark.parametrize(("B", "C"), [*SHAPES, (100, 1), (1, 100)])
def test_quantiles_invert_both_tails(B, C):
    ours, chances = (
        modified_secant(B, C, 0.3),
        np.array([1e-300, 1e-30, 1e-9, 0.01, 0.4, 0.9, 0.999]),
    )
    np.testing.assert_allclose(ours.cdf(ours.ppf(chances)), chances, rtol=1e-9)
    np.testing.assert_allclose(ours.sf(ours.isf(chances)), chances, rtol=1e-9)


def test_far_tails_are_exponential_where_the_density_underflows():
    log_a = np.log(4.009167)
    left, right = log_a - np.log(4.36) - 1.33e4, log_a - np.log(1.33) - 4.36e4
    assert REFERENCE.logpdf([-1e4 - 0.39, 1e4 - 0.39]) == pytest.approx([left, right], abs=1e-6)
    assert REFERENCE.logcdf(-1e4 - 0.39) == pytest.approx(left - np.log(1.33), abs=1e-6)
    assert REFERENCE.logsf(1e4 - 0.39) == pytest.approx(right - np.log(4.36), abs=1e-6)
    assert REFERENCE.pdf([-np.inf, np.inf]).tolist() == [0, 0]
    assert REFERENCE.cdf([-np.inf, np.inf]).tolist() == [0, 1]


@pytest.mark.parametrize("shapes", [(4.36, 1.33), (500, 1)])
def test_draws_follow_the_distribution_function(shapes):
    ours = modified_secant(*shapes, -0.39)
    assert stats.kstest(ours.rvs(20_000, random_state=1), ours.cdf).pvalue > 0.01


@pytest.mark.parametrize("direction", [1, -1])
def test_the_models_slopes_follow_their_published_form(direction):
    skew = Sech(np.array(0.2))
    mean, sd = skew.moments()
    slopes = 0.7 + direction * 1.5 * (skew.draw(np.random.default_rng(2), (20_000,)) - mean) / sd
    published = published_form(0.7, 1.5, 0.2, direction)
    assert stats.kstest(slopes, modified_secant(*published).cdf).pvalue > 0.01
    assert model_form(*published) == pytest.approx((0.7, 1.5, 0.2 if direction > 0 else 0.8))
