"""A saved tree on other eyes: their scores and, where outcomes are known, its validation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.risk import checks, evaluation, trial
from stanprog.analyses.risk.contingency import band
from stanprog.analyses.risk.events import event_history
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.pairs import Pairs, Question, build_pairs
from stanprog.analyses.risk.predictors import code_matrix, fellow_visits, read_values, with_unit
from stanprog.analyses.risk.resampling import figure, ratio, resample
from stanprog.analyses.risk.roc import Scored
from stanprog.analyses.risk.rules import Rules
from stanprog.analyses.risk.saved import SavedTree, read_trees
from stanprog.analyses.risk.tree import MISSING
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, counted, listing
from stanprog.core.options import flag
from stanprog.core.result import Result
from stanprog.visits.files import Source
from stanprog.visits.header import normal
from stanprog.visits.table import Visits


@dataclasses.dataclass(frozen=True)
class Assessment:
    """`lines` are the visits that stand for a trial's screening, and `risk_of` its sets' risks."""

    headline: str
    figures: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    lines: Ints
    risk_of: Callable[[Flags], Floats]


def apply_tree(data: Source, options: RiskOptions, source: str | Result) -> Result:
    saved, choice_notes = _chosen(read_trees(source), options)
    saved = _renamed(saved, options.rename)
    question = _question(saved.question, options)
    renamed = [entry.partition("=")[2].strip() for entry in options.rename]
    needed = dict.fromkeys([*(p.column for p in saved.rules.predictors), *renamed])
    visits = checks.checked_visits(data, options, list(needed))
    for name in renamed:
        visits.sheet.column(name, "Check the name in --rename.")
    fellow = fellow_visits(visits)
    predictors = [with_unit(predictor, options) for predictor in saved.rules.predictors]
    rules = dataclasses.replace(saved.rules, predictors=predictors)
    saved = dataclasses.replace(saved, rules=rules, bands=options.bands or saved.bands)
    taken = trial.chosen_leaves(rules, saved.flagged, options.leaves)
    codes, coding_notes = _codes(visits, rules, fellow)
    leaf = rules.tree.route(codes)
    had, event_notes = _converted(visits, question, options)
    at_risk = np.flatnonzero(~had)
    pairs, pair_notes = _validation_pairs(visits, question, options)
    if pairs:
        found = _validated(saved, visits, pairs, leaf[pairs.start], options)
    else:
        found = _scored(saved, leaf[at_risk], at_risk)
    nodes, occasion = found.tables["nodes"], trial.occasions(found.lines, fellow)
    sizes = trial.trial_table(rules, taken, leaf[found.lines], occasion, found.risk_of, options)
    idle = had & ~np.isin(np.arange(len(had)), pairs.end if pairs else [])
    scored = visits.without_visits(idle, f"the eye already has '{question.event_name}'")
    scores = _scores(saved, visits, at_risk, codes[at_risk], leaf[at_risk])
    notes = [
        *(["The tree was grown on simulated data."] if saved.simulated else []),
        *checks.cohort_notes(visits, predictors, options),
        *(checks.sample_notes(pairs) if pairs else event_notes + pair_notes),
        *coding_notes,
        *choice_notes,
    ]
    if lacking := scores["incomplete"].sum():
        notes.append(f"{counted(lacking, 'visit')} lacked a value that the tree asked for.")
    figures = {**question.figures(), **scored.counts(), "leaves": len(nodes), **found.figures}
    baseline = codes[found.lines][evaluation.first_of_each_eye(visits, found.lines)]
    counts = nodes[["pairs", "events"]].to_numpy().T
    return Result.of(
        "risk",
        options,
        found.headline,
        figures | trial.trial_figures(sizes) | {"from_cache": False},
        notes=notes,
        tables=evaluation.stacked(
            {question.horizon: {"scores": scores, **found.tables, "trial": sizes}}
        )
        | {"excluded": scored.excluded},
        details={"branches": rules.branches(counts[0], counts[1], baseline)},
    )


def _chosen(trees: list[SavedTree], options: RiskOptions) -> tuple[SavedTree, list[str]]:
    """The tree for --horizon, or else the first, with a note on the others."""
    others = listing(f"{tree.question.horizon:g}" for tree in trees[1:])
    if not options.horizon:
        return trees[0], [f"There is also a saved tree for --horizon {others}."] if others else []
    for tree in trees:
        if tree.question.horizon == options.horizon[0]:
            return tree, []
    raise InputError(
        f"The saved tree predicts {trees[0].question}{f' (and at {others})' if others else ''}, "
        f"which --horizon {options.horizon[0]} contradicts. Remove it, or grow another tree."
    )


def _renamed(saved: SavedTree, entries: Sequence[str]) -> SavedTree:
    """The same tree, reading its predictors and outcomes from other columns."""
    question, predictors = saved.question, saved.rules.predictors
    known = dict.fromkeys([*(predictor.column for predictor in predictors), *question.columns])
    names: dict[str, str] = {}
    for old, _, new in (entry.partition("=") for entry in entries):
        if normal(old) not in map(normal, known):
            raise InputError(
                f"The saved tree has no column '{old.strip()}'. In --rename, its own name comes "
                f"first: one of {listing(known, 20)}."
            )
        if normal(old) in names:
            raise InputError(f"--rename names '{old.strip()}' twice. Keep one.")
        names[normal(old)] = new.strip()

    def here(name: Any) -> Any:
        return name and names.get(normal(name), name)

    predictors = [dataclasses.replace(one, column=here(one.column)) for one in predictors]
    columns = {name: here(getattr(question, name)) for name in ("event", "event_time", "outcome")}
    rules = dataclasses.replace(saved.rules, predictors=predictors)
    return dataclasses.replace(
        saved, question=dataclasses.replace(question, **columns), rules=rules
    )


def _question(saved: Question, options: RiskOptions) -> Question:
    """The outcomes may be in other columns here, and the visits have another tolerance."""
    allowed = {
        "event": saved.event_name,
        "event_time": saved.event_name,
        "outcome": saved.outcome,
        "loss": options.loss == saved.loss,
        "worse": options.worse == saved.worse,
    }
    for name, fits in allowed.items():
        if (given := getattr(options, name)) is not None and not fits:
            raise InputError(
                f"The saved tree predicts {saved}, which {flag(name)} {given} contradicts. "
                "Remove it, or grow another tree."
            )
    if options.event or options.event_time:
        saved = dataclasses.replace(saved, event=options.event, event_time=options.event_time)
    changes = {name: getattr(options, name) for name in ("outcome", "tolerance")}
    return dataclasses.replace(saved, **{k: v for k, v in changes.items() if v is not None})


def _codes(visits: Visits, rules: Rules, fellow: Ints) -> tuple[Ints, list[str]]:
    for predictor in rules.predictors:
        remedy = "The saved tree splits on it. Add it, or give its name here with --rename OLD=NEW."
        visits.sheet.column(predictor.column, remedy)
    values = [read_values(visits, predictor, fellow) for predictor in rules.predictors]
    codes, notes = code_matrix(rules.predictors, values, len(fellow)), []
    for column, (predictor, read) in enumerate(zip(rules.predictors, values, strict=True)):
        unseen = read[(codes[:, column] == MISSING) & read.notna()]
        if len(unseen):
            notes.append(
                f"'{predictor.name}' has {listing(map(repr, unseen.unique()))} at "
                f"{counted(len(unseen), 'visit')}, which counts as missing: the tree knows only "
                f"{listing(predictor.levels, 20)}."
            )
        if predictor.binary and not read.dropna().between(0, 1).all():
            raise InputError(f"'{predictor.column}' held 0 and 1 for the tree. Recode it so here.")
    return codes, notes


def _converted(visits: Visits, question: Question, options: RiskOptions) -> tuple[Flags, list[str]]:
    """The visits at which the eye has the event already, and so no risk of it."""
    columns = [name for name in (question.event, question.event_time) if name]
    if not columns or not (
        options.event or options.event_time or all(map(visits.sheet.has, columns))
    ):
        return np.zeros(len(visits.table), bool), []
    history = event_history(visits, question.event, question.event_time)
    had, notes = history.had, history.notes
    if had.all():
        raise InputError(
            f"Every eye already has '{question.event_name}'. Give eyes that are free of it."
        )
    return had, notes


def _validation_pairs(
    visits: Visits, question: Question, options: RiskOptions
) -> tuple[Pairs | None, list[str]]:
    absent = [name for name in question.columns if not visits.sheet.has(name)]
    if options.validate is False:
        return None, []
    if absent and not options.validate:
        return None, [f"The tree was not validated, since there is no column '{absent[0]}'."]
    pairs = build_pairs(visits, question)
    refusal = checks.shortage(pairs, question, options)
    if refusal and options.validate:
        raise InputError(refusal)
    return (None, [f"The tree was not validated. {refusal}"]) if refusal else (pairs, [])


def _scores(saved: SavedTree, visits: Visits, lines: Ints, codes: Ints, leaf: Ints) -> pd.DataFrame:
    tree = saved.rules.tree
    asks = np.zeros((len(tree.leaves), codes.shape[1]), bool)
    for node, *_ in tree.splits:
        asks[tree.below[node], tree.predictor[node]] = True
    return evaluation.visit_lines(visits, lines, saved.rules, leaf).assign(
        band=band(tree.risk[tree.leaves], saved.bands)[leaf],
        held_out_risk=saved.held_out_risk[leaf],
        flagged=saved.flagged[leaf],
        incomplete=(asks[leaf] & (codes == MISSING)).any(axis=1),
    )


def _scored(saved: SavedTree, leaf: Ints, lines: Ints) -> Assessment:
    """Without outcomes, a set's risk is its leaves' held-out risks, mixed as in these eyes."""
    rules, tree = saved.rules, saved.rules.tree
    visits = np.bincount(leaf, None, len(tree.leaves))
    nodes = {
        "node": rules.names,
        "rule": rules.leaf_rules,
        "pairs": tree.pairs[tree.leaves].astype(int),
        "events": tree.events[tree.leaves].astype(int),
        "risk": (risk := tree.risk[tree.leaves]),
        "band": band(risk, saved.bands),
        "held_out_risk": saved.held_out_risk,
        "flagged": saved.flagged,
        "visits": visits,
    }
    expected = np.where(np.isnan(saved.held_out_risk), risk, saved.held_out_risk) * visits
    headline = (
        f"{counted(len(leaf), 'visit')} scored for {saved.question}: the mean risk is "
        f"{risk[leaf].mean():.1%}, and {saved.flagged[leaf].sum():,} fall in the flagged leaves."
    )

    def risk_of(sets: Flags) -> Floats:
        return np.outer([1, np.nan, np.nan], ratio(sets @ expected, sets @ visits))

    return Assessment(headline, {"mode": "scored"}, {"nodes": pd.DataFrame(nodes)}, lines, risk_of)


def _validated(
    saved: SavedTree, visits: Visits, pairs: Pairs, leaf: Ints, options: RiskOptions
) -> Assessment:
    rules = saved.rules
    risk = rules.tree.risk[rules.tree.leaves]
    groups = [(leaf, len(risk))]
    (counts,) = resample(pairs.patient, pairs.event, groups, options.bootstrap, options.seed)
    scored = Scored(risk, np.zeros(len(risk)), counts)
    roc = evaluation.roc_table(rules, scored)
    roc["chosen"] = ((risk >= roc[["threshold"]].to_numpy()) == saved.flagged).all(axis=1)
    figures = {
        "mode": "validated",
        **evaluation.accuracy_figures(pairs, scored, roc),
        **figure("observed_over_expected", ratio(counts.events.sum(axis=1), counts.pairs @ risk)),
    }
    headline = (
        f"In {figures['pairs']:,} visit pairs, the saved tree for {saved.question} has an AUC of "
        f"{evaluation.auc_words(figures)}. It expected {risk[leaf].sum():,.0f} events, and there "
        f"were {figures['events']:,}."
    )
    nodes = evaluation.leaf_table(rules, counts, saved.bands)
    tables = {
        "nodes": nodes.assign(predicted_risk=risk, flagged=saved.flagged),
        "roc": roc,
        "pairs": evaluation.pair_table(visits, pairs, rules, leaf),
    }
    return Assessment(headline, figures, tables, pairs.start, counts.risk)
