"""`fields`, and `predict` from its model."""

import dataclasses
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.fields.choice import population_for
from stanprog.analyses.fields.options import FieldsOptions
from stanprog.analyses.fields.population import Geometry, Model, Population
from stanprog.analyses.fields.score import Scorer, score
from stanprog.analyses.fields.series import Fields, read_fields
from stanprog.analyses.fields.stored import model_json, restored
from stanprog.core.digits import number, p_statement
from stanprog.core.errors import InputError, counted
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.visits.field_grids import Grid
from stanprog.visits.field_normals import Normals, normals_for
from stanprog.visits.field_points import options_for_new_data
from stanprog.visits.files import Source


@takes(FieldsOptions)
def fit_fields(data: Source, **options: Any) -> Result:
    """Each location's rate of change, and each eye's test of progression.

    `data` is a table of visual fields, or a folder of DICOM files. The tables are `eyes`,
    `locations`, `sectors`, `tests`, `points`, `population`, `excluded` and, with `at`, `forecast`.
    """
    chosen = FieldsOptions.given(options)
    with running(chosen):
        fields = read_fields(data, chosen)
        _require_patients(fields, chosen.page)
        normals, geometry = normals_for(chosen, fields.grid), Geometry.of(fields.grid)
        patient = fields.visits.eyes["patient_index"].to_numpy()
        found = population_for(fields.series, patient, geometry, chosen)
        model = Model(Population.of(found["parameters"]), geometry)
        tables, notes = _scored(model, fields, normals, chosen)
    if not found["eyes"]:
        notes.append(
            f"The population model was not fitted to these eyes. It is stanprog's own, "
            f"fitted to {found['fitted_to']}."
        )
    return _result(
        chosen,
        fields,
        tables | {"population": found["table"]},
        {"fitted_eyes": found["eyes"], "from_cache": found["from_cache"]},
        problems=found["problems"],
        notes=notes,
        model=model_json(found, fields, normals, chosen),
    )


def predict_fields(
    model: Mapping[str, Any], data: Source, options: Mapping[str, Any], name: str = "The model"
) -> Result:
    """Score new eyes under a model.json, which errors call by its `name`."""
    population, grid, normals, reading = restored(model, name)
    chosen = FieldsOptions.given(options_for_new_data(reading, options))
    with running(chosen):
        fields = read_fields(data, chosen, grid=grid, lenient=True)
        normals = normals_for(chosen, fields.grid) if chosen.normals_file else normals
        tables, notes = _scored(
            Model(population, Geometry.of(fields.grid)), fields, normals, chosen
        )
    failed = "The model failed its convergence checks when it was fitted. Fit it again."
    return _result(
        chosen,
        fields,
        tables,
        {"kind": "fields", "unit": "dB", "forecasts": len(tables.get("forecast", ()))},
        "predict",
        problems=[failed] * (not model.get("converged")),
        notes=["The model was fitted to simulated data."] * bool(model.get("simulated")) + notes,
    )


def forecast_fields(
    result: Result, data: Source | None, options: Mapping[str, Any]
) -> pd.DataFrame:
    """`Result.predict`. Without data, it forecasts the eyes that were fitted."""
    if options.get("at") is None:
        raise InputError("Give the years to forecast, such as at=[1, 2, 5].")
    model = dict(result.model or {})
    if data is None:
        points = result.points[["patient", "eye", "years", "location", "sensitivity"]]
        places = Grid.restored(model["grid"]).locations[["location", "x", "y"]]
        data = points.merge(places, how="left").drop(
            columns=[] if any(result.eyes["eye"]) else "eye"
        )
        columns = {"time": "years", "time_unit": "years", "field_points": "sensitivity"}
        model |= {"columns": columns | {"orientation": None}, "rules": {}}
        options = {"orientation": "mirrored", **options}
    return predict_fields(model, data, options).forecast


def _require_patients(fields: Fields, wanted: tuple[str, ...]) -> None:
    for patient in set(wanted) - set(fields.visits.eyes["patient"]):
        raise InputError(f"--page names '{patient}', who has no fields here. Check the identifier.")


def _scored(
    model: Model, fields: Fields, normals: Normals, options: FieldsOptions
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    grid, notes, ages = fields.grid, list(fields.notes), fields.ages
    lacking = "Deviations from normal, AGIS and CIGTS are empty"
    if not normals.covers(grid):
        notes.append(f"{lacking}: the normal values are for another grid. Add --normals-file.")
        ages = ages * np.nan
    elif np.isnan(ages).any():
        notes.append(f"{lacking} where the age is unknown. Name its column with --age.")
    scorer = Scorer.of(model, grid, options.at, options.seed)
    tables = score(scorer, fields, normals.deviations(grid, fields.values, ages), options.alpha)
    least = next(n for n in range(2, 9) if 1 / math.factorial(n) <= options.alpha)
    if (tables["eyes"]["visits"] < least).any():
        notes.append(f"An eye needs {least} or more fields to be found progressing.")
    return tables, notes


def _result(
    options: FieldsOptions,
    fields: Fields,
    tables: dict[str, pd.DataFrame],
    figures: dict[str, Any],
    command: str = "fields",
    **parts: Any,
) -> Result:
    eyes = tables["eyes"]
    figures = fields.visits.counts() | figures
    figures |= {"grid": fields.grid.name, "orientation": fields.orientation}
    figures |= {"progressing": eyes["progressing"].sum(), "mean_eye_slope": eyes["slope"].mean()}
    recorded = dataclasses.replace(options, grid=options.grid and os.path.basename(options.grid))
    return Result.of(
        command, recorded, _headline(eyes, options.alpha), figures, tables=tables, **parts
    )


def _headline(eyes: pd.DataFrame, alpha: float) -> str:
    if eyes["patient"].nunique() > 1:
        found = eyes["progressing"].sum()
        return (
            f"{found:,} of {counted(len(eyes), 'eye')} {'is' if found == 1 else 'are'} "
            f"progressing, by a test that flags {100 * alpha:g}% of stable eyes. The mean rate, "
            f"over all eyes and locations, is {number(eyes['slope'].mean(), 2)} dB per year."
        )
    return "\n".join(
        {"OD": "The right eye", "OS": "The left eye"}.get(eye.eye, "The eye")
        + (" is progressing" if eye.progressing else " shows no significant progression")
        + (f" ({p_statement(eye.p_value)})" if eye.visits > 1 else "")
        + f". Its mean rate is {eye.slope:z.2f} dB per year (95% interval {eye.slope_lower:z.2f} "
        + f"to {eye.slope_upper:z.2f})."
        for eye in eyes.itertuples()
    )
