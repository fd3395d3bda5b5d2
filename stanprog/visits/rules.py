"""The cohort rules: which tests and eyes count."""

from __future__ import annotations

import operator
import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError
from stanprog.visits import cells
from stanprog.visits.options import CohortOptions
from stanprog.visits.times import read_times

if TYPE_CHECKING:
    from stanprog.visits.table import Visits

# Years since the end of 1899. Databases fill an empty date with 1900 or 1904.
EARLIEST_EVENT = 5
_RULE = re.compile(r"\s*(.+?)\s*(>=|<=|>|<)\s*(.+?)\s*")
_TESTS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def quality_column(rule: str) -> str:
    return found[1] if (found := _RULE.fullmatch(rule)) else rule


def apply_rules(visits: Visits, options: CohortOptions) -> Visits:
    """Rules on single tests come first; those on whole eyes then judge what is left."""
    return apply_eye_rules(apply_test_rules(visits, options), options)


def apply_test_rules(visits: Visits, options: CohortOptions) -> Visits:
    visits = apply_limits(visits, options)
    for name in options.stop_after:
        visits = _stop_after(visits, name)
    return visits


def apply_limits(visits: Visits, options: CohortOptions) -> Visits:
    """The rules that say a test is not to be trusted."""
    for rule in options.quality or ():
        visits = apply_quality(visits, rule)
    if options.valid_range:
        low, high = options.valid_range
        outcome = visits.sheet.numbers(options.outcome)
        visits = visits.without_rows(
            (outcome < low) | (outcome > high), f"'{options.outcome}' outside {low:g} to {high:g}"
        )
    return visits


def apply_eye_rules(visits: Visits, options: CohortOptions) -> Visits:
    if (least := options.min_baseline) is not None:
        baseline = visits.numbers(options.outcome)[visits.starts]
        visits = visits.without_eyes(baseline < least, f"baseline below {least:g}")
    if count := options.min_visits:
        visits = visits.without_eyes(visits.lengths < count, f"fewer than {count} visits")
    if years := options.min_follow_up:
        # Two calendar years can be 730 days, half a day short of 2 × 365.25.
        short = visits.follow_up < years - visits.dated / 365.25
        unit = "year" if years == 1 else "years"
        visits = visits.without_eyes(short, f"follow-up under {years:g} {unit}")
    return visits


def apply_quality(visits: Visits, rule: str, *, baseline: bool = False) -> Visits:
    """Leave out tests that fail a rule such as 'signal>=7', or have no value to judge by.

    A reliability index that was not measured fails no rule. `baseline` says that the column may
    describe the patient, as an age does.
    """
    found, sheet = _RULE.fullmatch(rule), visits.sheet
    limit = cells.number_in(found[3] if found else "", cells.share)
    if not found or np.isnan(limit):
        raise InputError(f"--quality must look like 'signal>=7' or 'fp<=15%', not '{rule}'.")
    name, test, written = found.groups()
    words = sheet.coded(name)[1]
    in_shares = cells.containing(words, r"%|\d ?/").any()
    perimeter = in_shares or "%" in written or cells.containing(words, "(?i)^off$|xx$").any()
    reliability = sheet.is_reliability(name) or bool("<" in test and perimeter)
    values = sheet.numbers(name, shares=reliability)
    values = visits.for_both_eyes(pd.Series(values)).to_numpy() if baseline else values
    if in_shares and limit > 1 and "%" not in written:
        raise InputError(f"'{name}' holds shares, so write the limit of '{rule}' as one, like 15%.")
    if "%" in written and not in_shares and (values > 1).any():
        raise InputError(f"'{name}' holds plain numbers above 1, so write '{rule}' without the %.")
    if baseline or not reliability:
        visits = visits.without_rows(np.isnan(values), f"no '{name}' value")
    fails = ~_TESTS[test](values, limit) & ~np.isnan(values)
    return visits.without_rows(fails, f"fails {name} {test} {written}")


def _stop_after(visits: Visits, name: str) -> Visits:
    late = visits.keys.time > event_times(visits, name)
    return visits.without_rows(late, f"after '{name}'")


def event_times(visits: Visits, name: str) -> Floats:
    """For each sheet row, its eye's earliest event, on whichever of its rows that is written."""
    event, dated = read_times(visits.sheet, name)
    if dated != visits.dated and np.isfinite(event).any():
        raise InputError(
            f"'{name}' and '{visits.sheet.options.time}' must both be dates, or both be numbers "
            "on one scale. Convert one of them."
        )
    if dated and (placeholder := event < EARLIEST_EVENT).any():
        raise InputError(
            f"'{name}' has a date before 1905 ({visits.sheet.rows(placeholder)}), which would "
            "put every visit of that eye after it. If it stands for no event, empty the cell."
        )
    return pd.Series(event).groupby(visits.keys.eye).transform("min").to_numpy()
