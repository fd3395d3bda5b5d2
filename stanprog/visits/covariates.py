"""Covariates: a list of column names to a design matrix. A formula is parsed, never run."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError, listing
from stanprog.visits.sheet import Sheet
from stanprog.visits.table import Visits

MAX_COLUMNS = 60
_HOW_TO_WRITE = (
    "Covariates are column names joined by +, or C(name), or mean(name). For an interaction or a "
    "transformation, add a column."
)


@dataclasses.dataclass(frozen=True)
class Term:
    """One covariate. `levels` (the reference first) or `centre` is set once it has seen data."""

    column: str
    mean: bool = False
    categorical: bool = False
    levels: Sequence[str] = ()
    centre: float = 0.0

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in self.levels[1:]] or [self.column]

    def learn(self, values: pd.Series) -> Term:
        """The reference level is the first in alphabetical order, as in R."""
        if values.nunique() < 2:
            raise InputError(f"The covariate '{self.column}' never varies. Remove it.")
        if values.dtype != object:
            return dataclasses.replace(self, centre=float(values.mean()))
        levels = sorted(values.dropna().unique(), key=str.casefold)
        if len(levels) > MAX_COLUMNS:
            raise InputError(
                f"The covariate '{self.column}' has {len(levels):,} categories "
                f"({listing(levels, 3)}); the limit is {MAX_COLUMNS}. Merge some, or remove it."
            )
        return dataclasses.replace(self, categorical=True, levels=levels)

    def encode(self, values: pd.Series) -> Floats:
        """An empty value is the centre, or the reference level."""
        if not self.levels:
            if values.dtype == object:
                raise InputError(f"'{self.column}' must hold numbers, as it did for the model.")
            return np.nan_to_num(values.to_numpy(float)[:, None] - self.centre)
        values = values.where(values.notna(), self.levels[0])
        codes = pd.Index([" ".join(level.split()).lower() for level in self.levels]).get_indexer(
            values.str.lower()
        )
        if (codes < 0).any():
            unseen = listing(f"'{level}'" for level in values[codes < 0].unique())
            raise InputError(
                f"'{self.column}' has the level {unseen}, which the model never saw. It knows "
                f"{listing(self.levels, 20)}. Recode those rows, or fit the model again."
            )
        return np.eye(len(self.levels))[codes, 1:]


def parse_terms(formula: str | None, sheet: Sheet) -> list[Term]:
    """'age + C(site) + mean(iop)': C makes numbers categories; mean averages an eye's visits.

    A name that contains a plus sign goes in backticks.
    """
    terms = []
    for part in _parts(formula or "", sheet):
        call = None if sheet.has(part) else re.fullmatch(r"(C|factor|mean)\((.+)\)", part)
        name = (call[2] if call else part).strip().strip("`")
        sheet.column(name, _HOW_TO_WRITE)
        mean = call is not None and call[1] == "mean"
        terms.append(Term(name, mean=mean, categorical=call is not None and not mean))
    return terms


def _parts(formula: str, sheet: Sheet) -> list[str]:
    """Commas separate too, where they are not part of a column's name."""
    parts: list[str] = []
    for part in filter(None, map(str.strip, re.findall(r"(?:`[^`]*`|[^+])+", formula))):
        listed = [name.strip() for name in part.split(",")]
        parts += (
            listed
            if not sheet.has(part) and all(listed) and all(map(sheet.has, listed))
            else [part]
        )
    return parts


def per_visit(visits: Visits, term: Term) -> pd.Series:
    return visits.values(term.column, categorical=term.categorical)


def per_eye(visits: Visits, term: Term) -> pd.Series:
    """Each eye's value at its first visit, or its mean. NaN where it has none.

    An empty first visit is filled from the eye's other rows if the column never
    changes within an eye, and from the fellow eye if it never changes within a patient.
    """
    eye = visits.table["eye_index"]
    if term.mean:
        return pd.Series(visits.numbers(term.column)).groupby(eye).mean()
    first = (visits.table["visit"] == 0).to_numpy()
    values = per_visit(visits, term)[first].reset_index(drop=True)
    if values.isna().any():
        everywhere = visits.sheet.values(term.column, categorical=term.categorical)
        own_rows = visits.kept[np.diff(visits.visit_of_row, prepend=-1) > 0][first]
        for key in ("eye_key", "patient_key"):
            groups = everywhere.groupby(visits.rows[key])
            if groups.nunique().max() > 1:
                break
            filled = groups.transform("first").to_numpy()[own_rows]
            values = values.where(values.notna(), pd.Series(filled, dtype=values.dtype))
    return values


def complete_cases(
    visits: Visits, eye_terms: Sequence[Term], visit_terms: Sequence[Term]
) -> Visits:
    """Leave out, with a record, the visits and then the eyes that lack a covariate."""
    for term in visit_terms:
        lacking = per_visit(visits, term).isna().to_numpy()
        visits = visits.without_visits(lacking, f"no '{term.column}' value")
    for term in eye_terms:
        lacking = per_eye(visits, term).isna().to_numpy()
        visits = visits.without_eyes(lacking, f"the eye has no baseline '{term.column}'")
    return visits


def design(terms: Sequence[Term], values: Sequence[pd.Series], rows: int) -> Floats:
    """Numbers centred, and an indicator for each level but the reference."""
    blocks = [term.encode(column) for term, column in zip(terms, values, strict=True)]
    return np.column_stack([np.empty((rows, 0)), *blocks])


def column_names(terms: Sequence[Term]) -> list[str]:
    return [name for term in terms for name in term.names]


def require_independent(matrix: Floats, names: Sequence[str]) -> None:
    """Refuse columns that a constant and the earlier columns already determine, naming them."""
    if len(names) > 2 * MAX_COLUMNS + 1:
        raise InputError(f"The covariates make over {MAX_COLUMNS} columns, the limit. Use fewer.")
    centred = matrix - matrix.mean(axis=0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    gram = unit.T @ unit
    for column, name in enumerate(names):
        weights = np.linalg.solve(gram[:column, :column], gram[:column, column])
        if gram[column, column] - weights @ gram[:column, column] < 1e-7:
            others = listing(f"'{names[i]}'" for i, w in enumerate(weights) if abs(w) > 1e-3)
            raise InputError(
                f"The covariates are collinear: '{name}' follows from {others or 'the intercept'}, "
                "so their effects cannot be told apart. Remove one of them."
            )


def stored(terms: Sequence[Term]) -> list[dict[str, Any]]:
    """For model.json. `Term(**entry)` reads one back."""
    return [dataclasses.asdict(term) for term in terms]
