"""The figures of the growth report, in the order of the paper's."""

import numpy as np
import pandas as pd

from stanprog.core.digits import number
from stanprog.core.result import Result
from stanprog.report.chart import BLACK, BLUE, COLOURS, GREY, ORANGE, Panel
from stanprog.report.page import Page
from stanprog.report.parts import normal_quantiles

POWER = "Box-Cox power λ"
LIGHT_BLUE = COLOURS[5]
MOST_INTERVALS = 400


def trajectories(page: Page, result: Result) -> None:
    visits, eyes = result.fitted, result.eyes
    followed = eyes[eyes["visits"] >= eyes["visits"].quantile(0.75)].sort_values("intercept")
    shown = followed.iloc[np.unique((np.array([0.1, 0.4, 0.7, 0.95]) * len(followed)).astype(int))]
    caption = (
        "Well-followed eyes, from small lesions to large: measurements (points) and fitted growth "
        "(lines). On the Box-Cox scale, at right, growth should be straight."
    )
    with page.chart("trajectories", caption, 2) as (plain, scaled):
        for eye, colour in zip(shown.itertuples(), COLOURS, strict=False):
            own = visits[visits["patient"] == eye.patient]
            own = own[own["eye"] == eye.eye]
            for panel, measured, fitted in (
                (plain, own["area"], own["expected"]),
                (scaled, own["fitted"] + own["residual"], own["fitted"]),
            ):
                panel.points(own["years"], measured, colour)
                panel.line(own["years"], fitted, colour)
        plain.set(xlabel="Years", ylabel="Area, mm²", title="As measured")
        scaled.set(xlabel="Years", ylabel="Area on the Box-Cox scale", title=_at_power(result))


def _at_power(result: Result) -> str:
    return f"Transformed with λ = {result.summary['lambda']:.2f}"


def profile(page: Page, result: Result) -> None:
    grid, models = result.lambda_profile, {"aic": ""}
    if "aic_no_covariates" in grid:
        models = {"aic_no_covariates": "Without covariates", "aic": "With covariates"}
    caption = "How well each power fits. A lower AIC is better, and the orange point is the best."
    with page.chart("lambda_profile", caption) as (panel,):
        for (column, label), colour in zip(models.items(), (BLUE, BLACK), strict=False):
            above = grid[column] - grid[list(models)].min().min()
            _with_lowest(panel, grid["lambda"], above, colour, label)
        panel.set(xlabel=POWER, ylabel="AIC above the lowest")


def _with_lowest(
    panel: Panel, x: pd.Series, y: pd.Series, colour: str = BLUE, label: str = ""
) -> None:
    panel.line(x, y, colour, label)
    panel.points(x, y, colour, size=3)
    panel.points(x[y.idxmin()], y.min(), ORANGE, size=6)


def npml(page: Page, result: Result) -> None:
    caption = (
        "The cross-check without normal effects or covariates: a curve for each number of mass "
        "points, from 1 at the bottom. The black line joins their best powers."
    )
    if result.summary["eyes"] > (most := result.summary["settings"]["npml_eyes"]):
        caption += f" It uses a random {most:,} of the eyes."
    with page.chart("npml", caption, height=3.6) as (panel,):
        for _, curve in result.npml_profile.groupby("mass_points"):
            panel.line(curve["lambda"], curve["log_likelihood"], LIGHT_BLUE, width=1)
        panel.line(result.npml["lambda"], result.npml["log_likelihood"], BLACK)
        panel.points(result.npml["lambda"], result.npml["log_likelihood"], BLACK)
        panel.set(xlabel=POWER, ylabel="Log-likelihood")


