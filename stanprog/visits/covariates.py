"""Covariates: from a formula to terms, and from the visits to their values and a design matrix."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats, Ints
from stanprog.core.errors import InputError, counted, listing
from stanprog.visits import formula
from stanprog.visits.formula import SUMMARIES, Factor
from stanprog.visits.runs import begins
from stanprog.visits.sheet import Sheet
from stanprog.visits.table import Visits
from stanprog.visits.terms import MAX_COLUMNS, Term, Values, band_labels, parts_of

# Rows that are left out for this reason lend no value to the others.
HELD_OUT = "held out"


def parse_terms(text: str | None, sheet: Sheet, *, baseline: bool = False) -> list[Term]:
    """With `baseline`, that word may stand for the true starting level: see `is_baseline`."""
    products = formula.parse(text or "", sheet)
    present = set(map(frozenset, products))
    factors = list(dict.fromkeys(factor for product in products for factor in product))
    simple = {factor: _term(factor, factors, sheet) for factor in factors}
    terms = []
    for product in products:
        parts = [simple[factor] for factor in product]
        for part in (part for part in parts if is_baseline(part, sheet)):
            if not baseline:
                sheet.column(part.column, formula.HOW_TO_WRITE)
            if (
                len(parts) > 1
                or part.categorical
                or any(name not in "/*" for name, *_ in part.steps)
            ):
                raise InputError(
                    "'baseline' is the eye's true starting level, which the model estimates. It "
                    "can be rescaled, but cannot enter a function or an interaction. Use it alone."
                )
        if len(parts) > 1:
            lacking = [frozenset(product) - {factor} not in present for factor in product]
            parts = [dataclasses.replace(p, whole=w) for p, w in zip(parts, lacking, strict=True)]
            parts = [Term(":".join(part.label for part in parts), factors=parts)]
        terms += parts
    return terms


def is_baseline(term: Term, sheet: Sheet) -> bool:
    """A column of that name comes first."""
    return term.column == formula.BASELINE and not sheet.has(term.column)


def _term(factor: Factor, others: Sequence[Factor], sheet: Sheet) -> Term:
    label, levels = factor.column, []
    for name, *numbers in factor.steps:
        if name == "cut":
            levels = band_labels(numbers)
        else:
            label = f"{label} {name} {numbers[0]:g}" if numbers else f"{name}({label})"
    if factor.steps == (("mean",),) and not any(o[:2] == (factor.column, ()) for o in others):
        label = factor.column
    if not levels and sheet.has(factor.column):
        dtype = sheet.column(factor.column).dtype
        levels = list(map(str, dtype.categories)) if isinstance(dtype, pd.CategoricalDtype) else []
    if factor.reference is not None:
        known = levels or list(sheet.values(factor.column, categorical=True).dropna().unique())
        chosen = [level for level in known if level.lower() == factor.reference.strip().lower()]
        if not chosen:
            raise InputError(
                f"'{label}' has no level '{factor.reference}' to be the reference. It has "
                f"{listing(sorted(known), 20)}."
            )
        levels = list(dict.fromkeys(chosen + levels))
    return Term(factor.column, factor.categorical, levels, steps=factor.steps, label=label)


def source_values(visits: Visits, term: Term) -> pd.Series:
    """Per visit, the term's column before any step."""
    if any(name != "first" for name, *_ in term.steps):
        return pd.Series(visits.numbers(term.column))
    return visits.values(term.column, categorical=term.categorical)


def per_visit(visits: Visits, term: Term) -> Values:
    if term.factors:
        return pd.DataFrame(dict(enumerate(per_visit(visits, factor) for factor in term.factors)))
    return _stepped(source_values(visits, term), term, visits.eye)


def per_eye(visits: Visits, term: Term) -> Values:
    """Each eye's value at its first visit, or the term's summary of its visits. NaN if none."""
    if term.factors:
        return pd.DataFrame(dict(enumerate(per_eye(visits, factor) for factor in term.factors)))
    values = source_values(visits, term) if term.summary else first_values(visits, term)
    return _stepped(values, term, visits.eye)


