"""The test locations of perimetry, as a right eye sees them: x is positive temporally."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError
from stanprog.visits.files import read_grid
from stanprog.visits.options import FileOptions
from stanprog.visits.sheet import Sheet

MAX_POINTS = 300
# Garway-Heath's sectors, named for their part of the optic disc, and their map on the 24-2 grid.
DISC_SECTORS = (
    "inferonasal",
    "inferotemporal",
    "temporal",
    "superotemporal",
    "superonasal",
    "nasal",
)
_DISC_MAP = "1111 122211 22222216 222233306 544433306 54444456 554455 5555"
# The points in each row of the upper half, and the degrees between points.
_PATTERNS = {
    "24-2": ((4, 6, 8, 9), 6),
    "30-2": ((4, 6, 8, 10, 10), 6),
    "10-2": ((2, 6, 8, 8, 10), 2),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """Points are numbered from 1 in the arrays' order. The blind spot has the sector ''."""

    name: str
    x: Floats
    y: Floats
    sector: np.ndarray

    def __len__(self) -> int:
        return len(self.x)

    @functools.cached_property
    def seeing(self) -> Ints:
        return np.flatnonzero(self.sector != "")

    @functools.cached_property
    def blind_spot(self) -> Ints:
        return np.flatnonzero(self.sector == "")

    @functools.cached_property
    def mirror(self) -> Ints:
        """Where each point stands on a left eye's printout, on which every row is reversed."""
        order = np.arange(len(self))
        for y in np.unique(self.y):
            row = np.flatnonzero(self.y == y)
            row = row[np.argsort(self.x[row])]
            order[row] = row[::-1]
        return order

    @functools.cached_property
    def locations(self) -> pd.DataFrame:
        """`location`, `x`, `y` and `sector` of the points outside the blind spot."""
        columns = {"location": np.arange(len(self)) + 1, "x": self.x, "y": self.y}
        return (
            pd.DataFrame(columns | {"sector": self.sector}).iloc[self.seeing].reset_index(drop=True)
        )

    @functools.cached_property
    def sectors(self) -> dict[str, Flags]:
        """Which of `locations` each sector holds."""
        names = self.sector[self.seeing]
        return {name: names == name for name in pd.unique(names)}

    def find(self, x: Floats, y: Floats) -> Ints:
        """The position of the point at each pair of coordinates, or -1."""
        return pd.Index(_keys(self.x, self.y)).get_indexer(_keys(x, y))

    def stored(self) -> dict[str, Any]:
        return {"name": self.name} | {n: getattr(self, n).tolist() for n in ("x", "y", "sector")}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Grid:
        x, y = (np.array(stored[axis], float) for axis in "xy")
        return cls(stored["name"], x, y, np.array(stored["sector"], object))


def _keys(x: Floats, y: Floats) -> Floats:
    """Coordinates to a tenth of a degree, as one number."""
    return np.round(10 * x) + 10_000 * np.round(10 * y)


@functools.cache
def standard_grids() -> dict[str, Grid]:
    """A 30-2 point takes the sector of the nearest 24-2 point. The 10-2 grid has quadrants."""
    x, y = _pattern("24-2")
    disc = np.array(["", *DISC_SECTORS], object)[[int(c) for c in _DISC_MAP.replace(" ", "")]]
    wide_x, wide_y = _pattern("30-2")
    nearest = np.hypot(wide_x[:, None] - x, wide_y[:, None] - y).argmin(axis=1)
    return {
        "24-2": Grid("24-2", x, y, disc),
        "30-2": Grid("30-2", wide_x, wide_y, disc[nearest]),
        "10-2": from_coordinates(*_pattern("10-2"), name="10-2"),
    }


def _pattern(name: str) -> tuple[Floats, Floats]:
    """Row by row from the top left. A row of nine has its extra point on the nasal side."""
    upper, step = _PATTERNS[name]
    rows = [*upper, *upper[::-1]]
    x = np.concatenate([np.arange(count) - (count + 1) // 2 + 0.5 for count in rows])
    y = np.repeat(len(upper) - 0.5 - np.arange(len(rows)), rows)
    return step * x, step * y


def from_coordinates(x: Floats, y: Floats, name: str = "custom") -> Grid:
    """The sectors are the field's quadrants, and points at (15, ±3) are the blind spot."""
    if not (2 <= len(x) <= MAX_POINTS and (np.hypot(x, y) <= 120).all()):
        raise InputError(
            f"A grid needs 2 to {MAX_POINTS} points, each with an x and a y in degrees, but this "
            f"one has {len(x):,} out to {np.hypot(x, y).max(initial=0):g}°. Check the coordinates."
        )
    if len(np.unique(_keys(x, y))) < len(x):
        raise InputError("The grid has two points at the same coordinates. Keep one of them.")
    sector = np.where(y >= 0, "upper_", "lower_").astype(object) + np.where(
        x < 0, "nasal", "temporal"
    ).astype(object)
    return Grid(name, x, y, np.where((x == 15) & (np.abs(y) == 3), "", sector))


def named_grid(name: str) -> Grid:
    """A standard grid, or a file with the columns `x`, `y` and, if wanted, `sector`."""
    if name.strip() in standard_grids():
        return standard_grids()[name.strip()]
    try:
        sheet = Sheet(read_grid(name, "x"), FileOptions())
        grid = from_coordinates(sheet.numbers("x"), sheet.numbers("y"))
    except InputError as error:
        raise InputError(
            f"--grid takes 24-2, 30-2, 10-2 or a file with the columns x and y. {error}"
        ) from error
    if sheet.has("sector") and (sector := sheet.text("sector")).any():
        return dataclasses.replace(grid, sector=sector)
    return grid


def grid_with(count: int) -> Grid | None:
    """The standard grid with so many points, with or without its blind spot."""
    return next((g for g in standard_grids().values() if count in (len(g), len(g.seeing))), None)
