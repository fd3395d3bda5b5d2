"""Forecasts of eyes that leave their straight lines, which only the calibration can get right."""

import numpy as np
import pytest
from mixed.drifting import drifting_fields

import stanprog

KNOWN, THRESHOLD = 4, -9


@pytest.fixture(scope="module")
def fit():
    return stanprog.fit_rates(drifting_fields(1200, 1), outcome="md", method="ml")


@pytest.fixture(scope="module")
def later(fit):
    """New eyes' forecasts from their first four fields, beside what happened."""
    new = drifting_fields(3000, 2)
    hidden = new["years"] >= KNOWN
    found = stanprog.predict(fit, new.assign(md=new["md"].mask(hidden)), until=THRESHOLD)
    truth = new[hidden].reset_index(drop=True)
    return found.forecast.assign(md=truth["md"], true_md=truth["true_md"]), found.eyes


def test_measurements_are_covered_at_every_level_and_horizon(later):
    """Without the calibration, the last year's intervals cover under 90%."""
    forecast, _ = later
    covered = forecast["md"].between(forecast["lower"], forecast["upper"])
    for groups in (forecast["years"], np.digitize(forecast["predicted"], [-12, -6, -3])):
        assert covered.groupby(groups).mean().between(0.925, 0.975).all()


def test_the_trend_covers_the_truth(later):
    """The straight line's own intervals cover about 70%."""
    forecast, _ = later
    covered = forecast["true_md"].between(forecast["trend_lower"], forecast["trend_upper"])
    assert covered.groupby(forecast["years"]).mean().between(0.9, 0.98).all()


@pytest.mark.parametrize("chance", [0.1, 0.5, 0.9])
def test_chances_of_passing_a_threshold_come_true(later, chance):
    forecast, _ = later
    near = forecast[(forecast["p_past"] - chance).abs() < 0.05]
    assert len(near) > 200
    assert (near["true_md"] < THRESHOLD).mean() == pytest.approx(near["p_past"].mean(), abs=0.07)


def test_the_time_until_a_threshold_agrees_with_those_chances(later):
    forecast, eyes = later
    last = forecast[forecast["years"] == 8].reset_index(drop=True)
    for column, chance in (("years_until_lower", 0.025), ("years_until", 0.5)):
        after_the_data = eyes[column] > KNOWN
        agree = (eyes[column] < 8) == (last["p_past"] > chance)
        assert agree[after_the_data].mean() > 0.98


def test_forecasts_stay_within_the_measures_range(fit):
    new, (low, high) = drifting_fields(200, 3), fit.model["limits"]
    found = stanprog.predict(fit, new, at=[60])
    values = found.forecast.loc[:, "predicted":"trend_upper"]
    assert values.min(axis=None) == low and values.max(axis=None) <= high
    assert any("--valid-range" in note for note in found.summary["notes"])
    narrower = stanprog.predict(fit, new.query("md > -30"), at=[60], valid_range=(-31, 20))
    assert narrower.forecast["lower"].min() == -31


def test_an_eye_measured_beyond_the_fitted_range_is_not_pulled_into_it(fit):
    new = drifting_fields(1, 3).eval("md = md - 60")
    assert stanprog.predict(fit, new, at=[9]).forecast["upper"][0] < fit.model["limits"][0]
