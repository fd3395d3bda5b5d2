"""Numbers and users' text in a report stay readable, whatever the cohort."""

import re

import pandas as pd
import pytest

import stanprog
from stanprog.core.digits import interval, number
from stanprog.report.page import Page


def html(page):
    return page.files()["report.html"].decode()


@pytest.mark.parametrize(("value", "shown"), [(0.99996, "1.00"), (-0.0999, "-0.0999"), (0, "0")])
def test_numbers_have_three_figures_after_rounding(value, shown):
    assert number(value) == shown


def test_narrow_limits_get_the_figures_that_part_them():
    assert interval(1.1012, 1.0996, 1.1029) == "1.101 (1.100 to 1.103)"
    assert interval(1.1012, 0.9, 1.3) == "1.10 (0.900 to 1.30)"


def test_a_cell_that_looks_like_a_number_is_escaped_too():
    page = Page("", {})
    page.table(pd.DataFrame({"a": ["<i>"], "b": ["1 (<script>)"]}), "")
    assert "<script>" not in html(page) and "<i>" not in html(page)
    assert "<span>1</span> <span>(&lt;script&gt;)</span>" in html(page)


def test_a_label_too_long_for_its_panel_loses_its_middle():
    page = Page("", {})
    with page.figure("f", "", columns=3) as panels:
        panels[0].set(xlabel=f"Slope, {'x' * 80} per year", ylabel="Eyes")
    svg = page.figures["figures/f.svg"].decode()
    assert re.search(r">Slope, x{1,20}…x{1,9} per year<", svg) and ">Eyes<" in svg


def test_a_large_forecast_lists_the_fastest_eyes_in_a_table_that_fits_a_page():
    cohort = stanprog.simulate("field", 60)
    fit = stanprog.fit_rates(cohort, outcome="md", method="ml", family="gaussian", noise="constant")
    result = stanprog.predict(fit, cohort, at=[12], until=-20)
    page = result.report_files()["report.html"].decode()
    eyes = next(table for table in page.split("<table>") if "Years to reach -20" in table)
    fastest = result.eyes.nsmallest(12, "slope")["patient"].tolist()
    assert re.findall(r">(SIM\d+)<", eyes) == fastest and eyes.count("<th ") == 8
    assert not re.search(r"""(src|href)=["'](?!data:)|url\(|@import""", page)
