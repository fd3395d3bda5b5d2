"""`stanprog risk`: pair the visits, tune a tree, and judge it on patients it never saw."""

from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.risk import checks, evaluation, trial
from stanprog.analyses.risk.contingency import BAND_LIMITS
from stanprog.analyses.risk.held_out import HeldOut
from stanprog.analyses.risk.learning import Learned, Training, learn
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.pairs import Question, build_pairs, without_unused
from stanprog.analyses.risk.predictors import fellow_visits
from stanprog.analyses.risk.reuse import apply_tree
from stanprog.analyses.risk.roc import operating_point
from stanprog.analyses.risk.rules import Rules
from stanprog.analyses.risk.saved import SavedTree
from stanprog.analyses.risk.stability import predictor_stability, split_stability
from stanprog.analyses.risk.tree import settle_missing
from stanprog.core.arrays import Flags, Ints
from stanprog.core.errors import InputError
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.visits.files import Source


@takes(RiskOptions)
def fit_risk(data: Source, **options: Any) -> Result:
    """Rules that say which eyes will have a new event, or lose vision, within a horizon.

    The tables are `nodes`, `splits`, `predictors`, `roc`, `tuning`, `trial`, `pairs` and
    `excluded`. With `tree_file`, a saved tree scores these eyes instead (`scores`), and is
    validated on them if they have outcomes.
    """
    chosen = RiskOptions.given(options)
    with running(chosen):
        return (
            apply_tree(data, chosen, chosen.tree_file) if chosen.tree_file else _grow(data, chosen)
        )


def _grow(data: Source, options: RiskOptions) -> Result:
    question = Question.of(options)
    visits = checks.checked_visits(data, options)
    pairs, fellow = build_pairs(visits, question), fellow_visits(visits)
    if refusal := checks.shortage(pairs, question, options):
        raise InputError(refusal)
    training = Training.of(visits, pairs, fellow, options)
    predictors, codes = training.predictors, training.codes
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
    used = without_unused(visits, pairs, fellow[pairs.start if uses_fellow else []])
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
        "excluded": used.excluded,
    }
    figures = {
        "mode": "grown",
        **question.figures(),
        **used.counts(),
        "leaves": len(nodes),
        **evaluation.accuracy_figures(pairs, held.tree, roc),
        **held.comparison(tree.risk[tree.leaves]),
        **trial.trial_figures(tables["trial"]),
        "from_cache": learned.from_cache,
    }
    notes = [
        *leaks,
        *checks.cohort_notes(visits, predictors, fellow),
        *_verdicts(figures),
        *checks.sample_notes(pairs),
        *checks.predictor_notes(predictors, (codes == codes[0]).all(axis=0)),
    ]
    held_risk, simulated = nodes["held_out_risk"].to_numpy(), visits.simulated
    return Result.of(
        "risk",
        options,
        _headline(figures, nodes),
        figures,
        notes=notes,
        tables=tables,
        model=SavedTree(question, rules, flagged, held_risk, bands, simulated).stored(),
        details={"branches": rules.branches(held.own.pairs[0], held.own.events[0], baseline)},
    )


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
    steadiness = split_stability(tree, predictors, learned.regrown, size)
    return {
        "splits": rules.splits(baseline).join(steadiness),
        "predictors": alone.assign(
            in_tree=np.isin(range(len(predictors)), tree.predictor[tree.is_split]),
            **predictor_stability(learned.regrown, len(predictors), size),
        ),
    }


def _verdicts(figures: dict[str, Any]) -> list[str]:
    notes = []
    if figures["leaves"] > 1 and figures["auc_lower"] <= 0.5:
        notes.append("In held-out patients the tree is not clearly better than chance.")
    if figures["auc_over_logistic_upper"] < 0:
        notes.append(
            f"Logistic regression ranks eyes better (AUC {figures['logistic_auc']:.2f}): rules "
            "cost some accuracy here."
        )
    return notes


def _headline(figures: dict[str, Any], nodes: pd.DataFrame) -> str:
    top = nodes.loc[nodes["risk"].idxmax()]
    finding = "No split held up in cross-validation."
    if len(nodes) > 1:
        held = "" if np.isnan(top["held_out_risk"]) else f" ({top['held_out_risk']:.0%} held out)"
        risk = f"{top['risk']:.0%}{held}"
        finding = f"The riskiest of {len(nodes)} groups, at {risk}, is where {top['rule']}."
    return (
        f"{figures['events']:,} of {figures['pairs']:,} visit pairs "
        f"({figures['events'] / figures['pairs']:.1%}) had {figures['question']}. {finding} "
        f"The AUC in held-out patients is {evaluation.auc_words(figures)}."
    )
