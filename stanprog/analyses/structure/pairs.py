"""Fields and images matched by eye, or in pairs."""

from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd

from stanprog.analyses.structure.lines import MIN_VISITS
from stanprog.analyses.structure.options import StructureOptions
from stanprog.analyses.structure.reading import UNPAIRED, Tests
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, listing
from stanprog.visits.options import PER_YEAR
from stanprog.visits.rules import apply_eye_rules, event_times
from stanprog.visits.table import Visits


def by_eye(tests: Tests, options: StructureOptions) -> Tests:
    """The fields that `rates` would keep, and those eyes' images, on whatever days."""
    fields = apply_eye_rules(tests.fields, _own(options, tests))
    images, eye = tests.images, eye_of(tests.images, fields)
    for name in options.stop_after:
        events = np.full(len(fields.eyes) + 1, np.nan)
        of_row = fields.table["eye_index"].to_numpy()[fields.visit_of_row]
        events[of_row] = event_times(fields, name)[fields.kept]
        late = images.table["time"].to_numpy() > events[eye]
        images, eye = images.without_visits(late, f"after '{name}'"), eye[~late]
    images = images.without_visits(eye < 0, "the eye has no usable field")
    return dataclasses.replace(tests, fields=fields, images=images)


def eye_of(images: Visits, fields: Visits) -> Ints:
    """For each image, its eye's line in `fields.eyes`, or -1."""
    eyes = pd.MultiIndex.from_frame(fields.eyes[["patient", "eye"]])
    found = eyes.get_indexer(pd.MultiIndex.from_frame(images.eyes[["patient", "eye"]]))
    return found[images.table["eye_index"].to_numpy()]


def _own(options: StructureOptions, tests: Tests) -> StructureOptions:
    return dataclasses.replace(options, outcome=tests.sector.outcome)


def in_pairs(tests: Tests, options: StructureOptions) -> Tests:
    """Only the pairs, of eyes with three or more. The two tables then match line for line."""
    fields, images = tests.fields, tests.images
    both = pd.concat([fields.table, images.table])
    is_image = np.arange(len(both)) >= len(fields.table)
    eye = both.groupby(["patient", "eye"]).ngroup().to_numpy()
    matched = match(eye, both["time"].to_numpy(), is_image, options.window)
    if not matched.any() and is_image.any() and not is_image.all():
        raise InputError(
            f"No field has an image of the same eye within {options.window:g} days. Check that "
            "patients and times agree, or widen --window."
        )
    fields = fields.without_visits(~matched[~is_image], UNPAIRED["field"])
    images = images.without_visits(~matched[is_image], UNPAIRED["image"])
    kept = fields.without_eyes(fields.eyes["visits"] < MIN_VISITS, f"fewer than {MIN_VISITS} pairs")
    kept = apply_eye_rules(kept, _own(options, tests))
    if not len(kept.table):
        reasons = pd.concat([kept.excluded, images.excluded])["reason"].unique()
        raise InputError(
            f"No eye has {MIN_VISITS} usable pairs of a field and an image ({listing(reasons)}). "
            "Relax those rules, widen --window or add visits."
        )
    return dataclasses.replace(tests, fields=kept, images=_follow(images, _reasons(fields, kept)))


def _reasons(before: Visits, after: Visits) -> np.ndarray:
    """For each visit of `before`, why `after` lacks it, or ''."""
    reasons = np.empty(len(before.table), object)
    reasons[before.visit_of_row] = after.rows["reason"].to_numpy(object)[before.kept]
    return reasons


def _follow(images: Visits, reasons: np.ndarray) -> Visits:
    """Leave out each image whose field was left out, for the same reason."""
    per_row = np.full(len(images.rows), "", object)
    per_row[images.kept] = reasons[images.visit_of_row]
    for reason in set(reasons) - {""}:
        images = images.without_rows(per_row == reason, reason)
    return images


def match(eye: Ints, years: Floats, is_image: Flags, window: float) -> Flags:
    """Which tests have a partner: the closest are paired first, and each test once.

    Partners are neighbours in time, so no pair's image follows a later pair's field.
    """
    days = years * PER_YEAR["days"]
    order = np.lexsort([is_image, days, eye])
    gaps = np.diff(days[order]).round(6)
    possible = (np.diff(eye[order]) == 0) & np.diff(is_image[order]) & (gaps < window + 0.5)
    gaps = np.pad(np.where(possible, gaps, np.inf), 1, constant_values=np.inf)
    matched = np.zeros(len(eye), bool)
    while np.isfinite(gaps).any():
        closest = np.flatnonzero((gaps[1:-1] < gaps[:-2]) & (gaps[1:-1] <= gaps[2:]))
        matched[order[closest]] = matched[order[closest + 1]] = True
        gaps[closest] = gaps[closest + 1] = gaps[closest + 2] = np.inf
    return matched
