"""The report of `power`."""

import pandas as pd

from stanprog.core.arrays import Z
from stanprog.core.result import Result
from stanprog.report.page import Page


def build(result: Result) -> Page:
    summary, settings, curve = result.summary, result.summary["settings"], result.power_curve
    page, simulated = Page("Trial power", summary), summary.get("method") != "closed form"
    caption = (
        f"Power in {settings['simulations']:,} simulated trials, with 95% Monte Carlo limits."
        if simulated
        else "Power by the noncentral t distribution."
    )
    equal = settings.get("allocation", 1) == 1
    size = "Patients per arm" if equal else "Control patients"
    caption += " The dotted lines mark this trial."
    with page.chart("power", caption, height=3.5) as (panel,):
        x, y, reach = curve["per_arm"], 100 * curve["power"], 100 * Z * curve["power_se"]
        panel.line(x, y)
        panel.points(x, y)
        panel.ranges(x, y - reach, y + reach)
        panel.rule("x", summary["per_arm"])
        panel.rule("y", 100 * summary["power"])
        panel.set(xlabel=size, ylabel="Power, %", ylim=(0, 102), xlim=(0, None))
    page.heading("Assumptions")
    effect = "scales every eye's rate" if settings["effect"] == "scale" else "shifts the mean rate"
    source = "are drawn anew for each trial" if settings["assurance"] else "are taken as known"
    left = (
        f"By the end {settings['dropout']:.0%} of patients have left, for reasons unrelated to "
        "their eyes, and their shorter series are weighted down."
        if settings["dropout"]
        else "No patient leaves."
    )
    page.text(
        f"Treatment {effect}, and the rates' mean and SD {source}. The test is two-sided at "
        f"{settings['alpha']:g}, and compares the arms' mean least-squares slopes"
        f"{', with fellow eyes averaged' * (settings['eyes_per_patient'] == 2)}. {left}"
    )
    columns = {size: curve["per_arm"]} | (
        {} if equal else {"Treated patients": curve["treated_arm"]}
    )
    columns["Power"] = curve["power"].map("{:.1%}".format)
    if simulated:
        columns["Monte Carlo error"] = curve["power_se"].map("{:.1%}".format)
    page.table(pd.DataFrame(columns), "The power curve, as in power_curve.csv.")
    return page
