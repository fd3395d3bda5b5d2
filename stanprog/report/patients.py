"""One printable page per patient: both eyes' measurements, trend and forecast, in plain words."""

from typing import Any

import pandas as pd

from stanprog.core.digits import number
from stanprog.core.result import Result
from stanprog.report.page import COLOURS, GREY, Page
from stanprog.report.parts import outcome_label

SIDES = {"OD": "Right eye", "OS": "Left eye", "": "The eye"}


def build(result: Result) -> Page:
    """Each page carries the run's warnings, since it will be printed alone."""
    drawn, summary = result.details["pages"], result.summary
    page = Page("", summary | {"headline": "", "notes": [], "problems": [], "settings": {}})
    caption = (
        "Points are the measurements. The line is the best estimate of the true value, and the "
        "dark band its 95% interval. The light band holds 95% of future measurements."
    )
    for number_, (patient, eyes) in enumerate(result.eyes.groupby("patient", sort=False)):
        page.sheet(f"Patient {patient}")
        for problem in summary["problems"]:
            page.text(f"Not converged: do not rely on this page. {problem}")
        with page.figure(
            f"patient_{number_}", caption, columns=len(eyes), height=3.6, sharey=True
        ) as panels:
            for axes, index in zip(panels, eyes.index, strict=True):
                _draw(axes, drawn, index, summary["settings"].get("until"))
                axes.set_title(SIDES[eyes["eye"][index]])
            panels[0].set_ylabel(outcome_label(result))
        for index, eye in eyes.iterrows():
            end = _of_eye(drawn["course"], index).iloc[-1]
            page.text(_words(result, eye, end, drawn["by_age"][index]))
        simulated = [note for note in summary["notes"] if "simulated" in note]
        page.text(
            " ".join(
                [
                    *simulated,
                    "These are estimates from research software, which is not a medical device.",
                ]
            )
        )
    return page


def _of_eye(table: pd.DataFrame, index: int) -> pd.DataFrame:
    return table[table["eye_index"] == index]


def _draw(axes: Any, drawn: dict[str, Any], index: int, until: float | None) -> None:
    course, visits = (_of_eye(drawn[part], index) for part in ("course", "visits"))
    ahead = course[course["ahead"]]
    axes.fill_between(
        ahead["time"], ahead["lower"], ahead["upper"], color=COLOURS[0], alpha=0.12, lw=0
    )
    axes.fill_between(
        course["time"],
        course["trend_lower"],
        course["trend_upper"],
        color=COLOURS[0],
        alpha=0.3,
        lw=0,
    )
    axes.plot(course["time"], course["trend"])
    axes.plot(visits["time"], visits["measured"], "o", ms=4, color="black")
    if until is not None:
        axes.axhline(until, color=GREY, lw=0.8, ls=":")
    axes.set_xlabel("Age" if drawn["by_age"][index] else "Years since the first visit")


def _words(result: Result, eye: pd.Series, end: pd.Series, by_age: bool) -> str:
    settings, unit = result.summary["settings"], f" {result.summary['unit']}".rstrip()
    text = f"{SIDES[eye['eye']]}: measured {eye['visits']} time{'s' * (eye['visits'] != 1)}."
    if "slope" in eye:
        text += (
            f" The estimated change is {number(eye['slope'], 2)}{unit} a year, and very probably "
            f"between {number(eye['slope_lower'], 2)} and {number(eye['slope_upper'], 2)}. The "
            f"chance that it is getting worse is {_chance(eye['p_progressing'])}."
        )
    when = (
        f"At age {end['time']:.0f}" if by_age else f"{end['time']:.0f} years after the first visit"
    )
    text += (
        f" {when}, the true value is expected to be near {number(end['trend'])}{unit}, and very "
        f"probably between {number(end['trend_lower'])} and {number(end['trend_upper'])}."
    )
    if pd.notna(eye.get("p_reached")):
        text += f" The chance of passing {settings['until']:g}{unit} by age {settings['by_age']:g}"
        text += f" is {_chance(eye['p_reached'])}."
    return text


def _chance(p: float) -> str:
    return "under 1%" if p < 0.01 else "over 99%" if p > 0.99 else f"{p:.0%}"
