"""`reproduce` passes Monte Carlo error, and nothing else."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog.study.agreement import gap

STUDY = """
data = "eyes.csv"
outcome = "rnfl"
report = false

[[analysis]]
command = "rates"
family = "gaussian"
noise = "constant"
nest = "eye"

[[analysis]]
command = "predict"
model = "rates"
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("clinic")
    stanprog.simulate("rnfl", 400).to_csv(home / "eyes.csv", index=False)
    (home / "study.toml").write_text(STUDY)
    stanprog.release(home / "study.toml", home / "release")
    return home


@pytest.fixture
def copy(home, tmp_path):
    return shutil.copytree(home / "release", tmp_path / "copy")


def again(home, copy):
    return stanprog.reproduce(copy, copy.parent / "again", data=home / "eyes.csv", cache=True)


def test_another_path_of_the_chains_agrees(home, copy):
    study = copy / "study.toml"
    study.write_text(study.read_text().replace("seed = 20240101", "seed = 7"))
    found = again(home, copy)
    assert found.status == 0 and "within Monte Carlo error" in repr(found), found
    assert found.analyses["state"].tolist() == ["done", "not compared"]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("comparison", lambda table: table.assign(elpd_loo=table["elpd_loo"] * 1.01)),
        ("baseline", lambda table: table.assign(mean=table["mean"] + 0.1)),
        ("population", lambda table: table[1:]),
        ("population", lambda table: table.assign(estimate=np.nan)),
    ],
)
def test_a_changed_table_does_not_pass(home, copy, name, change):
    path = copy / "results" / "rates" / f"{name}.csv"
    change(pd.read_csv(path)).to_csv(path, index=False)
    found = again(home, copy)
    assert found.status == 1 and f"{name}.csv did not come out" in repr(found)


def test_a_release_without_its_tables_does_not_pass(home, copy):
    shutil.rmtree(copy / "results")
    assert again(home, copy).analyses["state"][0] == "different"
    manifest = json.loads((copy / "release.json").read_text())
    del manifest["tables"]
    (copy / "release.json").write_text(json.dumps(manifest | {"format_version": 1}))
    found = again(home, copy)
    assert found.status == 1 and "No table was compared" in repr(found)


def test_a_table_may_have_gained_rows_and_columns():
    old = pd.DataFrame({"method": ["a", "c"], "elpd_loo": [-80_000.0, -90_000.0]})
    new = pd.DataFrame({"method": list("abc"), "elpd_loo": [-80_003.0, 0, -90_000], "more": 1})
    assert 0 < gap(old, new) < 1
    assert gap(old.assign(elpd_loo=old["elpd_loo"] + 1500), new) > 1
    assert gap(new, old) > 1
