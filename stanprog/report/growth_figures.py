"""The figures of the growth report, in the order of the paper's."""

from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.digits import number
from stanprog.core.result import Result
from stanprog.report.page import COLOURS, GREY, Page, cloud
from stanprog.report.parts import normal_quantiles

BLUE, ORANGE = COLOURS[:2]
POWER = "Box-Cox power λ"
MOST_RESIDUALS = 10_000


def trajectories(page: Page, result: Result) -> None:
    visits, eyes = result.fitted, result.eyes
    followed = eyes[eyes["visits"] >= eyes["visits"].quantile(0.75)].sort_values("intercept")
    shown = followed.iloc[np.unique((np.array([0.1, 0.4, 0.7, 0.95]) * len(followed)).astype(int))]
    caption = (
        "Four well-followed eyes, from small lesions to large: measurements and fitted growth."
    )
    with page.figure("trajectories", caption, columns=2) as (plain, scaled):
        for eye, colour in zip(shown.itertuples(), COLOURS, strict=False):
            own = visits[(visits["patient"] == eye.patient) & (visits["eye"] == eye.eye)]
            for axes, measured, fitted in (
                (plain, own["area"], own["expected"]),
                (scaled, own["fitted"] + own["residual"], own["fitted"]),
            ):
                axes.plot(own["years"], measured, "o", ms=4, color=colour)
                axes.plot(own["years"], fitted, color=colour)
        plain.set(xlabel="Years", ylabel="Area, mm²", title="As measured")
        scaled.set(xlabel="Years", ylabel="Box-Cox area", title=_at_power(result))


def _at_power(result: Result) -> str:
    return f"λ = {result.summary['lambda']:.2f}"


def profile(page: Page, result: Result) -> None:
    grid = result.lambda_profile
    models = {"aic": "Without covariates" if "rmse" in grid else "Within eyes"}
    if "aic_no_covariates" in grid:
        models = {"aic_no_covariates": "Without covariates", "aic": "With covariates"}
    caption = "AIC over the grid of powers. The orange point is the grid's best."
    with page.figure("lambda_profile", caption, columns=len(models), sharey=True) as panels:
        for axes, (column, title) in zip(panels, models.items(), strict=True):
            _with_lowest(axes, grid["lambda"], grid[column] - grid[list(models)].min().min())
            axes.set(xlabel=POWER, title=title)
        panels[0].set(ylabel="AIC above the lowest")


def _with_lowest(axes: Any, x: pd.Series, y: pd.Series) -> None:
    axes.plot(x, y, ".-", color=BLUE)
    axes.plot(x[y.idxmin()], y.min(), "o", color=ORANGE)


def npml(page: Page, result: Result) -> None:
    caption = (
        "The cross-check without normal effects or covariates: a curve for each number K of mass "
        "points. The black line joins their best powers."
    )
    if result.summary["eyes"] > (most := result.summary["settings"]["npml_eyes"]):
        caption += f" It uses a random {most:,} of the eyes."
    with page.figure("npml", caption, height=3.6) as (axes,):
        for count, curve in result.npml_profile.groupby("mass_points"):
            axes.plot(curve["lambda"], curve["log_likelihood"], color=COLOURS[5], lw=1)
            if count in (1, 2, 3, len(result.npml)):
                end = curve[["lambda", "log_likelihood"]].iloc[-1]
                axes.annotate(f" K = {count}", tuple(end), va="center", fontsize=7)
        axes.plot(result.npml["lambda"], result.npml["log_likelihood"], "k.-")
        axes.set(xlabel=POWER, ylabel="Log-likelihood", xmargin=0.07)


