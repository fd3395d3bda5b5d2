"""The shares of eyes by rate, when the model's symmetric slopes are wrong. No fit is needed."""

import numpy as np
import pytest

from stanprog.mixed import shares
from stanprog.mixed.eyes import Judgement
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

EYES, YEARS = 2000, np.arange(7.0)
JUDGEMENT = Judgement(categories=(0.5, 1))


def two_groups(rng, eyes=EYES):
    return np.where(
        rng.random(eyes) < 0.2, rng.normal(-1.2, 0.4, eyes), rng.normal(-0.1, 0.15, eyes)
    )


def found(levels, slopes, unit=1.0, judgement=JUDGEMENT):
    """Under a Student model with the moments of the levels and the slopes, and noise of 1."""
    eye, years = np.repeat(np.arange(len(slopes)), len(YEARS)), np.tile(YEARS, len(slopes))
    outcome = levels[eye] + slopes[eye] * years + np.random.default_rng(9).normal(size=len(eye))
    cohort = Cohort(
        eye,
        years,
        unit * outcome,
        np.empty((len(eye), 0)),
        np.unique(eye),
        np.empty((len(slopes), 0)),
    )
    sizes = {"intercept": levels.mean(), "slope": slopes.mean(), "noise_scale": 1}
    sizes |= {"eye_intercept_scale": 0.7 * levels.std(), "eye_slope_scale": 0.7 * slopes.std()}
    values = {n: unit * v for n, v in sizes.items()} | {"eye_correlation": 0.0, "tail_df": 4.0}
    draws = {name: np.array([value]) for name, value in values.items()}
    return shares.rate_shares(
        Population(Variant("student", False, False), draws), cohort, judgement
    )


def holds(table, slopes):
    counted = np.histogram(slopes, [-np.inf, -1, -0.5, 0, np.inf])[0] / len(slopes)
    return ((table[:, 1] <= counted) & (counted <= table[:, 2])).all()


def test_two_groups_of_eyes_are_counted():
    """The Student model's own shares are off by 4 and 11 points for fast and moderate eyes."""
    rng = np.random.default_rng(0)
    table = found(rng.normal(-5, 4, EYES), slopes := two_groups(rng))
    assert holds(table, slopes) and table[:, 0].sum() == pytest.approx(1)
    assert (table[:2, 2] - table[:2, 1] < 0.06).all()


def test_skewed_levels_do_not_pass_for_skewed_rates():
    rng = np.random.default_rng(1)
    slopes = rng.normal(-0.25, 0.25, EYES)
    table = found(-2 * rng.lognormal(0, 1, EYES), slopes)
    assert holds(table, slopes) and table[0, 2] < 0.01


def test_eyes_that_seem_to_share_one_rate_still_leave_doubt():
    table = found(np.linspace(-9, 0, 40), np.full(40, -0.25))
    assert table[2, 0] > 0.7 and (table[:, 2] - table[:, 1] > 0.05).all()


def test_units_change_nothing_and_a_sample_stands_for_a_large_cohort(monkeypatch):
    monkeypatch.setattr(shares, "MOST_PATIENTS", 400)
    rng = np.random.default_rng(2)
    levels, slopes = rng.normal(-5, 4, EYES), np.sort(two_groups(rng))
    table = found(levels, slopes)
    assert holds(table, slopes) and table[0, 2] - table[0, 1] > 0.06
    other = found(levels, slopes, 1000, Judgement(categories=(500, 1000)))
    np.testing.assert_allclose(other, table, atol=1e-6)
