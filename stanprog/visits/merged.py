"""Two eyes under one name: a wrong eye label, or one identifier for two patients."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, counted, listing
from stanprog.visits.cells import BLANKS
from stanprog.visits.column import Column
from stanprog.visits.header import normal
from stanprog.visits.runs import begins

if TYPE_CHECKING:
    from stanprog.visits.table import Visits

# Columns that no patient changes in.
_PERSONAL = re.compile(r"(?<![a-z])(sex|gender|dob)(?![a-z])|birth")
# The other columns are searched only so far, which is ample to find a fault of the whole file.
SEARCHED_COLUMNS, SEARCHED_ROWS = 60, 50_000
# Two series are apart if they differ by this many times their own change from visit to visit.
APART = 3
# Fewer merged patients than this are left out. More suggest that others are merged unseen.
MANY_PATIENTS = 3
# Two series show where so many eyes switch so often between two labels, each on so many rows.
LEAST_EYES, LEAST_SWITCHES, LEAST_ROWS = 5, 3, 3


def shared_identifiers(visits: Visits, values: Floats) -> Flags:
    """Per sheet row, the patients whose rows a column sorts into two people's series.

    `values` is the measurement per sheet row, NaN where there is none.
    """
    sheet, rows = visits.sheet, visits.kept
    patient, eye, measured = (
        visits.keys.patient[rows],
        visits.eye[visits.visit_of_row],
        values[rows],
    )
    merged, columns = np.zeros(len(rows), bool), []
    for place, name in enumerate(sheet.names):
        personal = bool(_PERSONAL.search(normal(name)))
        if not personal and place >= SEARCHED_COLUMNS:
            continue
        part = slice(None if personal else SEARCHED_ROWS)
        column, chosen = sheet.at(place), rows[part]
        if len(chosen) < len(rows):
            column, chosen = Column(column.series.iloc[chosen]), np.arange(len(chosen))
        codes = column.codes[chosen]
        if personal and (begins(codes) & ~begins(patient)).any():
            found = _two_people(patient, eye, _labels(column, personal)[codes], measured)
        elif not personal and _may_alternate(eye[part], codes):
            found = _two_series(eye[part], _labels(column, personal)[codes], measured[part])
        else:
            continue
        if found.any():
            merged[part] |= found
            columns.append(f"'{name}'")
    if not columns:
        return np.zeros(len(values), bool)
    patients = np.unique(patient[merged])
    flags = np.isin(visits.keys.patient, patients)
    if len(patients) >= MANY_PATIENTS:
        raise InputError(
            f"Different patients seem to share an identifier: {listing(columns)} "
            f"{'changes' if len(columns) == 1 else 'change'} within "
            f"{counted(len(patients), 'patient')} ({sheet.rows(_one_each(rows, patient, merged))}"
            "). Make the identifiers unique, as by putting the site in front, and check the eye "
            "labels. If both are right, add --no-screen."
        )
    return flags


def _one_each(rows: Ints, group: Ints, flags: Flags) -> Ints:
    """The first flagged row of each group, for a message."""
    return np.sort(rows[flags][np.unique(group[flags], return_index=True)[1]])


def _may_alternate(eye: Ints, codes: Ints) -> bool:
    """Whether enough eyes switch between a few cells. A constant never does, nor a measurement."""
    switching = np.bincount(eye, begins(codes) & ~begins(eye)) >= LEAST_SWITCHES
    if switching.sum() < LEAST_EYES or codes.max() > len(codes) / 3:
        return False
    repeats = np.bincount(eye, ~begins(np.sort(eye * (codes.max() + 2) + codes)))
    return bool((switching & (repeats >= 2 * (LEAST_ROWS - 1))).sum() >= LEAST_EYES)


def _labels(column: Column, personal: bool) -> Ints:
    """For each of the column's codes, its label's place in the alphabet, or -1 for none.

    Of a word for a sex, one letter counts.
    """
    words = column.tidy.to_pandas().str.lower()
    words = words.mask(words.isin(BLANKS | {"unknown", "u"}))
    if personal:
        words = words.mask(words.str.isalpha().eq(True), words.str[:1])
    return np.append(pd.factorize(words, sort=True)[0], -1)


def _two_people(patient: Ints, eye: Ints, label: Ints, values: Floats) -> Flags:
    """A sex or a birth date has two values in a patient, each on several rows.

    Where that is rare, it is taken for a slip unless the measurements change with it.
    """
    known = label >= 0
    pairs = patient[known].astype(int) * (label.max() + 1) + label[known]
    pairs, count = np.unique(pairs, return_counts=True)
    owners, labels = np.unique(pairs[count > 1] // max(label.max() + 1, 1), return_counts=True)
    changing = np.isin(patient, owners[labels > 1])
    if not changing.any() or (labels > 1).sum() >= max(MANY_PATIENTS, len(owners) / 10):
        return changing
    return changing & (_contrast(eye, label, values, 2)[0] > APART)[eye]


def _two_series(eye: Ints, label: Ints, values: Floats) -> Flags:
    """In many eyes the column goes back and forth between two values, and the level with it.

    A device or a treatment does that too, but moves all eyes the same way.
    """
    contrast, difference, switches = _contrast(eye, label, values, LEAST_ROWS)
    alternating = (switches >= LEAST_SWITCHES) & np.isfinite(contrast)
    apart = alternating & (contrast > APART)
    few = apart.sum() < max(LEAST_EYES, alternating.sum() / 3)
    if few or abs(np.sign(difference[apart]).mean()) > 0.7:
        return np.zeros(len(eye), bool)
    return apart[eye]


def _contrast(eye: Ints, label: Ints, values: Floats, least: int) -> tuple[Floats, Floats, Floats]:
    """Per eye: the mean jump where the label switches, over the mean change within a label; the
    higher label's level less the lower's; and the number of switches.

    The first is NaN unless the eye has just two labels, each on at least `least` rows.
    """
    eyes, known = eye.max(initial=0) + 1, (label >= 0) & np.isfinite(values)
    eye, label, values = eye[known], label[known], values[known]
    lower, higher = np.full(eyes, np.inf), np.full(eyes, -np.inf)
    np.minimum.at(lower, eye, label.astype(float))
    np.maximum.at(higher, eye, label.astype(float))
    two = np.bincount(eye, (label > lower[eye]) & (label < higher[eye]), eyes) == 0
    side = label > lower[eye]
    switch = (np.diff(eye) == 0) & np.diff(side)
    jump = _means(eye[1:][switch], np.abs(np.diff(values))[switch], eyes, 1)
    noise, level = [], []
    for own in (~side, side):
        same = np.diff(eye[own]) == 0
        noise.append(
            _means(eye[own][1:][same], np.abs(np.diff(values[own]))[same], eyes, least - 1)
        )
        level.append(_means(eye[own], values[own], eyes, 1))
    larger = np.max(noise, axis=0)
    contrast = jump / np.where(two & (larger > 0), larger, np.nan)
    return contrast, level[1] - level[0], np.bincount(eye[1:], switch, eyes)


def _means(group: Ints, values: Floats, groups: int, least: int) -> Floats:
    count = np.bincount(group, minlength=groups)
    return np.bincount(group, values, groups) / np.where(count >= least, count, np.nan)


def mislabelled_eyes(visits: Visits, name: str, values: Floats) -> Flags:
    """Per sheet row, the eyes whose tests of one day keep disagreeing far beyond the noise.

    Noise is the change between visits in each day's lowest value, and in its highest. Repeats of
    one eye differ by about as much, or less.
    """
    none = np.zeros(len(values), bool)
    if len(visits.kept) == len(visits.first_rows):
        return none
    days = pd.Series(values[visits.kept]).groupby(visits.visit_of_row).agg(["min", "max", "count"])
    eye = pd.Series(visits.eye)
    spread = (days["max"] - days["min"])[days["count"] > 1]
    # Between two days that each have both series, or neither, the level does not jump.
    alike = (days["count"] > 1).groupby(eye).diff().eq(False)
    change = days[["min", "max"]].groupby(eye).diff().abs().mean(axis=1)[alike]
    if len(spread) < 3 or not (usual := change.median()) > 0:
        return none
    noise = change.groupby(eye).median().reindex(eye.unique()).fillna(usual).clip(lower=usual)
    repeats = spread.groupby(eye).agg(["median", "count"])
    ratio = repeats["median"] / noise[repeats.index]
    enough = repeats["count"] >= 3
    merged = ratio.index[enough & (ratio > 2 * APART)]
    widespread = spread.count() >= 10 and (ratio > APART).mean() > 1 / 3
    suspects = ratio.index[ratio > APART] if widespread else merged
    if len(np.unique(visits.patient[suspects])) >= MANY_PATIENTS:
        flagged = (eye.isin(suspects) & (days["count"] > 1)).to_numpy()[visits.visit_of_row]
        rows = _one_each(visits.kept, eye.to_numpy()[visits.visit_of_row], flagged)
        raise InputError(
            f"In {counted(len(suspects), 'eye')}, tests of one day disagree far beyond the noise: "
            f"by {repeats['median'][suspects].median():.3g} in '{name}', against {usual:.3g} from "
            f"one visit to the next ({visits.sheet.rows(rows)}). They seem to be of two eyes, "
            "so check the eye labels and the identifiers. To average them anyway, add --no-screen."
        )
    none[visits.kept] = eye.isin(merged).to_numpy()[visits.visit_of_row]
    return none
