"""The report of `growth`: Behning's Figures 1 to 8 and Tables 1 to 3, for the user's cohort."""

import pandas as pd

from stanprog.core.digits import interval, number
from stanprog.core.result import Result
from stanprog.report import growth_figures as figures
from stanprog.report.page import Page
from stanprog.report.parts import baseline_section, population_table

METHODS = {
    "ml": "by maximum likelihood",
    "iterated": "by the paper's iteration of linear mixed models",
}


def build(result: Result) -> Page:
    page = Page("Atrophy growth", result.summary)
    figures.trajectories(page, result)
    for section in (_cohort, _power, _risk_factors, _onset, _areas, _model):
        section(page, result)
    return page


def _cohort(page: Page, result: Result) -> None:
    page.heading("The cohort")
    baseline_section(page, result)


def _power(page: Page, result: Result) -> None:
    page.heading("The transformation")
    profile = result.summary["profile"]
    limits = [float("nan") if profile[n] is None else profile[n] for n in ("lower", "upper")]
    page.text(
        "Areas grow in a straight line on the scale (area^λ − 1)/λ. λ = 1 is steady growth in "
        "area, 0.5 is steady growth in radius, and 0 is exponential growth. The likelihood is "
        f"highest at λ = {interval(profile['best'], *limits)}, with its 95% profile interval."
    )
    figures.profile(page, result)
    if "npml" in result.tables:
        figures.npml(page, result)
        names = {"mass_points": "Mass points", "lambda": "Best λ"}
        names |= {"log_likelihood": "Log-likelihood", "aic": "AIC"}
        page.table(
            result.npml[list(names)].rename(columns=names),
            "The best λ when the eyes' levels take a few values with free weights (NPML).",
        )
    figures.residuals(page, result)


def _risk_factors(page: Page, result: Result) -> None:
    if "risk_factors" not in result.tables:
        return
    page.heading("Risk factors")
    asked, *lost = (result.summary[f"bootstrap{part}"] for part in ("", "_failed", "_incomplete"))
    samples = asked - sum(lost)
    source = f"{samples:,} bootstrap samples of patients" if samples else "the normal approximation"
    figures.risk_factors(page, result, source)
    page.table(
        _estimates(result.risk_factors),
        f"Growth per year on the Box-Cox scale by likelihood, with 95% intervals from {source}. "
        "'rate' is that of an eye in every reference category, with 0 for each 0/1 covariate and "
        "the mean of each other number. The other rows add to it.",
    )


def _onset(page: Page, result: Result) -> None:
    page.heading("Onset")
    area = result.summary["settings"]["onset_area"]
    page.text(
        f"Onset is when an eye's line, followed backwards, reaches {area:g} mm². It assumes that "
        "the lesion grew before the first visit as it did after. eyes.csv has each eye's interval."
    )
    figures.onset(page, result)


def _areas(page: Page, result: Result) -> None:
    page.heading("Expected area")
    figures.agreement(page, result)
    figures.error_by_power(page, result)
    if held := result.summary["holdout"]:
        page.text(
            f"The model was fitted again without the last visit of the {held['eyes']:,} eyes that "
            "have four or more. Its forecasts of those visits had a root mean squared error of "
            f"{number(held['rmse'])} mm² and a mean error of {held['bias']:+.3f} mm² "
            f"({held['naive_bias']:+.3f} for the fitted line simply transformed back). Their 95% "
            f"intervals held {held['coverage']:.1%} of the measurements."
        )


def _model(page: Page, result: Result) -> None:
    page.heading("The model")
    how = METHODS.get(result.summary["method"], "by Bayesian sampling")
    page.text(
        f"The model was fitted {how}. area_rate (mm²/year) and sqrt_area_rate (mm/year) are for a "
        f"lesion of {result.summary['at_area']:g} mm². The rest are on the Box-Cox scale."
    )
    population_table(page, result.population)
    names = {"covariates": "Covariates", "random_slope": "Random slope", "lambda": "λ"}
    names |= {"parameters": "Parameters", "aic": "AIC", "converged": "Converged", "chosen": "Used"}
    page.table(
        result.comparison[list(names)].rename(columns=names),
        "Models compared by likelihood. A lower AIC is better.",
    )


def _estimates(table: pd.DataFrame) -> pd.DataFrame:
    limits = map(interval, table["estimate"], table["lower"], table["upper"])
    return pd.DataFrame({"Parameter": table["parameter"], "Estimate (95% interval)": list(limits)})
