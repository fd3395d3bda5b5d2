"""Refit the population and the normal values that ship with `fields`, from the public cohorts."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from stanprog.analyses.fields import stored
from stanprog.analyses.fields.choice import fitted_eyes
from stanprog.analyses.fields.estimate import fit_population
from stanprog.analyses.fields.options import FieldsOptions
from stanprog.analyses.fields.population import Geometry, Population
from stanprog.analyses.fields.series import Fields, read_fields
from stanprog.core.bundle import json_bytes
from stanprog.core.options import DEFAULT_SEED
from stanprog.visits import field_normals

POPULATION = (
    "114 synthetic series that the Lions Eye Institute derived from glaucoma eyes, and 30 real "
    "stable glaucoma eyes retested in Halifax"
)
# The synthetic perimeter is steadier than a patient, so these come from the real eyes alone.
FROM_REAL = ("noise", "outlier", "height")
CREDIT = [
    "LEI-SFD: copyright 2025 Lions Eye Institute, BSD 3-Clause licence.",
    "Halifax retest data: Artes, O'Leary, Nicolela, Chauhan and Crabb, Ophthalmology 2014, "
    "121:2023; from the R package visualFields by Iván Marín-Franch and others, Apache 2.0.",
]
NORMALS = (
    "263 fields of 91 healthy eyes aged 42 to 85, courtesy of William H Swanson and Mitch W Dul; "
    "from the R package visualFields by Iván Marín-Franch and others, Apache 2.0"
)


def cohort(name: str) -> Fields:
    layout = {"field_points": "vf"} if "lei" in name else {"field_points": "l", "time": "date"}
    path = Path(os.environ["STANPROG_COHORTS"], "fields", f"{name}.csv")
    return read_fields(path, FieldsOptions(orientation="mirrored", **layout))


def rounded(values: dict) -> dict:
    return {k: v if isinstance(v, str) else np.round(v, 4) for k, v in values.items()}


def main() -> None:
    healthy = cohort("suny_healthy")
    eye = healthy.visits.table["eye_index"].to_numpy()
    normals = field_normals.Normals.fitted(healthy.grid, healthy.values, healthy.ages, eye, NORMALS)
    field_normals.SHIPPED.write_bytes(json_bytes(rounded(dataclasses.asdict(normals))))

    lei = cohort("lei_progressing")
    patient = lei.visits.eyes["patient_index"].to_numpy()
    series = [lei.series[i] for i in fitted_eyes(lei.series, patient, DEFAULT_SEED)]
    # With their weeks stretched to half-years, the retested eyes are the population's stable ones.
    real = [(np.arange(12) / 2, values) for _, values in cohort("halifax_retest").series]
    start = Population.of(stored.shipped()["parameters"])
    both, retested = (
        fit_population(eyes, Geometry.of(healthy.grid), start) for eyes in (series + real, real)
    )
    assert not both["problems"] + retested["problems"] and (len(series), len(real)) == (114, 30)
    noise = {n: value for n, value in retested["parameters"].items() if n.startswith(FROM_REAL)}
    table = both["table"].round(4)
    table[table["parameter"].str.startswith(FROM_REAL)] = retested["table"].round(4)
    model = {"format_version": stored.FORMAT_VERSION, "fitted_to": POPULATION, "credit": CREDIT}
    model |= {"parameters": rounded(both["parameters"] | noise)}
    model |= {"population": table.to_dict("list")}
    stored.SHIPPED.write_bytes(json_bytes(model))
    print(table)


if __name__ == "__main__":
    main()
