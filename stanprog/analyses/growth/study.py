"""A user's file to the checked cohort, once for each imputation of its covariates."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.analyses.growth.impute import impute
from stanprog.analyses.growth.lesions import measurable
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.program import Program
from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError, counted
from stanprog.visits import covariates
from stanprog.visits.ages import baseline_ages
from stanprog.visits.cohort import Cohort
from stanprog.visits.covariates import Term
from stanprog.visits.files import Source
from stanprog.visits.header import normal
from stanprog.visits.rules import apply_eye_rules, apply_test_rules
from stanprog.visits.table import Visits, read_visits

LEAST_EYES = 5


@dataclasses.dataclass(frozen=True)
class GrowthData:
    """`baseline` has each term's values by eye. Each of `programs` has their gaps filled anew."""

    visits: Visits
    terms: Sequence[Term]
    baseline: Sequence[pd.Series]
    programs: Sequence[Program]
    ages: Floats | None

    @property
    def cohorts(self) -> list[Cohort]:
        return [program.cohort for program in self.programs]

    @property
    def columns(self) -> list[str]:
        return covariates.column_names(self.terms)

    @property
    def eyes_imputed(self) -> int:
        return int(np.any([values.isna() for values in self.baseline], axis=0).sum())


def read_study(data: Source, options: GrowthOptions) -> GrowthData:
    visits = apply_test_rules(read_visits(data, options, [options.outcome]), options)
    visits = apply_eye_rules(measurable(visits, options.outcome), options)
    terms = covariates.parse_terms(options.covariates, visits.sheet)
    if any(normal(term.column) == normal(options.outcome) for term in terms):
        raise InputError(
            f"'{options.outcome}' is the outcome, so it cannot be a covariate. The power λ "
            "already says how growth depends on size. Remove it from --covariates."
        )
    visits.require_eyes(LEAST_EYES, "a growth model")
    if not options.imputations:
        visits = covariates.complete_cases(visits, terms, [])
        visits.require_eyes(LEAST_EYES, "a growth model")
    bare = Cohort.of(visits, visits.numbers(options.outcome), [], [])
    baseline = [covariates.per_eye(visits, term) for term in terms]
    terms = [_learn(term, values) for term, values in zip(terms, baseline, strict=True)]
    columns = covariates.column_names(terms)
    _require_follow_up(bare, len(columns), options)
    ages = baseline_ages(visits, options.age, bare.years) if options.age else None
    blocks = [_encoded(term, values) for term, values in zip(terms, baseline, strict=True)]
    program = Program(bare, columns, options.random_slope, options.lambda_)
    design = np.column_stack([bare.eye_design, *blocks])
    if np.isnan(design).any():
        designs = impute(program, blocks, options.imputations, options.seed)
    else:
        covariates.require_independent(design[bare.reduced.visits > 1], columns)
        designs = design[None]
    return GrowthData(
        visits, terms, baseline, [program.with_design(each) for each in designs], ages
    )


def _encoded(term: Term, values: pd.Series) -> Floats:
    block, known = np.full((len(values), len(term.names)), np.nan), values.notna().to_numpy()
    block[known] = term.encode(values[known])
    return block


def _learn(term: Term, values: pd.Series) -> Term:
    """A 0/1 covariate is not centred, so that `rate` is that of eyes without it."""
    learnt = term.learn(values)
    return dataclasses.replace(learnt, centre=0.0) if set(values.dropna()) <= {0, 1} else learnt


def can_fit(cohort: Cohort, columns: int, random_slope: bool) -> bool:
    """Whether enough eyes have the visits that tell growth from noise."""
    return int((cohort.reduced.visits >= 2 + random_slope).sum()) >= LEAST_EYES + columns


def _require_follow_up(cohort: Cohort, columns: int, options: GrowthOptions) -> None:
    if not can_fit(cohort, columns, options.random_slope):
        visits = 2 + options.random_slope
        raise InputError(
            f"This model needs {LEAST_EYES + columns} eyes with {visits} or more visits, and the "
            f"data have {counted(int((cohort.reduced.visits >= visits).sum()), 'such eye')}. Add "
            f"follow-up, check that '{options.time}' is the time of each visit, or fit a simpler "
            "model."
        )
    if not np.diff(cohort.outcome)[cohort.order[1:] > 0].any():
        raise InputError(
            f"'{options.outcome}' never changes within an eye, so there is no growth to measure. "
            "Name the column of each visit's area with --outcome."
        )
