"""Fits that rest in part on too few patients. No part of such a fit can be withheld alone."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd

from stanprog.core.commands import COMMANDS
from stanprog.core.declaration import LEAST_PATIENTS
from stanprog.core.errors import InputError
from stanprog.core.options import FORMULAS, flag
from stanprog.core.result import Result
from stanprog.study.basis import Basis, named_columns
from stanprog.study.plan import Job
from stanprog.study.support import rests_on_few, with_constant
from stanprog.visits import covariates
from stanprog.visits.table import Visits

_FEW = f"fewer than {LEAST_PATIENTS} patients"


def require_enough(job: Job, basis: Basis) -> None:
    """Refuse a cohort, a column or a coefficient of too few."""
    if 0 < basis.patients < LEAST_PATIENTS:
        raise InputError(f"It rests on {_FEW}. Take it out of the study.")
    release = COMMANDS[job.command].release
    if basis.visits is not None:
        _require_known(job, basis.visits)
        _require_coefficients(job, basis.visits)
    elif any(map(job.options.get, (*release.eye_terms, *release.visit_terms))):
        raise InputError(
            "Its data are not a file of visits, so the patients behind its coefficients "
            "cannot be counted. Remove its covariates, or take the analysis out of the study."
        )


def groups_of(job: Job, result: Result, basis: Basis) -> list[pd.DataFrame]:
    """The eyes of each group whose own rate is reported. Refuses if only a few are in none."""
    eyes = result.tables.get("eyes", pd.DataFrame())
    if "group" in eyes:
        if 0 < eyes["patient"][eyes["group"] == ""].nunique() < LEAST_PATIENTS:
            raise InputError(
                f"The groups leave out {_FEW}, whose results would follow by subtraction. In the "
                "file, give those patients a group or remove them."
            )
        return [group[["patient", "eye"]] for _, group in eyes.groupby("group")]
    if (visits := basis.visits) is None:
        return []
    return [
        group
        for option, term in _terms(job, visits)
        if not option.endswith(FORMULAS)
        for group in basis.split(covariates.per_eye(visits, term))
    ]


def _require_known(job: Job, visits: Visits) -> None:
    """A figure from a column, such as a mean age, tells of the few who have it or vary in it.

    The columns of formulas have rules of their own.
    """
    for option in COMMANDS[job.command].columns:
        for name in [] if option.endswith(FORMULAS) else named_columns(job, visits, [option]):
            codes = visits.sheet.words(name)[0][visits.kept] + 1  # An empty cell is then 0.
            patients = visits.rows["patient"].iloc[visits.kept]
            for rows in (codes > 0, (codes > 0) & (codes != np.bincount(codes).argmax())):
                if 0 < patients[rows].nunique() < LEAST_PATIENTS:
                    raise InputError(
                        f"'{name}' is recorded for, or varies in, {_FEW}, so what {flag(option)} "
                        "gives would be theirs. Remove that option."
                    )


def _require_coefficients(job: Job, visits: Visits) -> None:
    """A term of eyes also acts on the rate, of which a patient who was seen once says nothing."""
    command, table = COMMANDS[job.command], visits.table
    eye, patient = table["eye_index"].to_numpy(), table["patient_index"].to_numpy()
    time = (table["years"] - table["years"].groupby(eye).transform("mean")).to_numpy()[:, None]
    if command.gives_model and rests_on_few(time, patient):
        raise InputError(f"Its rates rest on {_FEW} with follow-up. Take it out of the study.")
    blocks = []
    for option, term in _terms(job, visits):
        by_eye = option in command.release.eye_terms
        values = (covariates.per_eye if by_eye else covariates.per_visit)(visits, term)
        block = term.learn(values).encode(values)
        blocks.append(block[eye] if by_eye else block)
        design = with_constant(np.hstack(blocks))
        if rests_on_few(design, patient) or (by_eye and rests_on_few(design * time, patient)):
            raise InputError(
                f"With '{term.label}' in {flag(option)}, a coefficient rests on {_FEW} with "
                "follow-up, and would give their own rates. In the file, merge or empty its rare "
                "categories and values, or remove that term."
            )


def _terms(job: Job, visits: Visits) -> Iterator[tuple[str, covariates.Term]]:
    """Each term that gets coefficients, with its option. Those of eyes come first."""
    release, settings = COMMANDS[job.command].release, job.checked()
    for option in filter(job.options.get, (*release.eye_terms, *release.visit_terms)):
        for term in covariates.parse_terms(getattr(settings, option), visits.sheet, baseline=True):
            if not covariates.is_baseline(term, visits.sheet):
                groups = not option.endswith(FORMULAS)  # They are groups even if numbered.
                yield option, dataclasses.replace(term, categorical=True) if groups else term
