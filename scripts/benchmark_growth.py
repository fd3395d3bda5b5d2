"""A 21-point grid with covariates and a bootstrap, against the paper's iteration in lme4.

Usage: python scripts/benchmark_growth.py [--large]
Needs Rscript with lme4 and jsonlite. lme4 is timed on a few of the fits, scaled up to all of
them, and credited with using every core perfectly. --large adds 15,000 eyes, and takes minutes.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib

import stanprog

PEER = Path(__file__).parent / "peers" / "lme4_growth.R"
GRID, SAMPLES = 21, 1000
MODEL = {"age": "age", "covariates": "hypercholesterolemia + hypertension"}
QUIET = {"cache": False, "progress": False}
# The first two do what lme4 does, and bootstrap at a fixed power as the paper does.
RUNS = {
    "direct": {
        "model": "paper",
        "method": "ml",
        "lambda_": 0.45,
        "checks": False,
        "bootstrap": SAMPLES,
    },
    "iterated": {
        "model": "paper",
        "method": "iterated",
        "lambda_": 0.45,
        "checks": False,
        "bootstrap": SAMPLES,
    },
    "paper": {"model": "paper"},
    "defaults": {},
}


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    value = function(*arguments, **options)
    return time.perf_counter() - start, value


def lme4(path, grid_fits, samples):
    out = path.with_suffix(".json")
    subprocess.run(["Rscript", PEER, path, out, str(grid_fits), str(samples)], check=True)
    return json.loads(out.read_text())


def compare(eyes, folder, grid_fits, samples, runs):
    path = folder / f"{eyes}.csv"
    stanprog.simulate("atrophy", eyes).to_csv(path, index=False)
    peer = lme4(path, grid_fits, samples)
    total = peer["seconds_per_fit"] * (GRID + SAMPLES) / joblib.cpu_count()
    print(f"{eyes:,} eyes: lme4 {peer['seconds_per_fit']:.3f} s a fit, so {total:,.0f} s in all")
    for name in runs:
        options = RUNS[name]
        took, fit = seconds(stanprog.fit_growth, path, **MODEL, **QUIET, **options)
        line = f"  {name:<14}{took:7.1f} s" + (
            f"{total / took:7.1f} x" if "bootstrap" in options else ""
        )
        if name == "iterated":
            gap = fit.summary["log_likelihood"] - peer["log_likelihood"]
            line += f"   log-likelihood {gap:+.4f} from lme4's"
        print(line + ("" if fit.converged else "   NOT CONVERGED"), flush=True)
    command = [sys.executable, "-m", "stanprog", "growth", path, "--no-cache", "--no-progress"]
    command += [f"--{name}={value}" for name, value in MODEL.items()]
    command += ["--out", folder / f"out{eyes}"]
    took, _ = seconds(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
    print(f"  {'command line':<14}{took:7.1f} s   (defaults, with start-up and report)")


def main():
    warm_up = stanprog.simulate("atrophy", 30)
    for model in ("mixed", "paper"):
        stanprog.fit_growth(warm_up, model=model, checks=False, **QUIET)
    print(f"Simulated cohorts, {joblib.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        compare(150, Path(folder), GRID, 40, RUNS)
        if "--large" in sys.argv:
            compare(15_000, Path(folder), 1, 1, ["direct"])


if __name__ == "__main__":
    main()
