import os
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import stanprog
from stanprog.engine.fanout import cores

STUDY = """
[settings]
data = "eyes.csv"
outcome = "rnfl"
family = "gaussian"
noise = "constant"
report = false

[[analysis]]
name = "all"
command = "rates"
min-visits = 5
report = true

[[analysis]]
name = "sectors"
command = "rates"
outcome = ["rnfl", "upper sector"]
subgroups = "sex"
nest = "eye"

[[analysis]]
name = "trial"
command = "power"
model = "all"
slowing = 0.5
per-arm = 50
simulations = 200
"""
RUNS = ["all", *(f"sectors/{o}/{s}" for o in ("rnfl", "upper_sector") for s in "FM"), "trial"]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("STANPROG_CACHE", str(tmp_path / "cache"))
    cohort = stanprog.simulate("rnfl", 500)
    cohort["upper sector"] = cohort["rnfl"] + np.random.default_rng(0).normal(20, 2, len(cohort))
    cohort.to_csv(tmp_path / "eyes.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def tables(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.csv")}


def test_a_study_runs_its_batches_and_then_finds_them_cached(study, cli, tmp_path):
    assert set(stanprog.run_study(study, dry_run=True).analyses["state"]) == {"will run"}
    assert cli("run", study, "--out", tmp_path / "out", "--jobs", 1)[0] == 0
    assert pd.read_csv(tmp_path / "out" / "index.csv")["name"].tolist() == RUNS
    assert 'href="all/report.html"' in (tmp_path / "out" / "index.html").read_text()
    assert set(stanprog.run_study(study, dry_run=True).analyses["state"]) == {"cached"}

    women = pd.read_csv(tmp_path / "eyes.csv").query("sex == 'F'")
    alone = stanprog.fit_rates(
        women, outcome="rnfl", family="gaussian", noise="constant", nest="eye"
    )
    pd.testing.assert_frame_equal(stanprog.load(tmp_path / "out/sectors/rnfl/F").eyes, alone.eyes)


def test_one_failure_stops_only_what_needs_it_and_leaves_no_old_result(study, tmp_path):
    quick = STUDY.replace("report = true", "").replace("[settings]", '[settings]\nmethod = "ml"')
    study.write_text(quick)
    stanprog.run_study(study, tmp_path / "out", jobs=1)
    study.write_text(quick.replace("min-visits = 5", 'covariates = "absent"'))
    found = stanprog.run_study(study, tmp_path / "out", jobs=1)
    assert found.analyses["state"].tolist() == ["refused", *["done"] * 4, "skipped"]
    assert found.status == 2 and found["sectors/rnfl/M"].converged
    assert "no column &#39;absent&#39;" in (tmp_path / "out" / "index.html").read_text()
    for name in ("all", "trial"):
        with pytest.raises(stanprog.InputError, match="has no result"):
            found[name]
        assert not list((tmp_path / "out" / name).glob("[!.]*.*"))
        assert stanprog.load(tmp_path / "out" / name / "superseded").converged
    study.write_text(quick)
    assert stanprog.run_study(study, tmp_path / "out", jobs=1)["all"].converged
    assert not (tmp_path / "out/all/superseded/fit.zip").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("slowing", "slowng", r"analysis 3 \(trial\).*Did you mean 'slowing'"),
        ("0.5", "5", "--slowing must be at most 1"),
        ('"power"', '"doctor"', "no command 'doctor'"),
        ('"trial"', '"../trial"', "becomes a folder"),
        ('"trial"', '"ALL"', "earlier analysis"),
        ('model = "all"', 'model = "sectors"', "one rates, growth or fields fit"),
        ("eyes.csv", "absent.csv", "no file"),
        ("[settings]", '[settings]\nscheduler = "tcp://127.0.0.1:1"', "on the command line"),
        ("[settings]", "[settings]\nnose = 1", "takes the setting nose"),
        ("[settings]", "format_version = 99\n[settings]", "Upgrade"),
        ("[settings]", 'format_version = "1"\n[settings]', "without quotes, not '1'"),
        ("[settings]", "format_version = 0\n[settings]", "whole number from 1"),
        ("[settings]", 'outcome = "md"\n[settings]', "sets outcome both"),
        ("min-visits = 5", "min-visits = 5\nmin_visits = 6", "given twice"),
        ("[settings]", "[settings", "not valid TOML"),
        ("simulations = 200", "simulations = 1e12", "at most"),
        ('["rnfl", "upper sector"]', str(list(map(str, range(2001)))), "2,000 runs"),
    ],
    ids=lambda value: value[:20],
)
def test_the_whole_file_is_checked_before_anything_runs(study, tmp_path, old, new, message):
    study.write_text(STUDY.replace(old, new))
    with pytest.raises(stanprog.InputError, match=message):
        stanprog.run_study(study, tmp_path / "out")
    assert not (tmp_path / "out").exists() and not (tmp_path / "cache").exists()


@pytest.mark.long
def test_one_core_two_cores_and_a_cluster_that_loses_a_worker_agree(study, tmp_path, monkeypatch):
    for jobs in (1, 2):
        stanprog.run_study(study, tmp_path / str(jobs), jobs=jobs, cache=False)
    assert len(tables(tmp_path / "1")) > 30 and tables(tmp_path / "1") == tables(tmp_path / "2")

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        killed = []

        def kill_a_busy_worker():
            while not killed:
                for worker in list(cluster.scheduler.workers.values()):
                    if worker.processing and not killed:
                        os.kill(worker.pid, signal.SIGKILL)
                        killed.append(worker.pid)
                time.sleep(0.3)

        threading.Thread(target=kill_a_busy_worker, daemon=True).start()
        monkeypatch.setattr("stanprog.engine.cmdstan._call", None)  # No Stan runs on the client.
        stanprog.run_study(
            study, tmp_path / "dask", scheduler=cluster.scheduler_address, cache=False
        )
        assert killed and tables(tmp_path / "dask") == tables(tmp_path / "1")


def test_a_jobs_allocation_caps_the_cores(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert cores() == 1


def test_a_later_analysis_scores_with_an_earlier_tree(tmp_path):
    (tmp_path / "study.toml").write_text("""
        command = "risk"
        report = false
        bootstrap = 0
        [[analysis]]
        name = "tree"
        data = { kind = "conversion", eyes = 200 }
        event = "ga"
        predictors = "foci"
        stability = 0
        [[analysis]]
        name = "new"
        data = { kind = "conversion", eyes = 200, seed = 2 }
        tree-file = "tree"
    """)
    found = stanprog.run_study(tmp_path / "study.toml", tmp_path / "out", jobs=1)
    assert found["new"].nodes["rule"].tolist() == found["tree"].nodes["rule"].tolist()
