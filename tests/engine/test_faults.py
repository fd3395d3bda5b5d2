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
from stanprog.engine.build import STAN, executable_path
from stanprog.engine.cache import PACKAGE
from stanprog.engine.toolchain import toolchain_folder

FLAGS = ["--outcome", "rnfl", "--family", "gaussian", "--noise", "constant", "--nest", "eye"]
# Keeps Stan busy for long.
SLOW = [*FLAGS, "--method", "nuts", "--min-ess", "100000"]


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
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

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


# Runs the command once, then forks a run for each line of input and kills it at that share of
# a whole run's time. The imports are done only once, so every kill falls within the work.
KILLER = """
import os, shutil, signal, sys, time
from stanprog.cli.main import main

def run(share):
    shutil.rmtree(os.environ["STANPROG_CACHE"])
    if not (child := os.fork()):
        os.setpgid(0, 0)
        os._exit(main(sys.argv[1:]))
    os.setpgid(child, child)
    began = time.monotonic()
    if share is not None:
        time.sleep(share * whole)
        os.killpg(child, signal.SIGKILL)
    return os.waitpid(child, 0)[1], time.monotonic() - began

answers, sys.stdout = sys.stdout, sys.stderr
main(sys.argv[1:])
_, whole = run(None)
for line in sys.stdin:
    print(run(float(line))[0], file=answers, flush=True)
"""


@pytest.mark.parametrize("moments", [3, pytest.param(20, marks=pytest.mark.long)])
def test_sigkill_at_any_moment_leaves_nothing_wrong(start, cohort, right, cli, tmp_path, moments):
    words = ["rates", cohort, *FLAGS, "--no-report", "--jobs", "1", "--out", tmp_path / "out"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    endings = []
    with subprocess.Popen([sys.executable, "-c", KILLER, *words], **pipes) as killer:
        for share in np.arange(1, moments + 1) / moments:
            print(share, file=killer.stdin, flush=True)
            endings.append(int(killer.stdout.readline()))
            if (tmp_path / "out" / "summary.json").exists():
                assert_right(tmp_path / "out", right)
            assert cli(*words)[0] == 0
            assert_right(tmp_path / "out", right)
            assert not [*(tmp_path / "out").glob("*.partial"), *tmp_path.rglob("data.json")]
    assert signal.SIGKILL in endings and set(endings) <= {0, signal.SIGKILL}


@pytest.mark.parametrize(
    ("stop", "jobs"), [(signal.SIGINT, "2"), (signal.SIGTERM, "1"), (signal.SIGHUP, "2")]
)
def test_an_interruption_leaves_no_stan_process_and_no_data(start, tmp_path, stop, jobs):
    process = start(*SLOW, "--jobs", jobs, preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL))
    children = sampling_children(process)
    assert list(tmp_path.glob("*/data.json"))
    process.send_signal(stop)
    _, err = process.communicate(timeout=60)
    assert process.returncode == (-stop if stop == signal.SIGHUP else 1)
    assert ("interrupted" in err or stop == signal.SIGHUP) and "Traceback" not in err
    assert not list(tmp_path.glob("*/data.json"))
    assert all(not c.is_running() or c.status() == psutil.STATUS_ZOMBIE for c in children)


def test_the_next_run_removes_a_killed_runs_data_but_not_a_live_ones(start, cohort, tmp_path):
    process = start(*SLOW, "--jobs", "1")
    sampling_children(process)
    os.killpg(process.pid, signal.SIGSTOP)
    files = list(tmp_path.glob("*/data.json"))
    stanprog.shrink_rates(cohort, outcome="rnfl", noise_sd=2)
    alive = [path.exists() for path in files]
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert alive == [True] and files[0].exists()
    stanprog.shrink_rates(cohort, outcome="rnfl", noise_sd=2)
    assert not files[0].parent.exists()


def test_a_comma_in_the_temporary_folder_is_named(cohort, cli, tmp_path, monkeypatch):
    (tmp_path / "a,b").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "a,b"))
    status, _, err = cli("rates", cohort, *FLAGS, "--no-cache", "--out", tmp_path / "out")
    assert status == 1 and "has a comma. Set TMPDIR" in err
    assert "has a comma" in stanprog.doctor()[-1].text


def test_a_killed_stan_process_is_a_clear_error(start, tmp_path):
    process = start(*SLOW)
    sampling_children(process)[-1].kill()
    _, err = process.communicate(timeout=60)
    assert process.returncode == 1 and "Stan stopped" in err and "Traceback" not in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("room", [5_000, 70_000, 150_000])
def test_a_full_disk_is_a_clear_error_and_spares_the_earlier_run(
    start, cohort, right, cli, tmp_path, room
):
    """A limit on file size makes the writes fail as a full disk does, at three stages."""
    right.save(tmp_path / "out")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        status, _, err = cli("rates", cohort, *FLAGS, "--out", tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert status == 1 and "File too large" in err
    assert_right(tmp_path / "out", right)
    assert not list(tmp_path.rglob("*.partial"))


def test_an_installation_can_be_read_only_and_paths_may_have_spaces_and_accents(
    start, right, tmp_path
):
    """Permissions do not bind root, so this looks for any change instead."""
    site = tmp_path / "site" / "stanprog"
    shutil.copytree(PACKAGE, site, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(STAN, site / "stan", dirs_exist_ok=True)

    def state():
        program = executable_path(STAN / "mixed.stan")
        paths = [*site.rglob("*"), program, *toolchain_folder().glob(f".{program.name}*")]
        return {path: path.stat().st_mtime_ns for path in paths}

    for path in [site, *site.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    before = state()
    odd = tmp_path / "données d'étude"
    odd.mkdir()
    environment = os.environ | {"PYTHONPATH": str(site.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= {"STANPROG_CACHE": str(odd / "mémoire"), "TMPDIR": str(odd)}
    assert start(*FLAGS, out=odd / "résultats 1", env=environment).wait() == 0
    assert state() == before
    assert_right(odd / "résultats 1", right)
