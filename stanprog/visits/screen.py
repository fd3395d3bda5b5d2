"""The screen for implausible data, which every command passes before it fits anything.

A lone wrong row is left out, with a record. What would cost whole eyes, or suggests a fault
throughout the file, is refused. docs/input.md gives the rules.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats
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
    before = tested
    columns = {name: visits.sheet.numbers(name) for name in visits.measures}
    for name, values in columns.items():
        tested = _without_extremes(tested, name, values)
    tested = _without_lone_times(_without_merged(tested, columns), columns)
    for name, values in columns.items():
        tested = _without_spikes(tested, name, values)
    if before is visits:
        return tested
    for step in range(len(before.reasons), len(tested.reasons)):
        visits = visits.without_rows(tested.step == step, tested.reasons[step])
    if tested.unconfirmed:
        visits = dataclasses.replace(visits, unconfirmed=tested.unconfirmed)
    return visits


def implausible(visits: Visits, name: str, values: Floats) -> tuple[Flags, bool]:
    """Among the kept patients' values, given per sheet row: the codes, or else the wild values.

    The flag says that they are codes.
    """
    values = visits.of_kept_patients(values)
    known = extremes.ordered(values)
    codes = _codes(visits, name, values, known) | extremes.lone_zeros(values, known)
    return (codes, True) if codes.any() else (extremes.wild_values(values, known), False)


def check_covariate(visits: Visits, name: str, values: Floats) -> None:
    odd, codes = implausible(visits, name, values)
    if odd.any():
        values = visits.of_kept_patients(values)
        found, others = pd.unique(values[odd]), values[~odd & np.isfinite(values)]
        declare = f"If it means no value, add --missing '{name}={found[0]:g}'"
        raise InputError(
            f"'{name}' has {listing(f'{value:g}' for value in found)} ({visits.sheet.rows(odd)}), "
            f"but otherwise runs from {others.min():g} to {others.max():g}. "
            f"{declare if codes else 'Correct it'}. If it is true, add --no-screen."
        )


def _codes(visits: Visits, name: str, values: Floats, known: Floats) -> Flags:
    codes = extremes.missing_codes(values, known, visits.keys.patient)
    return codes & (values != UNSEEN_DB) if visits.sheet.may_be_point(name) else codes


def _without_extremes(visits: Visits, name: str, values: Floats) -> Visits:
    """A zero or a wild value is believed if the eye stays there.

    But zeros are a code if most eyes come back from them, and an eye that is always far too large
    is in another unit.
    """
    values = np.where(visits.step == 0, values, np.nan)
    known = extremes.ordered(values)
    if (codes := _codes(visits, name, values, known)).any():
        values[codes] = np.nan
        known = extremes.ordered(values)
    zero, wild = extremes.lone_zeros(values, known), extremes.wild_values(values, known)
    if zero.any() or wild.any():
        eye, time = visits.keys.eye, pd.Series(visits.keys.time)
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


def _first(visits: Visits, columns: dict[str, Floats]) -> Floats:
    return next(iter(columns.values())) if columns else np.full(len(visits.step), np.nan)


def _without_merged(visits: Visits, columns: dict[str, Floats]) -> Visits:
    shared = merged.shared_identifiers(visits, _first(visits, columns))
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
    values = measured.averaged(_first(visits, columns))
    lone = series.lone_times(measured.eye, measured.time, measured.patient, values)
    reason = f"{IMPLAUSIBLE} '{visits.sheet.options.time}': far from the eye's other visits"
    return visits.without_rows(measured.per_row(lone), reason) if lone.any() else visits


def _without_spikes(visits: Visits, name: str, values: Floats) -> Visits:
    """Of a day's several tests, only those go that lie as far out as their mean does."""
    measured = visits.without_rows(np.isnan(values), "empty")
    if not len(measured.kept):
        return visits
    mean = measured.averaged(values)
    found = series.spikes(measured.eye, measured.time, mean)
    if not (far := found.errors | found.unconfirmed).any():
        return visits
    visit = measured.visit_of_row
    rows, visit = measured.kept[far[visit]], visit[far[visit]]
    outward = (values[rows] - mean[visit]) * np.sign(mean[visit] - found.expected[visit])
    at_fault = outward >= -1e-9 * np.abs(mean[visit])
    errors = np.zeros(len(values), bool)
    errors[rows[at_fault & found.errors[visit]]] = True
    visits = visits.without_rows(errors, f"{IMPLAUSIBLE} '{name}': far from the eye's other values")
    doubted = rows[at_fault & found.unconfirmed[visit]].tolist()
    return dataclasses.replace(visits, unconfirmed=(*visits.unconfirmed, *doubted))
