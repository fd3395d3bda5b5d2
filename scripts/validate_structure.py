"""Accuracy and coverage of `structure` where the true slopes are known.

Usage: validate_structure.py simulated [EYES [COHORTS [METHOD]]]
       validate_structure.py lei FOLDER      (the folder of lei_progressing.csv and lei_true.csv)
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import stanprog
from stanprog.analyses.structure.simulate import MISMATCHES, simulate_paired

LENGTHS = (5, 13)
QUIET = {"outcome": "ms", "progress": False, "jobs": 1}
EYE = ["patient", "eye"]


def scores(table, truth):
    """By series length: the slopes' mean squared errors, and their intervals' coverage."""
    truth = table.join(truth.rename("truth"), on=EYE)["truth"]
    slopes = table.filter(["slope", "fields_only_slope", "ols_slope"])
    covered = truth.between(table["slope_lower"], table["slope_upper"])
    return (slopes.sub(truth, axis=0) ** 2).assign(coverage=covered).groupby(table["visits"]).mean()


def shown(means):
    return means.assign(**means.filter(like="slope") ** 0.5).round(4).to_string()


def with_placebo(cohort, column, rng):
    """Each eye keeps its level and its noise, but its images are shuffled in time."""
    return cohort.assign(**{column: cohort.groupby(EYE)[column].transform(rng.permutation)})


def simulated(eyes=179, cohorts=5, method="auto"):
    """Each length is a fit of its own, so the rates are those that eyes.csv would hold."""
    results, gains = {}, {}
    for seed in range(int(cohorts)):
        for mismatch in [*MISMATCHES, "placebo"]:
            cohort = simulate_paired(int(eyes), seed, mismatch.replace("placebo", "moderate"), 13)
            if mismatch == "placebo":
                cohort = with_placebo(cohort, "rim_area", np.random.default_rng(seed))
            fits = [
                stanprog.fit_structure(
                    cohort.groupby(EYE).head(length),
                    structure="rim_area",
                    method=method,
                    longest_series=30 if length == LENGTHS[-1] else 3,
                    **QUIET,
                )
                for length in LENGTHS
            ]
            table, fit = pd.concat([fit.eyes for fit in fits], ignore_index=True), fits[-1]
            results[mismatch, seed] = scores(table, cohort.groupby(EYE)["true_slope"].first())
            gains[mismatch, seed] = {
                "gain": fit.summary["gain"],
                "above 0": fit.summary["gain_lower"] > 0,
                "below 0": fit.summary["gain_upper"] < 0,
                "forecast coverage": fit.lengths["coverage"].mean(),
                "converged": all(fit.converged for fit in fits),
            }
    groups = pd.concat(results, names=["mismatch", "seed"]).groupby(["mismatch", "visits"])
    print(f"Simulated: {cohorts} cohorts of {eyes} eyes. Root mean square errors of the slopes\n")
    print(shown(groups.mean().assign(coverage_se=groups["coverage"].sem())))
    print(pd.DataFrame(gains).T.astype(float).groupby(level=0).mean().round(4).to_string())


def read_lei(path):
    table = pd.read_csv(path, dtype={"patient": str}).replace({"eye": {"R": "OD", "L": "OS"}})
    ms = 10 * np.log10((10 ** (table.filter(regex=r"^vf\.") / 10)).mean(axis=1))
    return table[[*EYE, "years"]].assign(ms=ms, rnfl=table.filter(regex=r"^oct\.").mean(axis=1))


def lei(folder):
    seen, true = (read_lei(Path(folder) / f"lei_{name}.csv") for name in ("progressing", "true"))
    truth = true.groupby(EYE).apply(lambda eye: np.polyfit(eye["years"], eye["ms"], 1)[0])
    for visits in (4, 6, 10):
        early = seen.groupby(EYE).head(visits)
        fit = stanprog.fit_structure(early, structure="rnfl", **QUIET)
        rates = stanprog.fit_rates(early, calibrate=False, **QUIET).eyes
        print(shown(scores(fit.eyes, truth).assign(rates_slope=scores(rates, truth)["slope"])))
        print({name: fit.summary[name] for name in ("imaging_weight", "converged")})
    placebos = (with_placebo(seen, "rnfl", np.random.default_rng(seed)) for seed in range(3))
    fits = (
        stanprog.fit_structure(p, structure="rnfl", method="laplace", **QUIET) for p in placebos
    )
    for name, found in [("imaging", fit), *(("placebo", placebo) for placebo in fits)]:
        print(name, {n: round(found.summary[n], 5) for n in ("gain", "gain_lower", "gain_upper")})


if __name__ == "__main__":
    {"simulated": simulated, "lei": lei}[sys.argv[1]](*sys.argv[2:])
