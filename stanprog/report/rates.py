"""The report of `rates`."""

import pandas as pd

from stanprog.core.digits import interval, number, percent_interval
from stanprog.core.labels import METHODS, method_in_sentence, parameter_label, with_unit
from stanprog.core.result import Result
from stanprog.mixed.model import read_model
from stanprog.report import rates_figures as figures
from stanprog.report.page import Page, share
from stanprog.report.parts import (
    baseline_section,
    intervals,
    outcome_and_unit,
    outcome_label,
    population_table,
    probabilities,
)
from stanprog.report.questions import curve, questions

SAMPLERS = {"independence": "Independence Metropolis", "nuts": "NUTS", "ml": "Maximum likelihood"}
LISTED_EYES = 12


def build(result: Result) -> Page:
    settings = result.summary["settings"]
    page = Page(f"Rates of progression: {settings['outcome']}", result.summary)
    if "curve" in result.tables:
        curve(page, result.curve, outcome_label(result))
        page.text("Under a curve, an eye's rate is its mean rate over its own follow-up.")
    figures.distribution(page, result)
    if "shares" in result.tables:
        _shares(page, result)
    questions(page, result, outcome_label(result, True), outcome_label(result))
    page.heading("Who was included")
    baseline_section(page, result)
    page.heading("The fastest eyes")
    _fastest(page, result)
    page.heading("The model")
    _population(page, result)
    _comparison(page, result)
    page.heading("Rates by method")
    _methods(page, result)
    figures.quantiles(page, result)
    figures.shrinkage(page, result)
    page.heading("Checks")
    figures.residuals(page, result)
    _diagnostics(page, result)
    return page


def _shares(page: Page, result: Result) -> None:
    limits = result.shares[["share", "lower", "upper"]].to_numpy(float)
    columns = {
        "True rate": result.shares["category"].str.capitalize(),
        "Share of eyes (95% interval)": [percent_interval(*row) for row in limits],
    }
    hint = " Give --preset or --categories to separate slow, moderate and fast worsening."
    page.table(
        pd.DataFrame(columns),
        f"How the eyes' true rates are spread.{_categories(result) or hint} Counting estimated "
        "rates would give other shares, since the model's are shrunk and least squares' are noisy.",
    )


def _categories(result: Result) -> str:
    if not (limits := result.summary["settings"]["categories"]):
        return ""
    (moderate, fast), unit = sorted(map(abs, limits)), outcome_label(result, True)
    return f" Worsening is moderate from {moderate:g} and fast from {fast:g} {unit}."


def _fastest(page: Page, result: Result) -> None:
    direction = 1 if result.summary["settings"]["worse"] == "lower" else -1
    eyes = result.eyes.loc[(direction * result.eyes["slope"]).nsmallest(LISTED_EYES).index]
    figures.fastest(page, result, eyes)
    columns = {
        "Patient": eyes["patient"],
        "Eye": eyes["eye"],
        "Visits": eyes["visits"],
        "Rate (95% interval)": intervals(eyes, "slope", "slope_"),
        "Probability of progressing": probabilities(eyes)["p_progressing"],
        "Least-squares rate": eyes["ols_slope"],
    }
    unit = outcome_label(result, True)
    page.table(
        pd.DataFrame(columns), f"The fastest eyes' rates, in {unit}. eyes.csv has every eye."
    )


def _population(page: Page, result: Result) -> None:
    settings, family = result.summary["settings"], result.summary["family"]
    model, unit = read_model(result.model or {}, "The model"), outcome_and_unit(result)[1]
    terms = [*model.covariates, *model.visit_covariates, *model.trajectory.exposures]
    nested, varying = settings["nest"] == "patient", settings["noise"] == "varying"
    sentences = [
        f"Each eye has its own level and rate, from a {method_in_sentence(family)} distribution.",
        "Fellow eyes share a part of both, which is their patient's."
        if nested
        else "The eyes are taken as independent.",
        f"Some {'patients' if nested else 'eyes'} are noisier than others."
        if varying
        else "The noise has one SD for all eyes.",
        "The level and rate below are those of a typical eye, and can differ from the cohort's "
        "mean. Each spread is a Student scale, which is smaller than the SD."
        if family == "student"
        else "Each spread is an SD.",
        "Numeric covariates are centred at their means." * bool(terms),
    ]
    page.text(" ".join(sentences).rstrip())
    described = {n: text for t in terms for n, text in zip(t.names, t.descriptions, strict=True)}
    names = result.population["parameter"]
    population_table(
        page, result.population, {n: parameter_label(n, unit, described) for n in names}
    )


