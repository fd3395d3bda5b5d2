"""The `distribution` report."""

import pandas as pd

from stanprog.core.digits import interval, number
from stanprog.core.labels import parameter_label
from stanprog.core.result import Result
from stanprog.report import distribution_figures as figures
from stanprog.report import distribution_studies as studies
from stanprog.report.page import Page
from stanprog.report.parts import cohort_sentence, p_value, population_table

LIMITS = ["share", "lower", "upper"]


def build(result: Result) -> Page:
    page = Page("The distribution of progression rates", result.summary)
    if "tails" in result.tables:
        _tails(page, result)
    figures.histogram(page, result)
    _fits(page, result, result.fits.query("group == 'all'"), *_meanings(result))
    if "differences" in result.tables:
        _subgroups(page, result)
    page.heading("How precisely this cohort measures the distribution")
    _design(page, result)
    if "appraisal" in result.tables:
        studies.appraisal_section(page, result)
    studies.study_sections(page, result)
    page.heading("Cohort and model")
    if result.summary["settings"]["outcome"]:
        cohort_sentence(page, result)
    page.exclusions(result.excluded)
    if "population" in result.tables:
        _population(page, result)
    return page


def _tails(page: Page, result: Result) -> None:
    rows = result.tails.query("group == 'all'")
    table = {
        figures.rate_label(result): [f"{rate:g} or worse" for rate in rows["rate"]],
        "True rates, % of eyes": [studies.percentage(*row) for row in rows[LIMITS].to_numpy()],
        "Measured slopes, %": 100 * rows["measured"],
    }
    page.table(
        pd.DataFrame(table),
        "How many eyes progress how fast, by the flexible fit, with 95% intervals. Noise makes "
        "some eyes' measured slopes look faster than their true rates.",
    )


def _fits(page: Page, result: Result, fits: pd.DataFrame, of_shares: str, of_secants: str) -> None:
    columns = {"mean": f"Mean rate, {figures.unit_of(result)}"} | studies.SHARES
    table = studies.estimates(fits, {"Method": fits["method"].map(figures.METHODS)}, columns)
    table["R²"], table["Status"] = fits["r_squared"].to_numpy(), fits["status"].to_numpy()
    page.table(table, of_shares)
    secants = fits.query("method != 'flexible'")
    methods = {"Method": secants["method"].map(figures.METHODS)}
    page.table(studies.estimates(secants, methods, figures.PARAMETERS), of_secants)


def _meanings(result: Result) -> tuple[str, str]:
    settings = result.summary["settings"]
    limits = f", with 95% limits from {settings['bootstrap']:,} resamples of patients"
    return (
        f"Each fit's results. Rapid is {settings['rapid']:g} {figures.unit_of(result)} or worse, "
        f"and improving is {settings['improving']:g} {figures.unit_of(result)} or better. Least "
        "squares and likelihood describe the measured slopes, noise included"
        f"{limits * bool(settings['bootstrap'])}. R² says how closely a fit follows the histogram.",
        "The parameters of Anderson's modified hyperbolic secant. B is the steepness of the right "
        f"tail, C that of the left, and t the mode. {studies.units(result)}",
    )


def _population(page: Page, result: Result) -> None:
    table = result.population.query("group == 'all'").drop(columns="group")
    unit = result.summary["settings"]["unit"]
    labels = {name: parameter_label(name, unit) for name in table["parameter"]}
    page.text("The parameters below are those of the deconvolved secant.")
    population_table(page, table, labels)


def _subgroups(page: Page, result: Result) -> None:
    page.heading(f"Subgroups by {result.summary['settings']['by']}")
    figures.subgroups(page, result)
    for group, fits in result.fits.query("group != 'all'").groupby("group", sort=False):
        size = f"{group}: {fits['eyes'].iloc[0]:,} eyes."
        _fits(page, result, fits, size, f"{group}: the secant's parameters.")
    method, rows = result.summary["method"], result.differences
    rows = rows[(rows["method"] == method) & rows["quantity"].isin(studies.TESTED)]
    scaled = rows[["difference", "lower", "upper"]].mul(
        rows["quantity"].map(studies.factor), axis=0
    )
    table = {
        "Groups": rows["group"] + " less " + rows["reference"],
        "Quantity": rows["quantity"].map(studies.TESTED),
        "Difference": [interval(*row) for row in scaled.to_numpy()],
        "p": rows["p"].map(p_value),
    }
    page.table(
        pd.DataFrame(table),
        f"{figures.METHODS[method]} differences with 95% intervals, not adjusted for their number. "
        f"Rates are in {figures.unit_of(result)}. Fits to the measured slopes also differ when "
        "groups merely differ in noise or follow-up. See differences.csv.",
    )


def _design(page: Page, result: Result) -> None:
    summary, eyes = result.summary, result.eyes
    if "visits" in eyes:
        page.text(
            f"The {summary['eyes']:,} eyes have a median of {eyes['visits'].median():g} visits "
            f"over {number(eyes['follow_up'].median(), 2)} years."
        )
    if summary["method"] == "likelihood":
        page.text(
            "Without a deconvolved fit, the likelihood fit stands in for the truth. It is too "
            "wide, so simulations from it understate the harm that noise does."
        )
        return
    true = result.fits[result.fits["method"] == summary["method"]].iloc[0]
    alike = "in every eye" if summary["noise"] == "constant" else "in a typical eye"
    noise = f"{number(summary['noise_scale'])} {summary['settings']['unit']}".rstrip()
    page.text(
        f"The noise's SD is {noise} {alike}. The median standard error of a slope is "
        f"{number(summary['median_slope_error'])} {figures.unit_of(result)}, against an SD of "
        f"{number(true['sd'])} {figures.unit_of(result)} between the true rates. Of the measured "
        "slopes "
        f"{summary['measured_rapid']:.1%} are rapid and {summary['measured_improving']:.1%} "
        f"improving; the true rates with their noise predict {summary['expected_rapid']:.1%} "
        f"and {summary['expected_improving']:.1%}."
    )
    if summary["patients"] < summary["eyes"]:
        page.text(
            "The deconvolved intervals are widened for the likeness of fellow eyes, by a factor "
            f"of {summary['fellow_eye_widening']:.2f} for the mean rate."
        )
    if "appraisal" in result.tables:
        page.text("The studies below take the deconvolved secant as the truth.")
