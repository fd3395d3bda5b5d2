"""The figures of the `distribution` and `appraise` reports, after the paper's Figures 1 to 4."""

from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.tables import TRUE_COLUMNS
from stanprog.core.digits import number
from stanprog.core.result import Result
from stanprog.report.page import COLOURS, GREY, Page
from stanprog.report.parts import shared_legend

METHODS = {
    "least_squares": "Least squares",
    "likelihood": "Likelihood",
    "deconvolved": "Deconvolved secant",
    "flexible": "Flexible",
}
PARAMETERS = {"B": "B (right tail)", "C": "C (left tail)", "t": "t (mode)"}
MARKERS = "vo^sD<>"


def rate_label(result: Result) -> str:
    return f"Rate, {result.summary['settings']['unit']}".rstrip(", ") + " per year"


def secant_of(row: Any) -> Secant:
    return Secant(row["B"], row["C"], row["t"])


def _span(secant: Secant, result: Result, wider: float = 1.0) -> Any:
    """Rates to draw a curve at, inside the window."""
    window, (mean, sd) = result.summary["settings"]["window"], secant.moments()
    ends = np.clip([mean - 4.5 * wider * sd, mean + 4 * wider * sd], -window, window)
    return np.linspace(ends[0], ends[1], 200)


def _step_edges(rates: pd.Series, width: float) -> Any:
    return np.append(rates - width / 2, rates.iloc[-1] + width / 2)


def histogram(page: Page, result: Result) -> None:
    settings, bins = result.summary["settings"], result.histogram.query("group == 'all'")
    below = bins["eyes"].cumsum() / bins["eyes"].sum()
    caption = (
        "The eyes' least-squares slopes with each fit, and at right the same on a log scale, for "
        "the tails (after Anderson's Figure 1). The dotted lines mark rapid and improving rates."
    )
    leading = result.summary["method"]
    if leading in TRUE_COLUMNS:
        caption += " With the noise put back, the true rates should follow the histogram."
    with page.figure("histogram", caption, columns=2, height=3.5) as (plain, tails):
        for axes, cut in ((plain, 0.01), (tails, 0.001)):
            part = bins[(below > cut) & (below.shift(fill_value=0) < 1 - cut)]
            edges = _step_edges(part["rate"], settings["bin_width"])
            axes.stairs(part["eyes"], edges, fill=True, color="0.82", label="Measured")
            for method, colour in zip(("least_squares", "likelihood"), COLOURS[1:], strict=False):
                axes.plot(part["rate"], part[method], color=colour, lw=1.1, label=METHODS[method])
            if leading == "flexible":
                label = METHODS["deconvolved"]
                axes.plot(part["rate"], part["true"], COLOURS[3], lw=1.1, label=label)
            if leading in TRUE_COLUMNS:
                true = part[TRUE_COLUMNS[leading]]
                axes.plot(part["rate"], true, COLOURS[0], lw=2, label="True rates")
                style = {"color": COLOURS[0], "ls": "--", "lw": 1.1, "label": "True + noise"}
                axes.plot(part["rate"], part[leading], **style)
            for limit in ("rapid", "improving"):
                axes.axvline(settings[limit], color=GREY, lw=0.8, ls=":")
            axes.set(xlabel=rate_label(result), ylabel="Eyes per bin")
        tails.set(yscale="log", ylim=(0.3, 1.3 * plain.get_ylim()[1]), ylabel="")
        tails.yaxis.set_major_formatter("{x:g}")
        tails.minorticks_off()
        plain.legend(
            loc="upper left" if settings["worse"] == "lower" else "upper right", fontsize=8
        )


def subgroups(page: Page, result: Result) -> None:
    fits = result.fits[result.fits["method"] == result.summary["method"]]
    whole, groups = fits.iloc[0], fits.iloc[1:]
    settings, flexible = result.summary["settings"], whole["method"] == "flexible"
    rates = _span(secant_of(result.summary), result)
    caption = (
        f"{METHODS[whole['method']]} fits by subgroup, with 95% intervals for the rapid share."
    )
    with page.figure("subgroups", caption, columns=3) as (curves, shares, spare):
        for i, (_, row) in enumerate(groups.iterrows()):
            colour, line = COLOURS[i % len(COLOURS)], "-" if i < len(COLOURS) else "--"
            label = f"{i + 1}: {row['group'][:22]}"
            if flexible:
                bins = result.histogram[result.histogram["group"] == row["group"]]
                heights = bins[TRUE_COLUMNS["flexible"]] / row["eyes"] / settings["bin_width"]
                density = np.interp(rates, bins["rate"], heights)
            else:
                density = secant_of(row).pdf(rates)
            curves.plot(rates, density, line, color=colour, label=label)
            limits = row[["share_rapid_lower", "share_rapid_upper"]].astype(float)
            shares.plot([i + 1, i + 1], 100 * limits, color=colour)
            shares.plot(i + 1, 100 * row["share_rapid"], "o", color=colour)
        curves.set(xlabel=rate_label(result), ylabel="Density")
        shared_legend(curves, [spare])
        shares.set(xlabel="Subgroup", ylabel="Rapid eyes, %", xlim=(0.5, len(groups) + 0.5))
        shares.set(xticks=range(1, len(groups) + 1), ylim=(0, 1.05 * shares.get_ylim()[1]))


