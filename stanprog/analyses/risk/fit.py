"""`stanprog risk`: pair the visits, tune a tree, and judge it on patients it never saw."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.risk import checks, evaluation, trial
from stanprog.analyses.risk.contingency import BAND_LIMITS
from stanprog.analyses.risk.held_out import HeldOut
from stanprog.analyses.risk.learning import Learned, Training, learn
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.pairs import Pairs, Question, build_pairs, without_unused
from stanprog.analyses.risk.predictors import fellow_visits
from stanprog.analyses.risk.roc import operating_point
from stanprog.analyses.risk.rules import Rules
from stanprog.analyses.risk.saved import SavedTree
from stanprog.analyses.risk.scoring import apply_tree
from stanprog.analyses.risk.stability import predictor_stability, split_stability
from stanprog.analyses.risk.tree import settle_missing
from stanprog.core.arrays import Flags, Ints
from stanprog.core.bundle import plain
from stanprog.core.errors import InputError
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.visits.files import Source
from stanprog.visits.table import Visits

# The columns of horizons.csv, from each horizon's figures.
BY_HORIZON = [
    "horizon",
    "tolerance",
    "pairs",
    "events",
    "leaves",
    "auc",
    "auc_lower",
    "auc_upper",
    "sensitivity",
    "specificity",
    "trial_leaves",
    "trial_risk",
    "trial_enrolled",
    "trial_screened",
]


@dataclasses.dataclass(frozen=True)
class Grown:
    """One horizon's tree. `used` are the visits that start or end a pair, or are a fellow's."""

    pairs: Pairs
    used: Ints
    tables: dict[str, pd.DataFrame]
    figures: dict[str, Any]
    notes: list[str]
    model: dict[str, Any]
    branches: pd.DataFrame


@takes(RiskOptions)
def fit_risk(data: Source, **options: Any) -> Result:
    """Rules that say which eyes will have a new event, or lose vision, within a horizon.

    The tables are `nodes`, `splits`, `predictors`, `roc`, `tuning`, `trial`, `pairs`, `horizons`
    and `excluded`. With `tree_file` (a path, or an earlier result), a saved tree scores these
    eyes instead (`scores`), and is validated on them if they have outcomes.
    """
    earlier = options.get("tree_file") if isinstance(options.get("tree_file"), Result) else None
    chosen = RiskOptions.given(options | ({"tree_file": "model.json"} if earlier else {}))
    with running(chosen):
        if chosen.tree_file:
            return apply_tree(data, chosen, earlier or chosen.tree_file)
        questions = [Question.of(chosen, horizon) for horizon in chosen.horizon or [1.0]]
        visits = checks.checked_visits(data, chosen)
        pooled = [build_pairs(visits, question) for question in questions]
        for question, pairs in zip(questions, pooled, strict=True):
            if refusal := checks.shortage(pairs, question, chosen):
                raise InputError(refusal)
        trees = [_grow(visits, *each, chosen) for each in zip(questions, pooled, strict=True)]
    return _result(visits, trees, chosen)


def _result(visits: Visits, trees: list[Grown], options: RiskOptions) -> Result:
    """The summary's figures and the top of model.json are those of the first horizon."""
    first, *others = trees
    used = without_unused(visits, first.pairs, np.concatenate([tree.used for tree in trees]))
    tables = evaluation.stacked({tree.figures["horizon"]: tree.tables for tree in trees})
    tables["horizons"] = pd.DataFrame([tree.figures for tree in trees])[BY_HORIZON]
    cached = all(tree.figures["from_cache"] for tree in trees)
    notes = [
        note
        if all(note in one.notes for one in trees)
        else f"For --horizon {tree.figures['horizon']:g}: {note}"
        for tree in trees
        for note in tree.notes
    ]
    later = [{"figures": plain(tree.figures), "branches": tree.branches} for tree in others]
    return Result.of(
        "risk",
        options,
        "\n".join(_headline(tree.figures, tree.tables["nodes"]) for tree in trees),
        first.figures | used.counts() | {"from_cache": cached},
        notes=list(dict.fromkeys(notes)),
        tables=tables | {"excluded": used.excluded},
        model=first.model | ({"other_horizons": [tree.model for tree in others]} if others else {}),
        details={"branches": first.branches, "other_horizons": later},
    )


