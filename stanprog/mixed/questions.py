"""What a paper asks beyond the eyes' rates: who was included, risk factors, groups and trials."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.core.digits import interval
from stanprog.core.errors import listing
from stanprog.mixed.averages import Average
from stanprog.mixed.effects import effects_table, interaction_table
from stanprog.mixed.estimate import Estimate
from stanprog.mixed.groups import group_rates, group_tables, slowing, visit_means
from stanprog.mixed.prepare import Prepared
from stanprog.visits.covariates import parse_terms
from stanprog.visits.describe import (
    baseline_by_group,
    baseline_table,
    characteristics,
    usual_characteristics,
)
from stanprog.visits.flow import flow_table

HEADLINE_EFFECTS = 6


@dataclasses.dataclass
class Answers:
    """The parts of a result. `sentences` go on the headline."""

    tables: dict[str, pd.DataFrame] = dataclasses.field(default_factory=dict)
    figures: dict[str, Any] = dataclasses.field(default_factory=dict)
    sentences: list[str] = dataclasses.field(default_factory=list)
    problems: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    def add_groups(self, prepared: Prepared, rates: list[Average], unit: str) -> None:
        grouping = prepared.grouping
        assert grouping is not None
        self.tables |= group_tables(grouping, rates)
        groups, contrasts = self.tables["groups"], self.tables["contrasts"]
        each = (
            f"{row.group} {interval(row.slope, row.lower, row.upper)}"
            for row in groups.itertuples()
        )
        self.sentences.append(
            f"By {grouping.label}, the mean rates in {unit} are: {listing(each, 6)}."
        )
        if contrasts["percent_lower"].hasnans:
            self.notes.append(
                "A rate that could be 0 has no per cent interval for contrasts against it."
            )
        if grouping.randomised:
            self.figures |= slowing(contrasts)
            for row in contrasts[: len(groups) - 1].itertuples():
                limits = f"95% interval {-row.percent_upper:.1f}% to {-row.percent_lower:.1f}%"
                self.sentences.append(
                    f"Against {row.against}, {row.group} slows the mean rate by "
                    f"{-row.percent:.1f}% "
                    f"({'no interval' if np.isnan(row.percent_lower) else limits})."
                )

    def add_effects(self, prepared: Prepared, effects: pd.DataFrame, unit: str) -> None:
        """The groups' own term is left to their sentence."""
        self.tables["effects"] = effects
        own = prepared.grouping.columns if prepared.grouping else ()
        main = [name for term in prepared.rate_terms if not term.factors for name in term.names]
        rows = effects[
            (effects["model"] == "adjusted") & effects["term"].isin(set(main) - set(own))
        ]
        each = [
            f"{row.description}: {interval(row.estimate, row.lower, row.upper)}"
            for row in rows.itertuples()
        ]
        if each:
            more = f"; and {len(each) - HEADLINE_EFFECTS} more" * (len(each) > HEADLINE_EFFECTS)
            self.sentences.append(
                f"Effects on the rate, in {unit}: {'; '.join(each[:HEADLINE_EFFECTS])}{more}."
            )


def answer(
    prepared: Prepared, found: Estimate, assessed: Bundle, fitted: Floats, univariable: bool
) -> Answers:
    answers, unit = Answers(), f"{prepared.options.unit or prepared.options.outcome} per year"
    if grouping := prepared.grouping:
        answers.add_groups(prepared, group_rates(grouping, found, prepared.cohort, assessed), unit)
        answers.tables["visit_means"] = visit_means(grouping, prepared.cohort, fitted)
    if prepared.rate_terms:
        effects, answers.problems = effects_table(prepared, found, univariable)
        answers.add_effects(prepared, effects, unit)
    if any(term.factors for term in prepared.eye_terms):
        answers.tables["interactions"] = interaction_table(prepared, found)
    return answers


def cohort_tables(prepared: Prepared, describe: str | None) -> dict[str, pd.DataFrame]:
    """Who was included. `describe` lists the columns of the baseline table."""
    visits, outcome = prepared.visits, prepared.options.outcome
    if describe is None:
        more = usual_characteristics(visits, prepared.eye_terms)
    else:
        more = characteristics(visits, parse_terms(describe, visits.sheet))
    tables = {"flow": flow_table(visits), "baseline": baseline_table(visits, outcome, more)}
    if grouping := prepared.grouping:
        more.pop(grouping.label, None)
        tables["baseline_groups"] = baseline_by_group(
            visits, outcome, more, grouping.group, grouping.levels
        )
    return tables | {"excluded": visits.excluded}
