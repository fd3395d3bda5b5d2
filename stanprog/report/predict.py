"""The report of `predict`."""

from typing import Any

import pandas as pd

from stanprog.report.page import COLOURS, Page
from stanprog.report.parts import cohort_sentence, outcome_label
from stanprog.result import Result


def build(result: Result) -> Page:
    page = Page(f"Forecasts: {result.summary['settings']['outcome']}", result.summary)
    eyes = [eye for _, eye in result.details["shown"].groupby("eye_index", sort=False)]
    columns = min(len(eyes), 3)
    caption = (
        f"Measurements (black), and forecasts of a measurement with 50% and 95% intervals, for "
        f"{len(eyes)} of {len(result.eyes):,} eyes."
    )
    with page.figure("forecasts", caption, -(-len(eyes) // columns), columns, 2.6) as panels:
        for axes, eye in zip(panels, eyes, strict=False):
            _draw(axes, eye, result.forecast)
        for axes in panels[::columns]:
            axes.set_ylabel(outcome_label(result))
        for axes in panels[len(eyes) :]:
            axes.set_visible(False)
    page.heading("Eyes")
    cohort_sentence(page, result)
    page.exclusions(result.excluded)
    minor = ["intercept", "slope_sd", "ols_p", "follow_up", "noise_sd", "progressing"]
    page.table(
        result.eyes.drop(columns=minor, errors="ignore"), "From eyes.csv. Rates are per year."
    )
    if len(result.forecast):
        page.heading("Forecasts")
        page.table(result.forecast.loc[:, :"upper"], "From forecast.csv.")
    return page


def _draw(axes: Any, eye: pd.DataFrame, forecast: pd.DataFrame) -> None:
    patient, side = eye[["patient", "eye"]].iloc[0]
    own = forecast[(forecast["patient"] == patient) & (forecast["eye"] == side)]
    axes.plot(eye["years"], eye["measured"], "o", ms=4, color="black")
    axes.vlines(own["years"], own["lower"], own["upper"], lw=1.2, color=COLOURS[0])
    axes.vlines(own["years"], own["lower_50"], own["upper_50"], lw=4, color=COLOURS[0])
    axes.plot(own["years"], own["predicted"], "_", ms=10, mew=2, color=COLOURS[1])
    axes.set(title=f"{patient[:20]} {side}", xlabel="Years")
