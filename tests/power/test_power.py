from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanprog
from stanprog.mixed.simulate import RNFL, simulate_cohort

DESIGN = {"years": 4, "visits": 6, "slowing": 0.6}
TIMES = np.linspace(0, 4, 6)


@pytest.fixture(scope="module")
def fit():
    truth = {name: value for name, value in RNFL.items() if not name.endswith("df")}
    cohort = simulate_cohort(300, 1, truth | {"slope": -0.8}, "gaussian")
    return stanprog.fit_rates(cohort, outcome="rnfl", family="gaussian", noise="constant")


def closed_form(fit, per_arm, eyes):
    p, rates = fit.model["estimates"], fit.model["true_rates"]
    shared = rates["sd"] ** 2 / (1 + (p["eye_slope_scale"] / p["patient_slope_scale"]) ** 2)
    own = rates["sd"] ** 2 - shared + rates["noise_sd"] ** 2 / (len(TIMES) * TIMES.var())
    shift = 0.6 * abs(rates["mean"]) / np.sqrt(2 * (shared + own / eyes) / per_arm)
    return stats.nct.sf(stats.t.isf(0.025, 2 * per_arm - 2), 2 * per_arm - 2, shift)


@pytest.mark.parametrize("eyes", [1, 2])
def test_the_power_curve_matches_the_closed_form(fit, eyes):
    curve = stanprog.power(fit, per_arm=50, eyes_per_patient=eyes, **DESIGN).power_curve
    assert (
        abs(curve["power"] - closed_form(fit, curve["per_arm"], eyes)) < 4 * curve["power_se"]
    ).all()


def test_a_model_of_independent_eyes_needs_the_fellow_correlation(fit):
    single = fit.model | {"variant": fit.model["variant"] | {"nested": False}}
    with pytest.raises(stanprog.InputError, match="--fellow-correlation"):
        stanprog.power(single, per_arm=50, eyes_per_patient=2, **DESIGN)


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


def test_a_floor_hides_change_and_costs_power(fit):
    usual, floored = (
        stanprog.power(fit, per_arm=50, **DESIGN, valid_range=limits).summary["power"]
        for limits in (None, (82, 200))
    )
    assert floored < usual - 0.2


@pytest.mark.parametrize(("slowing", "allocation"), [(0.3, 1), (0.3, 2), (0.01, 1), (0.01, 0.5)])
def test_published_figures_give_the_noncentral_t_size(slowing, allocation):
    asked = {"slowing": slowing, "allocation": allocation, "years": 4, "visits": 6, "power": 0.8}
    found = stanprog.power(rate=-0.5, rate_sd=0.4, noise_sd=1, **asked).summary
    sizes = np.array([found["per_arm"], found["treated_arm"]])
    error = np.sqrt((0.16 + 1 / (len(TIMES) * TIMES.var())) * (1 / sizes).sum())
    df = sizes.sum() - 2
    exact = stats.nct.sf(stats.t.isf(0.025, df), df, 0.5 * slowing / error)
    # The pool's own variance is good to 0.6%, which is 0.3 points of power.
    assert exact == pytest.approx(0.8, abs=0.008 + 3 * found["power_se"])
    assert sizes[1] == np.ceil(allocation * sizes[0])
    assert found["method"] == ("simulation" if slowing > 0.1 else "closed form")
    assert [found[name] for name in ("rate", "rate_sd", "noise_sd")] == [-0.5, 0.4, 1]


def test_the_command_line_and_a_study_need_no_model(cli, tmp_path):
    figures = {"rate": 0.3, "rate_sd": 0.13, "noise_sd": 0.05, "slowing": 0.2, "per_arm": 40}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in figures.items()]
    status, said, _ = cli("power", *flags, "--unit", "mm", "--no-report", "--out", tmp_path / "a")
    assert status == 0 and "0.300 mm per year" in said and "0.240 (SD 0.130)" in said
    lines = ["[[analysis]]", 'name = "size"', 'command = "power"', "report = false"]
    (tmp_path / "study.toml").write_text(
        "\n".join(lines + [f"{n} = {v}" for n, v in figures.items()])
    )
    study = stanprog.run_study(tmp_path / "study.toml", out=tmp_path / "b", jobs=1)
    assert study["size"].summary["power"] == stanprog.load(tmp_path / "a").summary["power"]


