"""The figures of the `distribution` and `appraise` reports, after the paper's Figures 1 to 4."""

from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.tables import TRUE_COLUMNS
from stanprog.core.arrays import Floats
from stanprog.core.digits import number
from stanprog.core.labels import rate_unit
from stanprog.core.result import Result
from stanprog.report.chart import BLACK, BLUE, COLOURS, GREY, Panel, colour, steps
from stanprog.report.page import Page

METHODS = {
    "least_squares": "Least squares",
    "likelihood": "Likelihood",
    "deconvolved": "Deconvolved secant",
    "flexible": "Flexible",
}
PARAMETERS = {"B": "B (right tail)", "C": "C (left tail)", "t": "t (mode)"}
# The bottom of the histogram's log scale, in eyes.
FEWEST = 0.3


def unit_of(result: Result) -> str:
    return rate_unit(result.summary["settings"]["unit"])


def rate_label(result: Result) -> str:
    return f"Rate, {unit_of(result)}"


def secant_of(row: Any) -> Secant:
    return Secant(row["B"], row["C"], row["t"])


def _span(secant: Secant, result: Result, wider: float = 1.0) -> Floats:
    """Rates to draw a curve at, inside the window."""
    window, (mean, sd) = result.summary["settings"]["window"], secant.moments()
    ends = np.clip([mean - 4.5 * wider * sd, mean + 4 * wider * sd], -window, window)
    return np.linspace(ends[0], ends[1], 200)


def _bars(
    panel: Panel, rates: pd.Series, heights: Any, width: float, label: str = "", base: Any = 0
) -> None:
    x, y = steps(np.append(rates - width / 2, rates.iloc[-1] + width / 2), heights)
    panel.band(x, base, y, GREY, label, 0.35)


def histogram(page: Page, result: Result) -> None:
    settings, bins = result.summary["settings"], result.histogram.query("group == 'all'")
    below, leading = bins["eyes"].cumsum() / bins["eyes"].sum(), result.summary["method"]
    caption = (
        "The eyes' measured slopes with each fit, and at right the same on a log scale, for the "
        "tails (after Anderson's Figure 1). The dotted lines mark rapid and improving rates."
    )
    curves = [(name, COLOURS[i], METHODS[name], 1.1) for i, name in enumerate([*METHODS][:2], 1)]
    if leading == "flexible":
        curves.append(("true", COLOURS[3], METHODS["deconvolved"], 1.1))
    if leading in TRUE_COLUMNS:
        curves += [(TRUE_COLUMNS[leading], BLUE, "True rates", 2)]
        curves += [(leading, BLUE, "True rates with noise", 1.1)]
        caption += " With the noise put back (dashed), the true rates should follow the histogram."
    if leading == "flexible":
        caption += " Small bumps in them are often chance, and do not show subgroups."

    def logarithm(eyes: Any) -> Floats:
        return np.log10(np.maximum(eyes, FEWEST / 2))

    with page.chart("histogram", caption, 2, height=3.3) as (plain, tails):
        for panel, cut, scaled in ((plain, 0.01, np.positive), (tails, 0.001, logarithm)):
            part = bins[(below > cut) & (below.shift(fill_value=0) < 1 - cut)]
            heights, base = scaled(part["eyes"]), scaled(0)
            _bars(panel, part["rate"], heights, settings["bin_width"], "Measured", base)
            for column, shade, label, width in curves:
                dashed = column in TRUE_COLUMNS
                panel.line(part["rate"], scaled(part[column]), shade, label, width, dashed)
            for limit in ("rapid", "improving"):
                panel.rule("x", settings[limit])
            panel.set(xlabel=rate_label(result), ylabel="Eyes per bin", ylim=(0, None))
        top = np.log10(1.3 * plain.limits("y")[1])
        ticks = {power: f"{10**power:,}" for power in range(int(top) + 1)}
        tails.set(ylim=(np.log10(FEWEST), top), yticks=ticks)


def subgroups(page: Page, result: Result) -> None:
    fits = result.fits[result.fits["method"] == result.summary["method"]]
    method, groups = result.summary["method"], fits.iloc[1:]
    rates, width = _span(secant_of(result.summary), result), result.summary["settings"]["bin_width"]
    caption = f"{METHODS[method]} fits by subgroup, with 95% intervals for the share of rapid eyes."
    with page.chart("subgroups", caption, 2) as (curves, shares):
        for i, (_, row) in enumerate(groups.iterrows()):
            if method == "flexible":
                bins = result.histogram[result.histogram["group"] == row["group"]]
                heights = bins[TRUE_COLUMNS[method]] / row["eyes"] / width
                density = np.interp(rates, bins["rate"], heights)
            else:
                density = secant_of(row).pdf(rates)
            label = f"{i + 1}: {row['group']}"
            curves.line(rates, density, colour(i), label, dashed=i >= len(COLOURS))
            low, high = 100 * row[["share_rapid_lower", "share_rapid_upper"]].astype(float)
            shares.ranges(i, low, high, colour(i))
            shares.points(i, 100 * row["share_rapid"], colour(i), size=6)
        curves.set(xlabel=rate_label(result), ylabel="Density")
        shares.set(xlabel="Subgroup", ylabel="Rapid eyes, %", xlim=(-0.5, len(groups) - 0.5))
        shares.set(xticks={i: str(i + 1) for i in range(len(groups))}, ylim=(0, None))