def first_values(visits: Visits, term: Term) -> pd.Series:
    """Each eye's `source_values` at its first visit.

    An empty first visit is filled from the eye's other rows if the column never
    changes within an eye, and from the fellow eye if it never changes within a patient.
    """
    values = source_values(visits, term)
    values = pd.Series(values.to_numpy()[visits.starts], dtype=values.dtype, copy=False)
    if not values.hasnans:
        return values
    everywhere = visits.sheet.values(term.column, categorical=values.dtype == object)
    codes, distinct = pd.factorize(everywhere.mask(visits.left_out_for(HELD_OUT)))
    known = visits.keys.order[codes[visits.keys.order] >= 0]
    for key in (visits.keys.eye, visits.keys.patient):
        if (begins(codes[known]) & ~begins(key[known])).any():
            break
        own = np.full(key.max() + 1, -1)
        own[key[known]] = codes[known]
        filled = np.append(distinct, np.nan)[own[key[visits.first_rows[visits.starts]]]]
        values = values.where(values.notna(), pd.Series(filled, dtype=values.dtype))
    return values


def _stepped(values: pd.Series, term: Term, eye: Ints) -> pd.Series:
    for name, *numbers in term.steps:
        if name in SUMMARIES:
            values = values.groupby(eye).agg({"sd": "std"}.get(name, name)).astype(values.dtype)
        elif name == "cut":
            labels = np.array(band_labels(numbers), object)[np.digitize(values, numbers)]
            values = pd.Series(labels, dtype=object).where(values.notna())
        elif numbers:
            values = values / numbers[0] if name == "/" else values * numbers[0]
        elif (impossible := values < 0 if name == "sqrt" else values <= 0).any():
            raise InputError(
                f"'{term.label}' cannot be computed for {counted(impossible.sum(), 'value')}, such "
                f"as {values[impossible].iloc[0]:g}. Correct them, declare them with --missing, or "
                f"leave out {name}."
            )
        else:
            values = getattr(np, name)(values)
    if term.categorical and values.dtype != object:
        return values.map("{:g}".format, na_action="ignore").astype(object)
    return values


def complete_cases(
    visits: Visits, eye_terms: Sequence[Term], visit_terms: Sequence[Term]
) -> Visits:
    """Leave out, with a record, the visits and then the eyes that lack a covariate."""
    for term in parts_of(visit_terms):
        visits = visits.without_visits(
            per_visit(visits, term).isna().to_numpy(), f"no '{term.column}' value"
        )
    for term in parts_of(eye_terms):
        reason = f"no '{term.label}'" if term.summary else f"no baseline '{term.column}'"
        visits = visits.without_eyes(
            per_eye(visits, term).isna().to_numpy(), f"the eye has {reason}"
        )
    return visits


def design(terms: Sequence[Term], values: Sequence[Values], rows: int) -> Floats:
    """Numbers centred, and an indicator for each level but the reference."""
    blocks = [term.encode(column) for term, column in zip(terms, values, strict=True)]
    return np.column_stack([np.empty((rows, 0)), *blocks])


class Counterfactual:
    """The eyes' design, had some of their covariates been otherwise."""

    def __init__(self, visits: Visits, terms: Sequence[Term]) -> None:
        self.terms, self.eyes = terms, visits.eyes.index
        self.observed = {
            part.source: per_eye(visits, part) for term in terms for part in term.parts
        }

    def design(self, settings: Mapping[Any, Any]) -> Floats:
        """`settings` gives every eye's value of a term, by that term's `source`."""
        values = self.observed | {
            source: pd.Series(value, self.eyes, self.observed[source].dtype)
            for source, value in settings.items()
        }
        parts = [[values[part.source] for part in term.parts] for term in self.terms]
        columns = [p if term.factors else p[0] for term, p in zip(self.terms, parts, strict=True)]
        return design(self.terms, columns, len(self.eyes))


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