def test_skewed_slopes_keep_their_mean_and_sd_under_the_student_model():
    """Its `slope` is a typical eye's, which here is under two thirds of the mean."""
    rng, years = np.random.default_rng(1), np.arange(8.0)
    slopes = -rng.gamma(0.5, 0.8, (400, 1))
    values = rng.normal(-5, 2, (400, 1)) + slopes * years + rng.normal(0, 0.8, (400, 8))
    visits = {
        "patient": np.arange(400).repeat(8),
        "years": np.tile(years, 400),
        "md": values.ravel(),
    }
    fit = stanprog.fit_rates(pd.DataFrame(visits), outcome="md", method="ml", calibrate=False)
    found = stanprog.power(fit, per_arm=50, simulations=100, **DESIGN).summary
    assert abs(fit.model["estimates"]["slope"]) < 0.8 * abs(slopes.mean())
    assumed = [found[name] for name in ("rate", "rate_sd", "noise_sd")]
    assert assumed == pytest.approx([slopes.mean(), slopes.std(), 0.8], rel=0.06)


def test_entry_limits_select_eyes_and_an_override_replaces_one_figure(fit):
    p, asked = fit.model["estimates"], DESIGN | {"per_arm": 20, "simulations": 100}
    level = np.hypot(p["eye_intercept_scale"], p["patient_intercept_scale"])
    baseline = stats.norm(p["intercept"], np.hypot(level, fit.model["true_rates"]["noise_sd"]))
    covariance = sum(
        p[f"{n}_intercept_scale"] * p[f"{n}_slope_scale"] * p[f"{n}_correlation"]
        for n in ("eye", "patient")
    )
    found = stanprog.power(fit, max_baseline=75, **asked).summary
    assert found["eligible"] == pytest.approx(baseline.cdf(75), abs=0.005)
    moved = -covariance * baseline.pdf(75) / baseline.cdf(75)  # A truncated normal's mean.
    assert found["rate"] - fit.model["true_rates"]["mean"] == pytest.approx(moved, abs=0.01)
    found = stanprog.power(fit, rate=-2, **asked).summary
    assert (found["rate"], found["rate_sd"]) == pytest.approx((-2, fit.model["true_rates"]["sd"]))


def test_assurance_averages_the_closed_form_over_the_mean_rate(fit):
    doubtful = fit.model | {"true_rates": fit.model["true_rates"] | {"mean_se": 0.25}}
    found = stanprog.power(doubtful, per_arm=120, assurance=True, **DESIGN).summary
    means = fit.model["true_rates"]["mean"] + 0.25 * stats.norm.ppf(np.arange(0.5, 100) / 100)
    each = SimpleNamespace(
        model=fit.model | {"true_rates": fit.model["true_rates"] | {"mean": means}}
    )
    assert found["power"] == pytest.approx(closed_form(each, 120, 1).mean(), abs=0.025)
    assert found["power"] < closed_form(fit, 120, 1) - 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slowing": 0.3}, "one of --per-arm"),
        ({"slowing": 30, "per_arm": 9}, "at most 1"),
        ({"slowing": 1e-4, "power": 0.9}, "the limit"),
        ({"slowing": 0.3, "per_arm": 9, "min_baseline": 500}, "Widen the limits"),
    ],
)
def test_impossible_requests_are_refused(fit, options, message):
    with pytest.raises(stanprog.InputError, match=message):
        stanprog.power(fit, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Missing: --noise-sd"),
        ({"noise_sd": 1, "min_baseline": 2}, "needs a fitted model"),
        ({"noise_sd": 1, "eyes_per_patient": 2}, "--fellow-correlation"),
    ],
)
def test_published_figures_must_be_enough(options, message):
    with pytest.raises(stanprog.InputError, match=message):
        stanprog.power(rate=1, rate_sd=1, slowing=0.3, per_arm=9, **options)
