"""The report of `predict`."""

from typing import Any

import pandas as pd

from stanprog.core.digits import interval, number
from stanprog.core.result import Result
from stanprog.report import fields
from stanprog.report.page import COLOURS, Page
from stanprog.report.parts import cohort_sentence, outcome_label, probabilities

MOST_EYES = 40
NAMING = {"patient": "Patient", "eye": "Eye"}
EYE_COLUMNS = NAMING | {
    "visits": "Visits",
    "slope": "Rate",
    "rate": "Box-Cox rate",
    "p_progressing": "P(progressing)",
    "category": "Category",
    "ols_slope": "Least squares",
    "disease_age": "Years since onset",
    "onset_age": "Age of onset",
}
FORECAST_COLUMNS = NAMING | {"years": "Years", "predicted": "Forecast (95% interval)"}


def build(result: Result) -> Page:
    if result.summary["kind"] == "fields":
        return fields.build(result)
    page = Page(f"Forecasts: {result.summary['settings']['outcome']}", result.summary)
    eyes = [eye for _, eye in result.details["shown"].groupby("eye_index", sort=False)]
    columns = min(len(eyes), 3)
    caption = (
        f"Measurements (black), and forecasts of a measurement with 50% and 95% intervals, for "
        f"{len(eyes)} of {len(result.eyes):,} eyes."
    )
    with page.figure("forecasts", caption, -(-len(eyes) // columns), columns, 2.1) as panels:
        for axes, eye in zip(panels, eyes, strict=False):
            _draw(axes, eye, result.forecast)
        for axes in panels[::columns]:
            axes.set_ylabel(outcome_label(result))
        for axes in panels[len(eyes) :]:
            axes.set_visible(False)
    page.heading("Eyes")
    cohort_sentence(page, result)
    page.exclusions(result.excluded)
    _tables(page, result, result.details["shown"][["patient", "eye"]].drop_duplicates())
    return page


def _tables(page: Page, result: Result, drawn: pd.DataFrame) -> None:
    """A small cohort is listed whole. Of a large one, only the eyes that were drawn."""
    eyes, forecast, which = result.eyes, result.forecast, "From"
    if len(eyes) > MOST_EYES:
        eyes, forecast, which = drawn.merge(eyes), drawn.merge(forecast), "The eyes drawn, from"
    until = result.summary["settings"].get("until")
    titles = EYE_COLUMNS | ({} if until is None else {"years_until": f"Years to reach {until:g}"})
    if "p_reached" in eyes:
        titles["p_reached"] = f"P(by age {result.summary['settings']['by_age']:g})"
    page.table(
        _shown(probabilities(eyes), titles),
        f"{which} eyes.csv, with 95% intervals. Rates are per year.",
    )
    if len(forecast):
        page.heading("Forecasts")
        table = _shown(forecast, FORECAST_COLUMNS)
        table["50% interval"] = [
            f"{number(low)} to {number(high)}"
            for low, high in forecast[["lower_50", "upper_50"]].to_numpy()
        ]
        if "p_past" in forecast:
            table[f"P(past {until:g})"] = forecast["p_past"].map("{:.0%}".format).tolist()
        page.table(table, f"{which} forecast.csv. Years count from the eye's first visit.")


def _shown(table: pd.DataFrame, titles: dict[str, str]) -> pd.DataFrame:
    """The columns that `table` has, each estimate in one cell with its limits."""
    columns: dict[str, Any] = {}
    for name in (name for name in titles if name in table):
        stem = {"predicted": "", "onset_age": "onset_"}.get(name, f"{name}_")
        columns[titles[name]] = table[name].tolist()
        if f"{stem}lower" in table:
            limits = table[[name, f"{stem}lower", f"{stem}upper"]].to_numpy(float)
            columns[titles[name]] = [interval(*row) for row in limits]
    return pd.DataFrame(columns)


def _draw(axes: Any, eye: pd.DataFrame, forecast: pd.DataFrame) -> None:
    patient, side = eye[["patient", "eye"]].iloc[0]
    own = forecast[(forecast["patient"] == patient) & (forecast["eye"] == side)]
    axes.plot(eye["years"], eye["measured"], "o", ms=4, color="black")
    axes.vlines(own["years"], own["lower"], own["upper"], lw=1.2, color=COLOURS[0])
    axes.vlines(own["years"], own["lower_50"], own["upper_50"], lw=4, color=COLOURS[0])
    axes.plot(own["years"], own["predicted"], "_", ms=10, mew=2, color=COLOURS[1])
    axes.set(title=f"{patient[:20]} {side}", xlabel="Years")
