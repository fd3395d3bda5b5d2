"""What a paper asks beyond the eyes' rates: who was included, risk factors, groups and trials."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.core.digits import interval, percent_interval
from stanprog.core.errors import listing
from stanprog.core.labels import rate_unit, with_unit
from stanprog.mixed.averages import Average
from stanprog.mixed.course import change_table, curve_table
from stanprog.mixed.effects import effects_table, interaction_table
from stanprog.mixed.estimate import Estimate
from stanprog.mixed.groups import Means, group_tables, slowing, visit_means
from stanprog.mixed.prepare import Prepared
from stanprog.mixed.trajectory import on_scale
from stanprog.visits.covariates import parse_terms
from stanprog.visits.describe import (
    baseline_by_group,
    baseline_table,
    characteristics,
    usual_characteristics,
)
from stanprog.visits.flow import flow_table

HEADLINE_EFFECTS = 6


def first_few(effects: list[str]) -> str:
    more = len(effects) - HEADLINE_EFFECTS
    return "; ".join(effects[:HEADLINE_EFFECTS]) + f"; and {more} more" * (more > 0)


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
            f"Mean rates by {grouping.label}, in {unit} with 95% intervals: {listing(each, 6)}."
        )
        if contrasts["percent_lower"].hasnans:
            self.notes.append("A group's rate could be 0, so percentages of it have no interval.")
        if grouping.randomised:
            self.figures |= slowing(contrasts)
            for row in contrasts[: len(groups) - 1].itertuples():
                limits = f"95% interval {-row.percent_upper:.1f}% to {-row.percent_lower:.1f}%"
                self.sentences.append(
                    f"Against {row.against}, {row.group} slows the mean rate by "
                    f"{-row.percent:.1f}% "
                    f"({'no interval' if np.isnan(row.percent_lower) else limits})."
                    + " A negative slowing is a faster rate."
                    * bool(row.percent > 0)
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
            self.sentences.append(
                f"Effects on the rate, in {unit} with 95% intervals: {first_few(each)}."
            )

    def add_curve(self, curve: pd.DataFrame, outcome: str, unit: str) -> None:
        """Its sentence has each group's change at the first, a middle and the last of the times."""
        self.tables["curve"], named = curve, with_unit(outcome, unit)
        for group, rows in list(curve[curve["years"] > 0].groupby("group", sort=False))[:6]:
            shown = (
                rows.iloc[np.unique([len(rows) // 5, len(rows) // 2, len(rows) - 1])]
                if len(rows) > 4
                else rows
            )
            each = (
                f"{interval(r.change, r.change_lower, r.change_upper)} at year {r.years:g}"
                for r in shown.itertuples()
            )
            who = "On average" if curve["group"].nunique() == 1 else f"In the group {group}"
            self.sentences.append(
                f"{who}, the change in {named} from baseline, with its 95% interval, is "
                f"{', '.join(each)}."
            )

    def add_change(self, table: pd.DataFrame, unit: str) -> None:
        self.tables["change"] = table
        before, after, difference, slowed = table[["estimate", "lower", "upper"]].to_numpy(float)
        self.sentences.append(
            f"In the {table['eyes'][0]:,} eyes seen after their event, the mean rate went from "
            f"{interval(*before)} to {interval(*after)} {unit}, a difference of "
            f"{interval(*difference)}. Of these eyes, {percent_interval(*slowed)} slowed. The "
            "brackets hold 95% intervals."
        )


def answer(
    prepared: Prepared,
    found: Estimate,
    assessed: Bundle,
    fitted: Floats,
    univariable: bool,
    at: Sequence[float] = (),
) -> Answers:
    """`at` are the times of a curve's table."""
    options, grouping, design = prepared.options, prepared.grouping, found.variant.design
    outcome, level_unit = on_scale(options.outcome, options.unit, prepared.trajectory.transform)
    answers = Answers()
    unit = rate_unit(level_unit)
    means = Means(found, prepared.cohort, assessed)
    answers.tables["visit_means"] = visit_means(grouping, prepared.cohort, fitted)
    if design.knots:
        answers.add_curve(curve_table(means, grouping, at), outcome, level_unit)
    if design.change:
        answers.add_change(change_table(means), unit)
    if grouping:
        answers.add_groups(prepared, means.group_rates(grouping), unit)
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
