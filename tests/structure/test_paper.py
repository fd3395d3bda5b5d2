"""The paper's own method."""

import json
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanprog
from stanprog.analyses.structure.simulate import simulate_paired


def fit(cohort, **options):
    usual = {"outcome": "ms", "structure": "rim_area", "prior": "paper"}
    return stanprog.fit_structure(cohort, **usual | options)


@pytest.fixture(scope="module")
def cohort(data):
    return pd.read_csv(data / "paired_simulated.csv")


@pytest.fixture(scope="module")
def paper(cohort):
    return fit(cohort, scale=6.06)


def assert_sound(result):
    for name in {"eyes", "forecast", "predictions"} & set(result.tables):
        table = result.tables[name]
        assert not table.isna().any(axis=None)
        for upper in table.filter(regex="upper"):
            assert (table[upper] - table[upper.replace("upper", "lower")] > 1e-3).all()


def test_the_papers_prior_matches_mcmcpack(paper, data):
    theirs = pd.DataFrame(json.loads((data / "structure_mcmcpack.json").read_text())["eyes"])
    ours = paper.eyes[: len(theirs)]
    for name in ("prior_mean", "prior_sd"):
        assert ours[name].to_numpy() == pytest.approx(theirs[name], abs=1e-6)
    # With 40,000 draws, Monte Carlo errors are 0.005, 0.0035 and 0.013 SDs. These are five each,
    # since P003's chain is four out: it gave -0.2574, where 20 other seeds average -0.2590.
    assert ours["slope"][2] == pytest.approx(-0.25899, abs=3e-4)
    for name, allowed in {"slope": 0.025, "sd": 0.018, "lower": 0.065, "upper": 0.065}.items():
        mine = ours["slope" if name == "slope" else f"slope_{name}"]
        assert ((mine - theirs[name]).abs() < allowed * theirs["sd"]).all()


def test_the_papers_prior_loses_on_long_series_when_structure_misleads():
    lengths = fit(simulate_paired(300, 0, "complete", 13), scale=6.06).lengths
    assert list(lengths["rmspe"] < lengths["ols_rmspe"])[::9] == [True, False]


@pytest.mark.parametrize("length", [3, 6])
def test_no_later_visit_of_any_eye_reaches_a_prediction(cohort, length):
    later = cohort.groupby("patient").cumcount() >= length
    changed = cohort.assign(ms=cohort["ms"] - 2 * later, rim_area=cohort["rim_area"] - 0.1 * later)
    before, after = (
        fit(c, scale=6.06).predictions.query(f"visits <= {length}").drop(columns="observed")
        for c in (cohort, changed)
    )
    pd.testing.assert_frame_equal(before, after, check_exact=True)


def test_a_rolling_forecast_is_the_fit_of_the_cohort_so_far(cohort):
    early = fit(cohort.groupby("patient").head(4), scale=6.06, at=[2, 9])
    rolling = fit(cohort, scale=6.06).predictions.query("visits == 4")
    assert rolling["slope_upper"].to_numpy() == pytest.approx(early.eyes["slope_upper"])
    at_nine = early.forecast.query("years == 9")
    line = early.eyes["intercept"] + 9 * early.eyes["slope"]
    assert at_nine["predicted"].to_numpy() == pytest.approx(line)


def test_the_evaluation_matches_a_plain_loop(paper, cohort):
    errors, flags = {}, {}
    for patient, eye in cohort.groupby("patient"):
        t, y = eye["years"].to_numpy(), eye["ms"].to_numpy()
        lines = {k: stats.linregress(t[:k], y[:k]) for k in range(3, len(t))}
        misses = [y[k] - line.intercept - line.slope * t[k] for k, line in lines.items()]
        errors[patient] = np.sqrt(np.mean(np.square(misses)))
        if times := [t[k - 1] for k, f in lines.items() if f.slope < -0.25 and f.pvalue < 0.05]:
            flags[patient] = times
    patients, overall = paper.patients, paper.evaluation.iloc[0]
    assert patients["ols_rmspe"].to_numpy() == pytest.approx(list(errors.values()))
    signed = stats.wilcoxon(patients["ols_rmspe"], patients["rmspe"], alternative="greater")
    assert overall["wilcoxon_v"] == signed.statistic
    assert overall["wilcoxon_p"] == pytest.approx(2 * signed.pvalue, rel=1e-6, abs=0)
    counts = paper.flags.query("rate == -0.25 and method == 'least_squares'").iloc[0]
    assert (counts["slopes"], counts["patients"]) == (sum(map(len, flags.values())), len(flags))
    first = paper.first_flags.query("rate == -0.25 and flagged_by != 'prior'")
    assert first["patients"] @ first["ols_years"] == pytest.approx(sum(map(min, flags.values())))
    assert list(paper.evaluation["patients"]) == [
        179,
        179,
        (cohort["patient"].value_counts() > 9).sum(),
    ]


