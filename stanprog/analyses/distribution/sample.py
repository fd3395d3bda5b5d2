"""From a file of visits, or a list of slopes, to the eyes whose rates are to be described."""

from __future__ import annotations

import dataclasses
import itertools
import os
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.distribution.first_visit import LEAST_PATIENTS, FirstVisit, estimate_offset
from stanprog.analyses.distribution.noise import MeasuredSlopes, check_residuals
from stanprog.analyses.distribution.options import LEAST_EYES, DistributionOptions
from stanprog.analyses.distribution.scale import Scale
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, counted, listing
from stanprog.core.options import flag
from stanprog.visits.cohort import Cohort
from stanprog.visits.covariates import Term, per_eye
from stanprog.visits.files import read_grid
from stanprog.visits.least_squares import least_squares
from stanprog.visits.options import CohortOptions
from stanprog.visits.reading import read_visits
from stanprog.visits.rules import apply_eye_rules, apply_quality, apply_test_rules
from stanprog.visits.sheet import Sheet
from stanprog.visits.table import Visits

WHOLE = "all"
MOST_GROUPS = 12
LEAST_BINS = 5
VISIT_RULES = (
    "min_visits",
    "min_follow_up",
    "min_baseline",
    "stop_after",
    "field_points",
    "first_visit",
)


@dataclasses.dataclass(frozen=True)
class Sample:
    """`groups` flags the eyes of the whole cohort, then of each subgroup.

    `measured` is None for a list of slopes, which cannot be deconvolved.
    """

    visits: Visits
    slopes: Floats
    groups: dict[str, Flags]
    measured: MeasuredSlopes | None
    first_visit: FirstVisit | None

    @property
    def patient(self) -> Ints:
        return self.visits.eyes["patient_index"].to_numpy()


def read_sample(data: Any, options: DistributionOptions, scale: Scale) -> Sample:
    visits = _listed(data, options) if options.slopes else _followed(data, options)
    for rule in options.only:
        visits = _only(visits, rule)
    visits.require_eyes(LEAST_EYES, "a distribution of rates")
    measured = first_visit = None
    if options.slopes:
        slopes = visits.numbers(options.slopes)
    else:
        measured, first_visit = _measured(visits, options)
        slopes = measured.slope
    groups = {WHOLE: np.ones(len(slopes), bool)} | _subgroups(visits, options)
    for name, members in groups.items():
        part = "" if name == WHOLE else f"In the group '{name}': "
        _check_scale(slopes[members], scale, part)
        if measured and options.deconvolve:
            check_residuals(measured.only(members), options.noise, options.outcome, part)
    return Sample(visits, slopes, groups, measured, first_visit)


def _measured(
    visits: Visits, options: DistributionOptions
) -> tuple[MeasuredSlopes, FirstVisit | None]:
    cohort = Cohort.of(visits, visits.numbers(options.outcome), [], [])
    lines = least_squares(cohort)
    squares = lines.rss * (lines.df > 0)
    measured = MeasuredSlopes(lines.slope, lines.sxx, squares, lines.df, cohort.patient)
    first_visit = estimate_offset(cohort, lines, measured)
    if not options.first_visit:
        return measured, first_visit
    if first_visit is None:
        raise InputError(
            f"--first-visit needs {LEAST_PATIENTS} patients with a third visit that lies off the "
            "line of the other two. Add visits, or drop it."
        )
    return first_visit.removed_from(measured), first_visit


def _followed(data: Any, options: DistributionOptions) -> Visits:
    visits = read_visits(data, options, [options.outcome])
    visits = apply_eye_rules(apply_test_rules(visits, options), options)
    return visits.without_eyes(visits.eyes["visits"] < 2, "one visit gives no slope")


