"""Every command reads an untidy export to the same eyes as the clean table."""

import functools

import numpy as np
import pandas as pd
import pytest

import stanprog

ML = {"method": "ml", "family": "gaussian", "noise": "constant"}
NAIVE = {"deconvolve": False, "bootstrap": 0, "studies": False}
TREE = {"event": "ga", "predictors": "foci + drusen", "bootstrap": 0, "stability": 0}


@functools.cache
def model():
    return stanprog.fit_rates(stanprog.simulate("field", 60), outcome="md", **ML)


def predict(data, **options):
    return stanprog.predict(model(), data, **options)


@pytest.mark.parametrize(
    ("kind", "command", "options", "table"),
    [
        ("field", predict, {}, "eyes"),
        ("field", stanprog.shrink_rates, {"outcome": "md", "noise_sd": 1}, "eyes"),
        ("field", stanprog.fit_distribution, {"outcome": "md", **NAIVE}, "fits"),
        (
            "paired",
            stanprog.fit_structure,
            {"outcome": "ms", "structure": "rim_area", "method": "laplace", "longest_series": 3},
            "eyes",
        ),
        ("conversion", stanprog.fit_risk, TREE, "nodes"),
    ],
)
def test_a_wide_german_export(tmp_path, kind, command, options, table):
    clean = stanprog.simulate(kind, 120).drop(columns="simulated")
    days = pd.to_timedelta((clean["years"] * 365.25).round(), "D")
    clean["years"] = pd.Timestamp("2010-01-13") + days
    wide = clean.pivot(index=["patient", "years"], columns="eye")
    wide.columns = [f" {name.upper()}_{eye}" for name, eye in wide.columns]
    text = "Übersicht\n\n" + wide.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y")
    (tmp_path / "export.csv").write_text(text, encoding="cp1252")
    results = [command(data, **options).tables[table] for data in (tmp_path / "export.csv", clean)]
    pd.testing.assert_frame_equal(*results)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("rnfl", "rates --outcome rnfl --method ml --family gaussian --noise constant"),
        ("atrophy", "growth --model paper --method ml --bootstrap 0 --no-checks"),
        ("paired", "structure --outcome ms --structure rim_area --prior paper --longest-series 3"),
        (
            "paired",
            "structure --outcome ms --structure rim_area --method laplace --longest-series 3",
        ),
    ],
)
def test_the_console_says_what_changed_the_cohort_or_its_description(cli, tmp_path, kind, words):
    """One row comes twice, one eye has too few visits, and an unused age is a code."""
    table = stanprog.simulate(kind, 40)
    eye = table.groupby(["patient", "eye"]).ngroup()
    table["age"] = np.where(eye == 0, 999, 50 + eye)
    short = (eye == 39) & (eye.groupby(eye).cumcount() > 0)
    pd.concat([table[~short], table[eye == 5][:1]]).to_csv(path := tmp_path / "v.csv", index=False)
    command, *options = words.split()
    _, printed, _ = cli(
        command, path, *options, "--min-visits", 2, "--no-report", "--out", tmp_path / "out"
    )
    assert "Left out 1 eye of 40 (1 row): fewer than" in printed
    assert "Averaged 2 rows into 1 visit, in 1 eye" in printed
    assert "leaves out the 'age' of 1 eye as implausible or unreadable (row 2)" in printed
    described = pd.read_csv(tmp_path / "out" / "baseline.csv")
    assert described["median"][described.iloc[:, 0] == "age"].iloc[0] == 50 + 19.5