def _comparison(page: Page, result: Result) -> None:
    several = len(result.comparison) > 1
    caption = "The models, best first." if several else "The fit, for comparison with other models."
    caption += " The level and rate are a typical eye's, with 95% intervals."
    if result.draws is None:
        caption += " A lower AIC is better."
    else:
        caption += (
            " A lower WAIC and a higher LOO are better. WAIC scores each visit given the eye's "
            "effects. LOO is the log predictive density of each patient when left out"
            + (", and decides the order." if several else ".")
        )
    rows = (_model_row(result, fit) for fit in result.comparison.itertuples())
    page.table(pd.DataFrame(rows), caption)


def _model_row(result: Result, fit: pd.Series) -> dict[str, object]:
    population = result.details["families"][fit.family]["population"].set_index("parameter")
    level, rate = intervals(population.loc[["intercept", "slope"]], "estimate")
    row: dict[str, object] = {"Model": METHODS[fit.family] + " (failed)" * (not fit.converged)}
    row[with_unit("Level", outcome_and_unit(result)[1])] = level
    row[with_unit("Rate", outcome_label(result, True))] = rate
    if result.draws is None:
        return row | {"Log-likelihood": f"{fit.log_likelihood:,.2f}", "AIC": f"{fit.aic:,.2f}"}
    row |= {"WAIC": fit.waic, "LOO": fit.elpd_loo}
    if len(result.comparison) > 1:
        row["Behind the best ± SE"] = f"{abs(fit.elpd_difference):,.1f} ± {fit.difference_se:,.1f}"
    if "elpd_given_first" in result.comparison:
        row["LOO given first visits"] = fit.elpd_given_first
    return row


def _methods(page: Page, result: Result) -> None:
    settings, unit = result.summary["settings"], outcome_label(result, True)
    table = result.categories
    everyone, flagged = (table[table["group"] == group] for group in ("all", "progressing"))
    rows = [
        {"Method": METHODS[row.method], "Eyes": row.eyes, "Mean ± SD": _mean(row)}
        | {"Median (quartiles)": interval(row.median, row.q1, row.q3)}
        | {"Range": f"{number(row.min)} to {number(row.max)}"}
        for row in everyone.itertuples()
    ]
    page.table(pd.DataFrame(rows), f"The eyes' estimated rates, in {unit}.")
    labels = list(table.columns[table.columns.get_loc("max") + 1 :])

    def counts(row: pd.Series, labels: list[str]) -> dict[str, str]:
        return {n.replace("_", " ").capitalize(): share(getattr(row, n), row.eyes) for n in labels}

    rows = [{"Method": METHODS[row.method]} | counts(row, labels) for row in everyone.itertuples()]
    page.table(pd.DataFrame(rows), f"All eyes, by their estimated rate.{_categories(result)}")
    rows = [
        {"Method": METHODS[row.method], "Progressing": share(row.eyes, len(result.eyes))}
        | {f"Their mean rate ± SD, {unit}": _mean(row)}
        | counts(row, labels[1:] if settings["categories"] else [])
        for row in flagged.itertuples()
    ]
    page.table(
        pd.DataFrame(rows),
        f"Eyes called progressing: the rate is worse than {settings['threshold']:g} {unit} with "
        f"probability over {settings['certainty']:g} or, for least squares, one-sided p under "
        f"{1 - settings['certainty']:.2g}.",
    )


def _mean(row: pd.Series) -> str:
    return f"{number(row.mean)} ± {number(row.sd)}".strip(" ±")


def _diagnostics(page: Page, result: Result) -> None:
    if result.draws is None:
        page.text("Maximum likelihood was checked by a Newton step from the optimum.")
        return
    rows = [
        {
            "Model": METHODS[family],
            "Sampler": SAMPLERS[fit["method"]],
            "Chains × draws": f"{fit['checks']['chains']} × {fit['checks']['draws_per_chain']:,}",
            "Least ESS": fit["population"][["ess_bulk", "ess_tail"]].min().min(),
            "Largest R-hat": f"{fit['population']['r_hat'].max():.3f}",
            "Acceptance": fit["checks"].get("acceptance"),
            "Pareto k": fit["checks"].get("pareto_k"),
            "Divergences": str(fit["checks"]["divergences"])
            if "divergences" in fit["checks"]
            else None,
        }
        for family, fit in result.details["families"].items()
    ]
    page.table(
        pd.DataFrame(rows).dropna(axis=1, how="all"),
        "Convergence. A fit passes with an effective sample size (ESS) of "
        f"{result.summary['settings']['min_ess']}, R-hat up to 1.01, Pareto k up to 0.7 unless the "
        "weights are nearly equal, and no divergence.",
    )
    priors = ", ".join(f"{name} = {value:g}" for name, value in result.details["priors"].items())
    page.text(f"Priors, on standardised data, by their names for --prior: {priors}.")
