import os
import shutil
import subprocess
import sys

import pytest

import stanprog
from stanprog.engine.toolchain import toolchain_folder

# A tiny program stands in for the real one, whose compilation takes a minute and is no different.
START = """
import os, pathlib, subprocess, sys
from stanprog.cli.main import main
from stanprog.engine.build import executable

subprocess.run([executable(pathlib.Path("tiny.stan")), "info"], check=True, capture_output=True)
os.environ |= {"STANPROG_TOOLCHAIN": sys.argv[1], "CMDSTAN": sys.argv[2]}
sys.exit(main(sys.argv[3:]))
"""


@pytest.mark.long
def test_eight_cold_starts_at_once_install_and_compile_once(tmp_path):
    """With no CmdStan, no compiled program and no cached fit, and one output folder."""
    stanprog.simulate("rnfl", 50).to_csv(tmp_path / "eyes.csv")
    (tmp_path / "tiny.stan").write_text("parameters { real x; } model { target += -x * x; }")
    unset = ("CMDSTAN", "RATTLER_CACHE_DIR", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"STANPROG_TOOLCHAIN": str(tmp_path / "tools"), "STANPROG_CACHE": "cache"}
    environment["HOME"] = str(tmp_path / "home")
    words = [sys.executable, "-c", START, toolchain_folder(), os.environ.get("CMDSTAN", "")]
    words += ["rates", "eyes.csv", "--outcome", "rnfl", "--family", "gaussian"]
    words += ["--noise", "constant", "--method", "ml", "--no-report"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen(words, cwd=tmp_path, env=environment, **pipes) for _ in range(8)]
    outs, errs = zip(*(run.communicate() for run in runs), strict=True)
    left = sorted(path.name for path in (tmp_path / "tools").glob("[!.]*"))
    shutil.rmtree(tmp_path / "tools")
    assert [run.returncode for run in runs] == [0] * 8, errs
    assert len(set(outs)) == 1
    assert ["".join(errs).count(step) for step in ("Installing", "Compiling tiny")] == [1, 1]
    assert stanprog.load(tmp_path / "stanprog-rates").summary["eyes"] == 50
    assert left == ["cmdstan-2.39.0", "programs"] and not list(tmp_path.glob("home/**/rattler"))
