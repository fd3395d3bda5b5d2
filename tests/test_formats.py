"""What a release stored still opens. The samples, all simulated, are never regenerated."""

import json

import pandas as pd
import pytest
import xarray

import stanprog
from stanprog.core.bundle import as_bytes, unpack, write_bundle


@pytest.fixture
def samples(data):
    return data / "formats" / "1"


@pytest.mark.parametrize("name", ["rates", "growth"])
def test_a_saved_fit_opens_whole_and_its_model_forecasts_as_it_did(samples, name):
    fit = stanprog.load(samples / name)
    assert fit.summary == json.loads((samples / name / "summary.json").read_text())
    assert fit.model == json.loads((samples / name / "model.json").read_text())
    assert "report.html" in fit.files()
    then = pd.read_csv(samples / f"{name}_forecast.csv")
    now = stanprog.predict(
        samples / name / "model.json", samples / f"{name}_simulated.csv", at=5
    ).forecast
    pd.testing.assert_frame_equal(now[then.columns[3:-1]], then.iloc[:, 3:-1], rtol=1e-3)


@pytest.mark.parametrize(("name", "until"), [("loggamma", 60), ("calibrated", -15)])
def test_the_first_skewed_form_and_calibration_score_as_they_did(samples, name, until):
    """Only `noise_sd` has changed its meaning, and a forecast now stops at the measure's range."""
    folder = samples / name
    now = stanprog.predict(
        folder, folder / "new_simulated.csv", at=8, until=until, valid_range=(-99, 199)
    )
    for table in ("eyes", "forecast"):
        then = pd.read_csv(folder / f"{table}.csv").select_dtypes(float)
        then = then.drop(columns=["eye", "row", "noise_sd"], errors="ignore")
        pd.testing.assert_frame_equal(now.tables[table][then.columns], then, rtol=1e-3, atol=1e-3)


def test_a_saved_pointwise_model_scores_as_it_did(samples):
    now = stanprog.predict(samples / "fields", samples / "fields" / "new_simulated.csv").eyes
    then = pd.read_csv(samples / "fields" / "eyes.csv")
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-3, atol=1e-3)


def test_a_saved_posterior_opens(samples):
    tree = xarray.load_datatree(samples / "rates" / "posterior.nc")
    assert (
        tree.equals(stanprog.load(samples / "rates").posterior)
        and tree.attrs["format_version"] == 1
    )


def test_a_saved_tree_scores_as_it_did(samples):
    now = stanprog.fit_risk(
        samples / "risk_simulated.csv", tree_file=samples / "risk_model.json", validate=False
    )
    assert now.scores["node"].tolist() == pd.read_csv(samples / "risk_nodes.csv")["node"].tolist()


def test_a_release_and_its_study_file_still_reproduce(samples, tmp_path):
    found = stanprog.reproduce(samples / "release", tmp_path, data=samples / "rates_simulated.csv")
    assert found.status == 0, found


def test_a_later_or_damaged_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("stanprog.core.bundle.FORMAT_VERSION", 2)
        packed = as_bytes(lambda file: write_bundle({}, file))
    with pytest.raises(stanprog.InputError, match="Upgrade"):
        unpack(packed, "fit.zip")
    with pytest.raises(stanprog.InputError, match="damaged"):
        unpack(packed[:-9], "fit.zip")
