import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import stanprog
from stanprog import InputError
from stanprog.analyses.risk.logistic import coefficients
from stanprog.analyses.risk.simulate import simulate_conversion
from stanprog.analyses.risk.trial import per_arm


def test_the_planted_rule_is_recovered(fit):
    assert list(fit.nodes["rule"]) == [
        "foci < 4",
        "foci ≥ 4 and drusen < 0.25 mm³",
        "foci ≥ 4 and drusen ≥ 0.25 mm³",
    ]
    assert fit.nodes["held_out_lower"].lt([0.02, 0.12, 0.5]).all()
    assert fit.nodes["held_out_upper"].gt([0.02, 0.12, 0.5]).all()
    assert (fit.splits["same_place"] > 0.8).all()
    assert fit.summary["auc_over_logistic"] > 0
    assert fit.summary["notes"] == ["These data are simulated."]


def test_a_rule_on_the_fellow_eye_and_on_missing_values_is_recovered(grow):
    rng = np.random.default_rng(0)
    va = np.where(rng.random((500, 2)) < 0.2, np.nan, rng.integers(50, 90, (500, 2)))
    converts = rng.random((500, 2)) < np.where(va[:, ::-1] >= 60, 0.02, 0.8)
    first = pd.DataFrame(
        {"patient": np.arange(1000) // 2, "eye": ["R", "L"] * 500, "va": va.ravel()}
    )
    data = pd.concat([first.assign(years=0, ga=False), first.assign(years=1, ga=converts.ravel())])
    rules = grow(data, predictors="va", max_depth=1).nodes["rule"]
    assert list(rules) == ["fellow eye's va ≥ 60", "fellow eye's va < 60 (or missing)"]
    assert list(grow(data, predictors="va", fellow=False).predictors["predictor"]) == ["va"]


def test_a_fellow_eye_whose_time_has_another_origin_is_used_only_on_request(grow, cohort):
    late = cohort[(cohort["eye"] == "OD") | (cohort["years"] > 0)]
    own = late["years"] - late.groupby(["patient", "eye"])["years"].transform("min")
    fit = grow(late.assign(years=own), predictors="foci", bootstrap=0)
    assert list(fit.predictors["predictor"]) == ["foci"] and "was not used" in repr(fit)
    missed = cohort[(cohort["years"] == 0) | (np.random.default_rng(0).random(len(cohort)) < 0.6)]
    assert len(grow(missed, predictors="foci", bootstrap=0).predictors) == 2


def test_the_logistic_regression_is_scikit_learns():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(300), rng.normal(size=(300, 3)), np.zeros(300)])
    for event in (design[:, 1] > 1.5, design[:, 2] + rng.logistic(size=300) > 1):
        peer = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(design[:, 1:], event)
        expected = np.append(peer.intercept_, peer.coef_)
        assert coefficients(design, event) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("tune_by", ["brier", "auc"])
def test_predictors_that_only_identify_a_patient_give_an_auc_near_a_half(grow, tune_by):
    rng = np.random.default_rng(0)
    patient, years = np.divmod(np.arange(4000), 10)
    data = pd.DataFrame({"patient": np.char.mod("ID%d", patient), "years": years})
    data["va"] = 90 - 8 * (rng.random(400) < 0.3)[patient] * years
    data[["a", "b"]] = rng.random((400, 2))[patient]
    loss = {"event": None, "outcome": "va", "loss": 5}
    fit = grow(data, **loss, predictors="a + b + patient", tune_by=tune_by)
    # With 120 patients against 280, an AUC has a standard error of 0.03.
    assert fit.summary["auc"] == pytest.approx(0.5, abs=0.09)
    assert "ID" not in json.dumps(fit.model)


def test_the_summary_follows_from_the_table_of_pairs(fit, cohort):
    pairs, summary = fit.pairs, fit.summary
    assert (summary["pairs"], summary["events"]) == (len(pairs), pairs["event"].sum())
    assert (pairs["event"].to_numpy() == cohort["ga"][pairs["end_row"] - 2]).all()
    assert pairs.groupby("patient")["fold"].nunique().max() == 1
    folds = [own for _, own in pairs.groupby("fold")]
    contests = [own["event"].sum() * (1 - own["event"]).sum() for own in folds]
    for name, column in (("auc", "held_out_risk"), ("logistic_auc", "logistic_risk")):
        each = [roc_auc_score(own["event"], own[column]) for own in folds]
        assert summary[name] == pytest.approx(np.average(each, weights=contests), abs=1e-3)
    flagged = (pairs["held_out_risk"] >= summary["threshold"]).groupby(pairs["event"]).mean()
    assert list(flagged) == pytest.approx([1 - summary["specificity"], summary["sensitivity"]])


