"""The parts of a report that answer a paper's questions, laid out as journals print them."""

from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.digits import interval, number
from stanprog.core.result import Result
from stanprog.report.page import COLOURS, GREY, Page

MOST_ROWS = 40
MOST_PANELS = 6
VISIT_MEANS = "the mean measurement over time (points), and the model's for the same eyes (line)."


def questions(page: Page, result: Result, unit: str, outcome: str) -> None:
    """`unit` is that of a rate, and `outcome` labels the measurement."""
    if "change" in result.tables:
        page.heading("Before and after the event")
        change(page, result.change, unit)
    if "groups" in result.tables:
        page.heading("The trial" if "slowing" in result.summary else "Groups")
        groups(page, result, unit)
        with page.figure("visit_means", f"Each group's own visits: {VISIT_MEANS}") as (axes,):
            draw_visit_means(axes, result.visit_means, outcome)
    if "effects" in result.tables:
        page.heading("Risk factors")
        effects(page, result, unit)
        _forest(page, result.effects, unit)
    if "interactions" in result.tables:
        _interactions(page, result.interactions, unit)


def _intervals(table: pd.DataFrame, column: str, stem: str = "") -> list[str]:
    return [
        interval(*row) for row in table[[column, f"{stem}lower", f"{stem}upper"]].to_numpy(float)
    ]


def _outcomes(table: pd.DataFrame) -> dict[str, pd.Series]:
    return {"Outcome": table["outcome"]} if "outcome" in table else {}


def groups(page: Page, result: Result, unit: str) -> None:
    rates, contrasts = result.groups, result.contrasts
    columns = {
        "Group": rates["group"],
        "Eyes": rates["eyes"],
        f"Mean rate, {unit} (95% interval)": _intervals(rates, "slope"),
    }
    page.table(
        pd.DataFrame(_outcomes(rates) | columns),
        "The mean of each group's true rates, at the whole cohort's mix of any other covariates.",
    )
    columns = {"Contrast": contrasts["group"] + " against " + contrasts["against"]}
    columns[f"Difference, {unit}"] = _intervals(contrasts, "difference")
    columns["Per cent faster"] = _intervals(contrasts, "percent", "percent_")
    page.table(
        pd.DataFrame(_outcomes(contrasts) | columns),
        "Each pair of groups, with 95% intervals that are not adjusted for multiplicity. A "
        "negative per cent is a slowing.",
    )


def effects(page: Page, result: Result, unit: str) -> None:
    adjusted = result.effects[result.effects["model"] == "adjusted"]
    columns = _outcomes(adjusted) | {"Covariate": adjusted["description"]}
    for model, rows in reversed(list(result.effects.groupby("model"))):
        columns[f"{str(model).capitalize()} (95% interval)"] = _intervals(rows, "estimate")
    caption = f"Effects on the rate, in {unit}. The adjusted model has all of these covariates."
    if "interactions" in result.tables:
        caption += (
            " A term that is in an interaction has this effect at the other's mean or reference."
        )
    if "groups" in result.tables:
        caption += (
            " These are the model's coefficients, which compare typical eyes. The contrasts above "
            "compare mean rates, so the two can differ when rates are skewed."
        )
    page.table(pd.DataFrame({name: list(cells) for name, cells in columns.items()}), caption)


