"""Blocks that several reports share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanprog.core.arrays import Floats
from stanprog.core.digits import interval
from stanprog.core.errors import counted
from stanprog.core.labels import parameter_label, rate_unit, with_unit
from stanprog.core.result import Result
from stanprog.mixed.trajectory import on_scale
from stanprog.report import included
from stanprog.report.chart import GREY, Panel
from stanprog.report.page import Page


def measured_unit(result: Result) -> str:
    return str(result.summary["settings"].get("unit") or result.summary.get("unit", ""))


def outcome_and_unit(result: Result) -> tuple[str, str]:
    """On the model's scale."""
    settings = result.summary["settings"]
    return on_scale(settings["outcome"], measured_unit(result), settings.get("transform"))


def outcome_label(result: Result, per_year: bool = False) -> str:
    outcome, unit = outcome_and_unit(result)
    return rate_unit(unit) if per_year else with_unit(outcome, unit)


def cohort_sentence(page: Page, result: Result) -> None:
    counts = (counted(result.summary[f"{noun}s"], noun) for noun in ("visit", "eye", "patient"))
    page.text("The data are {} of {} of {}.".format(*counts))


def baseline_section(page: Page, result: Result, unit: str = "") -> None:
    cohort_sentence(page, result)
    if "flow" in result.tables:
        included.flow(page, result.flow)
    measured = result.summary["settings"]["outcome"], unit or measured_unit(result)
    included.baseline(page, included.in_words(result.baseline, *measured))
    if "baseline_groups" in result.tables:
        included.baseline_by_group(page, included.in_words(result.baseline_groups, *measured))
    page.exclusions(result.excluded)


def population_table(
    page: Page, population: pd.DataFrame, labels: Mapping[str, str] | None = None
) -> None:
    """`labels` gives parameters in words, with units. The mixed model's own need no entry."""
    table, names = population.dropna(axis=1, how="all"), population["parameter"]
    columns: dict[str, Any] = {
        "Parameter": [(labels or {}).get(n) or parameter_label(n) for n in names]
    }
    if columns["Parameter"] != list(names):
        columns["Name"] = names
    if {"lower", "upper"} <= set(table):
        limits = table[["estimate", "lower", "upper"]].to_numpy(float)
        columns["Estimate (95% interval)"] = [interval(*row) for row in limits]
    else:
        columns["Estimate"] = table["estimate"]
    caption = "Population parameters, with their names in population.csv."
    if "r_hat" in table:
        columns["ESS"] = table[["ess_bulk", "ess_tail"]].min(axis=1)
        columns["R-hat"] = table["r_hat"].map("{:.3f}".format, na_action="ignore")
        caption += " ESS is the smaller of the bulk and tail effective sample sizes."
    page.table(pd.DataFrame(columns), caption)


def intervals(table: pd.DataFrame, column: str, stem: str = "") -> list[str]:
    """Each row's estimate with its limits, which are in `{stem}lower` and `{stem}upper`."""
    limits = table[[column, f"{stem}lower", f"{stem}upper"]].to_numpy(float)
    return [interval(*row) for row in limits]


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else "" if pd.isna(p) else f"{p:.3f}"


def probabilities(table: pd.DataFrame) -> pd.DataFrame:
    """The columns called p_something, without the figures of 1e-40 or the certainty of 1.00."""

    def shown(p: float) -> str:
        return "> 0.999" if p > 0.999 else p_value(p)

    return table.assign(**{name: table[name].map(shown) for name in table if name.startswith("p_")})


def normal_quantiles(panel: Panel, values: Floats) -> None:
    """Every point of the tails, and enough of the middle to draw it."""
    ordered = np.sort(values[np.isfinite(values)])
    count = len(ordered)
    steps = special.ndtr(np.linspace(-5, 5, 400)) * count
    shown = np.unique(np.minimum(steps.astype(int), count - 1))
    expected = special.ndtri((shown + 0.5) / count)
    first, middle, third = np.quantile(ordered, [0.25, 0.5, 0.75])
    ends = expected[[0, -1]], middle + expected[[0, -1]] * (third - first) / 1.349
    panel.points(expected, ordered[shown], size=2.5)
    panel.line(*ends, GREY, width=0.8)
    panel.set(xlabel="Normal quantile")
