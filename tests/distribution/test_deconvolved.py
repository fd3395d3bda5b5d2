import json

import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog.analyses.distribution.noise import noise_is_alike
from stanprog.analyses.distribution.simulate import simulate_sech

TRUTH = {"B": 4.36, "C": 1.33, "t": -0.39, "share_rapid": 0.081238}
QUICK = {"outcome": "md", "bootstrap": 100, "studies": False, "progress": False}


def row(result, method="deconvolved", group="all"):
    return result.fits.set_index(["method", "group"]).loc[method, group]


def covers(fit, name, truth=TRUTH):
    return fit[f"{name}_lower"] < truth[name] < fit[f"{name}_upper"]


@pytest.fixture(scope="module")
def cohort():
    return simulate_sech(600, 1, visits=4)


@pytest.fixture(scope="module")
def fitted(cohort):
    return stanprog.fit_distribution(cohort, noise="constant", shift="t=-0.2", **QUICK)


def test_deconvolution_recovers_what_the_naive_fits_miss(fitted):
    assert fitted.converged
    assert all(covers(row(fitted), name) for name in TRUTH)
    assert row(fitted, "likelihood")["B_upper"] < TRUTH["B"]
    assert row(fitted, "least_squares")["B_upper"] < TRUTH["B"]
    assert fitted.summary["notes"][0] == "These data are simulated."
    assert "misfits" not in str(fitted)


def test_the_cohort_size_follows_from_the_posteriors_width(fitted):
    eyes = fitted.shift.set_index(["method", "quantity"])["eyes_per_group"]["deconvolved", "t"]
    assert eyes == pytest.approx(2 * 600 * fitted.draws["t"].var() * (2.8 / 0.2) ** 2, rel=0.25)


def test_the_cohort_size_allows_for_eyes_that_differ_in_follow_up():
    """Counting all eyes alike would ask for about 60% more."""
    visits = simulate_sech(1500, 1, visits=10, noise_df=5)
    uneven = visits[visits["years"] < np.random.default_rng(0).integers(2, 11, 1500).repeat(10)]
    fit = stanprog.fit_distribution(uneven, shift="t=-0.2", **QUICK | {"bootstrap": 0})
    eyes = fit.shift.set_index(["method", "quantity"])["eyes_per_group"]["deconvolved", "t"]
    assert eyes == pytest.approx(2 * 1500 * fit.draws["t"].var() * (2.8 / 0.2) ** 2, rel=0.2)


def test_higher_is_worse_mirrors_the_distribution(cohort, fitted):
    flipped = cohort.assign(md=-cohort["md"])
    result = stanprog.fit_distribution(flipped, noise="constant", worse="higher", **QUICK)
    pd.testing.assert_frame_equal(result.tails.assign(rate=-result.tails["rate"]), fitted.tails)
    assert row(result, "flexible")["mean_upper"] == -row(fitted, "flexible")["mean_lower"]
    assert row(result, "flexible")["r_squared"] == pytest.approx(
        row(fitted, "flexible")["r_squared"],
        abs=0.01,  # Rounded slopes can lie on a bin's edge.
    )
    other = row(result)
    mirrored = [other["C"], other["B"], -other["t"], other["share_rapid"]]
    assert mirrored == pytest.approx(list(row(fitted)[list(TRUTH)]), rel=1e-3)


def test_identical_fellow_eyes_do_not_narrow_the_intervals(cohort, fitted):
    both = pd.concat([cohort.assign(eye="OD"), cohort.assign(eye="OS")])
    doubled = stanprog.fit_distribution(both, noise="constant", **QUICK)
    assert doubled.summary["fellow_eye_widening"] == pytest.approx(2**0.5, rel=0.06)
    once, twice = (one.tails["upper"] - one.tails["lower"] for one in (fitted, doubled))
    assert list(twice) == pytest.approx(list(once), rel=0.15)
    for name in ("C", "t", "share_rapid"):
        assert doubled.draws[name].std() == pytest.approx(fitted.draws[name].std(), rel=0.15)