def reference(page: Page, result: Result) -> None:
    truth, settings = secant_of(result.summary), result.summary["settings"]
    rates = _span(truth, result)
    rapid = rates[(rates - settings["rapid"]) * (1 if settings["worse"] == "lower" else -1) <= 0]
    caption = "The true distribution of rates (after Anderson's Figure 1). Rapid eyes are shaded."
    with page.chart("reference", caption, height=2.5) as (panel,):
        panel.line(rates, truth.pdf(rates), width=2)
        panel.band(rapid, 0, truth.pdf(rapid), opacity=0.3)
        panel.set(xlabel=rate_label(result), ylabel="Density", ylim=(0, None))


def noise(page: Page, result: Result) -> None:
    study, truth = result.noise_study, secant_of(result.summary)
    caption = (
        "Least-squares fits to simulated yearly series (after Anderson's Figure 2). Above, the "
        "parameters, with the truth dotted. Below, the fitted curves, with the truth in black."
    )
    levels, visits = study["noise_sd"].unique(), study["visits"].unique()
    counts = sorted({visits[0], visits[(len(visits) - 1) // 2], visits[-1]})
    shown = levels[np.unique([0, len(levels) // 2, len(levels) - 1])]
    rates, unit = _span(truth, result, 1.3), result.summary["settings"]["unit"]
    names = {level: f"Noise SD {level:g} {unit}".rstrip() for level in levels}
    with page.chart("noise_study", caption, 6, height=2.5) as panels:
        for panel, (name, title) in zip(panels, PARAMETERS.items(), strict=False):
            for i, (level, rows) in enumerate(study.groupby("noise_sd")):
                panel.line(rows["visits"], rows[name], colour(i), width=1)
                panel.points(rows["visits"], rows[name], colour(i), names[level])
            panel.rule("y", getattr(truth, name))
            panel.set(title=title, xlabel="Yearly visits")
        for panel, level in zip(panels[3:], shown, strict=False):
            panel.line(rates, truth.pdf(rates), BLACK, width=2)
            rows = study[(study["noise_sd"] == level) & study["visits"].isin(counts)]
            for i, (_, row) in enumerate(rows.iterrows(), 3):
                panel.line(rates, secant_of(row).pdf(rates), colour(i), f"{row['visits']} visits")
            panel.set(title=names[level], xlabel=rate_label(result))
        panels[3].set(ylabel="Density")


def sizes(page: Page, result: Result) -> None:
    study, truth = result.size_study, secant_of(result.summary)
    caption = (
        "Medians and 95% limits of least-squares fits to cohorts without noise (after Anderson's "
        "Figure 3). The truth is dotted. Limits of B and C above three times the truth are cut off."
    )
    ticks = {np.log(eyes): f"{eyes:,}" for eyes in study["eyes"][:: -(-len(study) // 4)]}
    with page.chart("size_study", caption, 3, height=2.6) as panels:
        for panel, (name, title) in zip(panels, PARAMETERS.items(), strict=True):
            panel.ranges(np.log(study["eyes"]), study[f"{name}_lower"], study[f"{name}_upper"])
            panel.points(np.log(study["eyes"]), study[name])
            panel.rule("y", true := getattr(truth, name))
            panel.set(title=title, xlabel="Eyes", xticks=ticks)
            if name != "t" and panel.limits("y")[1] > 3 * true:
                panel.set(ylim=(0, 3 * true))


def size_curves(page: Page, result: Result) -> None:
    study, truth = result.size_study.set_index("eyes"), secant_of(result.summary)
    rates, width = _span(truth, result), result.summary["settings"]["bin_width"]
    bins = result.size_histograms[result.size_histograms["rate"].between(rates[0], rates[-1])]
    caption = (
        "Grey: each bin's median share in the size study (after Anderson's Figure 4). Above, its "
        "95% limits. Below, curves with B and C both at their 2.5% limits (thick) and both at "
        "their 97.5% limits (thin), with t fixed, and the ratio of their shares of rapid eyes."
    )
    columns = bins["eyes"].nunique()
    with page.chart("size_curves", caption, 2 * columns, columns, height=2.4) as panels:
        for i, (eyes, part) in enumerate(bins.groupby("eyes")):
            above, below, row = panels[i], panels[i + columns], study.loc[eyes]
            for panel in (above, below):
                _bars(panel, part["rate"], 100 * part["share"], width)
                panel.set(xlabel=rate_label(result), ylabel="" if i else "Eyes per bin, %")
            above.ranges(part["rate"], 100 * part["lower"], 100 * part["upper"], width=0.6)
            for end, thickness in (("lower", 2), ("upper", 0.9)):
                curve = Secant(row[f"B_{end}"], row[f"C_{end}"], truth.t)
                below.line(rates, 100 * width * curve.pdf(rates), width=thickness)
            above.set(title=f"{eyes:,} eyes")
            below.set(title=f"Rapid share: {number(row['rapid_fold'], 2)}-fold")
        top = max(panel.limits("y")[1] for panel in panels)
        for panel in panels:
            panel.set(ylim=(0, top))
