"""The report of `rates`."""

import pandas as pd

from stanprog.core.digits import interval, number
from stanprog.core.result import Result
from stanprog.report import rates_figures as figures
from stanprog.report.page import Page, share
from stanprog.report.parts import NAMES, baseline_section, outcome_label, population_table
from stanprog.report.questions import curve, questions

SAMPLERS = {"independence": "Independence Metropolis", "nuts": "NUTS", "ml": "Maximum likelihood"}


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
    page.heading("The population")
    _population(page, result)
    page.heading("Rates by method")
    _methods(page, result)
    figures.quantiles(page, result)
    figures.shrinkage(page, result)
    page.heading("The fastest eyes")
    figures.fastest(page, result)
    page.heading("Checks")
    figures.residuals(page, result)
    _diagnostics(page, result)
    return page


def _shares(page: Page, result: Result) -> None:
    rows = [
        {"True rate": row.category.capitalize()}
        | {"Share of eyes (95% interval)": f"{row.share:.1%} ({row.lower:.1%} to {row.upper:.1%})"}
        for row in result.shares.itertuples()
    ]
    page.table(
        pd.DataFrame(rows),
        f"How the eyes' true rates are spread. {_categories(result)} Counting estimated rates "
        "would give other shares, since the model's are shrunk and least squares' are noisy.",
    )


def _categories(result: Result) -> str:
    limits = sorted(abs(limit) for limit in result.summary["settings"]["categories"])
    if limits:
        return f"Worsening is moderate from {limits[0]:g} and fast from {limits[1]:g} per year."
    return "Give --preset or --categories to part slow, moderate and fast."


def _population(page: Page, result: Result) -> None:
    settings, family = result.summary["settings"], result.summary["family"]
    nesting = "eyes nested in patients" if settings["nest"] == "patient" else "independent eyes"
    page.text(
        f"The model has {NAMES[family]} effects, {nesting} and {settings['noise']} noise. "
        "Slopes are per year. Numeric covariates are centred at their means, and 'slope:x' is the "
        "change in slope per unit of x."
        + " 'slope' is a typical eye's, which can differ from the mean rate, and a Student scale "
        "is smaller than the SD that it implies."
        * (family == "student")
        + " 'first_visit' is the offset of each eye's first test."
        * bool(settings.get("first_visit"))
        + " 'same_day_share' is the correlation of fellow eyes' noise on one day."
        * bool(settings.get("same_day"))
    )
    population_table(page, result.population)


def _methods(page: Page, result: Result) -> None:
    settings, table = result.summary["settings"], result.categories
    everyone = table[table["group"] == "all"].set_index("method")
    page.table(
        pd.DataFrame(_model_row(result, fit, everyone) for fit in result.comparison.itertuples()),
        "The models, best first. A lower AIC is better."
        if result.draws is None
        else "The models, best first. Lower WAIC and higher LOO are better. WAIC is per visit "
        "given the eye's effects; LOO leaves out a patient, and decides the order.",
    )
    labels = list(table.columns[table.columns.get_loc("max") + 1 :])
    rule = (
        f"Eyes called progressing: the slope is worse than {settings['threshold']:g} with "
        f"probability over {settings['certainty']:g} or, for least squares, one-sided p under "
        f"{1 - settings['certainty']:.2g}."
    )
    for group, caption in (
        ("all", f"All eyes by estimated rate. {_categories(result)}"),
        ("progressing", rule),
    ):
        rows = [
            {"Method": NAMES[row["method"]], "Eyes": share(row["eyes"], len(result.eyes))}
            | {"Mean slope ± SD": f"{number(row['mean'])} ± {number(row['sd'])}".strip(" ±")}
            | {
                label.replace("_", " ").capitalize(): share(row[label], row["eyes"])
                for label in labels
            }
            for row in table[table["group"] == group].to_dict("records")
        ]
        page.table(pd.DataFrame(rows), caption)


def _model_row(result: Result, fit: pd.Series, slopes: pd.DataFrame) -> dict[str, object]:
    population = result.details["families"][fit.family]["population"].set_index("parameter")
    eyes = slopes.loc[fit.family]
    row: dict[str, object] = {"Model": NAMES[fit.family] + ("" if fit.converged else " (failed)")}
    for name in ("intercept", "slope"):
        estimate, sd = population.loc[name, ["estimate", "sd"]]
        row[f"{name.capitalize()} ± SD"] = f"{number(estimate, 4)} ± {number(sd, 2)}"
    row["Eyes' median slope (IQR)"] = interval(eyes["median"], eyes["q1"], eyes["q3"])
    row["Range"] = f"{number(eyes['min'])} to {number(eyes['max'])}"
    if result.draws is None:
        return row | {"Log-likelihood": f"{fit.log_likelihood:,.2f}", "AIC": f"{fit.aic:,.2f}"}
    row |= {"WAIC": fit.waic, "LOO": fit.elpd_loo}
    if len(result.comparison) > 1:
        row["Behind ± SE"] = f"{abs(fit.elpd_difference):,.1f} ± {fit.difference_se:,.1f}"
    if "elpd_given_first" in result.comparison:
        row["LOO given first visits"] = fit.elpd_given_first
    return row


def _diagnostics(page: Page, result: Result) -> None:
    if result.draws is None:
        page.text("Maximum likelihood was checked by a Newton step from the optimum.")
        return
    rows = [
        {
            "Model": NAMES[family],
            "Sampler": SAMPLERS[fit["method"]],
            "Draws": f"{fit['checks']['chains']} × {fit['checks']['draws_per_chain']:,}",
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
        "A fit passes with an effective sample size (ESS) of "
        f"{result.summary['settings']['min_ess']}, R-hat up to 1.01, Pareto k up to 0.7 unless the "
        "weights are nearly equal, and no divergence.",
    )
    priors = ", ".join(f"{name} = {value:g}" for name, value in result.details["priors"].items())
    page.text(f"Priors, on standardised data: {priors}.")
