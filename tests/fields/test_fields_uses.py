import numpy as np
import pandas as pd
import pytest
from fields.series import BLIND, POINTS, eye, fit

import stanprog

COHORT = pd.concat([eye(-0.3 * i, seed=i, patient=f"p{i}") for i in range(6)], ignore_index=True)


def test_predict_applies_a_fields_model(cli, tmp_path):
    found = fit(COHORT[:16], at=[5])
    found.save(tmp_path / "fit", report=False)
    COHORT[:16].to_csv(tmp_path / "new.csv", index=False)
    words = [
        tmp_path / "fit",
        tmp_path / "new.csv",
        "--at",
        5,
        "--report",
        "--out",
        tmp_path / "out",
    ]
    assert cli("predict", *words)[0] == 0
    again = stanprog.load(tmp_path / "out")
    pd.testing.assert_frame_equal(again.locations, found.locations)
    pd.testing.assert_frame_equal(again.forecast, found.predict(at=[5]))
    assert (tmp_path / "out" / "figures" / "cohort.svg").exists()


def test_backtest_forecasts_every_later_point_from_the_history_alone(cli, tmp_path):
    COHORT.to_csv(tmp_path / "tests.csv", index=False)
    words = [
        tmp_path / "tests.csv",
        "--field-points",
        "l",
        "--history",
        5,
        "--out",
        tmp_path / "out",
    ]
    assert cli("backtest", *words)[0] == 0
    found = stanprog.load(tmp_path / "out")
    errors = found.errors.set_index("method")["mae"]
    values = COHORT[POINTS].to_numpy()[:, ~BLIND].reshape(6, 8, 52)
    unchanged = np.abs(values[:, 5:] - values[:, :5].mean(axis=1, keepdims=True)).mean()
    assert errors["no_change"] == pytest.approx(unchanged) and errors.idxmin() == "fields"
    early = fit(COHORT[COHORT["years"] < 2.5], at=[2.5, 3, 3.5]).forecast["predicted"]
    assert found.forecasts.query("method == 'fields'")["predicted"].to_numpy() == pytest.approx(
        early
    )


def test_backtest_refuses_options_that_need_an_outcome():
    with pytest.raises(stanprog.InputError, match="--covariates needs --outcome"):
        stanprog.backtest(COHORT, field_points="l", covariates="age")
