"""The model.json of `fields`, and the one that ships with the package."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanprog import __version__
from stanprog.analyses.fields.options import LEAST_PATIENTS, FieldsOptions
from stanprog.analyses.fields.population import Geometry, Population, bounds
from stanprog.analyses.fields.series import Fields, Series
from stanprog.core.arrays import Ints
from stanprog.core.bundle import Bundle, plain, require_version
from stanprog.core.errors import InputError, counted
from stanprog.visits.field_grids import Grid
from stanprog.visits.field_normals import Normals

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("shipped.json")
# The population has 35 parameters, and this many eyes estimate them well.
MOST_EYES = 120
_COLUMNS = ("patient", "eye", "time", "time_unit", "field_points", "age", "orientation")
_COLUMNS_DECLARED = ("date_format", "decimal", "eye_codes", "missing", "encoding")


def shipped() -> dict[str, Any]:
    return json.loads(SHIPPED.read_bytes())


def population_for(
    series: list[Series], patient: Ints, geometry: Geometry, options: FieldsOptions
) -> Bundle:
    """`parameters`, their `table`, `problems`, the `eyes` fitted (0 if shipped) and `fitted_to`."""
    usual, chosen = shipped(), fitted_eyes(series, patient, options.seed)
    if options.population == "fit" and len(chosen) < 2:
        raise InputError(
            "A population needs at least two patients with three or more fields. Add more, or "
            "leave out --population fit."
        )
    few = len(chosen) < LEAST_PATIENTS
    if options.population == "shipped" or (options.population == "auto" and few):
        table = pd.DataFrame(usual["population"])
        return usual | {"table": table, "problems": [], "eyes": 0, "from_cache": False}
    from stanprog.analyses.fields.estimate import fit_population

    found = fit_population(
        [series[i] for i in chosen], geometry, Population.of(usual["parameters"])
    )
    tests = sum(len(series[i][0]) for i in chosen)
    source = f"{counted(tests, 'field')} of {counted(len(chosen), 'eye')} of the user's cohort"
    return found | {"eyes": len(chosen), "fitted_to": source}


def fitted_eyes(series: list[Series], patient: Ints, seed: int) -> Ints:
    """Eyes with three or more fields, at random, and one per patient so as to be independent."""
    order = np.random.default_rng(seed).permutation(len(series))
    order = order[np.array([len(years) for years, _ in series])[order] >= 3]
    first = np.sort(np.unique(patient[order], return_index=True)[1])
    return np.sort(order[first[:MOST_EYES]])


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
