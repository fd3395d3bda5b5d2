import os
import shutil
import subprocess
import sys

import stanprog


def test_eight_cold_starts_at_once_install_and_compile_once(tmp_path):
    """With no CmdStan, no compiled program and no cached fit, and one output folder."""
    stanprog.simulate("rnfl", 50).to_csv(tmp_path / "eyes.csv")
    environment = {name: value for name, value in os.environ.items() if name != "CMDSTAN"}
    environment |= {"STANPROG_TOOLCHAIN": str(tmp_path / "tools"), "STANPROG_CACHE": "cache"}
    words = [sys.executable, "-m", "stanprog", "rates", "eyes.csv", "--outcome", "rnfl"]
    words += ["--family", "gaussian", "--noise", "constant", "--method", "ml", "--no-report"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen(words, cwd=tmp_path, env=environment, **pipes) for _ in range(8)]
    outs, errs = zip(*(run.communicate() for run in runs), strict=True)
    shutil.rmtree(tmp_path / "tools")
    assert [run.returncode for run in runs] == [0] * 8, errs
    assert len(set(outs)) == 1
    assert ["".join(errs).count(step) for step in ("Installing", "Compiling")] == [1, 1]
    assert stanprog.load(tmp_path / "stanprog-rates").summary["eyes"] == 50