def test_noise_that_differs_between_eyes_is_found_and_allowed_for():
    result = stanprog.fit_distribution(simulate_sech(250, 2, visits=5, noise_df=4), **QUICK)
    assert result.summary["noise"] == "varying"
    noise_df = result.population.set_index("parameter").loc["noise_df"]
    assert noise_df["lower"] < 4 < noise_df["upper"] < 8
    assert all(covers(row(result), name) for name in TRUTH)


def test_one_noise_is_used_only_on_evidence():
    def alike(eyes, noise_df, seed):
        rng = np.random.default_rng(seed)
        return noise_is_alike(
            rng.chisquare(2, eyes) / rng.chisquare(noise_df, eyes), np.full(eyes, 2)
        )

    assert np.mean([alike(3200, 1e9, seed) for seed in range(100)]) > 0.9
    # 29 degrees of freedom put the variances' squared coefficient of variation at the limit.
    assert np.mean([alike(3200, 29, seed) for seed in range(100)]) < 0.12
    assert not alike(60, 1e9, 0)


def test_a_poor_first_test_is_noted_and_can_be_taken_out():
    visits = simulate_sech(1500, 2, visits=3, noise=2)
    visits["md"] -= visits["years"] == 0
    options = QUICK | {"bootstrap": 0, "noise": "constant"}
    plain, allowed = (
        stanprog.fit_distribution(visits, first_visit=on, **options) for on in (False, True)
    )
    biased, sound = row(plain, "flexible"), row(allowed, "flexible")
    assert biased["mean_lower"] > -0.5 and "--first-visit takes it out" in str(plain)
    assert sound["mean_lower"] < -0.793 < sound["mean_upper"]
    # A first residual is a sixth of the second difference, and the offset tilts a slope by half.
    # The weights that guard against uneven noise cost a little precision.
    error = allowed.summary["first_visit_error"]
    assert 1 < error / (2 * np.sqrt(6 / 1500)) < 1.15
    for method in ("flexible", "deconvolved"):
        width = np.ptp(row(allowed, method)[["mean_lower", "mean_upper"]])
        wanted = np.sqrt((0.824**2 + 2) / 1500 + (error / 2) ** 2)
        assert width / 3.92 == pytest.approx(wanted, rel=0.1)


def test_the_command_compares_subgroups_and_reports(cli, tmp_path):
    data = simulate_sech(400, 4)
    second = data["patient"] > "SIM0000200"
    data = data.assign(md=data["md"] - second * data["years"], type=np.where(second, "<q>", "1"))
    data.to_csv(tmp_path / "fields.csv", index=False)
    flags = "--outcome md --by type --noise constant --bootstrap 100 --resamples 100 --shift t=-0.2"
    words = ["distribution", tmp_path / "fields.csv", *flags.split(), "--out", tmp_path / "out"]
    assert cli(*words)[0] == 0
    result, report = stanprog.load(tmp_path / "out"), (tmp_path / "out/report.html").read_text()
    mode = result.differences.set_index(["method", "quantity"]).loc["deconvolved", "t"]
    assert mode["lower"] < -1 < mode["upper"] < 0
    mean = result.differences.set_index(["method", "quantity"]).loc["flexible", "mean"]
    assert mean["lower"] < -1 < mean["upper"] < 0
    assert report.count("<img") == 5
    assert "<q>" not in report and "&lt;q&gt;" in report
    assert cli(*words)[0] == 0
    assert json.loads((tmp_path / "out/summary.json").read_text())["from_cache"]
    pd.testing.assert_frame_equal(stanprog.load(tmp_path / "out").fits, result.fits)


def test_a_saved_version_1_result_draws_its_report(data):
    saved = stanprog.load(data / "formats/1/distribution")
    assert saved.files()["report.html"].count(b"<img") == 2


def test_the_real_fields_of_people_over_40_have_a_long_tail_of_loss(real):
    visits = pd.read_csv(real / "uwhvf_visits.csv")
    options = QUICK | {"outcome": "mtd", "only": "age>=40", "deconvolve": False}
    result = stanprog.fit_distribution(real / "uwhvf_visits.csv", **options)
    ages = visits.groupby(["patient", "eye"])["age"].min()
    assert result.summary["eyes"] == (ages >= 40).sum()
    histogram = row(result, "least_squares")
    assert histogram["C_upper"] < histogram["B_lower"]
