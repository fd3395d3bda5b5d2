"""The groups that `--by` or `--arm` asks for, as a term of the model."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import pandas as pd

from stanprog.core.arrays import Floats, Ints
from stanprog.core.errors import InputError, counted, listing
from stanprog.mixed.options import Groups
from stanprog.visits import covariates
from stanprog.visits.table import Visits
from stanprog.visits.terms import Term

LEAST_PATIENTS = 2


def with_groups(terms: list[Term], asked: Groups, visits: Visits) -> tuple[list[Term], Term]:
    """The covariates with the groups' term among them, and that term."""
    found = covariates.parse_terms(asked.text, visits.sheet)
    if len(found) != 1 or found[0].factors:
        raise InputError(f"{asked.flag} takes one column, or cut(...) of one, not '{asked.text}'.")
    own = dataclasses.replace(found[0], categorical=True)
    same = [part for term in terms for part in term.parts if part.source == own.source]
    for part in same:
        if covariates.per_eye(visits, part).dtype != object:
            raise InputError(
                f"'{part.label}' is a number in --covariates, so the groups of {asked.flag} cannot "
                f"be contrasted. Write C({part.label}) there, or remove it."
            )
    own = dataclasses.replace(own, levels=same[0].levels) if same else own
    if asked.control is not None:
        own = _checked_arm(own, asked.control, visits)

    def aligned(term: Term) -> Term:
        term = dataclasses.replace(term, factors=list(map(aligned, term.factors)))
        return dataclasses.replace(term, levels=own.levels) if term.source == own.source else term

    return [*map(aligned, terms), *[own] * (not same)], own


def _checked_arm(term: Term, control: str, visits: Visits) -> Term:
    """With the control arm as its reference."""
    arms, table = covariates.source_values(visits, term), visits.table
    mixed = arms.groupby(table["eye_index"]).transform("nunique") > 1
    if mixed.any():
        raise InputError(
            f"The arm '{term.label}' differs between the visits of "
            f"{counted(table['eye_index'][mixed].nunique(), 'eye')} (rows "
            f"{listing(table['row'][mixed], 8)}). Give every visit the arm to which the eye was "
            "randomised."
        )
    known = sorted(covariates.per_eye(visits, term).dropna().unique())
    chosen = [level for level in known if level.lower() == control.strip().lower()]
    if not chosen:
        raise InputError(
            f"--control must be an arm of '{term.label}' ({listing(known)}), not '{control}'."
        )
    return dataclasses.replace(term, levels=list(dict.fromkeys([*chosen, *term.levels])))


@dataclasses.dataclass(frozen=True)
class Grouping:
    """`group` is each eye's place in `levels`, of which the first is the reference or control.

    `columns` are the design's columns that involve the groups, and `own_columns` their indicators.
    `design_of` gives the eyes' design, had they all been in one group.
    """

    label: str
    levels: Sequence[str]
    group: Ints
    design_of: Callable[[str], Floats]
    columns: Sequence[str]
    own_columns: Sequence[str]
    randomised: bool

    @classmethod
    def of(cls, visits: Visits, terms: Sequence[Term], own: Term, asked: Groups) -> Grouping:
        values = covariates.per_eye(visits, own)
        own = own.learn(values)
        group = pd.Index(own.levels).get_indexer(values)
        followed = visits.eyes["patient_index"].where(visits.eyes["visits"] > 1)
        for level, patients in zip(own.levels, followed.groupby(group).nunique(), strict=True):
            if patients < LEAST_PATIENTS:
                raise InputError(
                    f"The group '{level}' of '{own.label}' has {counted(patients, 'patient')} with "
                    "a second visit, so its rate cannot be contrasted. Merge it with another, or "
                    "leave it out."
                )
        counterfactual = covariates.Counterfactual(visits, terms)

        def design_of(level: str) -> Floats:
            return counterfactual.design({own.source: level})

        involved = [term for term in terms if any(part.source == own.source for part in term.parts)]
        columns = covariates.column_names(involved)
        return cls(
            own.label,
            own.levels,
            group,
            design_of,
            columns,
            [c for c in columns if c in own.names],
            asked.control is not None,
        )
