"""A table's visual fields as one array, with left eyes mirrored into right eyes."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, listing
from stanprog.visits.field_grids import Grid, from_coordinates, grid_with, standard_grids
from stanprog.visits.header import normal
from stanprog.visits.sheet import Sheet

Orientation = Literal["printed", "mirrored"]

LOWEST_DB, HIGHEST_DB = -5, 60
# An eye shows a blind spot this much darker than the points on either side of it, if the place
# of the other eye's is not half as much darker.
BLIND_SPOT_DEPTH_DB = 10
# So many eyes that all show the opposite of --orientation overrule it.
CONTRADICTING_EYES = 3
_ENDING = re.compile(r",\s*(usually\s+)?(printed|mirrored)\s*$", re.IGNORECASE)


class Points(NamedTuple):
    """`sheet` has a row per test, and its options hold the orientation if that was needed.

    `values` is (tests, locations outside the blind spot). `other_grid` flags the tests that
    were made on another grid than the one asked for.
    """

    sheet: Sheet
    grid: Grid
    values: Floats
    other_grid: Flags


@dataclasses.dataclass(frozen=True)
class Reading:
    """`points` is the value of --field-points, and `eye` names the column of eye labels.

    `sided` says that it matters which point is which. `usual` is the orientation to take when
    the fields do not show theirs: `points` gives it with an ending such as ",usually printed".
    """

    points: str
    eye: str | None
    grid: Grid | None = None
    sided: bool = True
    usual: Orientation | None = None


def options_for_new_data(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A model's `stored` options for reading a file, under those that are `given` now.

    The model's orientation serves only where the new fields do not show their own.
    """
    given = {name: value for name, value in given.items() if value is not None}
    options = {**stored, "orientation": None, **given}
    if options["time"] != stored["time"]:  # These two belong to the model's column.
        options |= {name: given.get(name) for name in ("time_unit", "date_format")}
    points, usual = options.get("field_points"), stored.get("orientation")
    if points and usual and not (options["orientation"] or _ENDING.search(points)):
        options["field_points"] = f"{points},usually {usual}"
    return options


def read_points(sheet: Sheet, reading: Reading) -> Points:
    """From a column for each point or, if `points` names one column, from a row for each."""
    columns = _ENDING.sub("", reading.points).strip()
    if ending := _ENDING.search(reading.points):
        stated: Any = ending[2].lower()
        if ending[1]:
            reading = dataclasses.replace(reading, usual=stated)
        else:
            sheet = _oriented(sheet, stated)
    if sheet.options.orientation == "printed" and not reading.eye:
        raise InputError("Fields stored as printed need the eyes' column. Add --eye.")
    if not sheet.has(columns):
        names = _point_columns(sheet, columns)
        values = np.column_stack([sheet.numbers(name) for name in names])
        _require_sensitivities(values, sheet)
        return _from_order(sheet, values, reading)
    values = sheet.numbers(columns)
    _require_sensitivities(values, sheet)
    if sheet.has("x") and sheet.has("y"):
        return _from_coordinates(sheet, values, reading)
    number = sheet.column("location", "A row per point needs 'location', or 'x' and 'y'.").name
    place = sheet.numbers(str(number)) - 1
    if (odd := ~np.isin(place, np.arange(1000))).any():
        raise InputError(f"'location' must number the points from 1 ({sheet.rows(odd)}). Mend it.")
    tests, test = _tests(sheet, reading.eye, place)
    table = np.full((len(tests.grid), int(place.max(initial=0)) + 1), np.nan)
    table[test, place.astype(int)] = values
    return _from_order(tests, table, reading)


def _oriented(sheet: Sheet, orientation: str) -> Sheet:
    return Sheet(sheet.grid, dataclasses.replace(sheet.options, orientation=orientation))  # type: ignore[arg-type]


def _point_columns(sheet: Sheet, columns: str) -> list[str]:
    names = list(sheet.grid.columns)
    if ":" in columns:
        ends = [sheet.column(end.strip(), "Check --field-points.") for end in columns.split(":", 1)]
        first, last = (names.index(end.name) for end in ends)
        found = names[first : last + 1]
    else:
        numbered = re.compile(re.escape(normal(columns)) + r"[_.]?(\d+)")
        matches = [(numbered.fullmatch(normal(name)), name) for name in names]
        found = [name for _, name in sorted((int(m[1]), name) for m, name in matches if m)]
    if not found:
        raise InputError(
            f"--field-points '{columns}' matches 0 columns. Give the prefix of the numbered "
            "columns (L for L1 to L54), or FIRST:LAST."
        )
    return found


