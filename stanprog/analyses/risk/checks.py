"""What the pairs cannot support, and what the reader must be told."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.pairs import Pairs, Question
from stanprog.analyses.risk.predictors import Predictor, names, on_separate_clocks
from stanprog.analyses.risk.roc import concordance
from stanprog.analyses.risk.tree import CODES, MISSING
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.declaration import LEAST_PATIENTS
from stanprog.core.errors import InputError, counted, listing
from stanprog.visits.covariates import MAX_COLUMNS
from stanprog.visits.files import Source
from stanprog.visits.header import normal
from stanprog.visits.layout import open_sheet
from stanprog.visits.reading import visits_in
from stanprog.visits.rules import apply_quality
from stanprog.visits.table import Visits

LEAKAGE_AUC = 0.95
FEW_PATIENTS = 20


def checked_visits(data: Source, options: RiskOptions, needed: Sequence[str] = ()) -> Visits:
    """A row without the outcome stays, since it may hold a predictor or the fellow eye's.

    The `needed` columns, like the outcomes, may come as one per eye (foci_OD, foci_OS).
    """
    columns = [
        name for name in (options.outcome, options.event, options.event_time, *needed) if name
    ]
    visits = visits_in(open_sheet(data, options, columns))
    for entry in options.unit:
        visits.sheet.column(entry.partition("=")[0], "Check the name in --unit.")
    for rule in options.quality:
        visits = apply_quality(visits, rule)
    visits.require_eyes(1, "a risk tree")
    return visits


def shortage(pairs: Pairs, question: Question, options: RiskOptions) -> str:
    """Why these pairs are too few, or ''."""
    if not len(pairs.event):
        return (
            f"There are 0 visit pairs: no eye that could have the outcome has two usable visits "
            f"{question.horizon:g} ± {question.tolerance:g} years apart. Check --time-unit, or "
            "change --horizon or --tolerance."
        )
    if pairs.refusal:
        return pairs.refusal
    for kind, flags in (("events", pairs.event), ("non-events", ~pairs.event)):
        patients = len(np.unique(pairs.patient[flags]))
        if flags.sum() < options.min_events or patients < options.folds:
            return (
                f"Too few {kind}: {flags.sum():,} of {counted(len(flags), 'visit pair')}, in "
                f"{counted(patients, 'patient')}, {'have' if kind == 'events' else 'are free of'} "
                f"{question}. At least {options.min_events} (--min-events), in {options.folds} "
                "patients, are needed. Add patients, or change the outcome or --horizon."
            )
    return ""


def refuse_outcome_columns(predictors: Sequence[Predictor], question: Question) -> None:
    """With an event time, neither it nor the event's column is known at the starting visit."""
    later = {normal(name) for name in (question.event_time, question.event) if name}
    if question.event_time and (used := [p for p in predictors if normal(p.column) in later]):
        raise InputError(
            f"The predictor {names(used)} tells of events after the starting visit. Remove it."
        )


def cohort_notes(
    visits: Visits, predictors: Sequence[Predictor], options: RiskOptions
) -> list[str]:
    used = any(predictor.fellow for predictor in predictors)
    by_default = options.fellow and options.fellow_predictors is None and not options.tree_file
    if not ((used or by_default) and on_separate_clocks(visits)):
        return visits.notes()
    cause = (
        "Time seems to run from each eye's own first visit, so a fellow eye's value at the same "
        "time can come from a later date."
    )
    remedy = "The fellow eye was not used. Give dates, or name its columns in --fellow-predictors."
    return [*visits.notes(), f"{cause} {'Give dates if you can.' if used else remedy}"]


def sample_notes(pairs: Pairs) -> list[str]:
    if (patients := pairs.patients_with_event) >= FEW_PATIENTS:
        return pairs.notes
    return [
        *pairs.notes,
        f"All events come from only {patients} patients, so the tree is uncertain.",
    ]


def predictor_notes(predictors: Sequence[Predictor], idle: Flags) -> list[str]:
    notes = []
    if pooled := [predictor for predictor in predictors if predictor.pooled]:
        notes.append(
            f"In {names(pooled)}, categories with fewer than {LEAST_PATIENTS} patients, or beyond "
            f"the {MAX_COLUMNS} commonest, count as missing."
        )
    if carried := [predictor for predictor in predictors if predictor.carried]:
        notes.append(
            f"No eye ever changes in {names(carried)}, so an empty cell takes the eye's "
            "earlier value."
        )
    if idle.any():
        constant = names([predictors[column] for column in np.flatnonzero(idle).tolist()])
        notes.append(f"No split can use {constant}: all starting visits are alike in it.")
    return notes


def single_predictors(
    predictors: Sequence[Predictor], codes: Ints, pairs: Pairs
) -> tuple[pd.DataFrame, list[str]]:
    """Each predictor alone, and a note on those that seem to give the outcome away.

    One does if its AUC is nearly 1, or if, like 'ever converts', a single cut leaves no event
    with most of the non-events, and chance cannot explain that.
    """
    alone = [_alone(p, column, pairs.event) for p, column in zip(predictors, codes.T, strict=True)]
    auc, cleared = np.transpose(alone)
    ways = 2.0 ** np.array([len(predictor.levels) + 2 for predictor in predictors])
    by_chance = ways * (1 - cleared) ** pairs.patients_with_event
    suspect = (auc >= LEAKAGE_AUC) | ((cleared > 0.5) & (by_chance < 1e-4))
    table = pd.DataFrame(
        {
            "predictor": [predictor.name for predictor in predictors],
            "share_missing": (codes == MISSING).mean(axis=0),
            "auc_alone": auc,
            "gives_away": suspect,
        }
    )
    suspects = table.loc[suspect, ["predictor", "auc_alone"]].to_numpy()
    found = listing(f"'{name}' (AUC {value:.2f})" for name, value in suspects)
    note = (
        f"{found} may give the outcome away: alone, it sets events apart almost perfectly. "
        "Remove it if it holds anything learned after the starting visit, since that leak would "
        "flatter every figure here."
    )
    return table, [note] if found else []


def _alone(predictor: Predictor, codes: Ints, event: Flags) -> tuple[float, float]:
    """The best AUC of its simple rankings, and the most non-events ranked below every event."""
    pairs, events = np.bincount(codes, None, CODES), np.bincount(codes, event, CODES)
    scores: Floats = (events / np.maximum(pairs, 1))[None]
    if not predictor.categorical:
        missing_first = np.roll(np.arange(CODES), -1)
        scores = np.array([np.arange(CODES), missing_first, -np.arange(CODES), -missing_first])
    concordant, comparable = concordance(scores, pairs, events)
    clear = scores < scores[:, events > 0].min(axis=1, keepdims=True)
    return concordant.max() / comparable, (clear @ pairs).max() / (pairs - events).sum()
