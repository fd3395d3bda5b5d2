"""Blocks that several reports share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanprog.core.arrays import Floats
from stanprog.core.digits import interval, number, told_apart
from stanprog.core.result import Result
from stanprog.mixed.trajectory import on_scale
from stanprog.report import questions
from stanprog.report.page import GREY, Page

NAMES = {
    "least_squares": "Least squares",
    "no_change": "No change",
    "fields": "Pointwise model",
    "gaussian": "Gaussian",
    "student": "Student",
    "loggamma": "Log-gamma",
    "sech": "Sech",
}


def outcome_label(result: Result, per_year: bool = False) -> str:
    settings = result.summary["settings"]
    unit = settings.get("unit") or result.summary.get("unit", "")
    outcome, unit = on_scale(settings["outcome"], unit, settings.get("transform"))
    return f"{unit or outcome} per year" if per_year else outcome + (f" ({unit})" if unit else "")


def cohort_sentence(page: Page, result: Result) -> None:
    visits, eyes, patients = (result.summary[name] for name in ("visits", "eyes", "patients"))
    page.text(f"{visits:,} visits of {eyes:,} eyes of {patients:,} patients.")


def baseline_section(page: Page, result: Result) -> None:
    cohort_sentence(page, result)
    if "flow" in result.tables:
        questions.flow(page, result.flow)
    rows = [
        {
            "Characteristic": f"{row.characteristic}: {row.level}"
            if row.level
            else row.characteristic,
            "Count": f"{row.count:,} {row.of}" + (f" ({row.share:.1%})" if row.level else ""),
            "Mean ± SD": "" if row.level else f"{number(row.mean)} ± {number(row.sd)}",
            "Median (IQR)": interval(row.median, row.q1, row.q3),
        }
        for row in result.baseline.itertuples()
    ]
    page.table(pd.DataFrame(rows), "The cohort at baseline.")
    if "baseline_groups" in result.tables:
        questions.baseline_by_group(page, result.baseline_groups)
    page.exclusions(result.excluded)


def population_table(page: Page, population: pd.DataFrame) -> None:
    names = {"parameter": "Parameter", "estimate": "Estimate", "sd": "SD", "lower": "2.5%"}
    names |= {"upper": "97.5%", "ess_bulk": "Bulk ESS", "ess_tail": "Tail ESS", "r_hat": "R-hat"}
    table = population.dropna(axis=1, how="all")
    if {"lower", "upper"} <= set(table):
        limits = ["estimate", "lower", "upper"]
        shown = np.array([told_apart(*row) for row in table[limits].to_numpy(float)])
        table = table.assign(**dict(zip(limits, shown.T, strict=True)))
    if "r_hat" in table:
        table = table.assign(r_hat=table["r_hat"].map("{:.3f}".format, na_action="ignore"))
    page.table(table.rename(columns=names), "Population parameters, as in population.csv.")


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else "" if pd.isna(p) else f"{p:.3f}"


def probabilities(table: pd.DataFrame) -> pd.DataFrame:
    """The columns called p_something, without the figures of 1e-40 or the certainty of 1.00."""

    def shown(p: float) -> str:
        return "> 0.999" if p > 0.999 else p_value(p)

    return table.assign(**{name: table[name].map(shown) for name in table if name.startswith("p_")})


def normal_quantiles(axes: Any, values: Floats) -> None:
    """Every point of the tails, and enough of the middle to draw it."""
    ordered = np.sort(values[np.isfinite(values)])
    count = len(ordered)
    steps = special.ndtr(np.linspace(-5, 5, 400)) * count
    shown = np.unique(np.minimum(steps.astype(int), count - 1))
    expected = special.ndtri((shown + 0.5) / count)
    axes.plot(expected, ordered[shown], "o", ms=2.5, mew=0)
    first, middle, third = np.quantile(ordered, [0.25, 0.5, 0.75])
    axes.plot(expected, middle + expected * (third - first) / 1.349, color=GREY, lw=0.8)
    axes.set_xlabel("Normal quantile")


def shared_legend(source: Any, spare: Sequence[Any]) -> None:
    """Blank the spare panels, and put the legend of `source` in the first."""
    for axes in spare:
        axes.axis("off")
    spare[0].legend(*source.get_legend_handles_labels(), loc="center")
