"""Risk factors, groups, trials and the tables of a paper."""

import json

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import stanprog
from stanprog.mixed.averages import Average
from stanprog.mixed.checks import _cross_products
from stanprog.mixed.design import Design
from stanprog.visits.cohort import Cohort

LME4 = {"family": "gaussian", "noise": "constant", "method": "ml"}
ML = {"outcome": "md", "method": "ml"}
RATES_ONLY = ML | {"calibrate": False}


@pytest.fixture(scope="module")
def fields():
    fields, rng = stanprog.simulate("field", 300, 1), np.random.default_rng(0)
    patient = pd.factorize(fields["patient"])[0]
    fields["arm"] = np.where(patient % 2, "active", "sham")
    fields["iop"] = rng.normal(16, 3, len(fields)).round()
    return fields.eval("md = md - 0.3 * years * (arm == 'sham')")


def test_coefficients_groups_and_contrasts_match_lme4_with_emmeans(real, data):
    theirs = json.loads((data / "questions_emmeans.json").read_text())
    fields = pd.read_csv(real / "uwhvf_visits.csv").query("sex in ['F', 'M']")
    formula = "age / 10 * sex + cut(max(psd), 3, 8)"
    fit = stanprog.fit_rates(
        fields, outcome="mtd", covariates=formula, by="sex", univariable=True, **LME4
    )
    assert fit.summary["log_likelihood"] == pytest.approx(theirs["log_likelihood"], abs=0.01)
    effects = fit.effects.set_index(["model", "term"])
    names = {"age": "age / 10", "sexM": "sex[M]", "age:sexM": "age / 10:sex[M]"}
    names |= {"bandb": "max(psd)[3 to <8]", "bandc": "max(psd)[8+]"}
    pairs = [
        (
            effects.loc[(model, names[row["term"]]), ["estimate", "lower", "upper"]],
            row["estimate"],
            row["se"],
        )
        for model in ("adjusted", "unadjusted")
        for row in theirs[model]
    ]
    for (_, ours), row in zip(fit.groups.iterrows(), theirs["groups"], strict=True):
        pairs.append((ours[["slope", "lower", "upper"]], row["years.trend"], row["SE"]))
    contrast = theirs["contrasts"][0]
    pairs.append(
        (
            fit.contrasts.loc[0, ["difference", "lower", "upper"]],
            contrast["estimate"],
            contrast["SE"],
        )
    )
    for (estimate, lower, upper), value, se in pairs:
        assert estimate == pytest.approx(value, abs=se / 50)
        # lme4's errors take the variances as known, which makes them a little smaller.
        assert (upper - lower) / 3.92 == pytest.approx(se, rel=0.05)


def test_groups_without_other_covariates_are_their_eyes_mean_slopes(fields):
    fit = stanprog.fit_rates(fields, by="arm", **RATES_ONLY)
    eyes = fit.eyes.merge(fields[["patient", "arm"]].drop_duplicates())
    np.testing.assert_allclose(fit.groups["slope"], eyes.groupby("arm")["slope"].mean(), atol=1e-3)
    contrast = fit.contrasts.iloc[0]
    assert (contrast["group"], contrast["against"]) == ("sham", "active")
    assert contrast["lower"] < -0.3 < contrast["upper"]
    assert (
        fit.baseline_groups.query("characteristic == 'visits'")["count"].tolist()
        == fit.groups["eyes"].tolist()
    )


def test_a_trial_shares_its_baseline_and_gives_the_slowing(fields, cli, tmp_path):
    fields.to_csv(tmp_path / "trial.csv", index=False)
    words = [
        "--outcome",
        "md",
        "--arm",
        "arm",
        "--control",
        "Sham",
        "--covariates",
        "sex * age / 10",
    ]
    status, out, _ = cli(
        "rates",
        tmp_path / "trial.csv",
        *words,
        "--method",
        "ml",
        "--no-calibrate",
        "--out",
        tmp_path / "out",
    )
    fit = stanprog.load(tmp_path / "out")
    assert status == 0 and "active slows the mean rate by" in out
    assert (
        "slope:arm[active]" in fit.model["estimates"]
        and "arm[active]" not in fit.model["estimates"]
    )
    assert fit.summary["slowing"] == pytest.approx(
        1 - fit.groups["slope"][1] / fit.groups["slope"][0]
    )
    assert fit.summary["slowing_lower"] < 0.6 < fit.summary["slowing_upper"]
    np.testing.assert_allclose(fit.visit_means["observed"], fit.visit_means["fitted"], atol=0.4)
    assert {"effects", "interactions", "visit_means"} < {
        p.stem for p in (tmp_path / "out" / "figures").iterdir()
    }


