"""The appraisal and the two studies, which `distribution` and `appraise` both report."""

from typing import Any

import pandas as pd

from stanprog.core.digits import interval, number
from stanprog.core.result import Result
from stanprog.report import distribution_figures as figures
from stanprog.report.page import Page

SHARES = {"share_rapid": "Rapid, %", "share_improving": "Improving, %"}
QUANTITIES = figures.PARAMETERS | SHARES
TESTED = QUANTITIES | {"mean": "Mean rate"}
SOURCES = {
    "truth": "Taken as true",
    "noise": "Noise alone",
    "size": "Size alone",
    "noise and size": "Noise and size",
}


def factor(quantity: str) -> int:
    return 100 if quantity.startswith("share") else 1


def estimates(
    rows: pd.DataFrame, labels: dict[str, Any], quantities: dict[str, str] = QUANTITIES
) -> pd.DataFrame:
    """`labels` are the leading columns. Each quantity follows, with its limits."""
    columns = {
        title: [_with_limits(row, name) for _, row in rows.iterrows()]
        for name, title in quantities.items()
    }
    return pd.DataFrame({name: list(values) for name, values in labels.items()} | columns)


def _with_limits(row: pd.Series, name: str) -> str:
    values = [row[name + end] for end in ("", "_lower", "_upper")]
    return interval(*values) if factor(name) == 1 else percentage(*values)


def percentage(*shares: float) -> str:
    """A share and its limits. One too small to matter is "<0.001", and not 1e-40."""
    values = [100 * share for share in shares]
    if not any(value < 0.001 for value in values):
        return interval(*values)
    shown, low, high = ("<0.001" if value < 0.001 else number(value, 2) for value in values)
    return f"{shown} ({low} to {high})" if low and low != high else shown


def units(result: Result) -> str:
    return f"t is in {figures.unit_of(result)}, and B and C in the inverse of that."


def appraisal_section(page: Page, result: Result) -> None:
    rows = result.appraisal
    page.table(
        estimates(rows, {"Scenario": rows["source"].map(SOURCES)}),
        "What least squares would find, as in appraisal.csv. Noise biases it. Size scatters it: "
        f"the brackets hold 95% of simulated cohorts of independent eyes. {units(result)}",
    )


def study_sections(page: Page, result: Result) -> None:
    if "shift" in result.tables:
        _shift(page, result.shift, figures.unit_of(result))
    if "noise_study" not in result.tables:
        return
    settings, sizes = result.summary["settings"], result.size_study
    page.heading("How noise broadens the distribution")
    page.text(f"Each setting simulates {settings['series']:,} eyes. See noise_study.csv.")
    figures.noise(page, result)
    page.heading("How cohort size limits it")
    figures.sizes(page, result)
    figures.size_curves(page, result)
    table = estimates(sizes, {"Eyes": sizes["eyes"]}).drop(columns="Improving, %")
    table["Rapid, fold"] = sizes["rapid_fold"]
    table["At a boundary"] = sizes["resamples_at_boundary"]
    page.table(
        table,
        f"{settings['resamples']:,} simulated cohorts per size, as in size_study.csv. A fit at a "
        "boundary has a tail too steep or too flat to measure, and counts in the limits. The fold "
        "is the rapid share with B and C at their lower limits, over that at their upper limits.",
    )


def _shift(page: Page, shift: pd.DataFrame, unit: str) -> None:
    page.heading("Eyes needed to detect the shift")
    scale = shift["quantity"].map(factor)
    table = {
        "Method": shift["method"].map(figures.METHODS),
        "Tested": shift["quantity"].map(TESTED),
        "One group": scale * shift["before"],
        "The other": scale * shift["after"],
        "Eyes per group": shift["eyes_per_group"].map("{:,.0f}".format),
    }
    page.table(
        pd.DataFrame(table),
        f"For {shift['power'][0]:.0%} power in a two-sided test at 5%, with one eye per patient. "
        f"Rates are in {unit}. Below a few hundred eyes these large-sample figures are rough.",
    )
