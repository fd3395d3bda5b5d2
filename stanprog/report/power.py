"""The report of `power`."""

from stanprog.core.result import Result
from stanprog.report.page import GREY, Page


def build(result: Result) -> Page:
    summary, settings, curve = result.summary, result.summary["settings"], result.power_curve
    page = Page("Trial power", summary)
    caption = f"Power in {settings['simulations']:,} simulated trials, with 95% Monte Carlo limits."
    if summary.get("method") == "closed form":
        caption = "Power by the noncentral t distribution."
    equal = settings.get("allocation", 1) == 1
    size = "Patients per arm" if equal else "Control patients"
    with page.figure("power", caption, height=3.5) as (axes,):
        axes.errorbar(curve["per_arm"], curve["power"], 1.96 * curve["power_se"], fmt="o-", ms=4)
        axes.axvline(summary["per_arm"], color=GREY, lw=0.8, ls=":")
        axes.axhline(summary["power"], color=GREY, lw=0.8, ls=":")
        axes.set(xlabel=size, ylabel="Power", ylim=(0, 1.02), xlim=(0, None))
    page.heading("Assumptions")
    effect = (
        "scales every eye's slope" if settings["effect"] == "scale" else "shifts the mean slope"
    )
    source = "are drawn anew for each trial" if settings["assurance"] else "are taken as known"
    page.text(
        f"Treatment {effect}, and the rates' mean and SD {source}. By the end "
        f"{settings['dropout']:.0%} of patients have left, for reasons unrelated to their eyes. "
        f"The test is two-sided at {settings['alpha']:g}, and compares the arms' mean "
        "least-squares slopes, with fellow eyes averaged and short series weighted down."
    )
    names = {"per_arm": size} | ({} if equal else {"treated_arm": "Treated patients"})
    names |= {"power": "Power", "power_se": "Monte Carlo error"}
    page.table(curve[list(names)].rename(columns=names), "The power curve, as in power_curve.csv.")
    return page
