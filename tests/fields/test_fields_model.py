import json

import numpy as np
import pandas as pd
import pytest
from fields.plain_eye import compare
from fields.series import BLIND, HEALTHY, POINTS, PRINTED, X, Y, eye, fit

import stanprog
from stanprog.analyses.fields import estimate
from stanprog.analyses.fields.fit import forecast_fields, predict_fields
from stanprog.analyses.fields.population import Geometry, Model, Population
from stanprog.analyses.fields.score import Scorer
from stanprog.analyses.fields.series import Batch
from stanprog.analyses.fields.simulate import draw_eyes, draw_slopes
from stanprog.analyses.fields.stored import shipped
from stanprog.analyses.fields.trends import progression_p
from stanprog.engine.mode import examine
from stanprog.visits.field_grids import from_coordinates, standard_grids

USUAL = shipped()["parameters"]
MODEL = Model(Population.of(USUAL), Geometry.of(standard_grids()["24-2"]))
SMALL_X, SMALL_Y = np.reshape(np.meshgrid([-15, -9, -3], [9, 3, -3, -9]), (2, -1))
SMALL = Geometry.of(from_coordinates(SMALL_X, SMALL_Y))


def drawn(model, tests, eyes):
    values, slopes = draw_eyes(model, np.arange(float(tests)), eyes, np.random.default_rng(1))
    patient, years = np.divmod(np.arange(eyes * tests), tests)
    points = pd.DataFrame(np.concatenate(values).clip(0, 60), columns=POINTS[: len(model.hill)])
    return points.assign(patient=patient + 100, years=years, simulated=True), slopes.ravel()


@pytest.mark.long
def test_an_eyes_posterior_matches_a_plain_stan_program(tmp_path):
    years, rng = np.arange(6.0), np.random.default_rng(1)
    level = np.array([6, 17, 26, 12, 22, 29, 27, 30, 31, 28, 28, 30])
    slope = np.array([-2, -2, -1, -1.5, -1, 0, 0, 0, 0, 0, 0, 0])
    values = rng.normal(level + slope * years[:, None], 1 + (30 - level) / 8).round().clip(0)
    values[2, 8] = 15  # A lapse of attention.
    found = compare(Model(MODEL.population, SMALL), years, values, 500, tmp_path)
    # 500 draws leave about 0.07 SD of Monte Carlo error in each mean.
    assert (values == 0).any()
    assert found["slope"].abs().mean() < 0.15 and found["level"].abs().mean() < 0.2
    assert found["sd_ratio"].mean() == pytest.approx(1, abs=0.15)
    assert found["covered"].mean() == pytest.approx(0.95, abs=0.03)


def test_a_cohorts_population_is_recovered(tmp_path):
    changed = {"noise_scale": 2.2, "slope_scale": 0.3, "height_scale": 0.8, "level_centre": 31}
    cohort, _ = drawn(Model(Population.of(USUAL | changed), SMALL), 6, 40)
    pd.DataFrame({"x": SMALL_X, "y": SMALL_Y}).to_csv(tmp_path / "grid.csv", index=False)
    found = fit(cohort, grid=tmp_path / "grid.csv", population="auto")
    table = found.population.set_index("parameter")
    assert found.converged and found.summary["fitted_eyes"] == 40 and found.model["simulated"]
    for name, value in changed.items():  # Within three standard errors.
        estimated, lower, upper = table.loc[name]
        assert abs(estimated - value) < 0.77 * (upper - lower), name
    assert table["lower"]["noise_scale"] > USUAL["noise_scale"]


def test_intervals_cover_slopes_drawn_from_the_model():
    cohort, truth = drawn(MODEL, 7, 80)
    found = fit(cohort).locations
    covered = (found["slope_lower"] <= truth) & (truth <= found["slope_upper"])
    assert covered.mean() == pytest.approx(0.95, abs=0.025)  # Locations of an eye err together.
    assert (found["slope"] - truth).std() < 0.6 * (found["ols_slope"] - truth).std()


def test_sectors_intervals_cover_when_neighbours_share_their_noise():
    rng, grid, years = np.random.default_rng(1), standard_grids()["24-2"], 2 * np.arange(7.0)
    slopes = draw_slopes(MODEL, np.full((60, 52), 28.0), rng)
    distance = np.hypot(X[~BLIND, None] - X[~BLIND], Y[~BLIND, None] - Y[~BLIND])
    shared = 0.3 * np.eye(52) + 0.7 * np.exp(-distance / 8)
    noise = rng.multivariate_normal(np.zeros(52), 1.5 * shared, (60, 7))
    values = 28 + slopes[:, None] * (years - 6)[:, None] + noise
    scorer = Scorer.of(MODEL, grid, (), 1)
    rates = scorer.batch(Batch(np.arange(60), np.tile(years, (60, 1)), values))["averages"]
    truth = slopes @ scorer.averages.T
    # Two standard errors of 420 intervals. Taking the noise as independent covers 91%.
    assert ((rates[:, 2] < truth) & (truth < rates[:, 3])).mean() == pytest.approx(0.95, abs=0.025)


def test_false_alarms_hold_when_the_model_is_wrong():
    """Skewed noise, three times the model's, with bad days."""
    rng, years = np.random.default_rng(1), np.array([0, 0.2, 1, 1.5, 4])
    fields = 30 - rng.exponential(4, (600, 5, 52)) - rng.exponential(2, (600, 5, 1))
    flagged = progression_p(MODEL, np.tile(years, (600, 1)), fields, 0) <= 0.05
    assert np.mean(flagged) == pytest.approx(0.05, abs=0.025)  # The standard error is 0.009.


