import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import stanprog
from stanprog import InputError

NEW_EYES = pd.DataFrame(
    {"patient": list("abcd"), "years": 0, "foci": [3, 4, 9, None], "drusen": [1, 0.249, 0.25, 1]}
)


def test_the_saved_tree_holds_rules_and_counts_only(tree_file):
    model = json.loads(tree_file.read_text())
    assert (model["format_version"], model["kind"]) == (1, "risk")
    assert [predictor["column"] for predictor in model["predictors"]] == ["foci", "drusen"]
    assert "SIM0" not in tree_file.read_text()


def test_new_eyes_without_outcomes_are_scored(fit, tree_file, tmp_path):
    scored = stanprog.fit_risk(NEW_EYES, tree_file=tree_file, leaves="C")
    assert list(scored.scores["node"]) == ["A", "B", "C", "A"]
    assert list(scored.scores["risk"][:3]) == list(fit.nodes["risk"])
    assert list(scored.scores["incomplete"]) == [False, False, False, True]
    assert scored.summary["trial_risk"] == pytest.approx(fit.nodes["held_out_risk"][2])
    assert scored.summary["trial_screened"] == 4 * scored.summary["trial_enrolled"]
    assert "not validated" in (scored.save(tmp_path) / "report.html").read_text()


@pytest.mark.parametrize("seed", range(4))
def test_a_bushy_tree_sorts_its_own_pairs_alike_once_saved(grow, seed, tmp_path):
    data = stanprog.simulate("conversion", 300, seed)
    rng = np.random.default_rng(seed)
    data["site"] = rng.choice([*"abcdef", None], len(data))
    data["flag"] = rng.choice([0, 1, np.nan], len(data))
    data["va"] += (
        4 * data["site"].isin(["b", "e"]) + 4 * data["flag"].isna() + (data["flag"] == 1) * 4
    )
    loss = {"event": None, "outcome": "va", "loss": 3}
    fit = grow(data, **loss, predictors="site + flag + choroid + va", tune_by="auc", bootstrap=0)
    fit.save(tmp_path, report=False)
    again = stanprog.fit_risk(data, tree_file=tmp_path, bootstrap=0)
    assert len(fit.nodes) > 5
    columns = ["node", "rule", "pairs", "events", "odds_ratio", "flagged"]
    pd.testing.assert_frame_equal(again.nodes[columns], fit.nodes[columns])
    assert again.summary["auc"] == pytest.approx(fit.summary["apparent_auc"])
    unseen = stanprog.fit_risk(data.replace({"site": {"a": "z"}}), tree_file=tmp_path, bootstrap=0)
    assert any("'site' has 'z'" in note for note in unseen.summary["notes"])


def test_validation_on_another_cohort_with_other_column_names(tree_file, tmp_path):
    other = stanprog.simulate("conversion", 800, seed=1).rename(columns={"ga": "atrophy"})
    checked = stanprog.fit_risk(other, tree_file=tree_file, event="atrophy", bootstrap=200)
    pairs, summary = checked.pairs, checked.summary
    assert summary["auc"] == pytest.approx(roc_auc_score(pairs["event"], pairs["risk"]))
    assert summary["observed_over_expected"] == pytest.approx(pairs.event.sum() / pairs.risk.sum())
    assert summary["sensitivity"] == pytest.approx(
        (pairs["node"][pairs["event"] == 1] > "A").mean()
    )
    assert len(checked.scores) == (other["atrophy"] == 0).sum()
    assert len(checked.excluded) == other["atrophy"].sum() - summary["events"]
    assert "Observed over expected" in (checked.save(tmp_path) / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 2}, "--horizon 2.0 contradicts"),
        ({"predictors": "foci"}, "names its own predictors"),
        ({"validate": True}, "no column 'ga'"),
        ({"horizon": (1, 2)}, "one --horizon"),
        ({"rename": "hrf=foci"}, "its own name comes first"),
        ({"rename": "ga=atrophy"}, "no column 'atrophy'"),
        ({"rename": "foci"}, "must look like"),
        ({"tree_file": "nowhere.json"}, "There is no file"),
    ],
)
def test_options_that_do_not_fit_the_tree_are_refused(tree_file, options, message):
    with pytest.raises(InputError, match=message):
        stanprog.fit_risk(NEW_EYES, **{"tree_file": tree_file} | options)