def test_the_structures_unit_does_not_matter(cohort):
    other = fit(cohort.assign(rim_area=1000 * cohort["rim_area"] + 7))
    pd.testing.assert_frame_equal(other.eyes, fit(cohort).eyes, atol=1e-6)


def test_row_order_names_and_cores_do_not_change_the_fit(cohort):
    both = {"structure": ["rim_area", "other"]}
    cohort = cohort[:400].assign(other=cohort["rim_area"] ** 2)
    first = fit(cohort, **both, jobs=1)
    again = fit(
        cohort.assign(patient="x" + cohort["patient"]).sample(frac=1, random_state=0), **both
    )
    assert (first.summary["from_cache"], again.summary["from_cache"]) == (False, True)
    pd.testing.assert_frame_equal(
        first.predictions, fit(cohort, **both, jobs=2, cache=False).predictions
    )
    assert (first.eyes["slope"] == again.eyes["slope"]).all()


@pytest.mark.parametrize("sign", [-1, 0])
def test_measures_that_are_not_positively_related_fall_back(cohort, sign):
    result = fit(cohort.assign(rim_area=sign * cohort["rim_area"]))
    assert (result.summary["prior"], result.summary["scale"]) == ("none", None)
    assert "not positively related" in result.summary["notes"][0]
    assert (result.eyes["slope"] == result.eyes["ols_slope"]).all()
    assert_sound(result)


def test_a_negative_scale_serves_a_measure_that_rises_with_damage(cohort):
    cup = fit(cohort.assign(rim_area=3 - cohort["rim_area"]), scale=-6.06)
    pd.testing.assert_frame_equal(cup.eyes, fit(cohort, scale=6.06).eyes, atol=1e-6)


@pytest.mark.parametrize("others", [0, 200])
@pytest.mark.parametrize("copies", [1, 6])
def test_collinear_values_get_intervals_with_width(cohort, others, copies):
    t, bent = np.array([0, 0.7, 1.4, 2.1]), np.array([0, 0.1, -0.1, 0.05])
    shapes = {"both": (0, 0), "field": (0, 1), "structure": (1, 0)}
    eyes = [
        pd.DataFrame({"patient": f"A{copy}{name}", "eye": "OD", "years": t}).assign(
            ms=30 - 0.1 * copy * t + 9 * field * bent, rim_area=1.2 + structure * bent
        )
        for copy in range(copies)
        for name, (field, structure) in shapes.items()
    ]
    result = fit(pd.concat([*eyes, cohort[:others]]), scale=6.06)
    assert list(result.eyes["collinear"][: 3 * copies]) == list(shapes) * copies
    assert "exactly on a line" in result.summary["notes"][-1]
    assert_sound(result)


def test_one_eye_cannot_calibrate_but_can_use_the_papers_prior(cohort, paper):
    eye = cohort.query("patient == 'P001'")
    assert "--prior paper" in fit(eye, prior="calibrated").summary["fallback"]
    assert fit(eye, scale=6.06).eyes["slope"][0] == pytest.approx(paper.eyes["slope"][0], rel=1e-12)


def test_memory_grows_with_the_rows_and_not_their_square():
    cohort = simulate_paired(1200, 0)
    tracemalloc.start()
    fit(cohort, longest_series=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * len(cohort)  # A tenth of one float for each pair of rows.


def test_the_command_writes_the_papers_figures(cli, tmp_path):
    cohort = simulate_paired(150, 0).replace({"patient": {"SIM000002": "<b>$x$"}})
    cohort.to_csv(tmp_path / "in.csv", index=False)
    flags = ["--outcome", "ms", "--structure", "rim_area", "--show-patient", "<b>$x$"]
    flags += ["--prior", "paper"]
    status, printed, _ = cli("structure", tmp_path / "in.csv", *flags, "--out", tmp_path / "out")
    assert status == 0
    assert "simulated" in printed
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;b&gt;$x$" in page
    assert re.findall(r"Figure (\d+)\.", page) == list("1234567")
    figures = {path.stem for path in (tmp_path / "out" / "figures").iterdir()}
    assert figures == {"pairs", "errors", "gains", "widths", "example", "growing", "scale"}
    saved = stanprog.load(tmp_path / "out")
    assert pd.read_csv(tmp_path / "out" / "eyes.csv")["slope"].to_numpy() == pytest.approx(
        saved.eyes["slope"]
    )
    curves = saved.details["example"]["densities"].query("visits == 3")
    ratio = curves["posterior"] / curves["prior"] / curves["likelihood"]
    assert ratio.to_numpy() == pytest.approx(ratio.median(), rel=1e-3)  # Bayes' rule.


@pytest.mark.parametrize("kind", ["three pairs", "unrelated sector", "one eye"])
def test_the_report_copes_with_little_to_show(cohort, kind):
    results = {
        "three pairs": lambda: fit(cohort.groupby("patient").head(3)),
        "unrelated sector": lambda: fit(cohort.assign(flat=1), structure=["flat", "rim_area"]),
        "one eye": lambda: fit(cohort[:4], scale=6.06),
    }
    assert "figures/example.svg" in results[kind]().files()
