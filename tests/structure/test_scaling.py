import json

import numpy as np
import pandas as pd
import pytest

from stanprog.analyses.structure import ranks
from stanprog.analyses.structure.scaling import (
    AbsoluteSlopes,
    kendall,
    passing_bablok,
)


def every_slope(x, y):
    """The full matrix, with NaN for a pair of identical points."""
    with np.errstate(all="ignore"):
        return np.abs((y[:, None] - y) / (x[:, None] - x))


@pytest.mark.parametrize("n", [2, 3, 7, 64, 65, 300])
def test_swaps_are_those_of_brute_force(n):
    rng = np.random.default_rng(n)
    first, second = rng.permutation(n), rng.permutation(n)
    a, b = np.argsort(first), np.argsort(second)
    swapped = (a[:, None] < a) != (b[:, None] < b)
    assert ranks.count_swaps(first, second) == swapped.sum() // 2
    assert (ranks.swaps_per_point(first, second) == swapped.sum(axis=1)).all()
    listed = sorted(map(sorted, zip(*ranks.list_swaps(first, second), strict=True)))
    assert listed == np.argwhere(np.triu(swapped)).tolist()


@pytest.mark.parametrize("n", [5, 40, 900])
@pytest.mark.parametrize("digits", [0, 1, 8], ids=["mostly tied", "some ties", "no ties"])
def test_every_order_statistic_is_that_of_brute_force(n, digits):
    rng = np.random.default_rng(n + digits)
    x = rng.normal(0, 1.5, n).round(digits)
    y = (x + rng.standard_t(3, n)).round(digits)
    matrix = every_slope(x, y)
    expected = np.sort(matrix[np.triu(~np.isnan(matrix))])
    slopes = AbsoluteSlopes(x, y)
    assert slopes.count == len(expected)
    for rank in np.linspace(0, len(expected) - 1, 9).astype(int):
        assert slopes.ranked(rank) == pytest.approx(expected[rank], rel=1e-9)
    middle = expected[len(expected) // 2]
    signs = np.where(np.isclose(matrix, middle, rtol=1e-12), 0, np.sign(matrix - middle))
    assert (slopes.signs(middle) == np.nansum(signs, axis=1)).all()


def test_a_slope_that_very_many_pairs_share_is_found_without_bisecting():
    rng = np.random.default_rng(0)
    x = rng.integers(8, size=2000) * 0.1
    y = 0.7 * (x + rng.integers(3, size=2000) * 0.1)
    slopes = AbsoluteSlopes(x, y)
    assert slopes.quantile(0.5) == pytest.approx(np.nanmedian(every_slope(x, y)), rel=1e-9)
    assert len(slopes._probes) < 15  # Bisection alone takes over 30.


def test_points_on_one_line_give_its_slope():
    x = np.arange(1000.0)
    assert AbsoluteSlopes(x, 3 * x + 2).quantile(0.5) == pytest.approx(3, rel=1e-9)


def test_the_scale_and_its_interval_match_mcr_in_any_unit(data):
    cohort = pd.read_csv(data / "paired_simulated.csv")
    mcr = json.loads((data / "structure_mcmcpack.json").read_text())["passing_bablok_equivariant"]
    x, y = cohort["rim_area"].to_numpy(), cohort["ms"].to_numpy()
    for unit in (1, 1000):
        found = passing_bablok(unit * x, y, pd.factorize(cohort["patient"])[0])
        ours = [unit * found[name] for name in ("scale", "scale_lower", "scale_upper")]
        assert ours == pytest.approx(list(mcr.values()), abs=1e-6)  # Given to six places.


def test_kendalls_test_matches_r(data):
    cohort = pd.read_csv(data / "paired_simulated.csv")
    found = kendall(*cohort[["rim_area", "ms"]].to_numpy().T, pd.factorize(cohort["patient"])[0])
    # cor.test(method = "kendall")
    assert (found.tau, found.z) == pytest.approx((0.2025806, 11.912), rel=1e-4)


def test_only_the_statistics_by_patient_survive_repeated_visits():
    rng, patient = np.random.default_rng(1), np.repeat(np.arange(60), 5)
    tests, covered = [], []
    for _ in range(200):
        x, y = rng.normal(size=(2, 60))[:, patient] + rng.normal(0, 0.3, (2, 300))
        tests.append(kendall(x, y, patient))
        scale = passing_bablok(x[:200], y[:200], patient[:200])  # By symmetry the truth is 1.
        covered.append(scale["scale_lower_by_patient"] < 1 < scale["scale_upper_by_patient"])
    # Three binomial standard errors are 0.046.
    assert np.mean([test.p_by_patient < 0.05 for test in tests]) == pytest.approx(0.05, abs=0.046)
    assert np.mean([test.p < 0.05 for test in tests]) > 0.2
    assert np.mean(covered) == pytest.approx(0.95, abs=0.046)
