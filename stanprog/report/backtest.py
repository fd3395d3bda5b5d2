"""The report of `backtest`."""

import pandas as pd

from stanprog.core.digits import interval
from stanprog.core.errors import counted
from stanprog.core.labels import METHODS, method_in_sentence, with_unit
from stanprog.core.result import Result
from stanprog.report.chart import colour
from stanprog.report.page import Page
from stanprog.report.parts import cohort_sentence, measured_unit, p_value

VISITS_SHOWN, MOST_PANELS = 5, 9


def build(result: Result) -> Page:
    settings, errors = result.summary["settings"], result.errors
    unit = measured_unit(result)
    page = Page(f"Backtest of forecasts: {settings['outcome'] or 'visual fields'}", result.summary)
    _figure(page, result, unit)
    page.heading("Errors over all later visits")
    fitted = (
        f"the other {counted(settings['folds'] - 1, 'fold')} of patients"
        if settings["folds"]
        else "those first visits alone"
    )
    page.text(
        "Each eye's later visits are forecast from its first few. Each model is fitted to "
        f"{fitted}. 'No change' forecasts the mean of the eye's visits so far."
    )
    rows = [
        {
            "Method": METHODS[row.method],
            "Visits used": row.history,
            "Forecasts": row.forecasts,
            with_unit("Mean absolute error", unit): interval(row.mae, row.lower, row.upper),
            "Inside the 50% interval": "" if pd.isna(row.coverage_50) else f"{row.coverage_50:.1%}",
            "Inside the 95% interval": "" if pd.isna(row.coverage_95) else f"{row.coverage_95:.1%}",
            "Log score": row.log_score,
        }
        for row in errors.itertuples()
    ]
    page.table(
        pd.DataFrame(rows),
        "Errors, with 95% intervals from resampling patients. The log score is the mean log "
        "density that the forecast gave to the measurement, and higher is better.",
    )
    gaps = result.differences[result.differences["visit"].isna()]
    rows = [
        {
            "Comparison": f"{METHODS[row.method]} against {method_in_sentence(row.against)}",
            "Visits used": row.history,
            with_unit("Difference", unit): interval(row.difference, row.lower, row.upper),
            "Tukey's p": p_value(row.tukey_p),
        }
        for row in gaps[gaps["method"] != "no_change"].itertuples()
    ]
    page.table(
        pd.DataFrame(rows),
        "Differences in mean absolute error, with paired 95% intervals. Below zero, the first "
        "method is better. Tukey's test ignores that the methods forecast the same visits.",
    )
    page.heading("Who was included")
    cohort_sentence(page, result)
    page.exclusions(result.excluded)
    return page


def _figure(page: Page, result: Result, unit: str) -> None:
    table = result.errors_by_visit
    table = table[table["visit"] <= table["history"] + VISITS_SHOWN]
    groups = list(table.groupby("history"))[:MOST_PANELS]
    highest = table[["mae", "upper"]].max(axis=None)
    caption = "Mean absolute error of the next visits, with 95% intervals from resampling patients."
    with page.chart("errors", caption, len(groups), height=2.8) as panels:
        for panel, (history, rows) in zip(panels, groups, strict=True):
            for i, (method, own) in enumerate(rows.groupby("method", sort=False)):
                x = own["visit"].to_numpy(float) + 0.07 * (i - 2)
                panel.line(x, own["mae"], colour(i), METHODS[str(method)], 1)
                panel.points(x, own["mae"], colour(i), size=3)
                panel.ranges(x, own["lower"], own["upper"], colour(i), 1)
            visits = rows["visit"].unique().astype(int)
            panel.set(title=f"From the first {history} visits", xlabel="Visit forecast")
            panel.set(
                xlim=(visits.min() - 0.4, visits.max() + 0.4), xticks={v: str(v) for v in visits}
            )
            panel.set(ylabel=with_unit("Error", unit), ylim=(0, 1.05 * highest))