def test_a_file_with_a_column_per_eye_gives_the_same_tree(fit, grow, cohort):
    worded = cohort.assign(ga=cohort["ga"].map({0: "no", 1: "yes"}))
    wide = worded.pivot(index=["patient", "years"], columns="eye", values=["ga", "foci", "drusen"])
    wide.columns = wide.columns.map("_".join)
    nodes = grow(wide, predictors="foci + drusen").nodes
    pd.testing.assert_frame_equal(nodes[["pairs", "events"]], fit.nodes[["pairs", "events"]])


def test_a_cut_is_placed_among_the_baseline_values(fit, cohort):
    baseline = cohort[cohort["years"] == 0]
    assert fit.splits["percentile"][0] == pytest.approx(100 * (baseline["foci"] < 4).mean())


def test_every_row_is_in_a_pair_or_on_record(grow, cohort):
    fit = grow(cohort, fellow=False)
    used = {*fit.pairs["row"], *fit.pairs["end_row"]}
    assert sorted([*used, *fit.excluded["row"]]) == list(cohort.index + 2)


def test_the_fewest_errors_is_another_operating_point(fit, grow, cohort):
    roc = grow(cohort, operating_point="errors").roc
    assert roc["errors"][roc["chosen"]].item() == roc["errors"].min()
    assert fit.roc["leaves"][fit.roc["chosen"]].item() == "B C"


def test_a_trial_screens_patients_and_plans_on_the_held_out_risk(grow, cohort):
    fit = grow(cohort, leaves="c", reduction=0.4, power=0.9, dropout=0.1)
    line, risk = fit.trial[fit.trial["chosen"]].iloc[0], fit.nodes["held_out_risk"][2]
    eligible = (fit.pairs["node"] == "C").groupby([fit.pairs["patient"], fit.pairs["years"]]).any()
    assert line["enrolled"] == 2 * math.ceil(per_arm(risk, 0.6 * risk, 0.9, 0.05) / 0.9)
    assert line["screened"] == math.ceil(line["enrolled"] / eligible.mean())
    assert line["screened_lower"] < fit.summary["trial_screened"] < line["screened_upper"]
    assert grow(cohort, leaves="A,C").summary["trial_leaves"] == "A C"


def test_results_do_not_depend_on_row_order_or_cores(fit, grow, cohort):
    shuffled = cohort.sample(frac=1, random_state=0)
    again = grow(shuffled, stability=20, unit="drusen=mm³", jobs=2, cache=False)
    for name in ("nodes", "splits", "predictors", "roc", "tuning", "trial"):
        pd.testing.assert_frame_equal(again.tables[name], fit.tables[name])
    assert grow(shuffled, stability=20, leaves="C").summary["from_cache"]
    assert not grow(cohort.assign(drusen=cohort["drusen"][::-1].to_numpy())).summary["from_cache"]


@pytest.mark.parametrize("leak", ["ever", "next", "onset"])
def test_a_predictor_that_gives_the_outcome_away_is_reported(grow, cohort, leak):
    eyes = cohort.assign(at=cohort["years"].where(cohort["ga"] == 1)).groupby(["patient", "eye"])
    data = cohort.assign(
        ever=eyes["ga"].transform("max").map({0: "no", 1: "yes"}),
        next=eyes["ga"].shift(-1),
        onset=eyes["at"].transform("min"),
    )
    fit = grow(data, predictors=f"foci + {leak}", fellow=False)
    assert list(fit.predictors["gives_away"]) == [False, True]
    assert fit.summary["notes"][0].startswith(f"'{leak}'")


