"""Whatever goes wrong, a run ends in the right result or a clear error, and a re-run mends it."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest

import stanprog
from stanprog.engine.build import STAN
from stanprog.engine.cache import PACKAGE
from stanprog.engine.toolchain import toolchain_folder

FLAGS = ["--outcome", "rnfl", "--family", "gaussian", "--noise", "constant", "--nest", "eye"]
# Keeps Stan busy for minutes.
SLOW = ["--outcome", "rnfl", "--method", "nuts", "--min-ess", "50000"]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "eyes.csv"
    stanprog.simulate("rnfl", 400).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def right(cohort):
    return stanprog.fit_rates(
        cohort, outcome="rnfl", family="gaussian", noise="constant", nest="eye"
    )


@pytest.fixture
def start(cohort, tmp_path, monkeypatch):
    """Start the command in a process of its own, with the cache and the results in tmp_path."""
    monkeypatch.setenv("STANPROG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    def run(*flags, out="out", **settings):
        words = [sys.executable, "-m", "stanprog", "rates", cohort, *flags, "--out", tmp_path / out]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(words, cwd=tmp_path, start_new_session=True, **pipes, **settings)

    return run


def assert_right(folder, right):
    pd.testing.assert_frame_equal(stanprog.load(folder).eyes, right.eyes, check_exact=True)
    assert (folder / "eyes.csv").read_bytes() == right.files(report=False)["eyes.csv"]


def sampling_children(process):
    while process.poll() is None:
        children = psutil.Process(process.pid).children()
        try:
            if found := [child for child in children if "method=sample" in child.cmdline()]:
                return found
        except psutil.Error:
            pass
        time.sleep(0.05)
    raise AssertionError(process.stderr.read())


def test_sigkill_at_twenty_moments_leaves_nothing_wrong(start, cohort, right, cli, tmp_path):
    began = time.monotonic()
    assert start(*FLAGS, "--no-report").wait() == 0
    whole = time.monotonic() - began
    for moment in np.random.default_rng(0).uniform(0.3, 1, 20) * whole:
        shutil.rmtree(tmp_path / "cache")
        process = start(*FLAGS, "--no-report")
        time.sleep(moment)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        if (tmp_path / "out" / "summary.json").exists():
            assert_right(tmp_path / "out", right)
        assert cli("rates", cohort, *FLAGS, "--no-report", "--out", tmp_path / "out")[0] == 0
        assert_right(tmp_path / "out", right)
        assert not list((tmp_path / "out").glob("*.partial"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_stan_process(start, stop):
    process = start(*SLOW, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    children = sampling_children(process)
    process.send_signal(stop)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 1 and "interrupted" in err and "Traceback" not in err
    assert all(not c.is_running() or c.status() == psutil.STATUS_ZOMBIE for c in children)


def test_a_killed_stan_process_is_a_clear_error(start, tmp_path):
    process = start(*SLOW)
    sampling_children(process)[-1].kill()
    _, err = process.communicate(timeout=60)
    assert process.returncode == 1 and "Stan stopped" in err and "Traceback" not in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("room", [5_000, 70_000, 150_000])
def test_a_full_disk_is_a_clear_error_and_spares_the_earlier_run(start, right, tmp_path, room):
    """A limit on file size makes the writes fail as a full disk does, at three stages."""
    right.save(tmp_path / "out")
    process = start(
        *FLAGS, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    _, err = process.communicate()
    assert process.returncode == 1 and "File too large" in err and "Traceback" not in err
    assert_right(tmp_path / "out", right)
    assert not list(tmp_path.rglob("*.partial"))


def test_an_installation_can_be_read_only_since_nothing_writes_to_it(start, right, tmp_path):
    """Permissions do not bind root, so this looks for any change instead."""
    site = tmp_path / "site" / "stanprog"
    shutil.copytree(PACKAGE, site, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(STAN, site / "stan", dirs_exist_ok=True)

    def state():
        tools = toolchain_folder()
        paths = [*site.rglob("*"), *tools.glob(".rates_*"), *tools.glob("programs/rates_*")]
        return {path: path.stat().st_mtime_ns for path in paths}

    for path in [site, *site.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    before = state()
    environment = os.environ | {"PYTHONPATH": str(site.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    assert start(*FLAGS, env=environment).wait() == 0
    assert state() == before
    assert_right(tmp_path / "out", right)


def test_paths_may_have_spaces_and_accents(start, right, tmp_path):
    odd = tmp_path / "données d'étude"
    odd.mkdir()
    environment = os.environ | {"STANPROG_CACHE": str(odd / "mémoire"), "TMPDIR": str(odd)}
    assert start(*FLAGS, out=odd / "résultats 1", env=environment).wait() == 0
    assert_right(odd / "résultats 1", right)
