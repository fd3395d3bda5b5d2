"""Accuracy and coverage of `structure` on simulated cohorts, whose true slopes are known.

Usage: validate_structure.py [EYES [COHORTS]]. Prints the tables of docs/structure.md.
"""

import sys

import pandas as pd

import stanprog
from stanprog.analyses.structure.simulate import MISMATCHES, simulate_paired

SHOWN = (3, 5, 8, 12)


def scores(cohort, prior):
    """By series length: errors as ratios to least squares', and the intervals' coverage."""
    fit = stanprog.fit_structure(
        cohort, outcome="ms", structure="rim_area", prior=prior, cache=False
    )
    if fit.summary["fallback"]:
        return None
    table = fit.predictions
    truth = table["patient"].map(cohort.groupby("patient")["true_slope"].first())
    means = pd.DataFrame(
        {
            "squares": (table["slope"] - truth) ** 2,
            "ols_squares": (table["ols_slope"] - truth) ** 2,
            "covered": truth.between(table["slope_lower"], table["slope_upper"]),
        }
    )
    means, lengths = means.groupby(table["visits"]).mean(), fit.lengths.set_index("visits")
    return pd.DataFrame(
        {
            "slope error": (means["squares"] / means["ols_squares"]) ** 0.5,
            "slope coverage": means["covered"],
            "forecast error": lengths["rmspe"] / lengths["ols_rmspe"],
            "forecast coverage": lengths["coverage"],
        }
    )


def main(eyes=2000, cohorts=10):
    results = pd.concat(
        {
            (prior, mismatch, seed): scores(simulate_paired(eyes, seed, mismatch, 13), prior)
            for prior in ("calibrated", "paper")
            for mismatch in MISMATCHES
            for seed in range(cohorts)
        },
        names=["prior", "mismatch", "seed"],
    )
    means = results.groupby(["prior", "mismatch", "visits"], sort=False).mean()
    print(f"Simulated: means over {cohorts} cohorts of {eyes:,} eyes\n")
    print(means.query(f"visits in {SHOWN}").round(3).to_string())
    print("\nExtremes over lengths 3 to 12, of those means\n")
    print(means.groupby(level=[0, 1], sort=False).agg(["min", "max"]).round(3).to_string())
    print("\nExtremes over lengths and single cohorts\n")
    print(results.groupby(level=[0, 1], sort=False).agg(["min", "max"]).round(3).to_string())
    outside = ~results["slope coverage"].between(0.92, 0.98)
    print("\nShare of (cohort, length) cells whose slope coverage is outside 92 to 98%\n")
    print(outside.groupby(level=[0, 1], sort=False).mean().to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
