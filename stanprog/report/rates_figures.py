"""The figures of the `rates` report."""

import numpy as np
import pandas as pd

from stanprog.core.digits import number
from stanprog.core.errors import counted
from stanprog.core.labels import METHODS
from stanprog.core.result import Result
from stanprog.mixed.stored_visits import modelled
from stanprog.report import questions
from stanprog.report.chart import BLACK, BLUE, GREY, ORANGE, colour, shortened, steps
from stanprog.report.page import Page
from stanprog.report.parts import normal_quantiles, outcome_and_unit, outcome_label

FASTEST = 6
MOST_RESIDUALS = 100_000


def distribution(page: Page, result: Result) -> None:
    model, own = result.eyes["slope"].to_numpy(), result.eyes["ols_slope"].dropna().to_numpy()
    ends = np.r_[np.quantile(model, [0.002, 0.998]), np.quantile(own, [0.02, 0.98])]
    count = int(np.clip(len(model) ** 0.5, 12, 70))
    edges = np.linspace(ends.min(), ends.max() + 1e-9 * (np.ptp(ends) or 1), count)
    counts = [np.histogram(slopes, edges)[0] for slopes in (model, own)]
    caption = (
        "Each eye's estimated rate. Least squares spreads wider because it takes noise for change. "
        f"Outside the axis: {counted(len(model) - counts[0].sum(), 'eye')} by the model, and "
        f"{len(own) - counts[1].sum():,} by least squares."
    )
    with page.chart("slopes", caption) as (panel,):
        x, y = steps(edges, counts[0])
        panel.band(x, 0, y, BLUE, f"{METHODS[result.summary['family']]} model", 0.75)
        panel.line(*steps(edges, counts[1]), ORANGE, METHODS["least_squares"])
        panel.rule("x", result.summary["settings"]["threshold"])
        label = f"Rate of change in {outcome_and_unit(result)[0]}, {outcome_label(result, True)}"
        panel.set(xlabel=label, ylabel="Eyes", ylim=(0, None))


def quantiles(page: Page, result: Result) -> None:
    slopes = {"least_squares": result.eyes["ols_slope"], **result.details["slopes"]}
    caption = "Rates against a normal distribution. Points off the line show long or skewed tails."
    with page.chart("slope_quantiles", caption, len(slopes), height=2.7) as panels:
        for panel, (method, values) in zip(panels, slopes.items(), strict=True):
            normal_quantiles(panel, values.to_numpy())
            panel.set(title=METHODS[method], ylabel=f"Rate, {outcome_label(result, True)}")


def shrinkage(page: Page, result: Result) -> None:
    eyes, unit = result.eyes, outcome_label(result, True)
    model, own = eyes["slope"].to_numpy(), eyes["ols_slope"].to_numpy()
    ends = np.array([model.min(), model.max()])
    reach = np.r_[np.nanquantile(own, [0.005, 0.995]), ends]
    shown = (own >= reach.min()) & (own <= reach.max())
    caption = (
        "The model draws poorly measured rates towards the population. On the dashed line the two "
        f"agree. Outside the axis: {counted(np.isfinite(own).sum() - shown.sum(), 'eye')}."
    )
    with page.chart("shrinkage", caption, height=3.3) as (panel,):
        for flag, label in enumerate(["Not progressing", "Progressing"]):
            group = shown & (eyes["progressing"].to_numpy() == flag)
            panel.cloud(own[group], model[group], colour(flag), label)
        panel.line(ends, ends, GREY, width=0.8, dashed=True)
        panel.set(xlabel=f"Least-squares rate, {unit}", ylabel=f"Model's rate, {unit}")


def fastest(page: Page, result: Result, eyes: pd.DataFrame) -> None:
    settings, details = result.summary["settings"], result.details
    straight = not (
        settings.get("change_at") or settings.get("rate_covariates") or "curve" in result.tables
    )
    caption = f"The fastest eyes, each headed by its rate in {outcome_label(result, True)}."
    with page.chart("fastest", caption, FASTEST, height=2.2) as panels:
        for panel, eye in zip(panels, eyes.itertuples(), strict=False):
            own = np.flatnonzero(details["eye_of_visit"] == eye.Index)
            years, values = (part[own] for part in modelled(details, settings["outcome"]))
            panel.points(years, values, BLACK, "Measured")
            fit = eye.intercept + eye.slope * years if straight else details["fitted"][own]
            panel.line(years, fit, BLUE, "Model")
            line = values.mean() + eye.ols_slope * (years - years.mean())
            panel.line(years, line, ORANGE, METHODS["least_squares"], dashed=True)
            name = f"{shortened(eye.patient, 18)} {eye.eye}".rstrip()
            panel.set(title=f"{name}: {number(eye.slope)}", xlabel="Years")
        for panel in panels[::3]:
            panel.ylabel = outcome_label(result)


def residuals(page: Page, result: Result) -> None:
    details, means = result.details, result.tables.get("visit_means")
    some = slice(None, None, step := len(details["fitted"]) // MOST_RESIDUALS + 1)
    fitted = details["fitted"][some]
    outcome = modelled(details, result.summary["settings"]["outcome"])[1][some]
    noise = result.eyes["noise_sd"].to_numpy()[details["eye_of_visit"][some]]
    caption = (
        f"Residuals{f' of one visit in {step}' * (step > 1)}, divided by the eye's noise SD. A "
        "funnel against the fitted values means that noise depends on the level, and points off "
        "the line of normal quantiles that it has long tails."
    )
    alone = means is not None and "groups" not in result.tables
    caption += f" On the right: {questions.VISIT_MEANS}" * alone
    with page.chart("residuals", caption, 2 + alone, height=2.7) as (by_level, tails, *rest):
        by_level.cloud(fitted, (outcome - fitted) / noise)
        by_level.rule("y", 0)
        by_level.set(xlabel=f"Fitted {outcome_label(result)}", ylabel="Standardised residual")
        normal_quantiles(tails, (outcome - fitted) / noise)
        tails.ylabel = by_level.ylabel
        for panel in rest:
            questions.draw_visit_means(panel, means, outcome_label(result))