def _grow(visits: Visits, question: Question, pairs: Pairs, options: RiskOptions) -> Grown:
    fellow = fellow_visits(visits)
    training = Training.of(visits, pairs, fellow, options)
    predictors, codes = training.predictors, training.codes
    checks.refuse_outcome_columns(predictors, question)
    learned = learn(training, options)
    tree, met = settle_missing(learned.tuned.tree, codes)
    rules, leaf = Rules(tree, predictors, met), tree.route(codes)
    held, bands = HeldOut.of(training, learned, leaf, options), options.bands or BAND_LIMITS

    roc, flagged = _roc(rules, held, options)
    nodes = evaluation.leaf_table(rules, held.own, bands)
    nodes = nodes.assign(**held.leaf_columns(), flagged=flagged)
    taken = trial.chosen_leaves(rules, flagged, options.leaves)
    occasion = trial.occasions(pairs.start, fellow)
    alone, leaks = checks.single_predictors(predictors, codes, pairs)
    baseline = codes[evaluation.first_of_each_eye(visits, pairs.start)]
    uses_fellow = any(predictor.fellow for predictor in predictors)
    used = np.concatenate([pairs.start, pairs.end, fellow[pairs.start if uses_fellow else []]])
    tables = {
        "nodes": nodes,
        **_stability_tables(rules, learned, alone, baseline, options.stability),
        "roc": roc,
        "tuning": learned.tuned.table,
        "trial": trial.trial_table(rules, taken, leaf, occasion, held.risk_of, options),
        "pairs": evaluation.pair_table(visits, pairs, rules, leaf).assign(
            fold=training.fold + 1,
            held_out_risk=held.tree.score[held.tree.counts.group],
            logistic_risk=learned.logistic,
        ),
    }
    figures = {
        "mode": "grown",
        **question.figures(),
        "leaves": len(nodes),
        **evaluation.accuracy_figures(pairs, held.tree, roc),
        **held.comparison(tree.risk[tree.leaves]),
        **trial.trial_figures(tables["trial"]),
        "from_cache": learned.from_cache,
    }
    notes = [
        *leaks,
        *checks.cohort_notes(visits, predictors, options),
        *_accuracy_notes(figures),
        *checks.sample_notes(pairs),
        *checks.predictor_notes(predictors, (codes == codes[0]).all(axis=0)),
    ]
    held_risk, simulated = nodes["held_out_risk"].to_numpy(), visits.simulated
    model = SavedTree(question, rules, flagged, held_risk, bands, simulated).stored()
    branches = rules.branches(held.own.pairs[0], held.own.events[0], baseline)
    return Grown(pairs, used, tables, figures, notes, model, branches)


def _roc(rules: Rules, held: HeldOut, options: RiskOptions) -> tuple[pd.DataFrame, Flags]:
    """The ROC table with its operating point, and the leaves which that point flags."""
    roc = evaluation.roc_table(rules, held.tree)
    cost = "index_of_union" if options.operating_point == "union" else "errors"
    point = operating_point(*roc[[cost, "sensitivity", "specificity"]].to_numpy().T)
    flagged = rules.tree.risk[rules.tree.leaves] >= roc["threshold"][point]
    return roc.assign(chosen=roc.index == point), flagged


def _stability_tables(
    rules: Rules, learned: Learned, alone: pd.DataFrame, baseline: Ints, size: int
) -> dict[str, pd.DataFrame]:
    tree, predictors = rules.tree, rules.predictors
    stability = split_stability(tree, predictors, learned.regrown, size)
    return {
        "splits": rules.splits(baseline).join(stability),
        "predictors": alone.assign(
            in_tree=np.isin(range(len(predictors)), tree.predictor[tree.is_split]),
            **predictor_stability(learned.regrown, len(predictors), size),
        ),
    }


def _accuracy_notes(figures: dict[str, Any]) -> list[str]:
    notes = []
    if figures["leaves"] > 1 and figures["auc_lower"] <= 0.5:
        notes.append("In held-out patients the tree is not clearly better than chance.")
    if figures["auc_over_logistic_upper"] < 0:
        notes.append(
            f"Logistic regression ranks eyes better (AUC {figures['logistic_auc']:.2f}): rules "
            "cost some accuracy here."
        )
    return notes


def _held_out_words(leaf: pd.Series) -> str:
    risk, lower, upper = leaf[["held_out_risk", "held_out_lower", "held_out_upper"]]
    limits = "" if np.isnan(lower) else f" (95% interval {lower:.0%} to {upper:.0%})"
    return "" if np.isnan(risk) else f", and {risk:.0%}{limits} is expected in new patients"


def _headline(figures: dict[str, Any], nodes: pd.DataFrame) -> str:
    top = nodes.loc[nodes["risk"].idxmax()]
    finding = "No split held up in cross-validation."
    if len(nodes) > 1:
        finding = (
            f"The riskiest of {len(nodes)} groups is where {top['rule']}. Its risk was "
            f"{top['risk']:.0%}{_held_out_words(top)}."
        )
    return (
        f"{figures['events']:,} of {figures['pairs']:,} visit pairs "
        f"({figures['events'] / figures['pairs']:.1%}) had {figures['question']}. {finding} "
        f"The AUC in held-out patients is {evaluation.auc_words(figures)}."
    )
