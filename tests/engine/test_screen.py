"""The screened proposal is exact whatever its surrogate says, and efficient when that is right."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import stanprog
from stanprog.engine.mode import Mode
from stanprog.engine.proposal import Proposal, efficiency
from stanprog.engine.screen import Screen
from stanprog.engine.surrogate import Surrogate
from stanprog.engine.target import Parameter, Target

# A gamma scale, a beta share, and a coefficient whose SD is that scale's root.
SCALE, SHARE = stats.gamma(12, scale=1 / 6), stats.beta(2, 4)
PARAMETERS = (
    Parameter("scale", 1.0, 0, skewed=True),
    Parameter("share", 0.5, 0, 1),
    Parameter("coefficient", 0.0, linear=True, multiplier=2.0),
)
TARGET = Target(Path(), {}, PARAMETERS)
MODE = Mode(np.array([2, 1 / 3, 0]), 0, np.zeros(3), np.diag([0.1, 0.8, 0.5]))


def log_density(points):
    scale, share, coefficient = points.T
    return SCALE.logpdf(scale) + SHARE.logpdf(share) + stats.norm(0, scale**0.5).logpdf(coefficient)


def screened(rng, heights=log_density):
    first = Proposal.at_mode(TARGET, MODE)
    pilot = first.draw(rng, 400)
    return Screen.of(first, Surrogate.fit(TARGET, MODE, pilot, heights(pilot)), rng)


@pytest.mark.parametrize("tilt", [0, 1.5])
def test_weighted_draws_have_the_known_moments_even_under_a_wrong_surrogate(tilt):
    rng = np.random.default_rng(0)
    screen = screened(rng, lambda points: log_density(points) + tilt * points[:, 1:].sum(axis=1))
    points = screen.draw(rng, 100_000)
    weights = np.exp(log_density(points) - screen.log_density(points))
    means = np.average(np.column_stack([points, points[:, 2] ** 2]), axis=0, weights=weights)
    # Four Monte Carlo errors.
    sds = np.array([SCALE.std(), SHARE.std(), 2**0.5, 3])
    errors = 4 * sds / np.sqrt(len(points) * efficiency(np.log(weights)))
    np.testing.assert_array_less(np.abs(means - [2, 1 / 3, 0, 2]), errors)
    assert errors[2] < 0.25


def test_a_good_surrogate_makes_the_draws_nearly_the_targets_own():
    rng = np.random.default_rng(0)
    screen = screened(rng)
    points = screen.draw(rng, 4000)
    assert efficiency(log_density(points) - screen.log_density(points)) > 0.9


def test_a_useless_surrogate_still_lets_points_through():
    rng = np.random.default_rng(0)
    screen = screened(rng)
    broken = dataclasses.replace(screen.surrogate, reach=0)
    assert len(Screen.of(screen, broken, rng).draw(rng, 100)) == 100


@pytest.mark.parametrize(("eyes", "seed"), [(30, 11), (500, 13)])
def test_a_funnel_needs_neither_nuts_nor_many_proposals(eyes, seed):
    """In these cohorts a slope scale may be zero, which sets its correlation free."""
    summary = stanprog.fit_rates(stanprog.simulate("rnfl", eyes, seed), outcome="rnfl").summary
    assert summary["converged"] and summary["sampler"] == "independence"
    assert summary["evaluations"] < 15_000
