import numpy as np
import pytest
from scipy import stats

import stanprog
from stanprog.mixed.model import read_model
from stanprog.mixed.simulate import RNFL, simulate_cohort
from stanprog.mixed.trial import Trial

DESIGN = {"years": 4, "visits": 6, "slowing": 0.6}
TIMES = np.linspace(0, 4, 6)


@pytest.fixture(scope="module")
def fit():
    truth = {name: value for name, value in RNFL.items() if not name.endswith("df")}
    cohort = simulate_cohort(300, 1, truth | {"slope": -0.8}, "gaussian")
    return stanprog.fit_rates(cohort, outcome="rnfl", family="gaussian", noise="constant")


def closed_form(fit, per_arm, eyes):
    p = fit.model["estimates"]
    own = p["eye_slope_scale"] ** 2 + p["noise_scale"] ** 2 / (len(TIMES) * TIMES.var())
    shift = (
        0.6 * abs(p["slope"]) / np.sqrt(2 * (p["patient_slope_scale"] ** 2 + own / eyes) / per_arm)
    )
    return stats.nct.sf(stats.t.isf(0.025, 2 * per_arm - 2), 2 * per_arm - 2, shift)


@pytest.mark.parametrize("eyes", [1, 2])
def test_the_power_curve_matches_the_closed_form(fit, eyes):
    curve = stanprog.power(fit, per_arm=50, eyes_per_patient=eyes, **DESIGN).power_curve
    assert (
        abs(curve["power"] - closed_form(fit, curve["per_arm"], eyes)) < 4 * curve["power_se"]
    ).all()


def test_the_sample_size_reaches_the_power(fit, cli, tmp_path):
    fit.save(tmp_path / "fit", report=False)
    flags = [
        "--slowing",
        0.6,
        "--years",
        4,
        "--visits",
        6,
        "--power",
        0.9,
        "--out",
        tmp_path / "out",
    ]
    assert cli("power", tmp_path / "fit" / "model.json", *flags)[0] == 0
    summary = stanprog.load(tmp_path / "out").summary
    assert closed_form(fit, summary["per_arm"], 1) == pytest.approx(
        0.9, abs=4 * summary["power_se"]
    )


@pytest.mark.parametrize(
    "options", [{}, {"eyes_per_patient": 2, "dropout": 0.4, "assurance": True}]
)
def test_no_effect_gives_five_percent(fit, options):
    found = stanprog.power(fit, per_arm=60, **DESIGN | {"slowing": 0}, **options).summary
    assert found["power"] == pytest.approx(0.05, abs=0.012)  # 3.5 Monte Carlo errors.


def test_dropout_costs_power_and_scaling_the_slopes_gains_it(fit):
    usual, lost, scaled = (
        stanprog.power(fit, per_arm=50, **DESIGN, **options).summary["power"]
        for options in ({}, {"dropout": 0.5}, {"effect": "scale"})
    )
    assert lost + 0.1 < usual < scaled


def test_simulated_eyes_stay_within_the_range(fit):
    model = fit.model | {"limits": [70, 90]}
    values = read_model(model).simulate_trial(np.random.default_rng(0), Trial(500, TIMES, 0.3))
    assert (values.min(), values.max()) == (70, 90)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slowing": 0.3}, "one of --per-arm"),
        ({"slowing": 30, "per_arm": 9}, "at most 1"),
        ({"slowing": 1e-4, "power": 0.9}, "the limit"),
    ],
)
def test_impossible_requests_are_refused(fit, options, message):
    with pytest.raises(stanprog.InputError, match=message):
        stanprog.power(fit, **options)