def test_a_falling_sector_is_found_and_placed():
    falling = (X < 0) & (Y > 0)
    found = fit(eye(-1.5 * falling, 10))
    rates = found.locations.groupby(falling[~BLIND])["slope"].mean()
    assert found.eyes["progressing"][0]
    assert rates[True] == pytest.approx(-1.5, abs=0.35) and abs(rates[False]) < 0.15
    assert found.sectors.set_index("sector")["slope"].idxmin() == "inferotemporal"
    assert found.eyes["slope"][0] == pytest.approx(found.locations["slope"].mean())


def test_one_fast_location_is_not_smoothed_away():
    found = fit(eye(-4.0 * (np.arange(54) == 13), 10)).locations.set_index("location")
    assert found["slope"][14] < -2.5 and found["p_progressing"][14] > 0.99


def test_the_floor_does_not_flatten_a_slope_and_blind_points_do_not_progress():
    low, gone = (X < 0) & (Y > 0), Y < -10
    series = eye(-5.0 * low, 10, np.where(low, 14, np.where(gone, -20, HEALTHY)))
    found = fit(series).locations
    falling, blind = found[low[~BLIND]], found[gone[~BLIND]]
    assert falling["ols_slope"].mean() > -3.6
    assert falling["slope"].mean() == pytest.approx(-5, abs=0.8)
    assert blind["blind"].all() and not blind[["slope", "p_progressing"]].to_numpy().any()


def test_a_lapse_moves_the_slope_less_than_it_moves_least_squares():
    series = eye()
    series.loc[7, "l23"] = 8
    found = fit(series).locations.set_index("location").loc[23]
    assert found["ols_slope"] < -3 and found["slope"] > -0.5


def test_short_gappy_and_blind_series_are_ordinary(tmp_path):
    gappy = eye(patient="c")
    gappy[POINTS] = gappy[POINTS].mask(np.random.default_rng(1).random((8, 54)) < 0.3)
    gappy["l5"] = np.nan
    parts = [eye(tests=1), eye(tests=2, patient="b"), gappy, eye(level=-30, patient="d")]
    found = fit(pd.concat([*parts, eye(noise=0, patient="e")]), at=[6])
    assert np.isfinite(found.locations[["slope", "slope_lower", "slope_upper"]]).all(axis=None)
    assert np.isfinite(found.forecast[["predicted", "lower", "upper"]]).all(axis=None)
    assert not found.eyes["progressing"].any()
    assert list(found.eyes["p_value"].isna()) == [True, False, False, False, False]
    unmeasured = found.forecast.query("patient == 'c' and location == 5")["predicted"]
    assert unmeasured.item() == pytest.approx(HEALTHY[4], abs=2)
    assert len(list((found.save(tmp_path) / "patients").iterdir())) == 5


def test_a_models_orientation_serves_only_new_eyes_that_do_not_show_their_own():
    mirrored = eye(-2.0 * (X < -10), 4, eye="OS")
    printed, expected = mirrored.copy(), fit(mirrored)
    printed[POINTS] = mirrored[POINTS].to_numpy()[:, PRINTED]
    for new in (printed, mirrored.assign(l26=25, l35=25)):
        found = predict_fields(expected.model, new, {"progress": False})
        pd.testing.assert_frame_equal(found.locations, expected.locations)


def test_the_hessian_from_grouped_differences_is_the_whole_one():
    model, years = Model(MODEL.population, SMALL), np.arange(4.0)
    values, _ = draw_eyes(model, years, 6, np.random.default_rng(1))
    target = estimate.target_at([(years, one) for one in values], model)
    whole = examine(target, target.each("start"), True).covariance
    scale = np.sqrt(np.outer(whole.diagonal(), whole.diagonal()))
    assert estimate.curvature(target).covariance / scale == pytest.approx(whole / scale, abs=0.02)


def test_a_stored_model_scores_as_the_fit_did():
    series = pd.concat([eye(-0.5), eye(seed=1, eye="OS")])
    found = fit(series, at=[5])
    model = json.loads(found.files(report=False)["model.json"])
    again = predict_fields(model, series, {"at": [5], "progress": False})
    for name in ("eyes", "locations", "forecast", "tests"):
        pd.testing.assert_frame_equal(again.tables[name], found.tables[name])
    pd.testing.assert_frame_equal(forecast_fields(found, None, {"at": [5]}), found.forecast)
    assert "Lions Eye Institute" in model["fitted_to"] and model["credit"]
    for damaged in ({"parameters": USUAL | {"fast_share": 2}}, {"grid": {}}, {"format_version": 9}):
        with pytest.raises(stanprog.InputError, match=r"damaged|Upgrade"):
            predict_fields(model | damaged, series, {})


def test_results_do_not_depend_on_the_rows_order_or_the_other_eyes():
    series = pd.concat([eye(-0.5), eye(seed=1, patient="b")])
    alone, mixed = fit(series[:8]), fit(series.sample(frac=1, random_state=1))
    pd.testing.assert_frame_equal(alone.locations, mixed.locations[:52])
    pd.testing.assert_frame_equal(alone.eyes, mixed.eyes[:1])


def test_real_retested_eyes_are_seldom_flagged(real):
    tests = pd.read_csv(real / "fields" / "halifax_retest.csv").drop(columns="date")
    orders = [
        tests.sample(frac=1, random_state=i).groupby("patient").head(6).assign(order=i)
        for i in range(4)
    ]
    tests = pd.concat(orders).assign(patient=lambda t: t["patient"] * 10 + t["order"])
    found = fit(tests.assign(years=tests.groupby("patient").cumcount() / 2))
    assert found.eyes["progressing"].mean() < 0.11  # 5%, and three standard errors.
    assert (found.locations["p_progressing"] > 0.95).mean() < 0.05
