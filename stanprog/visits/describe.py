"""Who is in the cohort: the baseline table of a paper."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from stanprog.core.arrays import Ints
from stanprog.core.errors import InputError
from stanprog.visits.covariates import Term, per_eye
from stanprog.visits.header import normal
from stanprog.visits.table import Visits
from stanprog.visits.terms import parts_of

USUAL = ("age", "sex", "gender", "race", "ethnicity", "diagnosis")
MOST_LEVELS = 12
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
        if name not in map(normal, values):
            # The user did not ask for this column, so it may be absent or untidy.
            with contextlib.suppress(InputError):
                values[name] = per_eye(visits, Term(name))
    return values


def baseline_table(visits: Visits, outcome: str, more: Mapping[str, pd.Series]) -> pd.DataFrame:
    """A characteristic that fellow eyes always share is counted per patient."""
    eyes = visits.eyes
    baseline = pd.Series(visits.numbers(outcome)[visits.table["visit"] == 0])
    rows = [
        *_describe("visits", eyes["visits"], "eyes"),
        *_describe("follow-up, years", eyes["follow_up"], "eyes"),
        *_describe(f"baseline {outcome}", baseline, "eyes"),
    ]
    for name, values in more.items():
        patients = values.groupby(eyes["patient_index"])
        shared = patients.nunique().max() <= 1
        rows += _describe(name, *((patients.first(), "patients") if shared else (values, "eyes")))
    return pd.DataFrame(rows, columns=COLUMNS)


def baseline_by_group(
    visits: Visits, outcome: str, more: Mapping[str, pd.Series], group: Ints, names: Sequence[str]
) -> pd.DataFrame:
    """`baseline_table` for each group in turn. `group` is each eye's place in `names`."""
    tables = []
    for index, name in enumerate(names):
        own = {
            label: values[group == index].reset_index(drop=True) for label, values in more.items()
        }
        table = baseline_table(visits.without_eyes(group != index, "another group"), outcome, own)
        tables.append(table.assign(group=name))
    return pd.concat(tables, ignore_index=True)[["group", *COLUMNS]]


def _describe(name: str, values: pd.Series, of: str) -> list[dict[str, Any]]:
    def row(level: str, count: int) -> dict[str, Any]:
        counts = {"count": count, "share": count / len(values)}
        return {"characteristic": name, "level": level, "of": of, **counts}

    if pd.api.types.is_numeric_dtype(values):
        quartiles = dict(zip(COLUMNS[-3:], values.quantile([0.5, 0.25, 0.75]), strict=True))
        rows = [row("", values.count()) | {"mean": values.mean(), "sd": values.std(), **quartiles}]
    else:
        counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        rows = [row(str(level), count) for level, count in counts[:MOST_LEVELS].items()]
        rows += [row("(other)", counts[MOST_LEVELS:].sum())] * (len(counts) > MOST_LEVELS)
    return rows + [row("(missing)", values.isna().sum())] * bool(values.hasnans)
