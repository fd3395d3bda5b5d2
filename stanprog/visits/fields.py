"""Mean sensitivity from the points of a 24-2 visual field.

Points run row by row from the top left of the printout, and are numbered 1 to 54.
"""

import re
from collections.abc import Sequence

import numpy as np

from stanprog.core.arrays import Flags, Floats
from stanprog.core.errors import InputError, listing
from stanprog.visits.header import normal
from stanprog.visits.sheet import Sheet

ROW_LENGTHS = (4, 6, 8, 9, 9, 8, 6, 4)
POINTS = sum(ROW_LENGTHS)
# Positions from 0. A left eye's printout is a right eye's with each row reversed.
MIRROR = np.concatenate([r[::-1] for r in np.split(np.arange(POINTS), np.cumsum(ROW_LENGTHS))])
BLIND_SPOT = np.array([25, 34])
SEEING = np.setdiff1d(np.arange(POINTS), BLIND_SPOT)
BRIGHTEST_DB, DIMMEST_DB = -5, 60
# A blind spot shows when it is this much darker than the other eye's would be.
BLIND_SPOT_DEPTH_DB = 10
_LAYOUT = re.compile(r"(.*?)(?:,\s*(printed|mirrored))?", re.IGNORECASE | re.DOTALL)


def with_mean_sensitivity(
    sheet: Sheet, points: str, name: str, eye: str | None = None, only: Sequence[int] = ()
) -> Sheet:
    """Add the column `name`: the points' mean in linear units, in dB, without the blind spot.

    `points` is the prefix of 52 or 54 numbered columns, or FIRST:LAST. It may end in
    ',printed' (left eyes as on their printout) or ',mirrored' (all eyes as right eyes).
    `eye` names the column of eye labels. `only` picks a sector by a right eye's point
    numbers. A field that lacks one of the points has no mean.
    """
    if sheet.has(name):
        raise InputError(
            f"'{name}' is already a column, so it cannot also come from --field-points. Give "
            "--outcome a new name, or leave out --field-points."
        )
    chosen = np.intersect1d(SEEING, np.array(only) - 1) if len(only) else SEEING
    if not len(chosen) or not all(1 <= number <= POINTS for number in only):
        raise InputError(
            f"A sector needs points from 1 to {POINTS} outside the blind spot (26 and 35), not "
            f"{listing(only)}."
        )
    field = _as_right_eyes(sheet, points, eye, sided=len(only) > 0)[:, chosen]
    if (odd := (field < BRIGHTEST_DB) | (field > DIMMEST_DB)).any():
        raise InputError(
            f"--field-points must be sensitivities in dB, but one is {field[odd][0]:g} "
            f"({sheet.rows(np.nonzero(odd)[0])}). Name the thresholds' columns and not the "
            "deviations', or declare a code for missing values with --missing."
        )
    grid = sheet.grid.copy()
    grid[name] = mean_sensitivity(field)
    return Sheet(grid, sheet.options)


def mean_sensitivity(decibels: Floats) -> Floats:
    """Along the last axis. Sorted first, so that the points' order cannot change a digit."""
    return 10 * np.log10(np.mean(10 ** (np.sort(decibels) / 10), axis=-1))


def _as_right_eyes(sheet: Sheet, points: str, eye: str | None, sided: bool) -> Floats:
    """(rows, 54). `sided` says that it matters which point is which."""
    columns, layout = _LAYOUT.fullmatch(points.strip()).groups()  # type: ignore[union-attr]
    values = np.column_stack([sheet.numbers(name) for name in _point_columns(sheet, columns)])
    sides = sheet.eyes(eye) if eye else np.full(len(values), "")
    flipped = (sides == "OS") & ((layout or "").lower() != "mirrored")
    if layout and layout.lower() == "printed" and not eye:
        raise InputError("--field-points with ',printed' needs the eyes' column. Add --eye.")
    if values.shape[1] == POINTS:
        if not layout:
            flipped = _printed_left_eyes(values, flipped) if eye else _unlabelled(values)
        return np.where(flipped[:, None], values[:, MIRROR], values)
    if sided and flipped.any() and not layout:
        raise InputError(
            "52 columns do not show which way round the left eyes are, and sectors depend on "
            f"it. Write --field-points '{columns},printed' or '{columns},mirrored'."
        )
    right, left = np.full((2, len(values), POINTS), np.nan)
    right[:, SEEING] = left[:, np.sort(MIRROR[SEEING])] = values
    return np.where(flipped[:, None], left[:, MIRROR], right)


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
    if len(found) not in (POINTS, len(SEEING)):
        raise InputError(
            f"--field-points '{columns}' matches {len(found)} columns, but a 24-2 field has 54, or "
            "52 without the blind spot. Give the prefix of the numbered columns (L for L1 to "
            "L54), or FIRST:LAST."
        )
    return found


def _blind_spots_shown(values: Floats) -> tuple[float, float]:
    """The shares of fields that plainly have a right eye's blind spot, and a left eye's."""
    fields = np.nan_to_num(values[np.isfinite(values).any(axis=1)], nan=-np.inf)
    right, left = (fields[:, spot].min(axis=1) for spot in (BLIND_SPOT, MIRROR[BLIND_SPOT]))
    count = max(len(fields), 1)
    return (
        np.sum(right + BLIND_SPOT_DEPTH_DB < left) / count,
        np.sum(left + BLIND_SPOT_DEPTH_DB < right) / count,
    )


def _printed_left_eyes(values: Floats, left_eyes: Flags) -> Flags:
    """Many exports mirror left eyes. That is judged once for the file, as one scotoma misleads."""
    right, left = _blind_spots_shown(values[left_eyes])
    return left_eyes & (right <= max(left, 0.25))


def _unlabelled(values: Floats) -> Flags:
    right, left = _blind_spots_shown(values)
    if min(right, left) > 0.2:
        raise InputError(
            "The fields have blind spots on both sides, and no column says which eye each is. "
            "Add --eye or, if all are stored as right eyes, end --field-points with ',mirrored'."
        )
    return np.full(len(values), left > max(right, 0.25))
