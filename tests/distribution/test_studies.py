import numpy as np
import pytest
from scipy import stats

from stanprog.analyses.distribution.appraise import appraise
from stanprog.analyses.distribution.naive import fit_histograms
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.shift import eyes_to_detect
from stanprog.analyses.distribution.simulate import simulate_sech
from stanprog.analyses.distribution.studies import naive_limit, slope_error

TRUTH, SCALE = Secant(4.36, 1.33, -0.39), Scale()


@pytest.fixture(scope="module")
def paper():
    design = {"schedule": [0, 1, 2], "noise_sd": 1, "eyes": 800}
    return appraise(sizes=[200, 800, 3200], resamples=4000, progress=False, **design)


@pytest.mark.parametrize(
    ("visits", "noise", "expected"),
    [(3, 1, (1.62, 1.09, -0.56)), (6, 1, (3.27, 1.30, -0.43)), (10, 0.5, (4.26, 1.32, -0.39))],
)
def test_the_noise_study_matches_an_independent_simulation(paper, visits, noise, expected):
    row = paper.noise_study.set_index(["visits", "noise_sd"]).loc[visits, noise]
    # Both sides have a simulation error near 1% (0.007 in t), and the expected are rounded.
    assert list(row[["B", "C", "t"]]) == pytest.approx(expected, rel=0.025, abs=0.02)
    exact = naive_limit(
        SCALE.with_noise(TRUTH, np.array([slope_error(range(visits), noise)])), SCALE
    )
    assert exact.one() == pytest.approx(expected, rel=0.01, abs=0.01)


def test_the_spread_of_rapid_progressors_is_near_the_papers(paper):
    study = paper.size_study
    assert study["rapid_fold"].tolist() == pytest.approx([4.0, 1.83, 1.35], rel=0.08)
    assert study["rapid_fold"].tolist() == pytest.approx([3.5, 1.8, 1.3], rel=0.15)
    assert (study["improving_fold"] > study["rapid_fold"]).all()
    np.testing.assert_allclose(study[["B", "C", "t"]], [TRUTH] * 3, rtol=0.07)


def test_the_appraisal_joins_both_studies(paper):
    rows = paper.appraisal.set_index("source")
    for name in ("noise", "noise and size"):
        assert list(rows.loc[name, ["B", "C", "t"]]) == pytest.approx(
            (1.62, 1.09, -0.56), rel=0.025
        )
    assert rows.loc["size", "B_lower"] < TRUTH.B < rows.loc["size", "B_upper"]
    assert rows.loc["noise and size", "B_upper"] < TRUTH.B / 2


def test_bin_limits_are_binomial_quantiles(paper):
    bins = paper.size_histograms.query("eyes == 800")
    counts = np.rint(800 * SCALE.heights(TRUTH))
    expected = stats.binom.ppf([[0.5], [0.025], [0.975]], 800, counts / counts.sum())
    np.testing.assert_allclose(800 * bins[["share", "lower", "upper"]].T, expected)


def test_adding_noise_matches_slopes_regressed_from_visits():
    fields = simulate_sech(30_000, 1, visits=4, noise=2)["md"].to_numpy().reshape(-1, 4)
    counts = SCALE.counts(SCALE.bins(np.polyfit(range(4), fields.T, 1)[0]))
    expected = 30_000 * SCALE.with_noise(TRUTH, np.array([slope_error(range(4), 2)]))
    full = expected > 10
    assert stats.chisquare(counts[full], expected[full], sum_check=False).pvalue > 0.01


@pytest.mark.parametrize("change", [{"t": -0.15}, {"C": -0.15}])
def test_the_stated_cohort_size_has_the_stated_power(change):
    errors, (name,) = np.array([0.45]), change
    table = eyes_to_detect(TRUTH, change, errors, SCALE, 0.8)
    eyes = table.set_index(["method", "quantity"])["eyes_per_group"]["least_squares", name]
    rng, estimates = np.random.default_rng(0), []
    for truth in (TRUTH, TRUTH._replace(**{name: getattr(TRUTH, name) + change[name]})):
        chances = SCALE.with_noise(truth, errors)
        fits = fit_histograms(
            rng.multinomial(int(eyes), chances / chances.sum(), 1500), SCALE, truth
        )
        estimates.append(getattr(fits.secant, name))
    gap = estimates[1] - estimates[0]
    # The binomial error is 1%.
    assert (np.abs(gap) > 1.96 * gap.std()).mean() == pytest.approx(0.8, abs=0.04)
