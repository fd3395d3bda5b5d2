"""A user's file to the checked cohort of areas, and what either model makes of it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.growth.lesions import BEFORE_LESION, measurable
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.samples import EyeModel
from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError, counted
from stanprog.mixed.prepare import Prepared, gather
from stanprog.mixed.request import delays
from stanprog.visits import covariates
from stanprog.visits.ages import baseline_ages
from stanprog.visits.cohort import Cohort
from stanprog.visits.files import Source
from stanprog.visits.table import Visits

LEAST_EYES = 5
RESERVED = ("lambda", "rate", "mean_rate", "area_rate", "sqrt_area_rate")


@dataclasses.dataclass(frozen=True)
class GrowthData:
    """The cohort's times count from each eye's first lesion, `delays` years after its first row.

    `values` has each term's values by eye, with their gaps. `ages` are those at the first row.
    """

    prepared: Prepared
    values: Sequence[Any]
    delays: Floats
    ages: Floats | None

    @property
    def visits(self) -> Visits:
        return self.prepared.visits

    @functools.cached_property
    def since_zero(self) -> Floats:
        """Years from each eye's last area of 0 to its first lesion, or 0 if it had none."""
        return delays(self.visits, BEFORE_LESION, "max")

    @property
    def usual_area(self) -> float:
        """The median baseline area, rounded."""
        cohort = self.prepared.cohort
        return float(f"{np.median(cohort.outcome[cohort.order == 0]):.1g}")

    @property
    def blocks(self) -> list[Floats]:
        """Each term's columns, with NaN where it is missing."""
        return [
            np.where(
                pd.DataFrame(own).isna().any(axis=1).to_numpy()[:, None], np.nan, term.encode(own)
            )
            for term, own in zip(self.prepared.eye_terms, self.values, strict=True)
        ]

    @property
    def eyes_imputed(self) -> int:
        return int(np.any([np.isnan(block[:, 0]) for block in self.blocks], axis=0).sum())

    @property
    def reference(self) -> Floats:
        """The design's row with 0 for each 0/1 covariate, and otherwise the usual values."""
        return covariates.design(self.prepared.eye_terms, list(map(_reference, self.values)), 1)


@dataclasses.dataclass(frozen=True)
class Fit:
    """`cohorts` are the imputations. `stored` is the model's own part of model.json."""

    model: EyeModel
    cohorts: Sequence[Cohort]
    options: GrowthOptions
    tables: dict[str, pd.DataFrame]
    fitted: dict[str, Floats]
    figures: dict[str, Any]
    stored: dict[str, Any]
    problems: list[str]
    draws: dict[str, Floats] | None
    details: dict[str, Any]
    notes: Sequence[str] = ()
    sentences: Sequence[str] = ()


def read_areas(source: Source, options: GrowthOptions) -> GrowthData:
    prepared = gather(source, options, measurable, keep_incomplete=options.imputations > 0)
    visits, cohort = prepared.visits, prepared.cohort
    if taken := set(RESERVED) & set(covariates.column_names(prepared.visit_terms)):
        raise InputError(f"A visit covariate cannot be called '{taken.pop()}'. Rename that column.")
    if prepared.baseline and options.model == "paper":
        raise InputError(
            "The paper's model has no 'baseline' covariate. Remove it, or use the default model."
        )
    if options.nest == "eye" and options.model == "paper" and (cohort.fellow >= 0).any():
        raise InputError("The paper's model nests eyes within patients. Remove --nest.")
    _require_follow_up(cohort, options)
    values = [covariates.per_eye(visits, term) for term in prepared.eye_terms]
    waited = delays(visits, BEFORE_LESION)
    years = cohort.years + waited[cohort.eye]
    ages = baseline_ages(visits, options.age, years) if options.age else None
    return GrowthData(prepared, values, waited, ages)


def is_indicator(values: Any) -> bool:
    return values.ndim == 1 and values.dtype != object and values.dropna().isin([0, 1]).all()


def _reference(values: Any) -> Any:
    if isinstance(values, pd.DataFrame):
        return pd.DataFrame({name: _reference(column) for name, column in values.items()})
    return pd.Series([0.0 if is_indicator(values) else np.nan], dtype=values.dtype)


def can_fit(cohort: Cohort, columns: int, random_slope: bool) -> bool:
    """Whether enough eyes have the visits that tell growth from noise."""
    return int((cohort.visits >= 2 + random_slope).sum()) >= LEAST_EYES + columns


def _require_follow_up(cohort: Cohort, options: GrowthOptions) -> None:
    columns, random_slope = cohort.eye_design.shape[1], bool(options.random_slope)
    if not can_fit(cohort, columns, random_slope):
        visits = 2 + random_slope
        simpler = (
            "--no-random-slope, which is the paper's model" if random_slope else "fewer covariates"
        )
        raise InputError(
            f"This model needs {LEAST_EYES + columns} eyes with {visits} or more visits, and the "
            f"data have {counted(int((cohort.visits >= visits).sum()), 'such eye')}. Add "
            f"follow-up, check that '{options.time}' is the time of each visit, or use {simpler}."
        )
    if not np.diff(cohort.outcome)[cohort.order[1:] > 0].any():
        raise InputError(
            f"'{options.outcome}' never changes within an eye, so there is no growth to measure. "
            "Name the column of each visit's area with --outcome."
        )