def _require_sensitivities(values: Floats, sheet: Sheet) -> None:
    odd = (values < LOWEST_DB) | (values > HIGHEST_DB)
    if not (values > 10).any():  # A healthy eye's deviations are all small.
        odd |= values < -2
    if odd.any():
        raise InputError(
            f"--field-points must be sensitivities in dB, but one is {values[odd][0]:g} "
            f"({sheet.rows(np.nonzero(odd)[0])}). Name the thresholds' columns and not the "
            "deviations', or declare a code for missing values with --missing."
        )


def _tests(sheet: Sheet, eye: str | None, place: Floats) -> tuple[Sheet, Ints]:
    """Each test's first row, and each row's test. A point that comes again starts a repeat test."""
    names = [sheet.options.patient, sheet.options.time, *([eye] if eye else [])]
    sheet.column(sheet.options.time, "Name the column of visit times with --time.")
    keys = pd.DataFrame({i: sheet.words(name, [""])[0] for i, name in enumerate(names)})
    keys["repeat"] = keys.assign(place=place).groupby([*keys, "place"]).cumcount()
    test = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    return Sheet(sheet.grid.iloc[np.unique(test, return_index=True)[1]], sheet.options), test


def _from_order(sheet: Sheet, values: Floats, reading: Reading) -> Points:
    """Points in a grid's order, with or without the blind spot."""
    width, asked = values.shape[1], reading.grid
    widest = asked if asked and width in (len(asked), len(asked.seeing)) else grid_with(width)
    if widest is None:
        wanted = f"the grid has {len(asked)}" if asked else "no standard grid has so many"
        raise InputError(
            f"--field-points matches {width} columns or points, but {wanted}: "
            "24-2 has 54 (52 without the blind spot), 30-2 has 76 (74) and 10-2 has 68. Check the "
            "columns, or give 'stanprog fields' a file of coordinates as --grid."
        )
    # A smaller grid's test fills the first columns, and leaves the rest empty.
    filled = np.isfinite(values)
    last = width - filled[:, ::-1].argmax(axis=1)
    names = np.where(filled.any(axis=1), widest.name, "").astype(object)
    for count in np.unique(last[last < width - 4]):
        if (smaller := grid_with(count)) and widest.name in standard_grids():
            names[(last == count) & (filled.sum(axis=1) >= count - 4)] = smaller.name
    grid, other = _one_grid(sheet, names, asked or widest, asked is not None)
    if grid is not widest:
        width = last[~other & (names != "")].max()
    values = np.where(other[:, None], np.nan, values[:, :width])
    if width == len(grid):
        mirrored = values[:, grid.mirror]
        if not np.array_equal(values, mirrored, equal_nan=True):  # Otherwise either way is right.
            sheet, flipped = _printed(sheet, reading, grid, values)
            values = np.where(flipped[:, None], mirrored, values)
        return Points(sheet, grid, values[:, grid.seeing], other)
    flipped = np.zeros(len(values), bool)
    if reading.sided:
        sheet, flipped = _printed(sheet, reading, grid, None)
    on_printout = np.argsort(np.argsort(grid.mirror[grid.seeing]))
    return Points(sheet, grid, np.where(flipped[:, None], values[:, on_printout], values), other)


def _from_coordinates(sheet: Sheet, values: Floats, reading: Reading) -> Points:
    x, y = sheet.numbers("x"), sheet.numbers("y")
    if (empty := np.isnan(x + y)).any():
        raise InputError(f"A point lacks its 'x' or 'y' ({sheet.rows(empty)}). Fill that in.")
    place, points = pd.factorize(x + 1j * y)
    tests, test = _tests(sheet, reading.eye, place)

    def laid_on(grid: Grid) -> tuple[Floats, Flags]:
        """The tests' values on a grid, and which tests lie wholly on it."""
        at, table = grid.find(x, y), np.full((len(tests.grid), len(grid)), np.nan)
        table[test[at >= 0], at[at >= 0]] = values[at >= 0]
        return table, np.bincount(test, at < 0) == 0

    symmetric = standard_grids()["30-2"]
    tests, flipped = _printed(tests, reading, symmetric, laid_on(symmetric)[0])
    x = np.where(flipped[test], -x, x)
    known = {reading.grid.name: reading.grid} if reading.grid else {}
    names = np.full(len(tests.grid), "", object)
    for name, grid in [*standard_grids().items(), *known.items()][::-1]:
        # A test of a smaller grid may lie on a larger one, so it must also fill most of it.
        names[laid_on(grid)[1] & (np.bincount(test) > 0.75 * len(grid.seeing))] = name
    usual = reading.grid or standard_grids().get(pd.Series(names[names != ""]).mode().get(0, ""))
    if usual is None:
        points = np.unique(-y.round(1) + 1j * x.round(1))
        usual = from_coordinates(points.imag, -points.real)
    table, fits = laid_on(usual)
    names[names == ""] = np.where(fits, usual.name, "another")[names == ""]
    grid, other = _one_grid(tests, names, usual, reading.grid is not None)
    return Points(tests, grid, table[:, grid.seeing], other)


