"""The `appraise` report."""

from stanprog.core.result import Result
from stanprog.report import distribution_figures as figures
from stanprog.report import distribution_studies as studies
from stanprog.report.page import Page


def build(result: Result) -> Page:
    page = Page("How noise and cohort size distort a distribution of rates", result.summary)
    figures.reference(page, result)
    if len(result.appraisal) > 1:
        page.heading("This design")
        studies.appraisal_section(page, result)
    studies.study_sections(page, result)
    return page
