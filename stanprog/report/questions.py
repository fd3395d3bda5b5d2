"""The parts of a report that answer a paper's questions, laid out as journals print them."""

import numpy as np
import pandas as pd

from stanprog.core.digits import percent_interval
from stanprog.core.errors import counted
from stanprog.core.result import Result
from stanprog.report.chart import BLUE, ORANGE, Panel, colour, steps
from stanprog.report.page import Page
from stanprog.report.parts import intervals

MOST_ROWS = 40
MOST_PANELS = 6
VISIT_MEANS = "the mean measurement over time (points), and the model's for the same eyes (line)."
YEARS = "Years since the first visit"


def questions(page: Page, result: Result, unit: str, outcome: str) -> None:
    """`unit` is that of a rate, and `outcome` labels the measurement."""
    if "change" in result.tables:
        page.heading("Before and after the event")
        _change(page, result.change, unit)
        _before_and_after(page, result.eyes.dropna(subset="slope_after"), unit)
    if "groups" in result.tables:
        page.heading("The trial" if "slowing" in result.summary else "Groups")
        groups(page, result, unit)
        with page.chart("visit_means", f"Each group's own visits: {VISIT_MEANS}") as (panel,):
            draw_visit_means(panel, result.visit_means, outcome)
    if "effects" in result.tables:
        page.heading("Risk factors")
        effects(page, result, unit)
        _forest(page, result.effects, unit)
    if "interactions" in result.tables:
        _interactions(page, result.interactions, unit)


def _outcomes(table: pd.DataFrame) -> dict[str, pd.Series]:
    return {"Outcome": table["outcome"]} if "outcome" in table else {}


def groups(page: Page, result: Result, unit: str) -> None:
    rates, contrasts = result.groups, result.contrasts
    columns = {
        "Group": rates["group"],
        "Eyes": rates["eyes"],
        f"Mean rate, {unit} (95% interval)": intervals(rates, "slope"),
    }
    page.table(
        pd.DataFrame(_outcomes(rates) | columns),
        "The mean of each group's true rates, at the whole cohort's mix of any other covariates.",
    )
    columns = {"Contrast": contrasts["group"] + " against " + contrasts["against"]}
    columns[f"Difference, {unit}"] = intervals(contrasts, "difference")
    columns["Faster by, %"] = intervals(contrasts, "percent", "percent_")
    page.table(
        pd.DataFrame(_outcomes(contrasts) | columns),
        "Each pair of groups, with 95% intervals that are not adjusted for multiplicity. A "
        "negative percentage is a slowing.",
    )


def effects(page: Page, result: Result, unit: str) -> None:
    adjusted = result.effects[result.effects["model"] == "adjusted"]
    columns = _outcomes(adjusted) | {"Covariate": adjusted["description"]}
    for model, rows in reversed(list(result.effects.groupby("model"))):
        columns[f"{str(model).capitalize()} (95% interval)"] = intervals(rows, "estimate")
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
    models = {str(model): rows[:MOST_ROWS] for model, rows in table.groupby("model")}
    places = np.arange(len(models["adjusted"]))
    caption = "Effects on the rate, with 95% intervals. The dotted line marks no effect."
    with page.chart("effects", caption, height=0.8 + 0.32 * len(places)) as (panel,):
        for i, (model, rows) in enumerate(models.items()):
            at = places - 0.3 * (i - (len(models) - 1) / 2)
            panel.ranges(at, rows["lower"], rows["upper"], colour(i), 1.5, horizontal=True)
            panel.points(rows["estimate"], at, colour(i), model.capitalize() * (len(models) > 1), 5)
        panel.rule("x", 0)
        panel.set(xlabel=f"Effect on the rate, {unit}", ylim=(len(places) - 0.4, -0.6))
        panel.yticks = dict(enumerate(models["adjusted"]["description"]))


