"""Numbers and users' text in a report stay readable, whatever the cohort."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog.core.digits import interval, number
from stanprog.core.labels import parameter_label
from stanprog.report.page import Page


def html(page):
    return page.files()["report.html"].decode()


@pytest.mark.parametrize(("value", "shown"), [(0.99996, "1.00"), (-0.0999, "-0.0999"), (0, "0")])
def test_numbers_have_three_figures_after_rounding(value, shown):
    assert number(value) == shown


def test_narrow_limits_get_the_figures_that_part_them():
    assert interval(1.1012, 1.0996, 1.1029) == "1.101 (1.100 to 1.103)"
    assert interval(1.1012, 0.9, 1.3) == "1.10 (0.90 to 1.30)"


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ((0.00123, -0.0345, 0.037), "0.0012 (-0.0345 to 0.0370)"),
        ((0.25, -0.0002, 0.5), "0.250 (-0.0002 to 0.500)"),
        ((0.05, 0.001, 30), "0.050 (0.001 to 30.0)"),
    ],
)
def test_an_interval_shares_its_decimal_places_without_losing_a_sign(values, shown):
    assert interval(*values) == shown


def test_figures_and_tables_are_numbered_in_order():
    page = Page("Title", {})
    for name in "ab":
        page.table(pd.DataFrame({"x": [1]}), name)
        with page.chart(name, name) as (panel,):
            panel.points([1], [1])
    numbers = re.findall(r"<b>(.*?)\.</b>", html(page))
    assert numbers == ["Table 1", "Figure 1", "Table 2", "Figure 2"]
    assert page.last("figure") == "Figure 2"


def test_a_wide_table_continues_below_with_the_columns_that_name_its_rows():
    page, values = Page("Title", {}), {f"c{i}": [1234567 + i, 0] for i in range(12)}
    page.table(pd.DataFrame({"Method": ["a", "a"], "Visits": [3, 4], **values}), "")
    parts = [re.findall(r"<th [^>]*>(.*?)<", part) for part in html(page).split("<table>")[1:]]
    assert len(parts) > 1 and all(part[:2] == ["Method", "Visits"] for part in parts)
    assert [name for part in parts for name in part[2:]] == list(values)
    assert "Table 1, continued." in html(page)


@pytest.mark.parametrize("seed", range(20))
def test_a_point_is_drawn_at_the_tick_of_its_value(seed):
    rng, page = np.random.default_rng(seed), Page("", {})
    x = rng.normal(rng.normal(0, 5), 1, 5) * 10.0 ** rng.integers(-5, 6)
    with page.chart("f", "") as (panel,):
        panel.points(x, x)
        panel.set(yticks={}, xlabel="<\x01>")
    svg = ElementTree.fromstring(page.figures["figures/f.svg"])
    *ticks, label = svg.findall(".//{*}text")
    values = [float(tick.text.replace("−", "-").replace(",", "")) for tick in ticks]
    line = np.polyfit(values, [float(tick.get("x")) for tick in ticks], 1)
    drawn = re.findall(r"M(\S+) \S+?h\.01", svg.find(".//{*}path").get("d"))
    np.testing.assert_allclose(np.array(drawn, float), np.polyval(line, x), atol=0.2)
    assert label.text == "< >"


def test_a_cloud_of_a_million_points_is_small_and_keeps_its_outlier():
    page, (x, y) = Page("", {}), np.random.default_rng(0).normal(size=(2, 1_000_000))
    with page.chart("f", "") as (panel,):
        panel.cloud(np.append(x, 9), np.append(y, 0))
    svg = page.figures["figures/f.svg"].decode()
    across = np.sort(np.array(re.findall(r"M(\S+) \S+?h\.01", svg), float))
    assert len(svg) < 200_000 and across[-1] - across[-2] > 100


def test_the_mixed_models_reports_need_no_matplotlib():
    names = ("render", "rates", "predict", "backtest", "detection", "power", "patients", "pooled")
    code = "".join(f"import stanprog.report.{name};" for name in names)
    subprocess.run(
        [sys.executable, "-c", f"{code}import sys;assert 'matplotlib' not in sys.modules"],
        check=True,
    )


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("slope:sex[M]", "Effect on the rate: sex M against F (dB per year)"),
        ("sex[M]", "Effect on the level: sex M against F (dB)"),
        ("eye_correlation", "Correlation of eyes' levels and rates"),
        ("lambda", "lambda"),
    ],
)
def test_parameters_are_put_in_words_with_their_units(name, label):
    assert parameter_label(name, "dB", {"sex[M]": "sex M against F"}) == label


def test_a_cell_that_looks_like_a_number_is_escaped_too():
    page = Page("", {})
    page.table(pd.DataFrame({"a": ["<i>"], "b": ["1 (<script>)"]}), "")
    assert "<script>" not in html(page) and "<i>" not in html(page)
    assert "<span>1</span> <span>(&lt;script&gt;)</span>" in html(page)


def test_a_label_too_long_for_its_panel_loses_its_middle():
    page = Page("", {})
    with page.chart("f", "", 3) as panels:
        panels[0].points([1], [1])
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
