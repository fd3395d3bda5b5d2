"""The `shrink` report."""

import numpy as np

from stanprog.core.result import Result
from stanprog.report.distribution_figures import rate_label
from stanprog.report.page import Page
from stanprog.report.parts import probabilities

WORST = 25
COLUMNS = {
    "patient": "Patient",
    "eye": "Eye",
    "visits": "Visits",
    "slope": "Rate",
    "slope_lower": "2.5%",
    "slope_upper": "97.5%",
    "p_progressing": "P(progressing)",
    "p_rapid": "P(rapid)",
    "ols_slope": "Least squares",
}


def build(result: Result) -> Page:
    page = Page("Rates under a published prior", result.summary)
    falling = result.summary["settings"]["worse"] == "lower"
    eyes = result.eyes.sort_values("slope", ascending=falling, kind="stable")[:WORST]
    caption = f"The fastest eyes, up to {WORST}, in the table's order, with 95% intervals."
    with page.figure("rates", caption) as (axes,):
        rank = np.arange(len(eyes)) + 1
        axes.vlines(rank, eyes["slope_lower"], eyes["slope_upper"], lw=1.2)
        axes.plot(rank, eyes["slope"], "o", label="With the prior")
        axes.plot(rank, eyes["ols_slope"], "x", label="Least squares")
        axes.set(xlabel="Eye", xticks=rank, ylabel=rate_label(result))
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2)
    page.table(
        probabilities(eyes[list(COLUMNS)]).rename(columns=COLUMNS), "eyes.csv has every eye."
    )
    page.exclusions(result.excluded)
    return page
