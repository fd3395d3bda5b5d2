"""A fit's kept visits, stored with it in a shape that `predict` reads."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from stanprog.core.bundle import Bundle
from stanprog.mixed.prepare import Prepared
from stanprog.visits import covariates
from stanprog.visits.terms import parts_of

# Names that no user's column has. Time counts from the patient's first visit, which keeps
# fellow eyes' days together.
OWN = {"patient": "(patient)", "eye": "(eye)", "time": "(years)"}
IN_VERSION_1 = {"patient": "patient", "eye": "eye", "time": "years"}


def stored_visits(prepared: Prepared) -> Bundle:
    """For a result's `details`. `years` count from each eye's first visit."""
    visits, cohort = prepared.visits, prepared.cohort
    table = visits.table[list(OWN)].rename(columns=OWN)
    table[OWN["time"]] -= visits.table.groupby("patient_index")["time"].transform("min")
    table[prepared.options.outcome] = cohort.outcome
    for term in parts_of(prepared.visit_terms):
        table[term.column] = covariates.source_values(visits, term)
    for term in parts_of(prepared.eye_terms):
        values = (
            table[term.column] if term.column in table else covariates.source_values(visits, term)
        )
        if not term.summary:
            first = covariates.first_values(visits, term).to_numpy()[cohort.eye]
            values = values.where(cohort.order > 0, first)
        table[term.column] = values
    return {"visits": table, "years": cohort.years, "eye_of_visit": cohort.eye}


def visit_years(details: Mapping[str, Any]) -> pd.Series:
    return pd.Series(details["years"]) if "years" in details else details["visits"]["years"]


def as_input(details: Mapping[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The visits, and the options that read them. They were cleaned when they were fitted."""
    visits = details["visits"]
    columns = OWN if OWN["time"] in visits else IN_VERSION_1
    if not (visits[columns["eye"]] != "").any():
        visits, columns = visits.drop(columns=columns["eye"]), columns | {"eye": ""}
    return visits, columns | {
        "time_unit": "years",
        "field_points": "",
        "missing": (),
        "screen": False,
    }