def test_eyes_without_a_predictor_of_the_tree_are_refused(tree_file):
    with pytest.raises(InputError, match="no column 'drusen'"):
        stanprog.fit_risk(NEW_EYES.drop(columns="drusen"), tree_file=tree_file)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: model.update(kind="rates"), "not a risk tree"),
        (lambda model: model.update(format_version=2), "Upgrade stanprog"),
        (lambda model: model.pop("nodes"), "not a whole risk tree"),
        (lambda model: model["nodes"][2].update(children=[0, 1]), "do not form a tree"),
        (lambda model: model["nodes"][1].update(pairs=0), "counts are impossible"),
        (lambda model: model["nodes"][1].update(flagged=True), "not its riskiest"),
    ],
)
def test_a_damaged_tree_is_refused(tree_file, tmp_path, damage, message):
    model = json.loads(tree_file.read_text())
    model["nodes"][3]["flagged"] = False
    damage(model)
    (tmp_path / "model.json").write_text(json.dumps(model))
    with pytest.raises(InputError, match=message):
        stanprog.fit_risk(NEW_EYES, tree_file=tmp_path)


def test_a_predictor_on_each_patients_first_row_serves_both_eyes(grow, cohort, tmp_path):
    outcome = cohort.groupby("patient")["ga"].transform("max")
    full = cohort.assign(score=outcome * 1.0, group=np.where(outcome, "yes", "no"))
    first = ~full["patient"].duplicated()
    sparse = full.assign(score=full["score"].where(first), group=full["group"].where(first))
    for predictor in ("score", "group"):
        whole, once = (grow(d, predictors=predictor, bootstrap=0) for d in (full, sparse))
        assert len(whole.nodes) > 1
        pd.testing.assert_frame_equal(once.nodes, whole.nodes)
        tree = whole.save(tmp_path / predictor, report=False)
        scores = (stanprog.fit_risk(d, tree_file=tree, bootstrap=0).scores for d in (full, sparse))
        pd.testing.assert_frame_equal(*scores)


def test_renamed_columns_score_and_validate_alike(fit, cohort):
    other = cohort.rename(columns={"foci": "drusen", "drusen": "volume", "ga": "atrophy"})
    names = {"foci": "drusen", "Drusen": "volume", "ga": "atrophy"}
    checked = stanprog.fit_risk(other, tree_file=fit, rename=names, bootstrap=0)
    assert list(checked.nodes["events"]) == list(fit.nodes["events"])
    assert checked.nodes["rule"][2] == "drusen ≥ 4 and volume ≥ 0.25 mm³"
    with pytest.raises(InputError, match="grew no tree"):
        stanprog.fit_risk(other, tree_file=checked)


def test_two_horizons_stand_side_by_side_and_either_tree_can_be_used(fit, grow, cohort, tmp_path):
    both = grow(cohort, horizon=(2, 1), stability=20, unit={"drusen": "mm³"})
    one, two = (both.nodes[both.nodes["horizon"] == years] for years in (1, 2))
    pd.testing.assert_frame_equal(one, fit.nodes)
    assert list(both.horizons["events"]) == [one["events"].sum(), two["events"].sum()]
    assert not {*both.excluded["row"]} & {*both.pairs["row"], *both.pairs["end_row"]}
    html = (both.save(tmp_path) / "report.html").read_text()
    assert "2 years: odds ratio" in html and (tmp_path / "figures/tree_2.svg").exists()
    checked = stanprog.fit_risk(cohort, tree_file=tmp_path, horizon=2, bootstrap=0)
    assert list(checked.nodes["events"]) == list(two["events"])


def test_a_saved_version_1_result_draws_its_report(data):
    assert b"Held-out risk" in stanprog.load(data / "formats/1/risk").files()["report.html"]
