"""A file or a folder of visual fields, as each eye's series of tests."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stanprog.analyses.fields.options import RULES, FieldsOptions
from stanprog.core.arrays import Floats, Ints
from stanprog.core.errors import InputError, counted
from stanprog.visits.field_grids import Grid, named_grid
from stanprog.visits.field_normals import age_column, ages_at_tests
from stanprog.visits.field_points import Orientation, Reading, read_points
from stanprog.visits.files import Source
from stanprog.visits.layout import eye_column, open_sheet
from stanprog.visits.options import CohortOptions
from stanprog.visits.reading import visits_in
from stanprog.visits.rules import apply_rules, quality_column
from stanprog.visits.sheet import Sheet
from stanprog.visits.table import Visits

Series = tuple[Floats, Floats]  # An eye's years, and its (tests, locations) sensitivities.

MAX_TESTS = 200
# Eyes times locations in a batch, whose matrices should stay in the processor's cache.
BATCH = 1000


class Batch(NamedTuple):
    """Eyes with the same number of tests, stacked. `eyes` are their places among all the series."""

    eyes: Ints
    years: Floats
    values: Floats


def batches(series: Sequence[Series]) -> list[Batch]:
    tests, found = np.array([len(years) for years, _ in series]), []
    for count in np.unique(tests):
        alike = np.flatnonzero(tests == count)
        size = BATCH // series[0][1].shape[1]
        for eyes in np.split(alike, range(size, len(alike), size)):
            found.append(Batch(eyes, *map(np.stack, zip(*(series[i] for i in eyes), strict=True))))
    return found


@dataclasses.dataclass(frozen=True)
class Fields:
    """`values` and `ages` have a row for each line of `visits.table`."""

    visits: Visits
    grid: Grid
    values: Floats
    ages: Floats
    notes: list[str]
    orientation: Orientation | None  # How a table stored its left eyes, if it had any.

    @functools.cached_property
    def rows(self) -> list[slice]:
        """Each eye's tests."""
        ends = np.cumsum(self.visits.eyes["visits"].to_numpy()).tolist()
        return [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]

    @functools.cached_property
    def series(self) -> list[Series]:
        years = self.visits.table["years"].to_numpy()
        return [(years[rows], self.values[rows]) for rows in self.rows]


def read_fields(
    source: Source,
    options: FieldsOptions,
    *,
    grid: Grid | None = None,
    lenient: bool = False,
) -> Fields:
    """`grid` comes from a model, as do the rules if `lenient`.

    Those rules are then passed over where the data lack their column.
    """
    dicom = is_dicom(source)
    sheet, notes = _opened_folder(source, options) if dicom else (_opened(source, options), [])
    eye = eye_column(sheet)
    grid = named_grid(options.grid) if options.grid else grid
    reading = Reading(str(sheet.options.field_points), eye, grid)
    sheet, grid, values, other = read_points(sheet, reading)
    if dicom:
        sheet = Sheet(sheet.grid.set_axis(sheet.numbers("file").astype(int)), sheet.options)
    visits = visits_in(sheet).without_rows(other, f"not on the {grid.name} grid")
    visits = visits.without_rows(np.isfinite(values).sum(axis=1) == 0, "no sensitivities")
    rules = {name: getattr(options, name) for name in RULES}
    for name in ("quality", "stop_after") if lenient else ():
        absent = [rule for rule in rules[name] or () if not sheet.has(quality_column(rule))]
        rules[name] = [rule for rule in rules[name] or () if rule not in absent]
        notes += [f"The fit's rule {r} was not applied: there is no such column." for r in absent]
    visits = apply_rules(visits, CohortOptions.given(rules | {"outcome": ""}))
    visits.require_eyes(1, "a pointwise analysis")
    if (most := visits.eyes["visits"].max()) > MAX_TESTS:
        raise InputError(
            f"An eye has {most:,} fields, and the limit is {MAX_TESTS}. Check --patient and --time."
        )
    orientation = None if dicom else sheet.options.orientation
    aged = options.age or sheet.has(age_column(options))
    ages = ages_at_tests(sheet, eye) if aged else np.full(len(values), np.nan)
    values = np.column_stack([visits.averaged(column) for column in values.T])
    return Fields(visits, grid, values, visits.averaged(ages), visits.notes() + notes, orientation)


def is_dicom(source: Source) -> bool:
    folder = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    return folder is not None and folder.is_dir() and not any(folder.rglob("*.parquet"))


def _opened(source: Source, options: FieldsOptions) -> Sheet:
    if not options.field_points:
        raise InputError(
            "--field-points is needed. Give the prefix of the sensitivities' columns (L for L1 to "
            "L54), or their one column in a table with a row per point."
        )
    return open_sheet(source, options, [])


def _opened_folder(source: Any, options: FieldsOptions) -> tuple[Sheet, list[str]]:
    from stanprog.visits.field_dicom import read_folder

    table, others = read_folder(Path(source).expanduser())
    layout: dict[str, Any] = {"patient": "patient", "eye": "eye", "time": "date", "age": None}
    layout |= {"field_points": "sensitivity", "orientation": "printed"}
    layout |= {"time_unit": None, "date_format": None, "eye_codes": None}
    sheet = open_sheet(table, dataclasses.replace(options, **layout), [])
    note = f"Passed over {counted(others, 'file')} without static perimetry."
    return sheet, [note] if others else []
