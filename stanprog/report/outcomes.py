"""The combined report of several outcomes."""

import pandas as pd

from stanprog.core.digits import interval
from stanprog.core.result import Result
from stanprog.report import questions
from stanprog.report.page import Page


def build(result: Result) -> Page:
    page, table = Page("Several outcomes", result.summary), result.outcomes
    columns = {}
    for name in (name for name in table if not name.endswith(("_lower", "_upper"))):
        limits = table.filter([name, f"{name}_lower", f"{name}_upper"])
        cells = (
            [interval(*row) for row in limits.to_numpy(float)]
            if limits.shape[1] == 3
            else table[name]
        )
        columns[name.replace("_", " ").capitalize()] = cells
    page.table(
        pd.DataFrame(columns),
        "Each outcome's own fit, with 95% intervals. Its folder has its tables and report.",
    )
    unit = f"{result.summary['settings'].get('unit') or 'the outcome'} per year"
    if "groups" in result.tables:
        page.heading("Groups")
        questions.groups(page, result, unit)
    if "effects" in result.tables:
        page.heading("Risk factors")
        questions.effects(page, result, unit)
    return page