def residuals(page: Page, result: Result) -> None:
    fits = [
        ("Untransformed", result.details["untransformed"], ", mm²"),
        (_at_power(result), result.fitted, ", Box-Cox scale"),
    ]
    caption = (
        "Residuals against the normal distribution (top) and against fitted values (bottom). On "
        "a good scale the top points follow the line, and the bottom ones form an even band."
    )
    with page.chart("residuals", caption, 4, columns=2) as panels:
        for (title, fit, unit), top, bottom in zip(fits, panels[:2], panels[2:], strict=True):
            normal_quantiles(top, np.asarray(fit["residual"]))
            top.set(ylabel=f"Residual{unit}", title=title)
            bottom.cloud(fit["fitted"], fit["residual"])
            bottom.rule("y", 0)
            bottom.set(xlabel=f"Fitted value{unit}", ylabel=f"Residual{unit}")


def risk_factors(page: Page, result: Result, labels: list[str], source: str) -> None:
    table, places = result.risk_factors, np.arange(len(labels))
    caption = f"The rate and each covariate's effect on it, with 95% intervals from {source}."
    with page.chart("risk_factors", caption, height=0.8 + 0.32 * len(table)) as (panel,):
        panel.ranges(places, table["lower"], table["upper"], width=1.5, horizontal=True)
        panel.points(table["estimate"], places, size=5)
        panel.rule("x", 0)
        panel.set(xlabel="Growth per year, Box-Cox scale", ylim=(len(table) - 0.4, -0.6))
        panel.yticks = dict(enumerate(labels))


def onset(page: Page, result: Result) -> None:
    eyes = result.eyes
    rows = {"": eyes["disease_age"]}
    if (bare := result.details.get("disease_age_no_covariates")) is not None:
        rows = {", without covariates": bare, ", with covariates": eyes["disease_age"]}
    if "age" in eyes:
        onsets = {f"At onset{model}": eyes["age"] - years for model, years in rows.items()}
        rows, label = {"At the first visit": eyes["age"], **onsets}, "Age, years"
        caption = "Age at the first visit, and estimated age of onset."
    else:
        rows, label = {f"Disease age{model}": years for model, years in rows.items()}, "Years"
        caption = "Estimated years from onset to each eye's first visit."
    caption += " Points are medians, bars span the quartiles, and lines the middle 95% of eyes."
    shares, places = [0.025, 0.25, 0.5, 0.75, 0.975], np.arange(len(rows))
    quantiles = [pd.Series(values).quantile(shares) for values in rows.values()]
    low, first, median, third, high = np.transpose(quantiles)
    with page.chart("onset", caption, height=0.8 + 0.45 * len(rows)) as (panel,):
        panel.ranges(places, low, high, horizontal=True)
        panel.ranges(places, first, third, LIGHT_BLUE, 12, horizontal=True)
        panel.points(median, places, BLACK, size=6)
        panel.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6), yticks=dict(enumerate(rows)))


def agreement(page: Page, result: Result) -> None:
    sets = {"Fitted visits": result.fitted.rename(columns={"expected": "predicted"})}
    if "holdout" in result.tables:
        sets["Last visits, left out of the fit"] = result.holdout
    caption = (
        "Expected against measured area. The orange line is perfect agreement. Fitted visits "
        f"differ from it by {number(result.summary['rmse'])} mm² (root mean square)."
    )
    with page.chart("agreement", caption, len(sets), height=3.6) as panels:
        for panel, (title, table) in zip(panels, sets.items(), strict=True):
            if "lower" in table and len(table) <= MOST_INTERVALS:
                panel.ranges(table["area"], table["lower"], table["upper"], GREY, 0.4)
                title += " (95% intervals)"
            panel.cloud(table["area"], table["predicted"])
            ends = [0, table["area"].max()]
            panel.line(ends, ends, ORANGE, width=1)
            panel.set(xlabel="Measured area, mm²", ylabel="Expected area, mm²", title=title)


def error_by_power(page: Page, result: Result) -> None:
    caption = "The fitted visits' root mean squared error at each power. The orange point is least."
    with page.chart("error_by_lambda", caption, height=2.6) as (panel,):
        _with_lowest(panel, result.lambda_profile["lambda"], result.lambda_profile["rmse"])
        panel.set(xlabel=POWER, ylabel="Error, mm²")