def residuals(page: Page, result: Result) -> None:
    fits = {"λ = 1 (untransformed)": result.details["untransformed"]}
    fits[_at_power(result)] = result.fitted
    caption = "Residuals against the normal distribution (top) and against fitted values (bottom)."
    step = len(result.fitted) // MOST_RESIDUALS + 1
    caption += f" The bottom row draws one visit in {step}." * (step > 1)
    with page.figure("residuals", caption, rows=2, columns=2) as panels:
        for column, (title, fit) in enumerate(fits.items()):
            top, bottom = panels[column], panels[column + 2]
            normal_quantiles(top, np.asarray(fit["residual"]))
            top.set(ylabel="Residual", title=title)
            cloud(bottom, fit["fitted"][::step], fit["residual"][::step])
            bottom.axhline(0, color=ORANGE, lw=1)
            bottom.set(xlabel="Fitted value", ylabel="Residual")


def risk_factors(page: Page, result: Result, source: str) -> None:
    table = result.risk_factors
    caption = f"The rate and each covariate's effect on it, with 95% intervals from {source}."
    with page.figure("risk_factors", caption, height=1.1 + 0.4 * len(table)) as (axes,):
        places = -np.arange(len(table))
        axes.hlines(places, table["lower"], table["upper"], color=BLUE, lw=2)
        axes.plot(table["estimate"], places, "o", color=ORANGE)
        axes.axvline(0, color=GREY, lw=0.8)
        axes.set_yticks(places, [name.removeprefix("rate:")[:30] for name in table["parameter"]])
        axes.set(xlabel="Box-Cox area per year", ylim=(0.5 - len(table), 0.5))
        axes.get_gridspec().update(left=0.26)
        axes.set_position(axes.get_subplotspec().get_position(axes.figure))


def onset(page: Page, result: Result) -> None:
    eyes = result.eyes
    boxes = {"Estimated": eyes["disease_age"]}
    if (bare := result.details.get("disease_age_no_covariates")) is not None:
        boxes = {"Without covariates": bare, "With covariates": eyes["disease_age"]}
    label, caption = "Disease age, years", "Years from onset to each eye's first visit."
    if "age" in eyes:
        onsets = {f"Onset, {name.lower()}": eyes["age"] - age for name, age in boxes.items()}
        boxes = {"At the first visit": eyes["age"], **onsets}
        label, caption = "Age, years", "Age at the first visit, and estimated age of onset."
    known = [pd.Series(values).dropna() for values in boxes.values()]
    caption += " Boxes span the quartiles, and whiskers the middle 95% of eyes."
    with page.figure("onset", caption) as (axes,):
        drawn = axes.boxplot(
            known, whis=(2.5, 97.5), showfliers=False, patch_artist=True, medianprops={"color": "k"}
        )
        for name, box in zip(boxes, drawn["boxes"], strict=True):
            box.set_facecolor(COLOURS[4] if name == "At the first visit" else COLOURS[5])
        axes.set_xticks(np.arange(len(boxes)) + 1, list(boxes))
        axes.set(ylabel=label)


def agreement(page: Page, result: Result) -> None:
    sets = {"Fitted visits": result.fitted.rename(columns={"expected": "predicted"})}
    if "holdout" in result.tables:
        sets["Last visits, left out of the fit"] = result.holdout
    caption = (
        "Expected against measured area. The orange line is perfect agreement. Fitted visits "
        f"differ from it by {number(result.summary['rmse'])} mm² (root mean square)."
    )
    with page.figure("agreement", caption, columns=len(sets), height=3.6) as panels:
        for axes, (title, table) in zip(panels, sets.items(), strict=True):
            if "lower" in table and len(table) <= 400:
                axes.vlines(table["area"], table["lower"], table["upper"], color=GREY, lw=0.4)
                title += " (95% intervals)"
            cloud(axes, table["area"], table["predicted"])
            axes.axline((0, 0), slope=1, color=ORANGE, lw=1)
            axes.set(xlabel="Measured area, mm²", ylabel="Expected area, mm²", title=title)


def error_by_power(page: Page, result: Result) -> None:
    caption = "The fitted visits' root mean squared error at each power. The orange point is least."
    with page.figure("error_by_lambda", caption, height=2.6) as (axes,):
        _with_lowest(axes, result.lambda_profile["lambda"], result.lambda_profile["rmse"])
        axes.set(xlabel=POWER, ylabel="Error, mm²")