def test_too_few_events_are_refused_with_their_count(grow, cohort):
    eyes = cohort.groupby(["patient", "eye"])
    count = ((eyes["ga"].diff() == 1) & (eyes["va"].diff() <= -13)).sum()
    with pytest.raises(InputError, match=f"Too few events: {count} of 2,004 visit pairs"):
        grow(cohort, outcome="va", loss=13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": None}, "Say what to predict"),
        ({"loss": 5}, "--loss needs --outcome"),
        ({"predictors": ""}, "--predictors is needed"),
        ({"predictors": "focci"}, "Did you mean 'foci'"),
        ({"predictors": "mean(va)"}, "later visits"),
        ({"predictors": "__import__('os')"}, "There is no column"),
        ({"predictors": "seen"}, "holds dates"),
        ({"predictors": "simulated"}, "No predictor varies"),
        ({"event": "atrophy"}, "--event"),
        ({"horizon": 30}, "0 visit pairs"),
        ({"tolerance": 1}, "less than --horizon"),
        ({"bands": (0.3, 0.2, 0.5)}, "three rising"),
        ({"leaves": "Q"}, "no leaf 'Q'"),
        ({"unit": "mm"}, "va=letters"),
        ({"validate": True}, "needs --tree-file"),
        ({"quality": "age>200"}, "Too few eyes"),
    ],
)
def test_bad_input_is_refused_with_its_cause(grow, cohort, options, message):
    with pytest.raises(InputError, match=message):
        grow(cohort.assign(seen="2020-01-31"), **options)


def test_the_command_writes_a_report_in_which_text_stays_text(cli, cohort, tmp_path):
    cohort.rename(columns={"foci": "<u>$x$"}).to_csv(tmp_path / "eyes.csv", index=False)
    flags = ["--event", "ga", "--predictors", "<u>$x$ + drusen", "--bootstrap", 0, "--stability", 0]
    status, out, _ = cli("risk", tmp_path / "eyes.csv", *flags, "--out", tmp_path / "out")
    assert status == 0
    assert "<u>$x$ ≥ 4 and drusen ≥ 0.25" in out
    html = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;u&gt;$x$ ≥ 4" in html
    assert "<u>" not in html + (tmp_path / "out" / "figures" / "tree.svg").read_text()
    loaded = stanprog.load(tmp_path / "out")
    assert loaded.summary["auc_lower"] is None
    assert list(pd.read_csv(tmp_path / "out" / "nodes.csv")["rule"]) == list(loaded.nodes["rule"])


def test_with_nothing_to_find_there_is_one_leaf(grow, cohort, tmp_path):
    fit = grow(cohort.assign(empty=np.nan), predictors="patient + empty", stability=3)
    assert (list(fit.nodes["rule"]), fit.summary["auc"]) == (["every eye"], 0.5)
    assert "No split held up" in (fit.save(tmp_path) / "report.html").read_text()
    scored = stanprog.fit_risk(cohort, tree_file=tmp_path, bootstrap=0)
    assert scored.summary["observed_over_expected"] == pytest.approx(1)


def test_the_real_cohorts_run(grow, real):
    days = {"time": "days", "time_unit": "days"}
    loss = {"event": None, "outcome": "va", "loss": 10, "horizon": 2}
    named = {"predictors": "va + age_band + inj", "fellow_predictors": "va + inj"}
    oedema = grow(real / "moorfields_dme.csv", **days, **loss, **named)
    assert oedema.summary["auc_lower"] > 0.5
    assert list(oedema.predictors["predictor"][3:]) == ["fellow eye's va", "fellow eye's inj"]
    assert "each eye's own first visit" in oedema.summary["notes"][0]
    atrophy = grow(real / "moorfields_amd.csv", **days, predictors="va + crt + injgiven")
    assert atrophy.pairs["interval"].between(0.75, 1.25).all()
    assert not atrophy.pairs["row"].duplicated().any()
    assert atrophy.summary["patients_with_event"] <= 73


def test_the_riskiest_leaf_is_covered_where_no_tree_is_right(grow):
    def smooth(foci, drusen):
        return 1 / (1 + np.exp(3.5 - 0.35 * foci - 3 * (drusen - 0.22)))

    covered = 0
    for seed in range(8):
        data = simulate_conversion(300, seed, smooth)
        fit = grow(data, predictors="foci + drusen", fellow=False, folds=3, cache=False)
        top = fit.nodes.loc[fit.nodes["risk"].idxmax()]
        truth = data["true_risk"][fit.pairs["row"][fit.pairs["node"] == top["node"]] - 2].mean()
        covered += top["held_out_lower"] < truth < top["held_out_upper"]
    assert covered >= 7  # The counterparts' interval alone covers about half.
