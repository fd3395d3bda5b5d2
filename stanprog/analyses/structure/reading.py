"""Usable fields and images from one file or two, and what was left out."""

from __future__ import annotations

import dataclasses
import re

import numpy as np
import pandas as pd

from stanprog.analyses.structure.options import StructureOptions
from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError, listing
from stanprog.visits.fields import with_mean_sensitivity
from stanprog.visits.files import Source
from stanprog.visits.header import normal
from stanprog.visits.layout import eye_column, open_sheet
from stanprog.visits.reading import visits_in
from stanprog.visits.rules import apply_quality, apply_test_rules
from stanprog.visits.sheet import Sheet
from stanprog.visits.table import Visits

UNPAIRED = {"field": "no image to pair with", "image": "no field to pair with"}
_POINT_NUMBERS = r"\d{1,2}(-\d{1,2})?(,\d{1,2}(-\d{1,2})?)*"


@dataclasses.dataclass(frozen=True)
class Sector:
    """A structural column and its outcome. With `points`, the outcome is still to be derived."""

    structure: str
    outcome: str
    points: tuple[int, ...] = ()


@dataclasses.dataclass(frozen=True)
class Tests:
    """One sector's usable fields and images."""

    sector: Sector
    fields: Visits
    images: Visits
    one_file: bool

    @property
    def outcome(self) -> Floats:
        return self.fields.numbers(self.sector.outcome)

    def structure(self, options: StructureOptions) -> Floats:
        values = self.images.numbers(self.sector.structure)
        return 10 * np.log10(values) if options.structure_to_db else values

    def notes(self) -> list[str]:
        """In one file, a row that holds only the other test is no loss."""
        blank = [f"no '{name}' value" for name in (self.sector.outcome, self.sector.structure)]
        fields, images = (v.cohort_notes(blank * self.one_file) for v in (self.fields, self.images))
        return fields + [f"Images: {note}" for note in images if note not in fields]

    @property
    def excluded(self) -> pd.DataFrame:
        """A line per row. In one file, a row's empty half is no test and so no loss."""
        sides = {"field": self.fields, "image": self.images}
        if not self.one_file:
            return pd.concat(visits.excluded.assign(test=test) for test, visits in sides.items())
        field, image = (visits.rows["reason"].to_numpy(object) for visits in sides.values())
        has_field = np.isfinite(self.fields.sheet.numbers(self.sector.outcome))
        has_image = np.isfinite(self.images.sheet.numbers(self.sector.structure))
        lost_image = has_image & (image != "")
        lost_field = (field != "") & (has_field | ~has_image)
        # The image's own fault explains why its field has no partner.
        explains = (field == UNPAIRED["field"]) & (image != UNPAIRED["image"])
        rows = self.fields.rows[["patient", "eye"]].assign(
            reason=np.where(lost_image & (explains | ~lost_field), image, field),
            test=np.where(lost_field, np.where(lost_image, "both", "field"), "image"),
        )
        rows.insert(0, "row", self.fields.sheet.row_numbers)
        return rows[lost_field | lost_image].sort_values("row", kind="stable")


def read_tests(data: Source, images: Source | None, options: StructureOptions) -> list[Tests]:
    if images is not None and options.structure_file:
        raise InputError("The images are given twice. Leave out `images` or `structure_file`.")
    if images is None:
        images = options.structure_file or (data if options.structure_sheet else None)
    sectors = _sectors(options)
    measures = [sector.structure for sector in sectors]
    field_sheet = open_sheet(
        data, options, [options.outcome, *(measures if images is None else [])]
    )
    scanning = dataclasses.replace(options, time=options.structure_time or options.time)
    image_sheet = Sheet(field_sheet.grid, scanning)
    if images is not None:
        scanning = dataclasses.replace(
            scanning, sheet=options.structure_sheet, baseline_file=None, field_points=None
        )
        image_sheet = open_sheet(images, scanning, measures)
    found = []
    for sector in sectors:
        own = dataclasses.replace(options, outcome=sector.outcome)
        fields = visits_in(_with_outcome(field_sheet, sector), [sector.outcome])
        image_sheet.column(sector.structure, "Check --structure, or add --structure-file.")
        scans = visits_in(image_sheet, [sector.structure])
        _check_alike(fields, scans)
        fields, scans = _usable_fields(fields, own), _usable_images(scans, sector, own)
        found.append(Tests(sector, fields, scans, one_file=images is None))
    return found


def _with_outcome(sheet: Sheet, sector: Sector) -> Sheet:
    if not sector.points:
        return sheet
    columns = sheet.options.field_points or ""
    return with_mean_sensitivity(sheet, columns, sector.outcome, eye_column(sheet), sector.points)


def _check_alike(fields: Visits, images: Visits) -> None:
    if fields.dated != images.dated:
        raise InputError(
            "The fields' and the images' times must both be dates, or both be numbers on one "
            "scale. Convert one of them."
        )
    if (eye_column(fields.sheet) is None) != (eye_column(images.sheet) is None):
        raise InputError(
            "Only one of the two files says which eye was tested. Add it to the other."
        )


def _sectors(options: StructureOptions) -> list[Sector]:
    parts = [part.partition("=") for entry in options.structure for part in entry.split(" + ")]
    sectors = [_sector(name.strip(), outcome.strip(), options) for name, _, outcome in parts]
    names = pd.Index([sector.structure for sector in sectors])
    if names.has_duplicates:
        raise InputError(f"--structure names {listing(names[names.duplicated()])} twice. Keep one.")
    return sectors


def _sector(structure: str, outcome: str, options: StructureOptions) -> Sector:
    numbers = outcome.replace(" ", "")
    if normal(structure) == normal(outcome or options.outcome):
        raise InputError(f"'{structure}' cannot be its own prior. Check --structure and --outcome.")
    if not re.fullmatch(_POINT_NUMBERS, numbers):
        return Sector(structure, outcome or options.outcome)
    if not options.field_points:
        raise InputError(f"'{structure}={outcome}' picks field points. Add --field-points.")
    spans = [sorted(map(int, span.split("-"))) for span in numbers.split(",")]
    points = tuple(number for span in spans for number in range(span[0], span[-1] + 1))
    return Sector(structure, f"points {numbers}", points)


def _usable_fields(tests: Visits, options: StructureOptions) -> Visits:
    limits = [
        (options.fixation_losses, 25),
        (options.false_negatives, 30),
        (options.false_positives, 30),
    ]
    for name, limit in limits:
        if name:
            shares = tests.sheet.words(name)[1].str.contains("[%/]").any()
            in_percent = not shares and (tests.sheet.numbers(name) > 1).any()
            tests = apply_quality(tests, f"{name}<{limit}{'' if in_percent else '%'}")
    return apply_test_rules(tests, options)


def _usable_images(tests: Visits, sector: Sector, options: StructureOptions) -> Visits:
    for rule in options.structure_quality:
        tests = apply_quality(tests, rule)
    if options.image_sd:
        tests = apply_quality(tests, f"{options.image_sd}<=50")
    if options.structure_to_db:
        unloggable = tests.sheet.numbers(sector.structure) <= 0
        tests = tests.without_rows(
            unloggable, f"'{sector.structure}' is not positive, so has no dB"
        )
    return tests
