import io
import json
import re
import shutil
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

import stanprog
from stanprog.engine.cache import PACKAGE

EXAMPLE = Path(__file__).parents[2] / "scripts" / "studies" / "five_papers.toml"
# The example's analyses, with less resampling.
LIGHTER = {
    "rates": {"family": "gaussian", "noise": "constant", "prior": {"scale": 2}},
    "backtest": {"family": "gaussian", "history": 3, "method": "ml"},
    "detection": {"family": "gaussian", "noise": "constant", "method": "ml", "stable_eyes": 1000},
    "trial": {"simulations": 200},
    "atrophy": {"method": "ml", "bootstrap": 20, "mass_points": 2},
    "distribution": {"bootstrap": 40, "studies": False, "deconvolve": False},
    "conversion": {"bootstrap": 50, "stability": 2},
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The example study, on files that have clinic numbers, dates and birthdays."""
    home, names = tmp_path_factory.mktemp("clinic"), set()
    document = tomllib.loads(EXAMPLE.read_text())
    for entry in document["analysis"]:
        entry |= LIGHTER.get(entry["name"], {})
        if "data" in entry:
            cohort = stanprog.simulate(entry["data"]["kind"], min(entry["data"]["eyes"], 300))
            cohort["patient"] = "MRN-4" + cohort["patient"].str[-3:] + "X"
            days = pd.to_timedelta((365.25 * cohort.pop("years")).round(), "D")
            cohort = cohort.assign(seen=pd.Timestamp("2011-05-17") + days, born="1948-02-29")
            entry |= {"data": str(home / f"ward 9 {entry['data']['kind']}.csv"), "time": "seen"}
            cohort.drop(columns="simulated").to_csv(entry["data"], index=False)
            names |= set(cohort["patient"])
    next(e for e in document["analysis"] if e["name"] == "structure")["show_patient"] = "MRN-4002X"
    (home / "study.toml").write_text("# Check MRN-4001X again.\n" + tomli_w.dumps(document))
    assert stanprog.release(home / "study.toml", home / "release").status == 0
    return home, names


def contents(folder):
    for path in folder.rglob("*"):
        if path.suffix == ".zip":
            with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
                yield from ((name, archive.read(name).decode()) for name in archive.namelist())
        elif path.is_file():
            yield str(path.relative_to(folder)), path.read_text()


def test_a_release_holds_no_identifier_date_path_or_row_of_an_eye(released):
    home, names = released
    files = dict(contents(home / "release"))
    text = "\n".join([*files, *files.values()])
    assert len(names) > 200 and not [name for name in names if name in text]
    assert str(home) not in text and "ward 9" not in text
    assert not re.search(r"(19[4-9]|20[1-2])\d-\d\d-\d\d", text)
    for name, content in files.items():
        if name.startswith("results/"):
            assert "<image" not in content  # A cloud of points.
            assert not name.endswith(".csv") or "patient" not in content.split("\n")[0].split(",")
    for name in (
        "stan/mixed.stan",
        "data_dictionary.md",
        "results/rates/model.json",
        "results/rates/figures/slopes.svg",
    ):
        assert name in files
    assert (
        "numpy==" in files["requirements.txt"]
        and json.loads(files["release.json"])["seeds"]["rates"] == 1
    )
    assert (
        "Gaussian random intercepts" in files["methods.md"]
        and "Behning and others" in files["methods.md"]
    )


def test_the_released_source_is_the_whole_package(released):
    (source,) = (released[0] / "release" / "software").iterdir()
    files = [path for path in PACKAGE.rglob("*.*") if path.suffix not in (".pyc", ".typed")]
    names = {f"source/stanprog/{path.relative_to(PACKAGE).as_posix()}" for path in files}
    with zipfile.ZipFile(source) as archive:
        assert names <= set(archive.namelist())


def test_a_dated_event_has_a_stand_in_that_runs(tmp_path):
    cohort, start = stanprog.simulate("rnfl", 60), pd.Timestamp("2011-05-17")
    number = cohort["patient"].factorize()[0]
    cohort["years"] = start + pd.to_timedelta((365.25 * cohort["years"]).round(), "D")
    cohort["operated"] = start + pd.to_timedelta(np.where(number % 3, 600 + number, np.nan), "D")
    cohort.to_csv(tmp_path / "eyes.csv", index=False)
    entry = {"command": "rates", "data": "eyes.csv", "outcome": "rnfl", "change_at": "operated"}
    entry |= {"family": "gaussian", "noise": "constant", "method": "ml", "report": False}
    (tmp_path / "study.toml").write_text(tomli_w.dumps({"analysis": [entry]}))
    stanprog.release(tmp_path / "study.toml", tmp_path / "release")
    study = stanprog.run_study(tmp_path / "release/stand-in/study.toml", tmp_path / "out")
    assert study.status == 0 and 25 < study["rates"].change["eyes"][0] < 55


def test_a_moved_release_reproduces_and_notices_a_changed_number(released, tmp_path, cli):
    home, _ = released
    copy = shutil.copytree(home / "release", tmp_path / "copy")
    table = copy / "results" / "atrophy" / "population.csv"
    pd.read_csv(table).eval("estimate = estimate * 1.2").to_csv(table, index=False)
    study = copy / "study.toml"
    study.write_text(f"report = false\n{study.read_text()}")
    status, out, _ = cli("reproduce", copy, "--data", home, "--out", tmp_path / "again", "--cache")
    assert status == 1 and "atrophy: different" in out and out.count("are identical") == 7
    status, _, err = cli(
        "reproduce", copy, "--data", tmp_path / "copy", "--out", tmp_path / "again"
    )
    assert status == 2 and "checksum" in err


@pytest.mark.long
def test_the_stand_in_study_runs_and_is_labelled(released, tmp_path):
    folder = released[0] / "release" / "stand-in"
    (tmp_path / "study.toml").write_text("report = false\n" + (folder / "study.toml").read_text())
    for path in folder.glob("*.csv"):
        cohort = pd.read_csv(shutil.copy(path, tmp_path))
        assert cohort["simulated"].all() and "born" not in cohort and "true_slope" not in cohort
    study = stanprog.run_study(tmp_path / "study.toml", tmp_path / "out")
    assert study.analyses["state"].tolist() == ["done"] * 8, study
    assert study["rates"].model["estimates"]["slope"] == pytest.approx(-0.4, abs=0.25)


def test_a_folder_with_other_files_is_refused(released):
    with pytest.raises(stanprog.InputError, match="would be published"):
        stanprog.release(released[0] / "study.toml", released[0])
