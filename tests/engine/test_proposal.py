"""The proposal is exact whatever its surrogate says, and efficient when that is right."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, stats

import stanprog
from stanprog.engine.mode import Mode
from stanprog.engine.proposal import Proposal, Thinning, efficiency
from stanprog.engine.target import Parameter, Target

# A gamma scale, a beta share, and two coefficients. The first's SD is that scale's root. The
# second is the first times the share, plus a standard normal.
SCALE, SHARE = stats.gamma(12, scale=1 / 6), stats.beta(2, 4)
PARAMETERS = (
    Parameter("scale", 1.0, 0, skewed=True),
    Parameter("share", 0.5, 0, 1),
    Parameter("coefficients", np.zeros(2), linear=True, multiplier=2.0, group=1),
)
TARGET = Target(Path(), {}, PARAMETERS)
CURVATURE = linalg.block_diag(0.1, 0.8, np.array([[2, 2 / 3], [2 / 3, 11 / 9]]) / 4)
MODE = Mode(np.array([2, 1 / 3, 0, 0]), 0, np.zeros(4), CURVATURE)


def log_density(points):
    scale, share, first, second = points.T
    coefficients = stats.norm(0, scale**0.5).logpdf(first) + stats.norm(share * first).logpdf(
        second
    )
    return SCALE.logpdf(scale) + SHARE.logpdf(share) + coefficients


def improved(rng, heights=log_density):
    first = Proposal.at_mode(TARGET, MODE, heights)
    pilot, _ = first.draw(rng, 400)
    return first.improved(pilot, heights(pilot), rng)


@pytest.mark.parametrize("tilt", [0, 1.5])
def test_weighted_draws_have_the_known_moments_even_under_a_wrong_surrogate(tilt):
    rng = np.random.default_rng(0)
    proposal = improved(rng, lambda points: log_density(points) + tilt * points[:, 1:3].sum(axis=1))
    points, density = proposal.draw(rng, 100_000)
    weights = np.exp(log_density(points) - density)
    moments = np.column_stack([points, points[:, 2] ** 2, points[:, 2] * points[:, 3]])
    means = np.average(moments, axis=0, weights=weights)
    # Four Monte Carlo errors.
    sds = np.array([SCALE.std(), SHARE.std(), 2**0.5, 1.15, 3, 2])
    errors = 4 * sds / np.sqrt(len(points) * efficiency(np.log(weights)))
    np.testing.assert_array_less(np.abs(means - [2, 1 / 3, 0, 0, 2, 2 / 3]), errors)
    assert errors[2] < 0.25


def test_a_good_surrogate_makes_the_draws_nearly_the_targets_own():
    rng = np.random.default_rng(0)
    points, density = improved(rng).draw(rng, 4000)
    assert efficiency(log_density(points) - density) > 0.9


def test_the_coefficients_density_is_that_of_their_draws_and_has_the_stated_derivatives():
    rng = np.random.default_rng(0)
    found, x = improved(rng).coefficients, rng.uniform(0.1, 1, (50, 2))
    values, density = found.draw(rng, x)
    scores = found.scores(values, x)
    np.testing.assert_allclose(scores.log_density, density)
    for kind, column in np.ndindex(3, 2):
        regression = found.regression.copy()
        regression[kind, 0, column] += 1e-6
        moved = dataclasses.replace(found, regression=regression).scores(values, x).log_density
        derivative = scores.derivatives[kind][:, column]
        np.testing.assert_allclose((moved - density) / 1e-6, derivative, atol=1e-4)


def test_a_useless_surrogate_still_lets_points_through():
    rng = np.random.default_rng(0)
    proposal = improved(rng)
    broken = dataclasses.replace(proposal.thinning.surrogate, reach=0)
    points, density = proposal.mixture.draw(rng, 2000)
    thinning = Thinning.of(broken, broken(points) - density)
    assert len(thinning.draw(proposal.mixture, rng, 100)[0]) == 100


def test_forty_sites_and_a_category_of_one_patient_need_few_proposals():
    cohort = stanprog.simulate("rnfl", 400, 3)
    number = cohort.groupby("patient").ngroup()
    cohort["site"] = "S" + (number % 40).where(number > 0, 40).astype(str)
    summary = stanprog.fit_rates(cohort, outcome="rnfl", covariates="site").summary
    assert summary["converged"] and summary["sampler"] == "independence"
    assert summary["evaluations"] < 15_000


@pytest.mark.parametrize(("eyes", "seed"), [(30, 11), (500, 13)])
def test_a_funnel_needs_neither_nuts_nor_many_proposals(eyes, seed):
    """In these cohorts a slope scale may be zero, which sets its correlation free."""
    summary = stanprog.fit_rates(stanprog.simulate("rnfl", eyes, seed), outcome="rnfl").summary
    assert summary["converged"] and summary["sampler"] == "independence"
    assert summary["evaluations"] < 15_000
