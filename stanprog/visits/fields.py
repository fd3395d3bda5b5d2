"""One number from the points of a visual field, for the commands that follow a single outcome."""

from collections.abc import Sequence

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError, listing
from stanprog.visits.field_normals import ages_at_tests, normals_for
from stanprog.visits.field_points import Points, Reading, read_points
from stanprog.visits.header import normal
from stanprog.visits.sheet import Sheet


def with_mean_sensitivity(
    sheet: Sheet, points: str, name: str, eye: str | None = None, only: Sequence[int] = ()
) -> Sheet:
    """Add the column `name`: the --field-summary of the points, without the blind spot.

    `points` is the value of --field-points, and `eye` names the column of eye labels. `only`
    picks points by a right eye's numbers. A field that lacks one of the points has no value.
    """
    if sheet.has(name):
        raise InputError(
            f"'{name}' is already a column, so it cannot also come from --field-points. Give "
            "--outcome a new name, or leave out --field-points."
        )
    summary = normal(sheet.options.field_summary or "linear")
    sided = len(only) > 0 or summary not in ("linear", "mean")
    found = read_points(sheet, Reading(points, eye, sided=sided))
    grid, chosen = found.grid, np.ones(len(found.grid.seeing), bool)
    if len(only):
        chosen = np.isin(grid.seeing + 1, only)
        if not chosen.any() or not all(1 <= number <= len(grid) for number in only):
            raise InputError(
                f"A sector needs points from 1 to {len(grid)} outside the blind spot, not "
                f"{listing(only)}."
            )
    if summary in grid.sectors:
        chosen = grid.sectors[summary]
    elif summary not in ("linear", "mean", "md"):
        raise InputError(
            f"--field-summary must be linear, mean, md or a sector of the {grid.name} grid "
            f"({', '.join(grid.sectors)}), not '{summary}'."
        )
    values = found.values[:, chosen]
    if summary == "md":
        outcome = _mean_deviation(
            found._replace(values=np.where(chosen, found.values, np.nan)), eye
        )
        outcome[np.isnan(values).any(axis=1)] = np.nan
    else:
        outcome = mean_sensitivity(values) if summary == "linear" else np.sort(values).mean(axis=1)
    table = found.sheet.grid.copy()
    table[name] = outcome
    return Sheet(table, found.sheet.options)


def mean_sensitivity(decibels: Floats) -> Floats:
    """Along the last axis. Sorted first, so that the points' order cannot change a digit."""
    return 10 * np.log10(np.mean(10 ** (np.sort(decibels) / 10), axis=-1))


def _mean_deviation(found: Points, eye: str | None) -> Floats:
    normals = normals_for(found.sheet.options, found.grid)
    if not normals.covers(found.grid):
        raise InputError(
            f"The shipped normal values are not for the {found.grid.name} grid. Add --normals-file."
        )
    return normals.deviations(found.grid, found.values, ages_at_tests(found.sheet, eye)).mean
