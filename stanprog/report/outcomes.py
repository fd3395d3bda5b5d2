"""The combined report of several outcomes."""

from typing import Any

import pandas as pd

from stanprog.core.digits import percent_interval
from stanprog.core.result import Result
from stanprog.report import questions
from stanprog.report.page import Page
from stanprog.report.parts import intervals, outcome_label


def build(result: Result) -> Page:
    page, table = Page("Several outcomes", result.summary), result.outcomes
    unit = outcome_label(result, per_year=True)
    titles = {"mean_eye_slope": f"Mean rate, {unit}", "progressing": "Eyes progressing"}
    columns: dict[str, Any] = {}
    for name in (name for name in table if not name.endswith(("_lower", "_upper"))):
        title = titles.get(name, name.replace("_", " ").capitalize())
        columns[title] = (
            intervals(table, name, f"{name}_") if f"{name}_lower" in table else table[name]
        )
    if "slowing" in table:
        limits = table[["slowing", "slowing_lower", "slowing_upper"]].to_numpy(float)
        columns["Slowing"] = [percent_interval(*row) for row in limits]
    page.table(
        pd.DataFrame(columns),
        "Each outcome's own fit, with 95% intervals. Its folder has its tables and report.",
    )
    if "groups" in result.tables:
        page.heading("Groups")
        questions.groups(page, result, unit)
    if "effects" in result.tables:
        page.heading("Risk factors")
        questions.effects(page, result, unit)
    return page
