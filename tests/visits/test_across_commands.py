"""Every command reads an untidy export to the same eyes as the clean table."""

import pandas as pd
import pytest

import stanprog

ML = {"method": "ml", "family": "gaussian", "noise": "constant"}
NAIVE = {"deconvolve": False, "bootstrap": 0, "studies": False}
TREE = {"event": "ga", "predictors": "foci + drusen", "bootstrap": 0, "stability": 0}


def predict(data, **options):
    model = stanprog.fit_rates(stanprog.simulate("field", 60), outcome="md", **ML)
    return stanprog.predict(model, data, **options)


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
