"""Other systems' set-up, as far as Linux can show it, and sharing a process with cmdstanpy."""

import logging
import os

import pytest

import stanprog
from stanprog.engine import toolchain


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Nothing is installed, and the only channel is an empty folder."""
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.setenv("STANPROG_TOOLCHAIN", str(tmp_path / "tools"))
    monkeypatch.setenv("STANPROG_CHANNEL", (tmp_path / "mirror").as_uri())
    return tmp_path


def tool(folder, name, script=""):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize(("system", "remedy"), [("Windows", "WSL"), ("Darwin", "xcode-select")])
def test_a_system_that_would_fail_stops_before_the_download(fresh, monkeypatch, system, remedy):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setenv("PATH", str(fresh))
    for build in (False, True):
        findings = stanprog.doctor(build=build)
        assert [finding.state for finding in findings] == ["ok", "problem"]
        assert remedy in findings[1].text and "doctor" not in findings[1].text
    assert not (fresh / "tools").exists()


def test_macos_builds_with_the_sdk_of_its_command_line_tools(fresh, monkeypatch):
    tool(fresh / "bin", "xcode-select")
    tool(fresh / "bin", "xcrun", "echo /sdk")
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setenv("PATH", str(fresh / "bin"))
    assert toolchain.locate().environment()["SDKROOT"] == "/sdk"


def test_windows_finds_make_and_tbb_for_the_users_cmdstan(fresh, monkeypatch):
    library = fresh / "bin"
    tool(library, "mingw32-make")
    monkeypatch.setattr("platform.system", lambda: "Windows")
    monkeypatch.setenv("PATH", str(fresh))
    monkeypatch.delenv("MAKE", raising=False)
    own = toolchain.Toolchain(library / "cmdstan", "2.39.0", None)
    assert own.make() == str(library / "mingw32-make")
    assert str(library) in own.environment()["PATH"].split(os.pathsep)


def test_a_mirror_is_asked_instead_of_conda_forge(fresh):
    with pytest.raises(stanprog.SetupError, match=r"installed from file://.*mirror"):
        toolchain.ensure_installed()


def test_downloads_go_to_the_toolchains_folder_and_are_deleted(fresh, monkeypatch):
    async def solve(*_, **__):
        return []

    async def install(records, prefix, cache_dir, **_):
        for folder in (prefix, cache_dir):
            folder.mkdir(parents=True)
        used.append(cache_dir)

    used = []
    monkeypatch.delenv("RATTLER_CACHE_DIR", raising=False)
    monkeypatch.setattr("rattler.solve", solve)
    monkeypatch.setattr("rattler.install", install)
    assert toolchain.ensure_installed().installed
    assert used[0].is_relative_to(fresh / "tools") and not used[0].exists()


def test_cmdstanpy_is_silent_only_while_stanprog_runs_it(caplog):
    caplog.set_level(logging.INFO)
    cohort = stanprog.simulate("rnfl", 30)
    stanprog.fit_rates(cohort, outcome="rnfl", family="gaussian", method="ml", cache=False)
    logging.getLogger("cmdstanpy").warning("the user's own")
    assert [r.message for r in caplog.records if r.name == "cmdstanpy"] == ["the user's own"]