def _listed(data: Any, options: DistributionOptions) -> Visits:
    """Each slope poses as its eye's one visit, so that identifiers and rules work as usual."""
    if used := [flag(name) for name in VISIT_RULES if getattr(options, name)]:
        raise InputError(f"{listing(used)} cannot apply to --slopes, which has no visits. Drop it.")
    if not isinstance(data, pd.DataFrame | str | os.PathLike):
        if np.ndim(data) != 1:
            raise InputError("Slopes must be a flat list of numbers, a DataFrame or a path.")
        data = pd.DataFrame({options.slopes: list(data)})
    reading: CohortOptions = dataclasses.replace(options, outcome=options.slopes, slopes="")
    sheet = Sheet(read_grid(data, options.slopes, options.sheet, options.encoding), reading)
    sheet.column(options.slopes, "Name the column of rates with --slopes.")
    grid = sheet.grid.assign(**{"(no time)": 0.0})
    if not sheet.has(options.patient) and options.patient == "patient":
        # Numbered by slope, so that the order of the rows does not matter.
        rank = pd.Series(sheet.numbers(options.slopes)).rank(method="first", na_option="bottom")
        grid["patient"] = np.char.mod("#%07d", rank.to_numpy())
    reading = dataclasses.replace(reading, time="(no time)", time_unit=None, date_format=None)
    visits = apply_test_rules(read_visits(grid, reading, [options.slopes]), reading)
    if len(visits.kept) > len(visits.table):
        repeats = visits.kept[np.diff(visits.visit_of_row, prepend=-1) == 0]
        raise InputError(
            f"--slopes takes one row per eye, but some eyes come again "
            f"({visits.sheet.rows(repeats)}). Name the eyes' column with --eye or, for a file of "
            "visits, use --outcome."
        )
    return visits


def _only(visits: Visits, rule: str) -> Visits:
    try:
        passed = apply_quality(visits, rule, baseline=True).rows["reason"].to_numpy() == ""
    except InputError as error:
        raise InputError(str(error).replace("--quality", "--only")) from None
    first = (visits.table["visit"] == 0).to_numpy()
    meets = visits.averaged(passed.astype(float))[first] > 0
    return visits.without_eyes(~meets, f"the first visit does not meet {rule}")


def _subgroups(visits: Visits, options: DistributionOptions) -> dict[str, Flags]:
    if not options.by:
        return {}
    values = per_eye(visits, Term(options.by, categorical=not options.cuts))
    if options.cuts:
        if values.dtype == object:
            raise InputError(f"--cuts needs numbers in '{options.by}'. Drop --cuts.")
        ends = [f"{cut:g}" for cut in options.cuts]
        between = [f"{low} to under {high}" for low, high in itertools.pairwise(ends)]
        names = [f"under {ends[0]}", *between, f"{ends[-1]} and over"]
        values = pd.cut(values, [-np.inf, *options.cuts, np.inf], right=False, labels=names)
    else:
        names = sorted(values.dropna().unique(), key=str.casefold)
    if not 2 <= len(names) <= MOST_GROUPS:
        raise InputError(
            f"--by must make from 2 to {MOST_GROUPS} groups, and '{options.by}' makes "
            f"{len(names):,}. Choose another column, or band its numbers with --cuts."
        )
    groups = {f"({n})" if n == WHOLE else n: (values == n).to_numpy(bool) for n in names}
    small = [f"'{n}' has {flags.sum()}" for n, flags in groups.items() if flags.sum() < LEAST_EYES]
    if small:
        raise InputError(
            f"Too few eyes: each group of '{options.by}' needs at least {LEAST_EYES}, and "
            f"{listing(small)}. Merge those groups, or empty their cells."
        )
    return groups


def _check_scale(slopes: Floats, scale: Scale, part: str) -> None:
    counts = scale.counts(scale.bins(slopes))
    if counts.sum() < max(len(slopes) / 2, LEAST_EYES * 0.75):
        raise InputError(
            f"{part}{counted(len(slopes) - counts.sum(), 'slope')} of {len(slopes):,} lie outside "
            f"the window of ±{scale.width * scale.reach:g} per year, which suits decibels. Set "
            "--window, --bin-width, --rapid and --improving for this outcome."
        )
    if (counts > 0).sum() < LEAST_BINS or counts.max() > counts.sum() / 2:
        raise InputError(
            f"{part}The slopes are too alike for bins {scale.width:g} wide: they fill "
            f"{counted((counts > 0).sum(), 'bin')}, one with {counts.max() / counts.sum():.0%} of "
            "them. If they do differ, narrow --bin-width and --window."
        )
