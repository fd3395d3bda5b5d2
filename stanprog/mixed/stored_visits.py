"""A fit's kept visits, stored with it in a shape that `predict` reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.mixed.prepare import Prepared
from stanprog.visits import covariates
from stanprog.visits.terms import parts_of

# Names that no user's column has. Time counts from the patient's first visit, which keeps
# fellow eyes' days together.
OWN = {"patient": "(patient)", "eye": "(eye)", "time": "(years)"}
IN_VERSION_1 = {"patient": "patient", "eye": "eye", "time": "years"}


def stored_visits(prepared: Prepared) -> Bundle:
    """For a result's `details`. `years` and `outcome` are as the model saw them."""
    visits, cohort = prepared.visits, prepared.cohort
    table = visits.table[list(OWN)].rename(columns=OWN)
    table[OWN["time"]] -= visits.table.groupby("patient_index")["time"].transform("min")
    table[prepared.options.outcome] = visits.numbers(prepared.options.outcome)
    if name := prepared.trajectory.change_at:
        event = table[OWN["time"]] - cohort.years + cohort.event_of_visit
        table[name] = event.where(np.isfinite(event))
    for term in parts_of([*prepared.visit_terms, *prepared.trajectory.exposures]):
        table[term.column] = covariates.source_values(visits, term)
    for term in parts_of(prepared.eye_terms):
        values = (
            table[term.column] if term.column in table else covariates.source_values(visits, term)
        )
        if not term.summary:
            first = covariates.first_values(visits, term).to_numpy()[cohort.eye]
            values = values.where(cohort.order > 0, first)
        table[term.column] = values
    return {
        "visits": table,
        "years": cohort.years,
        "outcome": cohort.outcome,
        "eye_of_visit": cohort.eye,
    }


def modelled(details: Mapping[str, Any], outcome: str) -> tuple[Floats, Floats]:
    """Each visit's years since its eye's first, and its outcome on the model's scale."""
    if "years" in details:
        return details["years"], details["outcome"]
    return details["visits"]["years"].to_numpy(), details["visits"][outcome].to_numpy()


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
