"""Who is in the cohort: the baseline table of a paper."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats, Ints
from stanprog.core.errors import InputError, counted
from stanprog.visits.covariates import Term, per_eye
from stanprog.visits.header import normal
from stanprog.visits.runs import begins
from stanprog.visits.screen import implausible
from stanprog.visits.table import Visits
from stanprog.visits.terms import parts_of

USUAL = ("age", "sex", "gender", "race", "ethnicity", "diagnosis")
MOST_LEVELS = 12
IMPLAUSIBLE = "(implausible)"
COLUMNS = ["characteristic", "level", "of", "count", "share", "mean", "sd", "median", "q1", "q3"]


def characteristics(visits: Visits, terms: Sequence[Term]) -> dict[str, pd.Series]:
    """In their own unit, without any rescaling."""
    parts = parts_of(terms)
    rescaled = [all(name in "/*" for name, *_ in part.steps) and part.steps for part in parts]
    parts = [Term(p.column) if undo else p for p, undo in zip(parts, rescaled, strict=True)]
    return {part.label: per_eye(visits, part) for part in parts}


def usual_characteristics(visits: Visits, terms: Sequence[Term]) -> dict[str, pd.Series]:
    """The terms' baseline values, and those of the usual columns that the file has."""
    values = characteristics(visits, terms)
    for name in USUAL:
        if visits.sheet.has(name) and name not in map(normal, values):
            values[name] = unasked(visits, name)
    return values


def unasked(visits: Visits, name: str) -> pd.Series:
    """Each eye's baseline value of a column that nobody asked for, whose faults so stop nothing.

    They become infinite, and `unasked_notes` names their rows.
    """
    try:
        return per_eye(visits, Term(name))
    except InputError:
        return pd.Series(_despite_faults(visits, name))


def implausible_notes(visits: Visits, baseline: pd.DataFrame) -> list[str]:
    """What a `baseline_table` counts as implausible, and so leaves out of its summaries."""
    names = baseline["characteristic"][baseline["level"] == IMPLAUSIBLE]
    return [note for name in names for note in unasked_notes(visits, name)]


def unasked_notes(visits: Visits, name: str) -> list[str]:
    if not (odd := unasked(visits, name).eq(np.inf).to_numpy()).any():
        return []
    rows = visits.sheet.rows(visits.first_rows[visits.starts[odd]])
    return [
        f"The baseline table leaves out the '{name}' of {counted(odd.sum(), 'eye')} as implausible "
        f"or unreadable ({rows}). The analysis does not use that column. Correct it, or declare "
        "a code with --missing."
    ]


def _despite_faults(visits: Visits, name: str) -> Floats:
    try:
        numbers, bad = visits.sheet.try_numbers(name)
    except InputError:  # Its name comes twice, or its decimal mark is unclear.
        return np.full(len(visits.starts), np.inf)
    while visits.sheet.options.screen and (odd := implausible(visits, name, numbers)[0]).any():
        bad, numbers = bad | odd, np.where(odd, np.nan, numbers)
    return visits.averaged(np.where(bad, np.inf, numbers))[visits.starts]


def baseline_table(visits: Visits, outcome: str, more: Mapping[str, pd.Series]) -> pd.DataFrame:
    """A characteristic that fellow eyes always share is counted per patient."""
    return _table(visits, outcome, _indicators_as_categories(more))


def _indicators_as_categories(more: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
    """A column of 0 and 1 is counted, not averaged."""
    labels, found = {0: "0", 1: "1", np.inf: IMPLAUSIBLE}, dict(more)
    for name, values in more.items():
        if values.dtype != object and values.min() in (0, 1) and values.dropna().isin(labels).all():
            found[name] = values.map(labels).astype(object)
    return found


def _table(visits: Visits, outcome: str, more: Mapping[str, pd.Series]) -> pd.DataFrame:
    rows = [
        *_describe("visits", visits.lengths, "eyes"),
        *_describe("follow-up, years", visits.follow_up, "eyes"),
        *_describe(f"baseline {outcome}", visits.numbers(outcome)[visits.starts], "eyes"),
    ]
    first = begins(visits.patient)
    second = np.flatnonzero(~first)
    for name, series in more.items():
        values, empty = series.to_numpy(copy=True), series.isna().to_numpy()
        if ((values[second] == values[second - 1]) | empty[second] | empty[second - 1]).all():
            lent = second[empty[second - 1]]
            values[lent - 1] = values[lent]
            rows += _describe(name, values[first], "patients")
        else:
            rows += _describe(name, values, "eyes")
    return pd.DataFrame({name: [row.get(name, np.nan) for row in rows] for name in COLUMNS})


def baseline_by_group(
    visits: Visits, outcome: str, more: Mapping[str, pd.Series], group: Ints, names: Sequence[str]
) -> pd.DataFrame:
    """`baseline_table` for each group in turn. `group` is each eye's place in `names`."""
    tables, more = [], _indicators_as_categories(more)
    for index, name in enumerate(names):
        own = {
            label: values[group == index].reset_index(drop=True) for label, values in more.items()
        }
        table = _table(visits.without_eyes(group != index, "another group"), outcome, own)
        tables.append(table.assign(group=name))
    return pd.concat(tables, ignore_index=True)[["group", *COLUMNS]]


def _describe(name: str, values: np.ndarray, of: str) -> list[dict[str, Any]]:
    def row(level: str, count: int) -> dict[str, Any]:
        counts = {"count": count, "share": count / len(values)}
        return {"characteristic": name, "level": level, "of": of, **counts}

    others = {"(missing)": pd.isna(values).sum()}
    if values.dtype != object:
        known, others[IMPLAUSIBLE] = values[np.isfinite(values)], np.isinf(values).sum()
        rows = [row("", len(known)) | _summaries(known)]
    else:
        counts = collections.Counter(values[pd.notna(values)])
        ranked = sorted(counts, key=lambda level: (-counts[level], level))
        rows = [row(str(level), counts[level]) for level in ranked[:MOST_LEVELS]]
        others = {"(other)": sum(counts[level] for level in ranked[MOST_LEVELS:])} | others
    return rows + [row(level, count) for level, count in others.items() if count]


def _summaries(values: np.ndarray) -> dict[str, float]:
    if not len(values):
        return {}
    quartiles = np.quantile(values, [0.5, 0.25, 0.75])
    sd = values.std(ddof=1) if len(values) > 1 else np.nan
    return {"mean": values.mean(), "sd": sd, **dict(zip(COLUMNS[-3:], quartiles, strict=True))}
