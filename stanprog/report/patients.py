"""One printable page per patient: both eyes' measurements, trend and forecast, in plain words."""

import numpy as np
import pandas as pd

from stanprog.core.digits import number, told_apart
from stanprog.core.errors import counted
from stanprog.core.labels import rate_unit
from stanprog.core.result import Result
from stanprog.report.chart import BLACK, Panel
from stanprog.report.page import Page
from stanprog.report.parts import outcome_label

SIDES = {"OD": "Right eye", "OS": "Left eye", "": "The eye"}
CAPTION = (
    "Points are the measurements. The line is the best estimate of the true value, and the "
    "dark band its 95% interval. The light band holds 95% of future measurements."
)
WARNING = "These are estimates from research software, which is not a medical device."


def build(result: Result) -> Page:
    """Each page carries the run's warnings, since it will be printed alone."""
    drawn, summary = result.details["pages"], result.summary
    page = Page("", summary | {"headline": "", "notes": [], "problems": [], "settings": {}})
    course, visits = (drawn[part].groupby("eye_index") for part in ("course", "visits"))
    simulated = [note for note in summary["notes"] if "simulated" in note]
    for patient, eyes in result.eyes.groupby("patient", sort=False):
        page.sheet(f"Patient {patient}")
        for problem in summary["problems"]:
            page.text(f"Not converged: do not rely on this page. {problem}")
        with page.chart("", CAPTION, len(eyes), height=3.6) as panels:
            for panel, index in zip(panels, eyes.index, strict=True):
                own = visits.get_group(index) if index in visits.groups else drawn["visits"][:0]
                _draw(panel, course.get_group(index), own, summary["settings"].get("until"))
                panel.set(title=SIDES[eyes["eye"][index]], ylabel=outcome_label(result))
                panel.xlabel = "Age" if drawn["by_age"][index] else "Years since the first visit"
            ends = np.array([panel.limits("y") for panel in panels])
            for panel in panels:
                panel.ylim = ends.min(), ends.max()
        for index, eye in eyes.iterrows():
            page.text(_words(result, eye, course.get_group(index).iloc[-1], drawn["by_age"][index]))
        page.text(" ".join([*simulated, WARNING]))
    return page


def _draw(panel: Panel, course: pd.DataFrame, visits: pd.DataFrame, until: float | None) -> None:
    ahead = course[course["ahead"]]
    panel.band(ahead["time"], ahead["lower"], ahead["upper"], opacity=0.12)
    panel.band(course["time"], course["trend_lower"], course["trend_upper"], opacity=0.3)
    panel.line(course["time"], course["trend"])
    panel.points(visits["time"], visits["measured"], BLACK)
    if until is not None:
        panel.rule("y", until)


def _words(result: Result, eye: pd.Series, end: pd.Series, by_age: bool) -> str:
    settings, unit = result.summary["settings"], f" {result.summary['unit']}".rstrip()
    text = f"{SIDES[eye['eye']]}: measured {counted(eye['visits'], 'time')}."
    if "slope" in eye:
        rate, low, high = told_apart(*eye[["slope", "slope_lower", "slope_upper"]], digits=2)
        per_year = rate_unit(result.details.get("scale_unit", result.summary["unit"]))
        text += f" The estimated change is {rate} {per_year}, and very probably between {low} and "
        text += f"{high}."
        text += f" The chance that it is getting worse is {_chance(eye['p_progressing'])}."
    when = (
        f"At age {end['time']:.0f}" if by_age else f"{end['time']:.0f} years after the first visit"
    )
    text += (
        f" {when}, the true value is expected to be near {number(end['trend'])}{unit}, and very "
        f"probably between {number(end['trend_lower'])} and {number(end['trend_upper'])}{unit}."
    )
    if pd.notna(eye.get("p_reached")):
        text += f" The chance of passing {settings['until']:g}{unit} by age {settings['by_age']:g}"
        text += f" is {_chance(eye['p_reached'])}."
    return text


def _chance(p: float) -> str:
    return "under 1%" if p < 0.01 else "over 99%" if p > 0.99 else f"{p:.0%}"
