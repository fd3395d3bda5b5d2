"""The report of `predict`."""

from typing import Any

import pandas as pd

from stanprog.core.digits import number
from stanprog.core.errors import counted
from stanprog.core.labels import rate_unit, with_unit
from stanprog.core.result import Result
from stanprog.report.chart import BLACK, ORANGE, Panel, shortened
from stanprog.report.page import Page
from stanprog.report.parts import cohort_sentence, intervals, outcome_label, probabilities

MOST_EYES = 40
NAMING = {"patient": "Patient", "eye": "Eye"}
EYE_COLUMNS = NAMING | {
    "visits": "Visits",
    "slope": "Rate",
    "rate": "Rate on the Box-Cox scale",
    "p_progressing": "Probability of progressing",
    "category": "Category",
    "ols_slope": "Least-squares rate",
    "disease_age": "Years since onset",
    "onset_age": "Age of onset",
}


def build(result: Result) -> Page:
    if result.summary["kind"] == "fields":
        from stanprog.report import fields

        return fields.build(result)
    page = Page(f"Forecasts: {result.summary['settings']['outcome']}", result.summary)
    shown = result.details["shown"]
    eyes, drawn = shown.groupby("eye_index", sort=False), shown[list(NAMING)].drop_duplicates()
    forecasts = drawn.merge(result.forecast)
    which = f"the {len(eyes)} {'fastest' if 'slope' in result.eyes else 'first'} of "
    caption = (
        f"{'Measurements and forecasts' if len(forecasts) else 'Measurements'} of "
        f"{which * (len(eyes) < len(result.eyes))}{counted(len(result.eyes), 'eye')}."
    ) + " Thick bars hold 50% of future measurements, and thin bars 95%." * bool(len(forecasts))
    with page.chart("forecasts", caption, len(eyes), height=2.1) as panels:
        for panel, (_, eye) in zip(panels, eyes, strict=True):
            _draw(panel, eye, forecasts)
        for panel in panels[::3]:
            panel.ylabel = outcome_label(result)
    if len(result.eyes) > MOST_EYES:
        _tables(page, result, drawn.merge(result.eyes), forecasts, "The eyes drawn above")
    else:
        _tables(page, result, result.eyes, result.forecast, "Every eye")
    page.heading("Who was included")
    cohort_sentence(page, result)
    page.exclusions(result.excluded)
    return page


def _tables(
    page: Page, result: Result, eyes: pd.DataFrame, forecast: pd.DataFrame, which: str
) -> None:
    settings, unit = result.summary["settings"], result.summary["unit"]
    titles, until = dict(EYE_COLUMNS), settings.get("until")
    if until is not None:
        titles["years_until"] = f"Years to reach {(until := f'{until:g} {unit}'.rstrip())}"
    if "p_reached" in eyes:
        titles["p_reached"] = f"Probability of that by age {settings['by_age']:g}"
    page.heading("Eyes")
    rates = (
        f"in {rate_unit(result.details.get('scale_unit', unit))}" if "slope" in eyes else "per year"
    )
    caption = f"{which}, with 95% intervals, as in eyes.csv. Rates are {rates}."
    if until is not None:
        caption += " Years count from the eye's first visit, and ∞ means not within a century."
    page.table(_shown(probabilities(eyes), titles), caption)
    if len(forecast):
        page.heading("Forecasts")
        table = _shown(
            forecast, NAMING | {"years": "Years", "predicted": with_unit("Forecast", unit)}
        )
        table["50% interval"] = [
            f"{number(low)} to {number(high)}"
            for low, high in forecast[["lower_50", "upper_50"]].to_numpy()
        ]
        if "p_past" in forecast:
            table[f"Probability that the trend is past {until}"] = probabilities(forecast)[
                "p_past"
            ].tolist()
        page.table(
            table,
            f"{which}, with 95% intervals for a measurement, as in forecast.csv. Years count from "
            "the eye's first visit.",
        )


def _shown(table: pd.DataFrame, titles: dict[str, str]) -> pd.DataFrame:
    """The columns that `table` has, each estimate in one cell with its limits."""
    columns: dict[str, Any] = {}
    for name in (name for name in titles if name in table):
        stem = {"predicted": "", "onset_age": "onset_"}.get(name, f"{name}_")
        limited = f"{stem}lower" in table
        columns[titles[name]] = intervals(table, name, stem) if limited else table[name].tolist()
    return pd.DataFrame(columns)


def _draw(panel: Panel, eye: pd.DataFrame, forecast: pd.DataFrame) -> None:
    patient, side = eye[["patient", "eye"]].iloc[0]
    own = forecast[(forecast["patient"] == patient) & (forecast["eye"] == side)]
    panel.points(eye["years"], eye["measured"], BLACK, "Measured")
    panel.ranges(own["years"], own["lower"], own["upper"])
    panel.ranges(own["years"], own["lower_50"], own["upper_50"], width=4)
    panel.points(own["years"], own["predicted"], ORANGE, "Forecast" * bool(len(own)), 5)
    panel.set(title=f"{shortened(patient, 24)} {side}", xlabel="Years")
