"""The report of `backtest`."""

import pandas as pd

from stanprog.core.digits import interval
from stanprog.core.result import Result
from stanprog.report.page import COLOURS, Page
from stanprog.report.parts import NAMES, cohort_sentence, outcome_label, p_value, shared_legend

VISITS_SHOWN = 5


def build(result: Result) -> Page:
    settings, errors = result.summary["settings"], result.errors
    page = Page(f"Backtest: {settings['outcome']}", result.summary)
    _figure(page, result)
    page.heading("Errors over all later visits")
    fitted = (
        f"the other {settings['folds'] - 1} folds of patients"
        if settings["folds"]
        else "those first visits alone"
    )
    page.text(
        f"Each model is fitted to {fitted}. 'No change' is the mean of the eye's visits so far."
    )
    rows = [
        {
            "Method": NAMES[row.method],
            "From visits": row.history,
            "Forecasts": row.forecasts,
            "Mean absolute error (95% CI)": interval(row.mae, row.lower, row.upper),
            "50% covers": "" if pd.isna(row.coverage_50) else f"{row.coverage_50:.1%}",
            "95% covers": "" if pd.isna(row.coverage_95) else f"{row.coverage_95:.1%}",
            "Log score": row.log_score,
        }
        for row in errors.itertuples()
    ]
    page.table(pd.DataFrame(rows), "Intervals resample patients. A higher log score is better.")
    gaps = result.differences[result.differences["visit"].isna()]
    rows = [
        {
            "Comparison": f"{NAMES[row.method]} less {_in_sentence(row.against)}",
            "From visits": row.history,
            "Paired difference (95% CI)": interval(row.difference, row.lower, row.upper),
            "Tukey's p": p_value(row.tukey_p),
        }
        for row in gaps[gaps["method"] != "no_change"].itertuples()
    ]
    page.table(
        pd.DataFrame(rows),
        "Differences in mean absolute error. Tukey's test, as in the paper, ignores that the "
        "methods forecast the same visits; the paired interval does not.",
    )
    page.heading("Who was included")
    cohort_sentence(page, result)
    page.exclusions(result.excluded)
    return page


def _in_sentence(method: str) -> str:
    return NAMES[method] if method in ("gaussian", "student") else NAMES[method].lower()


def _figure(page: Page, result: Result) -> None:
    table = result.errors_by_visit
    table = table[table["visit"] <= table["history"] + VISITS_SHOWN]
    groups = list(table.groupby("history"))[:8]
    columns = min(len(groups) + 1, 3)
    caption = "Mean absolute error of the next visits, with 95% intervals that resample patients."
    with page.figure("errors", caption, len(groups) // columns + 1, columns, 2.8) as panels:
        for axes, (history, rows) in zip(panels, groups, strict=False):
            for i, (method, own) in enumerate(rows.groupby("method", sort=False)):
                x = own["visit"].to_numpy(float) + 0.07 * (i - 2)
                axes.plot(x, own["mae"], "o-", ms=3, lw=1, color=COLOURS[i], label=NAMES[method])
                axes.vlines(x, own["lower"], own["upper"], lw=1, color=COLOURS[i])
            axes.set(title=f"From {history} visits", xlabel="Visit forecast", ylim=(0, None))
            axes.set_xticks(rows["visit"].unique().astype(int))
        for axes in panels[::columns]:
            axes.set_ylabel(f"Error in {outcome_label(result)}")
        shared_legend(panels[0], panels[len(groups) :])
