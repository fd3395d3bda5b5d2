"""Coverage of `growth`'s intervals, and the bias of its forecasts, over simulated cohorts.

Usage: python scripts/validate_growth.py [COHORTS_PER_POWER]
Exits with 1 when a coverage or the forecasts' bias is beyond chance, by Bonferroni's rule.
"""

import os
import sys
import tempfile

import numpy as np
import pandas as pd
from scipy import stats

import stanprog
from stanprog.analyses.growth.model import population_of
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.outlook import Outlook
from stanprog.analyses.growth.simulate import COVARIATES, simulate_atrophy, true_parameters
from stanprog.analyses.growth.study import read_study
from stanprog.mixed import boxcox

POWERS = (0.0, 0.25, 0.45, 0.7)
EYES = 150
SETTINGS = {"age": "age", "covariates": " + ".join(COVARIATES), "checks": False, "progress": False}
CHECKED = ["lambda", *(f"rate:{name}" for name in COVARIATES)]


def coverage(fit, truth, eyes):
    rows = fit.population.set_index("parameter")
    found = {name: rows.lower[name] <= truth[name] <= rows.upper[name] for name in CHECKED}
    onset = eyes["true_onset_age"].between(fit.eyes["onset_lower"], fit.eyes["onset_upper"])
    return found | {"onset_age": onset.mean()}


def forecast_errors(fit, data, truth, eyes):
    """Relative to the true expected area, a year after each eye's last visit."""
    study = read_study(data, GrowthOptions.given(SETTINGS))
    points, draws = (population_of(fit.model, part) for part in ("parameters", "draws"))
    outlook = Outlook(study.cohorts, points, draws, plug_in=False)
    years = study.visits.eyes["follow_up"].to_numpy() + 1
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    trend = (eyes["true_intercept"] + eyes["true_rate"] * years).to_numpy()
    areas = boxcox.inverse(trend[:, None] + truth["noise_scale"] * nodes, truth["lambda"])
    expected = np.average(areas, axis=1, weights=weights)
    line = outlook.fitted(0.05)
    forecasts = {
        "stanprog": outlook.forecast(np.arange(len(years)), years)["predicted"],
        "naive": boxcox.inverse(line["intercept"] + line["rate"] * years, points["lambda"]),
    }
    errors = {name: 100 * (f.sum() / expected.sum() - 1) for name, f in forecasts.items()}
    return errors | {"kind": "mean" if outlook.has_mean else "median (λ < 0)"}


def one_cohort(power, seed):
    data, truth = simulate_atrophy(EYES, seed, power), true_parameters(power)
    bayes, ml = (
        stanprog.fit_growth(data, method=method, bootstrap=200, jobs=1, **SETTINGS)
        for method in ("auto", "ml")
    )
    eyes = bayes.eyes[["patient", "eye"]].merge(
        data[data["area"] > 0].groupby(["patient", "eye"]).head(1)
    )
    covered = [
        {"method": name, "power": power, "converged": fit.converged, **coverage(fit, truth, eyes)}
        for name, fit in (("Bayesian", bayes), ("ml", ml))
    ]
    return covered, {"power": power, **forecast_errors(bayes, data, truth, eyes)}


def main(each):
    pd.set_option("display.width", 160, "display.max_columns", None)
    with tempfile.TemporaryDirectory() as os.environ["STANPROG_CACHE"]:
        runs = [one_cohort(p, 10_000 * i + n) for i, p in enumerate(POWERS) for n in range(each)]
    covered = pd.DataFrame([row for rows, _ in runs for row in rows])
    covered = covered.set_index(["method", "power"]).astype(float)
    overall = covered.groupby("method").mean()
    print(f"{len(runs)} simulated cohorts of {EYES} eyes. Coverage of 95% intervals:")
    print(covered.groupby(["method", "power"]).mean().round(3), overall.round(3), sep="\n\n")

    # A cohort's onsets share its error in λ and tend to miss together, so cohorts are the trials.
    checked = overall.drop(columns="converged").stack()
    low, high = np.array(stats.binom.interval(1 - 0.05 / len(checked), len(runs), 0.95)) / len(runs)
    print(f"\nChance allows {low:.3f} to {high:.3f}.")
    passed = checked.between(low, high).all()

    errors = pd.DataFrame([error for _, error in runs]).set_index(["kind", "power"])
    bias = errors.groupby("kind").agg(["mean", "sem", "count"])
    print("\nBias of the forecast area, %:")
    print(
        errors.groupby(["kind", "power"]).agg(["mean", "sem"]).round(2), bias.round(2), sep="\n\n"
    )
    own = bias.loc["mean", "stanprog"]
    return int(not (passed and abs(own["mean"]) < 2 * own["sem"]))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 50))
