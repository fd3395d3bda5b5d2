"""The report of `growth`: for the paper's model, Behning's Figures 1 to 8 and Tables 1 to 3."""

import pandas as pd

from stanprog.core.digits import interval, number
from stanprog.core.errors import counted
from stanprog.core.labels import parameter_label, rate_unit
from stanprog.core.result import Result
from stanprog.report import growth_figures as figures
from stanprog.report.page import Page
from stanprog.report.parts import baseline_section, intervals, population_table
from stanprog.report.questions import questions

METHODS = {
    "ml": "by maximum likelihood",
    "iterated": "by the paper's iteration of linear mixed models",
}

LABELS = {
    "lambda": "Box-Cox power λ",
    "rate": "Rate of the reference eye",
    "intercept": "Level of the reference eye",
    "mean_rate": "Mean of the eyes' rates",
    "area_rate": "Mean growth in area (mm² per year)",
    "sqrt_area_rate": "Mean growth in √area (mm per year)",
}
SPREADS = ("eye_slope_scale", "patient_slope_scale")
EFFECTS = {"rate": "Effect on the rate", "intercept": "Effect on the level"}


def build(result: Result) -> Page:
    page = Page("Atrophy growth", result.summary)
    figures.trajectories(page, result)
    for section in (_risk_factors, _cohort, _power, _onset, _areas, _model):
        section(page, result)
    return page


def _paper(result: Result) -> bool:
    return bool(result.summary.get("model", "paper") == "paper")


def _cohort(page: Page, result: Result) -> None:
    page.heading("The cohort")
    baseline_section(page, result, "mm²")


def _power(page: Page, result: Result) -> None:
    page.heading("The transformation")
    profile = result.summary["profile"]
    limits = [float("nan") if profile[n] is None else profile[n] for n in ("lower", "upper")]
    what, kind = "The likelihood of the scatter about each eye's own line", "interval"
    if _paper(result):
        what, kind = "The likelihood", "profile interval"
    text = (
        "The model takes growth to be straight on the Box-Cox scale, (area^λ − 1)/λ. A power λ "
        "of 1 is steady growth in area, 0.5 is steady growth in radius, and 0 is exponential "
        f"growth. {what} is highest at λ = "
    )
    if profile.get("overruled") is not None:
        text += (
            f"{number(profile['overruled'])}, but growth curves on that scale. The curvature "
            "vanishes at λ = "
        )
    text += f"{interval(profile['best'], *limits)}. The brackets hold its 95% {kind}."
    if _paper(result) and result.draws and result.summary["lambda_lower"] is not None:
        text += " The interval elsewhere is the posterior's, which also rests on the priors."
    page.text(text)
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
    unit = f"mm per year of √area at {result.summary['at_area']:g} mm²"
    questions(page, result, unit, "Area on the model's scale, mm")
    if "risk_factors" not in result.tables:
        return
    source = "allow for the uncertainty of λ and for the sampling of patients"
    labels = [
        name.partition(":")[2] or "Reference eye" for name in result.risk_factors["parameter"]
    ]
    if _paper(result):
        page.heading("Risk factors")
        asked, *lost = (result.summary[f"bootstrap{p}"] for p in ("", "_failed", "_incomplete"))
        samples = asked - sum(lost)
        origin = (
            f"{samples:,} bootstrap samples of patients" if samples else "the normal approximation"
        )
        figures.risk_factors(page, result, labels, origin)
        source = f"are those of the likelihood fit, from {origin}"
    page.table(
        _estimates(result.risk_factors, labels),
        f"The reference eye's growth at {result.summary['at_area']:g} mm², and what one unit of "
        "each covariate adds to it. That eye is in every reference category, with 0 for each 0/1 "
        f"covariate and the mean of each other number. The 95% intervals {source}.",
    )
    if _paper(result) and result.draws:
        page.text(
            "The table of the model, below, gives these effects again from the posterior. Its "
            "intervals differ because they trust the model, which the bootstrap's do not."
            if result.summary["bootstrap"]
            else "The table of the model, below, gives these effects again from the posterior, "
            "which also rests on the priors."
        )


def _onset(page: Page, result: Result) -> None:
    if result.eyes["disease_age"].isna().all():
        return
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
    if "rmse" in result.lambda_profile:
        figures.error_by_power(page, result)
    if held := result.summary["holdout"]:
        page.text(
            f"The model was fitted again without the last visit of {counted(held['eyes'], 'eye')} "
            "with four or more visits. Its forecasts of those had a root mean squared error of "
            f"{number(held['rmse'])} mm² and a mean error of {held['bias']:+.3f} mm² "
            f"({held['naive_bias']:+.3f} mm² for the fitted line simply transformed back). Their "
            f"95% intervals held {held['coverage']:.1%} of the measurements."
        )


def _model(page: Page, result: Result) -> None:
    page.heading("The model")
    how = METHODS.get(result.summary["method"], "by Bayesian sampling")
    page.text(
        f"The model was fitted {how}. The last two rows are for a lesion of "
        f"{result.summary['at_area']:g} mm². Other levels, rates per year and spreads are on the "
        "Box-Cox scale."
    )
    names = result.population["parameter"]
    effects = (name.partition(":") for name in names)
    labels = {f"{k}:{c}": f"{EFFECTS[k]}: {c}" for k, _, c in effects if c and k in EFFECTS}
    labels |= {n: parameter_label(n).removesuffix(f" ({rate_unit('')})") for n in SPREADS}
    population_table(page, result.population, LABELS | labels)
    if "comparison" not in result.tables:
        return
    titles = {"covariates": "Covariates", "random_slope": "Random slope", "lambda": "λ"}
    titles |= {"parameters": "Parameters", "aic": "AIC", "converged": "Converged", "chosen": "Used"}
    page.table(
        result.comparison[list(titles)].rename(columns=titles),
        "Models compared by likelihood. A lower AIC is better.",
    )


def _estimates(table: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """Fits stored in format version 1 have only the Box-Cox scale."""
    shown, units = {"Covariate": labels}, {"mm_per_year": "√area, mm per year"}
    units |= {"percent": "Per cent of the reference", "estimate": "Box-Cox scale, per year"}
    for name in (name for name in units if name in table):
        shown[units[name]] = intervals(table, name, "" if name == "estimate" else f"{name}_")
    return pd.DataFrame(shown)