def _one_grid(sheet: Sheet, names: np.ndarray, usual: Grid, asked: bool) -> tuple[Grid, Flags]:
    """`names` are the tests' grids, '' for a test without points."""
    found = list(pd.unique(names[names != ""]))
    if asked and found and usual.name not in found:
        raise InputError(
            f"The tests' grid is {listing(found)}, not {usual.name}. Check --grid or the model."
        )
    if asked or not found:
        return usual, (names != usual.name) & (names != "")
    if len(found) > 1:
        where = "; ".join(f"{name} in {sheet.rows(names == name)}" for name in found)
        raise InputError(
            f"The tests mix grids ({where}), and one eye's tests must share one. Keep a single "
            "grid in the file or, in 'stanprog fields', choose it with --grid."
        )
    return standard_grids().get(found[0], usual), np.zeros(len(names), bool)


def _printed(
    sheet: Sheet, reading: Reading, grid: Grid, values: Floats | None
) -> tuple[Sheet, Flags]:
    """Which tests are left eyes as on their printout. That is judged once for the whole file."""
    given = sheet.options.orientation
    left = sheet.eyes(reading.eye) == "OS" if reading.eye else np.ones(len(sheet.grid), bool)
    shown = _blind_spots(sheet, grid, values, left, bool(reading.eye))
    if not reading.eye:
        if not given and min(shown.values()) > 0.2 * sum(shown.values()):
            raise InputError(
                "The fields have blind spots on both sides, and no column says which eye each is. "
                "Add --eye or, if all are stored as right eyes, --orientation mirrored."
            )
        return sheet, left & (not given and shown["printed"] > shown["mirrored"])
    fewer, more = sorted(shown, key=lambda name: shown[name])
    if given == fewer and shown[more] >= CONTRADICTING_EYES and not shown[fewer]:
        raise InputError(
            f"The orientation is given as {given}, but the blind spots of {shown[more]} left eyes "
            f"show {more}. Give --orientation {more}, or check the eye labels."
        )
    chosen = given or (more if shown[more] > 10 * shown[fewer] else None)
    chosen = chosen or (None if shown[more] else reading.usual)
    if chosen is None and left.any() and (reading.sided or len(grid.blind_spot)):
        why = "show it both ways" if shown[fewer] else "do not show it"
        raise InputError(
            f"It is unclear which way round the left eyes are stored: their blind spots {why}. "
            "Add --orientation printed if they are as on the printout, or --orientation mirrored "
            "if they are stored as right eyes."
        )
    return _oriented(sheet, chosen) if chosen else sheet, left & (chosen == "printed")


def _blind_spots(
    sheet: Sheet, grid: Grid, values: Floats | None, left: Flags, by_eye: bool
) -> dict[str, int]:
    """How many left eyes plainly have the blind spot where each orientation would put it.

    It must be a hole in its row, since nasal loss also darkens the place of the other eye's.
    """
    if values is None or grid.name not in ("24-2", "30-2") or not left.any():
        return {"mirrored": 0, "printed": 0}
    dark, spot = np.nan_to_num(np.maximum(values[left], 0)), grid.blind_spot
    named = by_eye and sheet.has(sheet.options.patient)
    eye = sheet.words(sheet.options.patient, [""])[0][left] if named else np.arange(len(dark))

    def depth(fields: Floats) -> Floats:
        beside = np.minimum(fields[:, spot - 1], fields[:, spot + 1])
        return pd.Series((beside - fields[:, spot]).max(axis=1)).groupby(eye).median().to_numpy()

    right, reverse = depth(dark), depth(dark[:, grid.mirror])
    return {
        name: int(np.sum((own >= BLIND_SPOT_DEPTH_DB) & (other < BLIND_SPOT_DEPTH_DB / 2)))
        for name, own, other in (("mirrored", right, reverse), ("printed", reverse, right))
    }
