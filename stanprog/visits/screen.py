"""The screen for implausible data, which every command passes before it fits anything.

A lone wrong row is left out, with a record. What would cost whole eyes, or suggests a fault
throughout the file, is refused. docs/input.md gives the rules.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, listing
from stanprog.visits import extremes, merged, series
from stanprog.visits.cells import UNSEEN_DB
from stanprog.visits.notes import IMPLAUSIBLE
from stanprog.visits.options import CohortOptions
from stanprog.visits.rules import apply_limits

if TYPE_CHECKING:
    from stanprog.visits.table import Visits


def screened(visits: Visits) -> Visits:
    """Tests that the user's own rules will leave out are neither judged nor believed."""
    options, tested = visits.sheet.options, visits
    if isinstance(options, CohortOptions) and options.outcome in visits.measures:
        tested = apply_limits(visits, options)
    if not len(tested.kept):
        return visits
    before = tested.rows["reason"]
    columns = {name: visits.sheet.numbers(name) for name in visits.measures}
    for name, values in columns.items():
        tested = _without_extremes(tested, name, values)
    tested = _without_lone_times(_without_merged(tested, columns), columns)
    for name, values in columns.items():
        tested = _without_spikes(tested, name, values)
    after = tested.rows["reason"]
    for reason in after[after != before].unique():
        visits = visits.without_rows((after == reason).to_numpy(), reason)
    if tested.unconfirmed:
        visits = dataclasses.replace(visits, unconfirmed=tested.unconfirmed)
    return visits


def check_covariate(visits: Visits, name: str, values: Floats) -> None:
    """Refuse a code or a wild value among the kept patients' values, given per sheet row."""
    patient = visits.rows["patient_key"].to_numpy()
    values = np.where(np.isin(patient, patient[visits.kept]), values, np.nan)
    codes = _codes(visits, name, values) | extremes.lone_zeros(values)
    odd = codes if codes.any() else extremes.wild_values(values)
    if odd.any():
        found, others = pd.unique(values[odd]), values[~odd & np.isfinite(values)]
        declare = f"If it means no value, add --missing '{name}={found[0]:g}'"
        raise InputError(
            f"'{name}' has {listing(f'{value:g}' for value in found)} ({visits.sheet.rows(odd)}), "
            f"but otherwise runs from {others.min():g} to {others.max():g}. "
            f"{declare if codes.any() else 'Correct it'}. If it is true, add --no-screen."
        )


def _codes(visits: Visits, name: str, values: Floats) -> Flags:
    unseen = (values == UNSEEN_DB) & visits.sheet.may_be_point(name)
    return extremes.missing_codes(values, visits.rows["patient_key"].to_numpy()) & ~unseen


def _without_extremes(visits: Visits, name: str, values: Floats) -> Visits:
    """A zero or a wild value is believed if the eye stays there.

    But zeros are a code if most eyes come back from them, and an eye that is always far too large
    is in another unit.
    """
    values = np.where(visits.rows["reason"] == "", values, np.nan)
    codes = _codes(visits, name, values)
    values[codes] = np.nan
    eye, time = visits.rows["eye_key"], visits.rows["time"]
    zero, wild = extremes.lone_zeros(values), extremes.wild_values(values)
    if zero.any() or wild.any():
        usual = np.isfinite(values) & ~zero & ~wild
        returns = (time.where(usual).groupby(eye).transform("max") > time).to_numpy()
        alone = time.where(wild).groupby(eye).transform("nunique").to_numpy() == 1
        never_usual = ~pd.Series(usual).groupby(eye).transform("any").to_numpy()
        too_large = never_usual & (values > 5 * np.abs(values[usual]).max())
        zero &= returns | (returns[zero].sum() >= max(3, zero.sum() / 2))
        wild &= returns | too_large | (alone & (np.abs(values) > np.abs(values[usual]).max()))
    visits = visits.without_rows(
        codes | zero, f"{IMPLAUSIBLE} '{name}': a code for a missing value"
    )
    return visits.without_rows(wild, f"{IMPLAUSIBLE} '{name}': far from all other values")


def _without_merged(visits: Visits, columns: dict[str, Floats]) -> Visits:
    first = next(iter(columns.values()), np.full(len(visits.rows), np.nan))
    shared = merged.shared_identifiers(visits, first)
    visits = visits.without_rows(shared, f"{IMPLAUSIBLE} patient: two people share the identifier")
    for name, values in columns.items():
        mixed = merged.mislabelled_eyes(visits, name, values)
        visits = visits.without_rows(mixed, f"{IMPLAUSIBLE} eye: its tests of one day disagree")
    return visits


def _without_lone_times(visits: Visits, columns: dict[str, Floats]) -> Visits:
    """A row without a measurement may ask for a forecast, however far ahead."""
    measured = visits
    for values in columns.values():
        measured = measured.without_rows(np.isnan(values), "empty")
    eye, time, patient = (
        measured.table[n].to_numpy() for n in ("eye_index", "time", "patient_index")
    )
    values = next(iter(columns.values()), np.full(len(visits.rows), np.nan))
    lone = np.zeros(len(visits.rows), bool)
    lone[measured.kept] = series.lone_times(eye, time, patient, measured.averaged(values))[
        measured.visit_of_row
    ]
    reason = f"{IMPLAUSIBLE} '{visits.sheet.options.time}': far from the eye's other visits"
    return visits.without_rows(lone, reason)


def _without_spikes(visits: Visits, name: str, values: Floats) -> Visits:
    """Of a day's several tests, only those go that lie as far out as their mean does."""
    measured = visits.without_rows(np.isnan(values), "empty")
    if not len(table := measured.table):
        return visits
    mean = measured.averaged(values)
    found = series.spikes(table["eye_index"].to_numpy(), table["time"].to_numpy(), mean)
    rows, visit = measured.kept, measured.visit_of_row
    outward = (values[rows] - mean[visit]) * np.sign(mean - found.expected)[visit]
    at_fault: Ints = np.flatnonzero(outward >= -1e-9 * np.abs(mean[visit]))
    errors = np.zeros(len(values), bool)
    errors[rows[at_fault]] = found.errors[visit[at_fault]]
    visits = visits.without_rows(errors, f"{IMPLAUSIBLE} '{name}': far from the eye's other values")
    doubted = rows[at_fault][found.unconfirmed[visit[at_fault]]].tolist()
    return (
        dataclasses.replace(visits, unconfirmed=(*visits.unconfirmed, *doubted))
        if doubted
        else visits
    )