def test_fiellers_limits_are_where_the_difference_stops_being_significant():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(3, 50)) / 50
    a, b = (
        Average(mean, noise[i] + noise[2], np.zeros(50), np.zeros(9))
        for i, mean in enumerate((0.8, 1.0))
    )
    _, lower, upper = a.ratio(b)
    assert (a - b * lower).interval()[1] == pytest.approx(0, abs=1e-12)
    assert (a - b * upper).interval()[2] == pytest.approx(0, abs=1e-12)
    assert np.isnan(a.ratio(b - a)[1:]).all()


def test_baseline_is_the_regression_of_true_slopes_on_true_levels():
    """Age lowers the level, and acts on the slope only through it."""
    rng = np.random.default_rng(1)
    age = rng.normal(0, 10, 1500)
    level = -0.3 * age + rng.normal(0, 3, 1500)
    slope = -0.3 + 0.05 * level + rng.normal(0, 0.2, 1500)
    eye, years = np.indices((1500, 5)).reshape(2, -1)
    md = level[eye] + slope[eye] * years + rng.normal(0, 1.5, len(eye))
    visits = pd.DataFrame({"patient": eye, "years": 1.0 * years, "md": md, "x": age[eye]})
    fit = stanprog.fit_rates(
        visits, outcome="md", covariates="x + baseline / 2", univariable=True, **LME4
    )
    effects = fit.effects.set_index(["model", "term"])
    truths = {("adjusted", "x"): 0, ("adjusted", "baseline / 2"): 0.1, ("unadjusted", "x"): -0.015}
    for key, truth in truths.items():
        assert effects["lower"][key] < truth < effects["upper"][key]
    plain = stanprog.fit_rates(visits, outcome="md", covariates="x", **LME4)
    np.testing.assert_allclose(fit.eyes["slope"], plain.eyes["slope"], atol=2e-3)
    assert "slope:baseline" in set(fit.population["parameter"])


def test_expressions_carry_into_predict(fields):
    fields = fields.rename(columns={"years": "t", "age": "years"})
    formula = "baseline + C(sex, ref='M') * log(years) + cut(max(iop), 20) + sd(iop) + iop"
    fit = stanprog.fit_rates(fields, time="t", covariates=formula, arm="arm", control="sham", **ML)
    scored = stanprog.predict(json.loads(json.dumps(fit.model)), fields, at=[9])
    pd.testing.assert_frame_equal(scored.eyes, fit.eyes, atol=1e-9)
    np.testing.assert_allclose(
        fit.predict(at=[9])["predicted"], scored.forecast["predicted"], atol=1e-6
    )


def test_the_flow_counts_who_is_left_after_each_rule(fields):
    fit = stanprog.fit_rates(fields, quality="iop<=19", min_visits=5, **RATES_ONLY)
    good = fields.query("iop <= 19")
    long = good[good.groupby(["patient", "eye"])["md"].transform("size") >= 5]
    expected = [
        [t["patient"].nunique(), t.groupby(["patient", "eye"]).ngroups, len(t)]
        for t in (fields, good, long)
    ]
    assert fit.flow[["patients", "eyes", "visits"]].to_numpy().tolist() == expected
    assert fit.flow["step"].tolist() == ["in the file", "fails iop <= 19", "fewer than 5 visits"]
    assert isinstance(fit.figures["flow"], Figure)


def test_a_released_flow_hides_a_step_of_few_patients():
    from stanprog.visits.flow import large_steps

    table = pd.DataFrame(
        [
            ["in the file", 100, 150, 900, 0],
            ["a", 90, 130, 800, 30],
            ["b", 89, 129, 795, 1],
            ["c", 89, 129, 794, 1],
        ],
        columns=["step", "patients", "eyes", "visits", "patients_affected"],
    )
    assert large_steps(table, None).to_numpy().tolist() == [
        ["in the file", 100, 150, 900],
        ["several rules", 89, 129, 794],
    ]


def test_several_outcomes_are_each_fitted_and_combined(fields, cli, tmp_path):
    fields.eval("upper = 2 * md").to_csv(tmp_path / "two.csv", index=False)
    words = [
        "--outcome",
        "md",
        "--outcome",
        "upper",
        "--by",
        "arm",
        "--method",
        "ml",
        "--no-calibrate",
        "--out",
        tmp_path / "out",
    ]
    assert cli("rates", tmp_path / "two.csv", *words)[0] == 0
    fit = stanprog.load(tmp_path / "out")
    means = fit.outcomes.set_index("outcome")["mean_eye_slope"]
    assert means["upper"] == pytest.approx(2 * means["md"], rel=1e-4) and len(fit.groups) == 4
    assert fit["md"].summary == stanprog.load(tmp_path / "out" / "md").summary
    assert "upper" in (tmp_path / "out" / "report.html").read_text()


