"""Time `structure` against MCMCpack and mcr, and measure its memory. Needs Rscript on PATH."""

import json
import subprocess
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import stanprog_cost

import stanprog
from stanprog.analyses.structure.lines import plain_cohort
from stanprog.analyses.structure.paper import rolling_forecasts
from stanprog.analyses.structure.scaling import passing_bablok
from stanprog.analyses.structure.series import Series

ROOT = Path(__file__).resolve().parent.parent
SMALL = ROOT / "tests/data/paired_simulated.csv"
SCALE, PEER_EYES, LARGE_PAIRS = 6.06, 40, 50_000
COLUMNS = {"outcome": "ms", "structure": "rim_area"}


def best(work, repeat=5):
    return min(timeit.repeat(work, number=1, repeat=repeat))


def peer(data, eyes, folder):
    script, out = ROOT / "scripts/peers/mcmcpack_structure.R", folder / "peer.json"
    subprocess.run(["Rscript", script, data, str(SCALE), str(eyes), out], check=True)
    return json.loads(out.read_text())


def series_of(cohort):
    eye, years = pd.factorize(cohort["patient"])[0], cohort["years"].to_numpy()
    patient, measures = np.arange(eye.max() + 1), (cohort[n].to_numpy() for n in COLUMNS.values())
    return Series(*(plain_cohort(eye, years, values, patient) for values in measures))


def command(data, folder):
    """Seconds and peak memory in MB of the whole command, report included."""
    flags = [f"--{name}={value}" for name, value in COLUMNS.items()]
    return stanprog_cost("structure", data, *flags, "--out", "out", folder=folder)[:2]


def row(task, ours, theirs=None):
    against = f"{theirs:.3g} s | {theirs / ours:,.1f}×" if theirs else "|"
    print(f"| {task} | {ours:.3g} s | {against} |")


def main(folder):
    large = folder / "large.csv"
    stanprog.simulate("paired", LARGE_PAIRS // 8)[:LARGE_PAIRS].to_csv(large, index=False)
    commands = {data: command(data, folder) for data in (SMALL, large)}
    peers = {SMALL: peer(SMALL, PEER_EYES, folder), large: peer(large, 1, folder)}
    theirs, small = pd.DataFrame(peers[SMALL]["eyes"]), series_of(pd.read_csv(SMALL))
    print("| Task (simulated data) | stanprog | Peer | Ratio |\n| --- | --- | --- | --- |")
    count = len(rolling_forecasts(small, 30, SCALE)[0])
    seconds = best(lambda: rolling_forecasts(small, 30, SCALE))
    row(f"{count:,} regressions, paper prior", seconds, count * theirs["seconds"].median())
    for data, (seconds, memory) in commands.items():
        time_cohort(data, peers[data]["scale_seconds"], seconds, memory)
    ours = stanprog.fit_structure(SMALL, **COLUMNS, prior="paper", scale=SCALE, cache=False).eyes
    names = ["slope", "slope_sd", "slope_lower", "slope_upper"]
    gaps = (ours[names][:PEER_EYES] - theirs[names]).div(theirs["slope_sd"], axis=0)
    print(f"\nDifference from MCMCregress in posterior SDs, over {PEER_EYES} eyes")
    print(pd.DataFrame({"rms": gaps.pow(2).mean() ** 0.5, "largest": gaps.abs().max()}).round(4))


def time_cohort(data, peer_seconds, command_seconds, memory):
    cohort = pd.read_csv(data)
    series, size = series_of(cohort), f"{len(cohort):,} pairs"
    scaling = best(
        lambda: passing_bablok(series.images.outcome, series.fields.outcome, series.fields.eye), 3
    )
    row(f"Scale and intervals, {size}", scaling, peer_seconds)
    for prior in ("paper", "calibrated"):
        fit = partial(stanprog.fit_structure, cohort, **COLUMNS, prior=prior, cache=False)
        row(f"`fit_structure`, {prior} prior, {size}", best(fit, 2))
    row(f"Command with report, {size} (peak {memory:.0f} MB)", command_seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
