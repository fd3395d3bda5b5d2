"""The `shrink` report."""

import numpy as np

from stanprog.core.result import Result
from stanprog.report.chart import ORANGE
from stanprog.report.distribution_figures import rate_label, unit_of
from stanprog.report.page import Page
from stanprog.report.parts import intervals, probabilities

WORST = 25
COLUMNS = {
    "patient": "Patient",
    "eye": "Eye",
    "visits": "Visits",
    "slope": "Rate (95% interval)",
    "p_progressing": "Probability of progressing",
    "p_rapid": "Probability of a rapid rate",
    "ols_slope": "Least squares",
}


def build(result: Result) -> Page:
    page = Page("Rates under a published prior", result.summary)
    falling = result.summary["settings"]["worse"] == "lower"
    eyes = result.eyes.sort_values("slope", ascending=falling, kind="stable")[:WORST]
    caption = "The fastest eyes, in the table's order, with 95% intervals."
    rank = np.arange(len(eyes)) + 1
    with page.chart("rates", caption) as (panel,):
        panel.ranges(rank, eyes["slope_lower"], eyes["slope_upper"])
        panel.points(rank, eyes["slope"], label="With the prior", size=5)
        panel.points(rank, eyes["ols_slope"], ORANGE, "Least squares")
        panel.set(xlabel="Eye", xticks={i: str(i) for i in rank}, ylabel=rate_label(result))
    table = eyes.assign(slope=intervals(eyes, "slope", "slope_"))[list(COLUMNS)]
    page.table(
        probabilities(table).rename(columns=COLUMNS),
        f"The same eyes, with rates in {unit_of(result)}. eyes.csv has every eye.",
    )
    page.exclusions(result.excluded)
    return page
