"""The model.json of `fields`, and the one that ships with the package."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stanprog import __version__
from stanprog.analyses.fields.options import FieldsOptions
from stanprog.analyses.fields.population import Population, bounds
from stanprog.analyses.fields.series import Fields
from stanprog.core.bundle import Bundle, plain, require_version
from stanprog.core.errors import InputError
from stanprog.visits.field_grids import Grid
from stanprog.visits.field_normals import Normals

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("shipped.json")
_COLUMNS = ("patient", "eye", "time", "time_unit", "field_points", "age", "orientation")
_COLUMNS_DECLARED = ("date_format", "decimal", "eye_codes", "missing", "encoding")


def shipped() -> dict[str, Any]:
    return json.loads(SHIPPED.read_bytes())


def model_json(
    population: Bundle, fields: Fields, normals: Normals, options: FieldsOptions
) -> dict[str, Any]:
    """Nothing in it is a row of the data, or describes one eye."""
    used = options.settings() | {"orientation": fields.orientation}
    return plain(
        {
            "format_version": FORMAT_VERSION,
            "kind": "fields",
            "stanprog": __version__,
            "fitted_to": population["fitted_to"],
            "credit": population.get("credit", []),
            "simulated": fields.visits.simulated and population["eyes"] > 0,
            "converged": not population["problems"],
            "parameters": population["parameters"],
            "alpha": options.alpha,
            "grid": fields.grid.stored(),
            "normals": dataclasses.asdict(normals),
            "columns": {name: used[name] for name in (*_COLUMNS, *_COLUMNS_DECLARED)},
            "rules": {"quality": options.quality, "stop_after": options.stop_after},
        }
    )


class Stored(NamedTuple):
    """A model.json. `reading` holds the options that new data are read with."""

    population: Population
    grid: Grid
    normals: Normals
    reading: dict[str, Any]


def restored(model: Mapping[str, Any], name: str) -> Stored:
    """A model that lacks a part, or was edited into nonsense, is bad input."""
    require_version(model.get("format_version"), FORMAT_VERSION, name)
    try:
        population = Population.of(model["parameters"])
        for key, usual in shipped()["parameters"].items():
            value = getattr(population, key)
            lowest, highest = bounds(key)
            if np.shape(value) != np.shape(usual) or not np.all(
                (lowest < value) & (value < highest)
            ):
                raise ValueError(f"{key} is {value}")
        reading = {**model["columns"], **model["rules"], "alpha": model["alpha"]}
        grid, normals = Grid.restored(model["grid"]), Normals.restored(model["normals"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name} is damaged ({error}). Use it as it was written.") from error
    return Stored(population, grid, normals, reading)
