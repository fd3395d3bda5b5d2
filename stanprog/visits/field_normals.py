"""Normal values by age, and a field's deviations from them."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from stanprog.core.arrays import Floats, Ints
from stanprog.core.errors import InputError
from stanprog.visits.ages import require_ages
from stanprog.visits.field_grids import Grid
from stanprog.visits.field_points import Reading, read_points
from stanprog.visits.files import read_grid
from stanprog.visits.options import FileOptions
from stanprog.visits.sheet import Sheet
from stanprog.visits.times import read_times

SHIPPED = Path(__file__).with_name("field_normals.json")
# The shares of healthy eyes below the limits that a printout marks.
LEVELS = (0.005, 0.01, 0.02, 0.05)
LEAST_HEALTHY = 20


class Deviations(NamedTuple):
    """`total`, `pattern` and `level` are (tests, locations); the others have a value per test.

    `level` counts the limits of `LEVELS` that the total deviation lies below, from 0 to 4.
    """

    total: Floats
    pattern: Floats
    level: Ints
    general_height: Floats
    mean: Floats


@dataclasses.dataclass(frozen=True)
class Normals:
    """A healthy point's mean is `intercept` + `age_slope` × age. `limits` are in units of `sd`."""

    x: Floats
    y: Floats
    intercept: Floats
    age_slope: Floats
    sd: Floats
    limits: Floats
    source: str

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Normals:
        arrays = (np.array(stored[f.name], float) for f in dataclasses.fields(cls)[:-1])
        return cls(*arrays, stored["source"])  # type: ignore[call-arg, arg-type]

    @classmethod
    def fitted(cls, grid: Grid, values: Floats, ages: Floats, eye: Ints, source: str) -> Normals:
        """Least squares with equal weight for each eye. Ageing is linear in eccentricity."""
        weight = np.isfinite(values) / np.bincount(eye)[eye, None]
        x, y = grid.x[grid.seeing], grid.y[grid.seeing]
        total = weight.sum(axis=0)
        values = np.nan_to_num(np.maximum(values, 0))
        mean_age, mean = ages @ weight / total, (weight * values).sum(axis=0) / total
        older = ages[:, None] - mean_age
        design = np.column_stack([np.ones(len(x)), np.hypot(x, y)])
        squares, products = ((weight * older * other).sum(axis=0) for other in (older, values))
        slope = design @ np.linalg.lstsq(design.T * squares @ design, design.T @ products)[0]
        residual = values - mean - slope * older
        sd = np.sqrt((weight * residual**2).sum(axis=0) / total).clip(0.1)
        limits = np.quantile(residual / sd, LEVELS, weights=weight, method="inverted_cdf")
        return cls(x, y, mean - slope * mean_age, slope, sd, limits, source)

    def covers(self, grid: Grid) -> bool:
        return bool(np.isin(grid.seeing, grid.find(self.x, self.y)).mean() > 2 / 3)

    def deviations(self, grid: Grid, values: Floats, ages: Floats) -> Deviations:
        """NaN where a point, its normal value or the age is missing.

        The general height is the total deviation that 15% of locations reach: the seventh best
        of 52. Mean deviation weighs each location by the inverse of its normal variance.
        """
        own = pd.DataFrame({n: getattr(self, n) for n in ("intercept", "age_slope", "sd")})
        own = own.set_axis(grid.find(self.x, self.y)).drop(index=-1, errors="ignore")
        intercept, slope, sd = own.reindex(grid.seeing).to_numpy().T
        total = (values - intercept - slope * ages[:, None]).round(2)
        known = np.isfinite(total)
        rank = np.maximum((0.15 * known.sum(axis=1)).astype(int), 1) - 1
        height = -np.sort(-total, axis=1)[np.arange(len(total)), rank]
        weight = np.where(known, sd**-2, 0)
        weights = np.where(known.any(axis=1), weight.sum(axis=1), np.nan)
        level = sum(total < limit * sd for limit in self.limits)
        mean = np.nansum(weight * total, axis=1) / weights
        return Deviations(total, total - height[:, None], np.asarray(level), height, mean)


def normals_for(options: FileOptions, grid: Grid) -> Normals:
    """Those of --normals-file, or else the shipped ones."""
    if not options.normals_file:
        return Normals.restored(json.loads(SHIPPED.read_bytes()))
    try:
        normals = _from_file(options, grid)
    except InputError as error:
        raise InputError(f"In --normals-file: {error}") from error
    if not normals.covers(grid):
        raise InputError(f"--normals-file covers too little of the {grid.name} grid. Complete it.")
    return normals


def _from_file(options: FileOptions, grid: Grid) -> Normals:
    path = str(options.normals_file)
    try:
        sheet = Sheet(read_grid(path, "intercept"), FileOptions())
    except InputError:
        sheet = Sheet(read_grid(path, options.patient, encoding=options.encoding), options)
    if not sheet.has("intercept"):
        return _from_healthy(Sheet(sheet.grid, options), grid, Path(path).name)
    place, intercept, slope, sd = map(sheet.numbers, ("location", "intercept", "age_slope", "sd"))
    used = ~np.isin(place - 1, grid.blind_spot)
    sound = np.isin(place - 1, grid.seeing) & np.isfinite(intercept + slope) & (sd > 0)
    if (bad := used & ~(sound & ~pd.Index(place).duplicated())).any():
        raise InputError(
            f"Each location from 1 to {len(grid)} needs one row, with an 'intercept', an "
            f"'age_slope' and a positive 'sd' ({sheet.rows(bad)}). Correct that."
        )
    at = place[used].astype(int) - 1
    columns = (grid.x[at], grid.y[at], intercept[used], slope[used], sd[used])
    return Normals(*columns, special.ndtri(LEVELS), Path(path).name)


def _from_healthy(sheet: Sheet, grid: Grid, source: str) -> Normals:
    options = sheet.options
    eye = name if sheet.has(name := options.eye or "eye") else None
    sheet, _, values, other = read_points(sheet, Reading(options.field_points or "", eye, grid))
    ages = sheet.numbers(age_column(options))
    kept = ~other & np.isfinite(ages) & np.isfinite(values).any(axis=1)
    eyes = pd.factorize(_eye_keys(sheet, eye)[kept])[0]
    if len(set(eyes)) < LEAST_HEALTHY or not np.isfinite(values[kept]).any(axis=0).all():
        raise InputError(
            f"Normal values need {LEAST_HEALTHY} healthy eyes with an age and every location, and "
            f"there are {len(set(eyes))} eyes. Add more, or give a table of normal values."
        )
    return Normals.fitted(grid, values[kept], ages[kept], eyes, source)


def age_column(options: FileOptions) -> str:
    return getattr(options, "age", None) or "age"


def ages_at_tests(sheet: Sheet, eye: str | None) -> Floats:
    """The eye's first recorded age, plus the time since. So a baseline age serves as well."""
    name = age_column(sheet.options)
    sheet.column(name, "Deviations from normal values need the patients' ages.")
    ages, time = sheet.numbers(name), read_times(sheet, sheet.options.time)[0]
    require_ages(sheet, name, ages)
    order = np.argsort(time, kind="stable")
    at_zero = pd.Series(ages - time)[order].groupby(_eye_keys(sheet, eye)[order]).transform("first")
    return at_zero.sort_index().to_numpy() + time


def _eye_keys(sheet: Sheet, eye: str | None) -> Ints:
    patient = sheet.words(sheet.options.patient, [""])[0]
    return 2 * patient + (sheet.eyes(eye) == "OS" if eye else 0)
