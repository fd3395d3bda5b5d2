"""Growing, cutting back, tuning and scoring, each against an independent route."""

import dataclasses

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from stanprog.analyses.risk.growing import Growth, Sample, grow
from stanprog.analyses.risk.logistic import in_steps
from stanprog.analyses.risk.resampling import resample
from stanprog.analyses.risk.roc import Scored, index_of_union, operating_point
from stanprog.analyses.risk.stability import counterparts
from stanprog.analyses.risk.tree import MISSING, arms_suffice, pruned
from stanprog.analyses.risk.trial import per_arm
from stanprog.analyses.risk.tuning import COMPLEXITY, assign_folds, tune

UNCUT = Growth(max_depth=3, min_leaf=[40], truncation="none", min_count=5, tune_by="brier")


def random_sample(seed, size=1500):
    rng = np.random.default_rng(seed)
    codes = rng.integers(12, size=(size, 3)).astype(np.uint8)
    event = rng.random(size) < 0.05 + codes[:, 0] * codes[:, 1] / 200
    codes[rng.random(size) < 0.1 + 0.2 * event, 2] = MISSING
    return codes, Sample.of(codes, np.zeros(3, bool), event, np.arange(size) // 5)


def predictions(tree, codes):
    return tree.risk[tree.leaves][tree.route(codes)]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("complexity", [0, 0.004, 0.02])
def test_merged_pairs_give_the_pruned_classification_tree_of_the_pairs(seed, complexity):
    # With missing values, an earlier scikit-learn's own tree varies from run to run.
    pytest.importorskip("sklearn", minversion="1.8")
    codes, sample = random_sample(seed)
    (tree,) = grow(sample, sample.totals(np.ones(len(codes))), UNCUT)
    gini = 2 * sample.event.var()
    plain = DecisionTreeClassifier(max_depth=3, min_samples_leaf=40, ccp_alpha=complexity * gini)
    features = np.where(codes == MISSING, np.nan, codes)
    expected = plain.fit(features, sample.event).predict_proba(features)[:, 1]
    np.testing.assert_allclose(predictions(pruned(tree, complexity), codes), expected, atol=1e-12)


def test_trees_that_share_nodes_are_those_grown_alone():
    codes, sample = random_sample(2)
    totals = sample.totals(np.random.default_rng(0).poisson(1, len(codes)))
    growth = dataclasses.replace(UNCUT, max_depth=5, min_leaf=[800, 200, 40, 5])
    for least, tree in zip(growth.min_leaf, grow(sample, totals, growth), strict=True):
        (alone,) = grow(sample, totals, dataclasses.replace(growth, min_leaf=[least]))
        assert (predictions(tree, codes) == predictions(alone, codes)).all()
        assert (tree.pairs[tree.leaves] == np.bincount(tree.route(sample.cells), totals[0])).all()
        assert tree.pairs.min() >= least


def test_one_split_gathers_the_risky_categories_whatever_their_order():
    rng = np.random.default_rng(0)
    codes = rng.integers(6, size=(900, 1)).astype(np.uint8)
    event = rng.random(900) < np.where(np.isin(codes[:, 0], [1, 4]), 0.6, 0.1)
    sample = Sample.of(codes, np.ones(1, bool), event, np.arange(900))
    (tree,) = grow(sample, sample.totals(np.ones(900)), UNCUT)
    assert list(np.flatnonzero(tree.second[0, :6])) == [1, 4]


@pytest.mark.parametrize(
    ("low", "high", "spared"),
    [
        ((372, 4), (465, 54), {"corrected"}),
        ((28, 8), (8, 6), {"corrected"}),
        ((100, 5), (10, 5), {"corrected", "paper"}),
        ((100, 1), (20, 4), set()),
        ((14, 10), (100, 90), {"paper"}),
    ],
)
def test_truncation_spares_the_leaves_of_the_papers_tables_only_when_corrected(low, high, spared):
    for arms in ([low, high], [high, low]):
        pairs, events = np.array(arms, float).T
        assert {r for r in ("corrected", "paper") if arms_suffice(pairs, events, r, 5)} == spared


def test_folds_keep_patients_whole_and_share_out_the_events():
    patient = np.arange(600) // 6
    fold = assign_folds(patient, patient % 10 == 0, 5, seed=3)
    assert (fold.reshape(100, 6) == fold[::6, None]).all()
    assert list(np.bincount(fold)) == [120] * 5
    assert list(np.bincount(fold, patient % 10 == 0)) == [12] * 5


def test_scores_from_counts_are_those_of_pruning_and_predicting_each_candidate():
    codes, sample = random_sample(0)
    fold = assign_folds(sample.patient, sample.event, 3, seed=0)
    growth = dataclasses.replace(UNCUT, min_leaf=[100, 10], truncation="corrected")
    errors = np.zeros((len(COMPLEXITY), 2))
    for k in range(3):
        for size, tree in enumerate(grow(sample, sample.totals(fold != k), growth)):
            for step, complexity in enumerate(COMPLEXITY):
                risk = predictions(pruned(tree, complexity), codes[fold == k])
                errors[step, size] += ((risk - sample.event[fold == k]) ** 2).sum()
    table = tune(sample, fold, growth).table
    np.testing.assert_allclose(table["brier"], errors.ravel() / len(codes))
    assert table["brier"][table["chosen"]].item() == pytest.approx(errors.min() / len(codes))


def test_a_folds_outcomes_have_no_say_in_the_tree_that_judges_it():
    codes, sample = random_sample(1)
    sample = dataclasses.replace(sample, categorical=np.array([True, False, False]))
    fold = assign_folds(sample.patient, sample.event, 5, seed=0)
    flipped = dataclasses.replace(sample, event=sample.event ^ (fold == 2))
    before, after = (tune(s, fold, UNCUT).fold_trees for s in (sample, flipped))
    assert len(before[2].leaves) > 1
    assert (predictions(before[2], codes) == predictions(after[2], codes)).all()
    assert (predictions(before[0], codes) != predictions(after[0], codes)).any()


def test_the_auc_of_a_continuous_risk_in_steps_is_scikit_learns():
    rng = np.random.default_rng(0)
    risk, fold = rng.beta(1, 6, 5000), np.zeros(5000, int)
    event = rng.random(5000) < risk
    group, score, folds = in_steps(risk, fold)
    (counts,) = resample(np.arange(5000), event, [(group, len(score))], 0, 0)
    found = Scored(score, folds, counts).auc()[0]
    assert found == pytest.approx(roc_auc_score(event, risk), abs=1e-3)


def test_repeating_each_patients_pair_does_not_narrow_an_interval():
    event = np.arange(400) < 120
    (counts,) = resample(
        np.arange(4000) // 10, event.repeat(10), [(np.zeros(4000, int), 1)], 2000, 0
    )
    margin = 1.96 * np.sqrt(0.3 * 0.7 / 400)
    # 0.005 is three Monte Carlo errors of a 2.5% quantile.
    expected = [0.3, 0.3 - margin, 0.3 + margin]
    np.testing.assert_allclose(counts.risk(np.ones((1, 1), bool))[:, 0], expected, atol=0.005)


def test_a_group_without_events_takes_the_rule_of_three_on_its_patients():
    (counts,) = resample(
        np.arange(300) // 10, np.zeros(300, bool), [(np.zeros(300, int), 1)], 20, 0
    )
    assert list(counts.risk(np.ones((1, 1), bool))[:, 0]) == [0, 0, 0.1]


def test_the_index_of_union_prefers_the_point_nearest_the_auc():
    sensitivity, specificity = np.array([[0, 0.3, 0.72, 0.95, 1], [1, 0.99, 0.78, 0.4, 0]])
    cost = index_of_union(sensitivity, specificity, 0.8)
    assert cost[2] == pytest.approx(0.1)
    assert operating_point(cost, sensitivity, specificity) == 2


def test_a_leafs_counterpart_in_a_finer_tree_is_the_node_that_was_split():
    codes, sample = random_sample(2)
    (fine,) = grow(sample, sample.totals(np.ones(len(codes))), UNCUT)
    stump = fine.keeping(np.arange(len(fine.pairs)) == 0)
    member, overlap = counterparts(stump.route(codes), 2, fine, fine.route(codes))
    assert list(overlap) == [1, 1]
    assert list(member @ fine.pairs[fine.leaves]) == list(stump.pairs[1:])


@pytest.mark.parametrize(
    ("design", "from_r"),
    [
        ((0.5, 0.35, 0.8, 0.05), 169.3114),
        ((0.07, 0.035, 0.9, 0.05), 851.2738),
        ((0.3, 0.21, 0.9, 0.01), 695.4773),
    ],
)
def test_trial_sizes_are_those_of_power_prop_test(design, from_r):
    assert per_arm(*design) == pytest.approx(from_r, abs=1e-3)


def test_a_small_groups_interval_is_the_exact_binomial_one():
    event = np.arange(8) < 6
    (counts,) = resample(np.arange(8), event, [(np.zeros(8, int), 1)], 5000, 0)
    exact = stats.binomtest(6, 8).proportion_ci()
    assert counts.risk(np.ones((1, 1), bool))[1:, 0] == pytest.approx(exact, abs=0.01)
