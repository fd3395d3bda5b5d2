"""What a fit was told still holds when its model is used."""

import pandas as pd
import pytest

import stanprog

QUICK = {"outcome": "rnfl", "family": "gaussian", "noise": "constant", "method": "ml"}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Dates, decimal commas, numbered eyes, and a covariate with the name of stanprog's time."""
    cohort, path = stanprog.simulate("rnfl", 40), tmp_path_factory.mktemp("export") / "eyes.csv"
    days = pd.to_timedelta((365.25 * cohort.pop("years")).round(), "D")
    cohort = cohort.assign(date=pd.Timestamp("2010-01-01") + days, years=cohort.pop("age"))
    cohort["eye"] = cohort["eye"].map({"OD": 7, "OS": 8})
    cohort.to_csv(path, sep=";", decimal=",", date_format="%y|%d|%m", index=False)
    return path


@pytest.fixture(scope="module")
def fit(export):
    reading = {"decimal": "comma", "date_format": "%y|%d|%m", "eye_codes": "OD=7,OS=8"}
    return stanprog.fit_rates(export, time="date", covariates="years", **reading, **QUICK)


def test_a_fits_reading_options_apply_and_a_column_may_be_called_years(fit, export):
    scored = stanprog.predict(fit, export, at=5)
    columns = ["patient", "eye", "visits", "slope"]
    pd.testing.assert_frame_equal(scored.eyes[columns], fit.eyes[columns], rtol=1e-3)
    assert fit.predict(at=5)["predicted"].tolist() == pytest.approx(scored.forecast["predicted"])


def test_an_age_is_used_even_by_a_model_without_it(fit, export):
    forecast = stanprog.predict(fit, export, age="years", at=5).forecast
    first = pd.read_csv(export, sep=";", decimal=",")["years"][0]
    assert forecast["age"][0] == pytest.approx(first + 5)


def test_a_fault_of_ours_in_power_is_not_blamed_on_the_model(fit, monkeypatch):
    monkeypatch.setattr("stanprog.mixed.model.RatesModel.trial_eyes", lambda _: {}["ours"])
    with pytest.raises(KeyError, match="ours"):
        stanprog.power(fit, slowing=0.3, per_arm=50)