def reference(page: Page, result: Result) -> None:
    truth, settings = secant_of(result.summary), result.summary["settings"]
    rates = _span(truth, result)
    caption = "The true distribution of rates (after Anderson's Figure 1). Rapid eyes are shaded."
    with page.figure("reference", caption, height=2.5) as (axes,):
        beyond = (rates - settings["rapid"]) * (1 if settings["worse"] == "lower" else -1) <= 0
        axes.plot(rates, truth.pdf(rates), lw=2)
        axes.fill_between(rates, truth.pdf(rates), where=beyond, alpha=0.3, lw=0)
        axes.set(xlabel=rate_label(result), ylabel="Density", ylim=(0, None))


def noise(page: Page, result: Result) -> None:
    study, truth = result.noise_study, secant_of(result.summary)
    caption = (
        "Least-squares fits to simulated yearly series (after Anderson's Figure 2). Above, the "
        "parameters, with the truth dashed. Below, the fitted curves, with the truth in black."
    )
    levels, visits = study["noise_sd"].unique(), study["visits"].unique()
    counts = sorted({visits[0], visits[(len(visits) - 1) // 2], visits[-1]})
    shown = levels[np.unique([0, len(levels) // 2, len(levels) - 1])]
    rates = _span(truth, result, 1.3)
    with page.figure("noise_study", caption, rows=2, columns=3, height=2.6) as panels:
        for axes, (name, title) in zip(panels, PARAMETERS.items(), strict=False):
            for i, (level, rows) in enumerate(study.groupby("noise_sd")):
                style = {"marker": MARKERS[i % len(MARKERS)], "ms": 4, "label": f"SD {level:g}"}
                axes.plot(rows["visits"], rows[name], lw=1, **style)
            axes.axhline(getattr(truth, name), color=GREY, lw=0.8, ls="--")
            axes.set(title=title, xlabel="Yearly visits")
        panels[2].legend(fontsize=8)
        for axes, level in zip(panels[3:], shown, strict=False):
            axes.plot(rates, truth.pdf(rates), color="black", lw=2)
            rows = study[(study["noise_sd"] == level) & study["visits"].isin(counts)]
            for colour, (_, row) in zip(COLOURS[3:], rows.iterrows(), strict=False):
                label = f"{row['visits']} visits"
                axes.plot(rates, secant_of(row).pdf(rates), color=colour, lw=1.1, label=label)
            axes.set(title=f"Noise SD {level:g}", xlabel=rate_label(result))
        panels[3].set_ylabel("Density")
        panels[3].legend(loc="upper left", fontsize=8, handlelength=1)
        for axes in panels[3 + len(shown) :]:
            axes.set_visible(False)


def sizes(page: Page, result: Result) -> None:
    study, truth = result.size_study, secant_of(result.summary)
    caption = (
        "Medians and 95% limits of least-squares fits to cohorts without noise (after Anderson's "
        "Figure 3). The truth is dashed."
    )
    with page.figure("size_study", caption, columns=3, height=2.6) as panels:
        for axes, (name, title) in zip(panels, PARAMETERS.items(), strict=True):
            axes.vlines(study["eyes"], study[f"{name}_lower"], study[f"{name}_upper"], lw=1.2)
            axes.plot(study["eyes"], study[name], "o", ms=4)
            axes.axhline(getattr(truth, name), color=GREY, lw=0.8, ls="--")
            axes.set(title=title, xlabel="Eyes", xscale="log")
            ticks = study["eyes"][:: -(-len(study) // 4)]
            axes.set_xticks(ticks, [f"{eyes:,}" for eyes in ticks])
            axes.minorticks_off()


def size_curves(page: Page, result: Result) -> None:
    study, truth = result.size_study.set_index("eyes"), secant_of(result.summary)
    rates, width = _span(truth, result), result.summary["settings"]["bin_width"]
    bins = result.size_histograms[result.size_histograms["rate"].between(rates[0], rates[-1])]
    caption = (
        "Grey: each bin's median share in the size study (after Anderson's Figure 4). Above, its "
        "95% limits. Below, curves with B and C both at their 2.5% limits (thick) and both at "
        "their 97.5% limits (thin), with t fixed."
    )
    columns = bins["eyes"].nunique()
    with page.figure("size_curves", caption, 2, columns, height=2.4, sharey=True) as panels:
        for i, (eyes, part) in enumerate(bins.groupby("eyes")):
            above, below, row = panels[i], panels[i + columns], study.loc[eyes]
            for axes in (above, below):
                edges = _step_edges(part["rate"], width)
                axes.stairs(100 * part["share"], edges, fill=True, color="0.82")
                axes.set_xlabel(rate_label(result))
            above.vlines(part["rate"], 100 * part["lower"], 100 * part["upper"], lw=0.6)
            for end, thickness in (("lower", 2), ("upper", 0.9)):
                curve = Secant(row[f"B_{end}"], row[f"C_{end}"], truth.t)
                below.plot(rates, 100 * width * curve.pdf(rates), COLOURS[0], lw=thickness)
            above.set_title(f"{eyes:,} eyes")
            below.set_title(f"Rapid share: {number(row['rapid_fold'], 2)}-fold")
        for axes in panels[::columns]:
            axes.set_ylabel("Eyes per bin, %")