def _forest(page: Page, table: pd.DataFrame, unit: str) -> None:
    models = {model: rows[:MOST_ROWS] for model, rows in table.groupby("model")}
    places = np.arange(len(models["adjusted"]))
    caption = "Effects on the rate, with 95% intervals."
    with page.figure("effects", caption, height=1.1 + 0.32 * len(places)) as (axes,):
        for i, (model, rows) in enumerate(models.items()):
            at = places - 0.3 * (i - (len(models) - 1) / 2)
            axes.hlines(at, rows["lower"], rows["upper"], color=COLOURS[i])
            axes.plot(
                rows["estimate"], at, "so"[i], ms=5, color=COLOURS[i], label=str(model).capitalize()
            )
        axes.axvline(0, color=GREY, lw=0.8, ls=":")
        axes.set_yticks(places, [label[:45] for label in models["adjusted"]["description"]])
        axes.set(xlabel=f"Effect on the rate, {unit}", ylim=(len(places) - 0.4, -0.6))
        _, bottom, _, height = axes.get_position().bounds
        axes.set_position((0.35, bottom, 0.5, height))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _interactions(page: Page, table: pd.DataFrame, unit: str) -> None:
    terms = list(table.groupby("term", sort=False))[:MOST_PANELS]
    caption = "Each interaction: the rate with 95% intervals, at the cohort's mix of the rest."
    columns = min(len(terms), 2)
    with page.figure("interactions", caption, -(-len(terms) // columns), columns) as panels:
        for axes, (_, rows) in zip(panels, terms, strict=False):
            values = pd.to_numeric(rows["value"], errors="coerce")
            x = pd.factorize(rows["value"])[0] if values.hasnans else values.to_numpy()
            for i, (series, line) in enumerate(rows.assign(x=x).groupby("series", sort=False)):
                limits = line["slope"] - line["lower"], line["upper"] - line["slope"]
                axes.errorbar(
                    line["x"] + 0.012 * i * np.ptp(x),
                    line["slope"],
                    limits,
                    marker="o",
                    ms=4,
                    label=series,
                )
            if values.hasnans:
                axes.set_xticks(np.unique(x), rows["value"].unique())
            axes.set(xlabel=rows["covariate"].iloc[0], ylabel=f"Rate, {unit}")
            axes.legend()
        for axes in panels[len(terms) :]:
            axes.set_visible(False)


def draw_visit_means(axes: Any, table: pd.DataFrame, outcome: str) -> None:
    for group, rows in table.groupby("group", sort=False):
        (line,) = axes.plot(rows["years"], rows["fitted"], label=group)
        axes.plot(rows["years"], rows["observed"], "o", ms=5, color=line.get_color())
    axes.set(xlabel="Years", ylabel=outcome)
    if table["group"].nunique() > 1:
        axes.legend()


def curve(page: Page, table: pd.DataFrame, outcome: str) -> None:
    caption = "The mean true value, had every eye stayed in the cohort, with its 95% interval."
    with page.figure("curve", caption) as (axes,):
        for group, rows in table.groupby("group", sort=False):
            (line,) = axes.plot(rows["years"], rows["mean"], "o-", ms=3, label=group)
            axes.fill_between(
                rows["years"], rows["lower"], rows["upper"], color=line.get_color(), alpha=0.2, lw=0
            )
        axes.set(xlabel="Years", ylabel=outcome)
        if table["group"].nunique() > 1:
            axes.legend()
    columns = {
        "Group": table["group"],
        "Years": table["years"].map("{:g}".format),
        "Mean": _intervals(table, "mean"),
    }
    columns["Change from baseline"] = _intervals(table, "change", "change_")
    page.table(pd.DataFrame(columns), f"The curve of {outcome}, with 95% intervals.")


def change(page: Page, table: pd.DataFrame, unit: str) -> None:
    names = ["Mean rate before", "Mean rate after", "Difference", "Share of eyes that slowed"]
    page.table(
        pd.DataFrame({"Quantity": names, "Estimate (95% interval)": _intervals(table, "estimate")}),
        f"The {table['eyes'][0]:,} eyes that were seen after their event. Rates are in {unit}.",
    )


def baseline_by_group(page: Page, table: pd.DataFrame) -> None:
    counted = table["level"] != ""
    cells = [
        f"{row.count:,} ({row.share:.1%})"
        if row.level
        else f"{number(row.mean)} ({number(row.sd)})"
        for row in table.itertuples()
    ]
    names = table["characteristic"] + np.where(
        counted, ": " + table["level"] + ", n (%) of " + table["of"], ", mean (SD)"
    )
    sizes = table.groupby("group", sort=False)["count"].first()
    wide = table.assign(name=names, cell=cells).pivot(index="name", columns="group", values="cell")
    order = names.iloc[np.argsort(pd.factorize(table["characteristic"])[0], kind="stable")].unique()
    wide = wide.loc[order, sizes.index].fillna("0")
    wide.columns = [f"{group} ({size:,} eyes)" for group, size in sizes.items()]
    page.table(wide.rename_axis("Characteristic").reset_index(), "The groups at baseline.")


def flow(page: Page, table: pd.DataFrame) -> None:
    """Drawn only where something was left out."""
    if len(table) < 2:
        return
    box = {"boxstyle": "square,pad=0.5", "facecolor": "white", "edgecolor": GREY}
    counts, steps = table[["patients", "eyes", "visits"]], len(table)
    text = "{:,} patients, {:,} eyes, {:,} visits".format
    with page.figure(
        "flow", "Who was left after each rule, as in flow.csv.", height=0.5 + 0.8 * steps
    ) as (axes,):
        axes.set(xlim=(0, 1), ylim=(steps - 0.7, -0.3))
        axes.axis("off")
        axes.vlines(0.17, 0, steps - 1, color=GREY, lw=0.8)
        for i, step in enumerate(table["step"]):
            title = "In the file\n" if i == 0 else "Analysed\n" * (i == steps - 1)
            axes.text(0.17, i, title + text(*counts.iloc[i]), ha="center", va="center", bbox=box)
            if i:
                axes.hlines(i - 0.5, 0.17, 0.45, color=GREY, lw=0.8)
                lost = text(*(counts.iloc[i - 1] - counts.iloc[i]))
                axes.text(0.45, i - 0.5, f"Left out: {step[:60]}\n{lost}", va="center", bbox=box)
