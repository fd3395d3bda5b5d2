"""The leaf table and the ROC table, for a new tree and for a saved one alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.risk.contingency import band, leaf_statistics, odds_ratio
from stanprog.analyses.risk.pairs import Pairs
from stanprog.analyses.risk.resampling import Counts, figure, interval
from stanprog.analyses.risk.roc import Scored, index_of_union, thresholds_between
from stanprog.analyses.risk.rules import Rules
from stanprog.core.arrays import Flags, Ints
from stanprog.visits.table import Visits


def leaf_table(rules: Rules, counts: Counts, bands: Sequence[float]) -> pd.DataFrame:
    """`counts` groups the pairs by leaf."""
    each = np.eye(len(rules.names), dtype=bool)
    pairs, events = counts.pairs[0], counts.events[0]
    risk, lower, upper = counts.risk(each)
    # Resamples of a leaf that is all one outcome differ only in size, and say nothing.
    odds = np.where((risk > 0) & (risk < 1), odds_ratio(counts.pairs, counts.events)[0], np.nan)
    _, odds_lower, odds_upper = interval(odds)
    return pd.DataFrame(
        {
            "node": rules.names,
            "rule": rules.leaf_rules,
            "pairs": pairs.astype(int),
            "events": events.astype(int),
            "risk": risk,
            "band": band(risk, bands),
            **leaf_statistics(pairs, events),
            "patients": counts.patients(each),
            "risk_lower": lower,
            "risk_upper": upper,
            "patient_lower": odds_lower,
            "patient_upper": odds_upper,
        }
    )


def roc_table(rules: Rules, scored: Scored) -> pd.DataFrame:
    """A line for each set of riskiest leaves, so that every point is a rule one can apply."""
    risk = rules.tree.risk[rules.tree.leaves]
    thresholds = thresholds_between(risk)
    sensitivity, specificity = scored.accuracy(thresholds)
    pairs, events = scored.counts.pairs[0].sum(), scored.counts.events[0].sum()
    errors = (1 - sensitivity[0]) * events + (1 - specificity[0]) * (pairs - events)
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "leaves": [" ".join(np.array(rules.names)[risk >= limit]) for limit in thresholds],
            **figure("sensitivity", sensitivity),
            **figure("specificity", specificity),
            "index_of_union": index_of_union(sensitivity[0], specificity[0], scored.auc()[0]),
            "errors": errors.round().astype(int),
        }
    )


def accuracy_figures(pairs: Pairs, scored: Scored, roc: pd.DataFrame) -> dict[str, Any]:
    point = roc.loc[roc["chosen"].idxmax()]
    return {
        "pairs": len(pairs.event),
        "events": pairs.event.sum(),
        "patients_paired": pairs.patient.max() + 1,
        "patients_with_event": pairs.patients_with_event,
        **figure("auc", scored.auc()),
        "brier": scored.brier(),
        **point[["threshold", "sensitivity", "specificity"]],
    }


def auc_words(figures: dict[str, Any]) -> str:
    auc, lower, upper = (figures[name] for name in ("auc", "auc_lower", "auc_upper"))
    form = ".3f" if 0 < upper - lower < 0.03 else ".2f"
    limits = "" if np.isnan(lower) else f" (95% interval {lower:{form}} to {upper:{form}})"
    return f"{auc:{form}}{limits}"


def pair_table(visits: Visits, pairs: Pairs, rules: Rules, leaf: Ints) -> pd.DataFrame:
    table = visits.table
    years, ended = table["years"].to_numpy(), pairs.end != pairs.start
    end_row = pd.Series(table["row"].to_numpy()[pairs.end])
    return visit_lines(visits, pairs.start, rules, leaf).assign(
        end_row=end_row if ended.all() else end_row.astype("Int64").where(ended),
        interval=np.where(ended, years[pairs.end] - years[pairs.start], np.nan).round(10),
        event=pairs.event.astype(int),
    )


def visit_lines(visits: Visits, lines: Ints, rules: Rules, leaf: Ints) -> pd.DataFrame:
    chosen = visits.table[["patient", "eye", "row", "years"]].iloc[lines].reset_index(drop=True)
    node = pd.array(rules.names, dtype=str)[leaf]
    return chosen.assign(node=node, risk=rules.tree.risk[rules.tree.leaves][leaf])


def stacked(tables: dict[float, dict[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Each horizon's tables, one below the other, with a last column that says which it is."""
    labelled = [
        {name: table.assign(horizon=horizon) for name, table in own.items()}
        for horizon, own in tables.items()
    ]
    return {
        name: pd.concat(
            [own[name] for own in labelled if len(own[name])] or [table], ignore_index=True
        )
        for name, table in labelled[0].items()
    }


def first_of_each_eye(visits: Visits, lines: Ints) -> Flags:
    return np.diff(visits.table["eye_index"].to_numpy()[lines], prepend=-1) != 0