def _interactions(page: Page, table: pd.DataFrame, unit: str) -> None:
    terms = list(table.groupby("term", sort=False))[:MOST_PANELS]
    colours = {series: colour(i) for i, series in enumerate(table["series"].unique())}
    caption = "Each interaction: the rate with 95% intervals, at the cohort's mix of the rest."
    with page.chart("interactions", caption, len(terms), columns=2) as panels:
        for panel, (_, rows) in zip(panels, terms, strict=True):
            values = pd.to_numeric(rows["value"], errors="coerce")
            x = pd.factorize(rows["value"])[0] if values.hasnans else values.to_numpy()
            for i, (series, line) in enumerate(rows.assign(x=x).groupby("series", sort=False)):
                at = line["x"] + 0.012 * i * np.ptp(x)
                panel.line(at, line["slope"], colours[series], str(series))
                panel.ranges(at, line["lower"], line["upper"], colours[series])
                panel.points(at, line["slope"], colours[series])
            panel.set(xlabel=rows["covariate"].iloc[0], ylabel=f"Rate, {unit}")
            panel.xticks = dict(enumerate(rows["value"].unique())) if values.hasnans else None


def _by_group(table: pd.DataFrame) -> list[tuple[pd.DataFrame, str, str]]:
    """Each group's rows, colour and label. A lone group needs no label."""
    grouped = table.groupby("group", sort=False)
    return [(rows, colour(i), str(n) * (len(grouped) > 1)) for i, (n, rows) in enumerate(grouped)]


def draw_visit_means(panel: Panel, table: pd.DataFrame, outcome: str) -> None:
    for rows, shade, label in _by_group(table):
        panel.line(rows["years"], rows["fitted"], shade, label)
        panel.points(rows["years"], rows["observed"], shade, size=5)
    panel.set(xlabel=YEARS, ylabel=outcome)


def curve(page: Page, table: pd.DataFrame, outcome: str) -> None:
    caption = "The mean true value, had every eye stayed in the cohort, with its 95% interval."
    with page.chart("curve", caption) as (panel,):
        for rows, shade, label in _by_group(table):
            panel.band(rows["years"], rows["lower"], rows["upper"], shade)
            panel.line(rows["years"], rows["mean"], shade, label)
            panel.points(rows["years"], rows["mean"], shade, size=3)
        panel.set(xlabel=YEARS, ylabel=outcome)
    columns = {"Group": table["group"]} if table["group"].nunique() > 1 else {}
    columns |= {"Years": table["years"].map("{:g}".format), "Mean": intervals(table, "mean")}
    columns["Change from baseline"] = intervals(table, "change", "change_")
    page.table(pd.DataFrame(columns), f"The curve of {outcome}, with 95% intervals.")


def _change(page: Page, table: pd.DataFrame, unit: str) -> None:
    names = [f"{rate}, {unit}" for rate in ("Mean rate before", "Mean rate after", "Difference")]
    slowed = percent_interval(*table[["estimate", "lower", "upper"]].iloc[-1])
    columns = {
        "Quantity": [*names, "Share of eyes that slowed"],
        "Estimate (95% interval)": [*intervals(table[:-1], "estimate"), slowed],
    }
    eyes = counted(table["eyes"][0], "eye")
    page.table(pd.DataFrame(columns), f"Rates of the {eyes} seen after their event.")


def _before_and_after(page: Page, eyes: pd.DataFrame, unit: str) -> None:
    both = eyes[["slope", "slope_after"]].to_numpy()
    edges = np.histogram_bin_edges(both, int(np.clip(2 * len(eyes) ** 0.5, 12, 70)))
    (x, before), after = (steps(edges, np.histogram(rates, edges)[0]) for rates in both.T)
    with page.chart("change", "The estimated rates of the eyes that have an event.") as (panel,):
        panel.band(x, 0, before, BLUE, "Before the event", 0.75)
        panel.line(*after, ORANGE, "After the event")
        panel.rule("x", 0)
        panel.set(xlabel=f"Rate, {unit}", ylabel="Eyes", ylim=(0, None))
