"""The report of `detection`."""

import pandas as pd

from stanprog.core.digits import number
from stanprog.core.result import Result
from stanprog.report.page import COLOURS, GREY, Page
from stanprog.report.parts import NAMES, cohort_sentence, outcome_label, p_value, shared_legend


def build(result: Result) -> Page:
    summary, settings = result.summary, result.summary["settings"]
    page = Page(f"Detecting progression: {settings['outcome']}", summary)
    _curves(page, result)
    page.heading("Median time to detection")
    rows: dict[str, dict[str, str]] = {}
    for row in result.medians[result.medians["rate"] != "stable"].itertuples():
        median = "not reached" if pd.isna(row.median_years) else f"{row.median_years:.1f}"
        cells = rows.setdefault(row.method, {"Method": NAMES[row.method]})
        cells[row.rate.capitalize()] = f"{median} ({row.detected:.0%})"
    page.table(pd.DataFrame(rows.values()), "Years, and the share flagged by the last visit.")
    checks = result.false_positives.groupby("method", sort=False)
    shares = {"Per test, mean": checks["at_this_test"].mean(), "Ever": checks["so_far"].last()}
    table = pd.DataFrame(shares).map("{:.1%}".format).rename(NAMES).rename_axis("Method")
    page.table(
        table.reset_index(),
        f"False positives in {settings['stable_eyes']:,} stable eyes that set no cut-off.",
    )
    page.heading("Bias of the slopes")
    _bias(page, result)
    page.heading("How the eyes were simulated")
    edges = {
        name: ", ".join(map(number, summary[name]))
        for name in ("baseline_edges", "rate_edges", "times")
    }
    page.text(
        f"Each of the 12 settings has {settings['eyes']:,} simulated eyes. Baseline groups have "
        f"edges at {edges['baseline_edges']}; slow, moderate and fast at {edges['rate_edges']} "
        f"{outcome_label(result, True)}. Visits fall at {edges['times']} years. Noise (SD "
        f"{number(summary['noise_sd'])}) is drawn from the residuals, at a like level, of the "
        "fifth of the patients that the models did not see."
    )
    cohort_sentence(page, result)
    page.exclusions(result.excluded)
    return page


def _curves(page: Page, result: Result) -> None:
    ranks = result.log_rank.set_index(["rate", "baseline"])["p"]
    caption = "Simulated eyes flagged, by baseline and rate, with the methods' log-rank test."
    with page.figure("detection", caption, rows=4, columns=3, height=2.1) as panels:
        groups = result.detection.groupby(["rate", "baseline"], sort=False)
        for axes, ((rate, baseline), rows) in zip(panels, groups, strict=True):
            for method, own in rows.groupby("method", sort=False):
                axes.step(
                    [0, *own["years"]], [0, *own["detected"]], where="post", label=NAMES[method]
                )
            test = p_value(ranks[rate, baseline])
            title = f"{baseline.capitalize()}, {rate}" + (f": p {test}" if test else "")
            axes.set(title=title, xlabel="Years", ylim=(-0.02, 1.02))
        for axes in panels[::3]:
            axes.set_ylabel("Share flagged")
        panels[0].legend(loc="upper left", fontsize=8)


def _bias(page: Page, result: Result) -> None:
    table = result.bias[result.bias["rate"] != "stable"]
    caption = (
        "Estimated less true slope, with 95% intervals. Models draw fast eyes towards the "
        "population until their visits outweigh it. bias_differences.csv has Tukey's tests."
    )
    with page.figure("bias", caption, columns=4) as panels:
        for axes, (rate, rows) in zip(panels, table.groupby("rate", sort=False), strict=False):
            for colour, (method, own) in zip(
                COLOURS, rows.groupby("method", sort=False), strict=False
            ):
                style = {"fmt": "o-", "ms": 3, "lw": 1, "color": colour, "label": NAMES[method]}
                axes.errorbar(own["visit"], own["bias"], 1.96 * own["se"], **style)
            axes.axhline(0, color=GREY, lw=0.8)
            axes.set(title=rate.capitalize(), xlabel="Visits used")
            axes.locator_params("x", integer=True)
        panels[0].set_ylabel(f"Bias, {outcome_label(result, True)}")
        shared_legend(panels[0], panels[3:])
