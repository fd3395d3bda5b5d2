"""The report of `detection`."""

import numpy as np
import pandas as pd

from stanprog.core.arrays import Z
from stanprog.core.digits import number
from stanprog.core.labels import METHODS
from stanprog.core.result import Result
from stanprog.report.chart import colour, steps
from stanprog.report.page import Page
from stanprog.report.parts import cohort_sentence, outcome_label, p_value


def build(result: Result) -> Page:
    summary, settings = result.summary, result.summary["settings"]
    page = Page(f"Detecting progression: {settings['outcome']}", summary)
    page.heading("Time to detection")
    rows: dict[str, dict[str, str]] = {}
    for row in result.medians[result.medians["rate"] != "stable"].itertuples():
        median = "not reached" if pd.isna(row.median_years) else f"{row.median_years:.1f} years"
        cells = rows.setdefault(row.method, {"Method": METHODS[row.method]})
        cells[f"{row.rate.capitalize()} worsening"] = f"{median} ({row.detected:.0%})"
    page.table(
        pd.DataFrame(rows.values()),
        "The median time until an eye is flagged, and the share flagged by the last visit.",
    )
    checks = result.false_positives.groupby("method", sort=False)
    shares = {"At one test": checks["at_this_test"].mean(), "At any test": checks["so_far"].last()}
    table = pd.DataFrame(shares).map("{:.1%}".format).rename(METHODS).rename_axis("Method")
    page.table(
        table.reset_index(),
        f"False positives in {settings['stable_eyes']:,} stable eyes, other than those from which "
        "the cut-offs were set.",
    )
    _curves(page, result)
    page.heading("Bias of the estimated rates")
    _bias(page, result)
    page.heading("How the eyes were simulated")
    shown = {
        n: ", ".join(map(number, summary[n])) for n in ("baseline_edges", "rate_edges", "times")
    }
    page.text(
        f"Each of the 12 settings has {settings['eyes']:,} simulated eyes. The three groups of "
        f"baseline {outcome_label(result)} have edges at {shown['baseline_edges']}. Slow, moderate "
        f"and fast worsening have edges at {shown['rate_edges']} {outcome_label(result, True)}. "
        f"Visits fall at {shown['times']} years. The noise has an SD of "
        f"{number(summary['noise_sd'])} {settings['unit'] or 'units'}. It is drawn from the "
        "residuals, at a similar level, of the fifth of the patients that the models did not see."
    )
    cohort_sentence(page, result)
    page.exclusions(result.excluded)
    return page


def _curves(page: Page, result: Result) -> None:
    ranks = result.log_rank.set_index(["rate", "baseline"])["p"]
    groups = result.detection.groupby(["rate", "baseline"], sort=False)
    caption = (
        "Simulated eyes flagged so far. Each panel is headed by its baseline group, its rate and "
        "the log-rank test between the methods."
    )
    with page.chart("detection", caption, len(groups), height=2.1) as panels:
        for panel, ((rate, baseline), rows) in zip(panels, groups, strict=True):
            for i, (method, own) in enumerate(rows.groupby("method", sort=False)):
                edges = np.r_[0, own["years"], 1.03 * own["years"].max()]
                outline = steps(edges, np.r_[0, 100 * own["detected"]])
                panel.line(*outline, colour(i), METHODS[str(method)])
            test = p_value(ranks[rate, baseline])
            test = f": p {'= ' * test[0].isdigit()}{test}" if test else ""
            panel.set(
                title=f"{baseline.capitalize()}, {rate}{test}", xlabel="Years", ylim=(-2, 102)
            )
        for panel in panels[::3]:
            panel.ylabel = "Eyes flagged, %"


def _bias(page: Page, result: Result) -> None:
    groups = result.bias[result.bias["rate"] != "stable"].groupby("rate", sort=False)
    caption = (
        "Estimated minus true rate, with 95% intervals. Models draw fast eyes towards the "
        "population until their visits outweigh it. bias_differences.csv has Tukey's tests."
    )
    with page.chart("bias", caption, len(groups)) as panels:
        for panel, (rate, rows) in zip(panels, groups, strict=True):
            for i, (method, own) in enumerate(rows.groupby("method", sort=False)):
                visit, bias, reach = own["visit"], own["bias"], Z * own["se"]
                panel.line(visit, bias, colour(i), METHODS[str(method)], 1)
                panel.ranges(visit, bias - reach, bias + reach, colour(i), 1)
            panel.rule("y", 0)
            visits = rows["visit"].unique()
            panel.set(title=f"{str(rate).capitalize()} worsening", xlabel="Visits used")
            panel.xticks = {visit: str(visit) for visit in visits[:: len(visits) // 8 + 1]}
        panels[0].ylabel = f"Bias, {outcome_label(result, True)}"