def test_a_notebook_gets_html_draws_and_loo(fields):
    fit = stanprog.fit_rates(
        fields.query("patient < 'SIM000060'").replace({"SIM000001": "<b>"}), outcome="md"
    )
    assert "&lt;b&gt;" in fit._repr_html_() and "<b>" not in fit._repr_html_()
    draws, eyes = fit.slope_draws(4000), fit.eyes.set_index(["patient", "eye"])
    assert ((draws.mean() - eyes["slope"]) / eyes["slope_sd"]).abs().max() < 0.07
    np.testing.assert_allclose((draws < 0).mean(), eyes["p_progressing"], atol=0.035)
    right, left = (draws.xs(side, axis=1, level="eye") for side in ("OD", "OS"))
    assert right.corrwith(left).mean() > 0.2  # Fellow eyes share their patient's effect.
    tree = fit.to_arviz()
    assert tree["log_likelihood"].sizes["patient"] == 59
    assert arviz_stats.loo(tree).elpd == pytest.approx(fit.comparison["elpd_loo"][0], abs=0.7)


def test_the_chance_by_an_age_is_the_trends_at_that_age(fields, tmp_path):
    fit, new = stanprog.fit_rates(fields, **ML), fields.query("patient < 'SIM000004'")
    found = stanprog.predict(fit, new, until=-9, by_age=99, age="age", pages=True)
    first = new[new["patient"] == "SIM000001"]
    then = stanprog.predict(
        fit, first, until=-9, at=[99 - first["age"].iloc[0]], age="age"
    ).forecast
    np.testing.assert_allclose(found.eyes["p_reached"][: len(then)], then["p_past"], atol=1e-4)
    np.testing.assert_allclose(then["age"], 99)
    assert found.summary["expected_reached"] == pytest.approx(found.eyes["p_reached"].sum())
    pages = (found.save(tmp_path) / "patients.html").read_text()
    assert pages.count("<h1") == 3 and "by age 99 is" in pages


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            lambda f: f.assign(arm=f["arm"].mask(f.index == 3, "other")),
            {"arm": "arm", "control": "sham"},
            "differs between the visits",
        ),
        (lambda f: f, {"arm": "arm", "control": "placebo"}, "active, sham"),
        (lambda f: f, {"arm": "arm"}, "needs both"),
        (lambda f: f, {"by": "iop", "covariates": "iop"}, "is a number in --covariates"),
        (lambda f: f, {"by": "sex * arm"}, "one column"),
        (lambda f: f.eval("copy = arm"), {"by": "arm", "covariates": "copy"}, "collinear"),
        (
            lambda f: f.assign(arm=f["arm"].mask(f["patient"] == "SIM000001", "x")),
            {"by": "arm"},
            "group 'x'",
        ),
        (lambda f: f, {"covariates": "baseline * sex"}, "Use it alone"),
        (lambda f: f, {"covariates": "first(md)"}, "write 'baseline'"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(fields, change, options, message):
    with pytest.raises(stanprog.InputError, match=message):
        stanprog.fit_rates(change(fields), **ML, **options)


def test_the_questions_carry_into_a_release_that_reproduces(fields, tmp_path):
    fields.assign(surgery=np.where(fields["sex"] == "F", 2.5, np.nan)).to_csv(
        tmp_path / "eyes.csv", index=False
    )
    (tmp_path / "study.toml").write_text(
        '[[analysis]]\nname = "trial"\ncommand = "rates"\ndata = "eyes.csv"\noutcome = "md"\n'
        'arm = "arm"\ncontrol = "sham"\ncovariates = "age / 10 + baseline"\nmin_visits = 6\n'
        'change_at = "surgery"\nrate_covariates = "iop"\nmethod = "ml"\n'
    )
    assert stanprog.release(tmp_path / "study.toml", tmp_path / "release").status == 0
    released = {path.stem for path in (tmp_path / "release" / "results" / "trial").glob("*.csv")}
    assert {"effects", "groups", "contrasts", "flow", "change"} < released
    assert not {"eyes", "visit_means", "baseline_groups"} & released
    again = stanprog.reproduce(tmp_path / "release", tmp_path / "again", data=tmp_path / "eyes.csv")
    assert again.status == 0, again


@pytest.mark.parametrize("seed", range(5))
def test_cross_products_by_eye_are_those_of_the_whole_design(seed):
    rng, eye = np.random.default_rng(seed), np.arange(12).repeat(4)
    columns = rng.normal(size=(48, seed)), np.arange(12), rng.normal(size=(12, 2))
    cohort = Cohort(eye, rng.random(48), rng.random(48), *columns, event=rng.random(12))
    design = Design(["a", "b"], list("vwxyz")[:seed], rate_only=["b"], change=seed % 2)
    terms = sorted(design.eye_terms, key=lambda term: term.effect)
    by_eye, random = np.c_[np.ones(12), cohort.eye_design][eye], design.random(cohort)
    whole = np.column_stack(
        [*(random[:, t.effect] * by_eye[:, t.column] for t in terms), design.fixed(cohort)]
    )
    np.testing.assert_allclose(_cross_products(cohort, design, terms), whole.T @ whole)
