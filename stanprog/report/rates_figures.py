"""The figures of the `rates` report."""

import numpy as np

from stanprog.core.digits import number
from stanprog.core.result import Result
from stanprog.mixed.stored_visits import modelled
from stanprog.report import questions
from stanprog.report.page import COLOURS, GREY, Page, cloud
from stanprog.report.parts import NAMES, normal_quantiles, outcome_label, probabilities

FASTEST = 6


def distribution(page: Page, result: Result) -> None:
    eyes, family = result.eyes, result.summary["family"]
    own = eyes["ols_slope"].dropna()
    low = min(eyes["slope"].quantile(0.002), own.quantile(0.02))
    high = max(eyes["slope"].quantile(0.998), own.quantile(0.98))
    edges = np.linspace(
        low, high + 1e-9 * (high - low or 1), int(np.clip(len(eyes) ** 0.5, 12, 70))
    )
    hidden = [int((~slopes.between(edges[0], edges[-1])).sum()) for slopes in (eyes["slope"], own)]
    caption = (
        "Each eye's estimated rate. Least squares spreads wider because it takes noise for change. "
        f"{hidden[0]:,} model and {hidden[1]:,} least-squares slopes lie outside the axis."
    )
    with page.figure("slopes", caption) as (axes,):
        counts = np.histogram(eyes["slope"], edges)[0]
        axes.stairs(counts, edges, fill=True, alpha=0.75, label=f"{NAMES[family]} model")
        axes.stairs(np.histogram(own, edges)[0], edges, lw=1.5, label=NAMES["least_squares"])
        axes.axvline(result.summary["settings"]["threshold"], color=GREY, lw=0.8, ls=":")
        axes.set(xlabel=f"Slope, {outcome_label(result, True)}", ylabel="Eyes")
        axes.legend(loc="upper left")


def quantiles(page: Page, result: Result) -> None:
    slopes = {"least_squares": result.eyes["ols_slope"], **result.details["slopes"]}
    caption = "Slopes against a normal distribution. Points off the line show long or skewed tails."
    with page.figure("slope_quantiles", caption, columns=len(slopes), height=2.7) as panels:
        for axes, (method, values) in zip(panels, slopes.items(), strict=True):
            normal_quantiles(axes, values.to_numpy())
            axes.set_title(NAMES[method])
        panels[0].set_ylabel(f"Slope, {outcome_label(result, True)}")


def shrinkage(page: Page, result: Result) -> None:
    eyes, unit = result.eyes, outcome_label(result, True)
    reach = eyes["ols_slope"].quantile([0.005, 0.995]).to_numpy()
    reach = [min(reach[0], eyes["slope"].min()), max(reach[1], eyes["slope"].max())]
    hidden = int((~eyes["ols_slope"].dropna().between(*reach)).sum())
    caption = (
        "The model draws poorly measured slopes towards the population. On the dotted line the two "
        f"agree. {hidden:,} extreme least-squares slopes lie outside the axis."
    )
    with page.figure("shrinkage", caption, height=3.3) as (axes,):
        shown = eyes[eyes["ols_slope"].between(*reach)]
        for flag, label in enumerate(["Not progressing", "Progressing"]):
            group = shown[shown["progressing"] == bool(flag)]
            cloud(axes, group["ols_slope"], group["slope"], COLOURS[flag], label=label)
        middle = float(eyes["slope"].median())
        axes.axline((middle, middle), slope=1, color=GREY, lw=0.8, ls=":")
        axes.set(xlabel=f"Least-squares slope, {unit}", ylabel=f"Model's slope, {unit}")
        axes.legend(loc="upper left", markerscale=2)


def fastest(page: Page, result: Result) -> None:
    settings, details = result.summary["settings"], result.details
    eyes = result.eyes.sort_values("slope", ascending=settings["worse"] == "lower", kind="stable")
    straight = not (
        settings.get("change_at") or settings.get("rate_covariates") or "curve" in result.tables
    )
    caption = "The fastest eyes: measurements, the model's fit (solid) and least squares (dashed)."
    with page.figure("fastest", caption, rows=2, columns=FASTEST // 2, height=2.3) as panels:
        for axes, eye in zip(panels, eyes.itertuples(), strict=False):
            own = details["eye_of_visit"] == eye.Index
            years, values = (part[own] for part in modelled(details, settings["outcome"]))
            axes.plot(years, values, "o", ms=4, color="black")
            axes.plot(
                years, eye.intercept + eye.slope * years if straight else details["fitted"][own]
            )
            axes.plot(years, values.mean() + eye.ols_slope * (years - years.mean()), "--")
            axes.set(title=f"{eye.patient[:20]} {eye.eye}: {number(eye.slope)}", xlabel="Years")
        for axes in panels[:: FASTEST // 2]:
            axes.set_ylabel(outcome_label(result))
        for axes in panels[len(eyes) :]:
            axes.set_visible(False)
    names = {"patient": "Patient", "eye": "Eye", "visits": "Visits", "slope": "Slope"}
    names |= {"slope_lower": "2.5%", "slope_upper": "97.5%", "p_progressing": "P(progressing)"}
    names |= {"ols_slope": "Least squares"}
    table = probabilities(eyes[:12][list(names)]).rename(columns=names)
    page.table(table, f"Slopes in {outcome_label(result, True)}. eyes.csv has every eye.")


def residuals(page: Page, result: Result) -> None:
    fitted = result.details["fitted"]
    outcome = modelled(result.details, result.summary["settings"]["outcome"])[1]
    standard = (outcome - fitted) / result.eyes["noise_sd"].to_numpy()[
        result.details["eye_of_visit"]
    ]
    some, means = slice(None, None, len(fitted) // 6000 + 1), result.tables.get("visit_means")
    caption = (
        "Residuals over each eye's noise SD, of which at most 6,000 are drawn. A funnel means that "
        "noise depends on the level."
    )
    alone = means is not None and "groups" not in result.tables
    caption += f" On the right: {questions.VISIT_MEANS}" * alone
    with page.figure("residuals", caption, columns=2 + alone, height=2.7) as (
        by_level,
        tails,
        *rest,
    ):
        cloud(by_level, fitted[some], standard[some])
        normal_quantiles(tails, standard)
        by_level.set(xlabel=f"Fitted {outcome_label(result)}", ylabel="Standardised residual")
        by_level.axhline(0, color="black", lw=0.8)
        for axes in rest:
            questions.draw_visit_means(axes, means, outcome_label(result))
