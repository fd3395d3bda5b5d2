"""Coverage of a patient-level covariate's effect on the slope when fellow eyes progress alike.

Usage: python scripts/validate_pairing.py [COHORTS]
Exits with 1 when the nested model's coverage is beyond binomial error of 95%.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats
from validate_default import fitted

from stanprog.mixed.simulate import RNFL, draw_effects

PATIENTS, YEARS = 100, np.arange(8.0)
CORRELATION, SLOPE_SCALE, EFFECT = 0.7, 0.8, -0.3
TRUTH = RNFL | {
    "patient_slope_scale": SLOPE_SCALE * np.sqrt(CORRELATION),
    "eye_slope_scale": SLOPE_SCALE * np.sqrt(1 - CORRELATION),
    "noise_scale": 2.0,
}
MODELS = {"nested": {}, "--nest eye": {"nest": "eye"}}
SETTINGS = {"outcome": "rnfl", "covariates": "exposed", "chains": 2, "min_ess": 100}
# The simulated noise has neither effect.
SETTINGS |= {"same_day": False, "first_visit": False}


def simulate(seed):
    """Both eyes of every patient, and their true slopes before the exposure's effect."""
    rng = np.random.default_rng(seed)
    level, slope, noise = draw_effects(rng, PATIENTS, "student", TRUTH)
    patient, side, visit = np.indices((PATIENTS, 2, len(YEARS))).reshape(3, -1)
    exposed, years = patient % 2, YEARS[visit]
    trend = level[patient, side] + (slope[patient, side] + EFFECT * exposed) * years
    columns = {"patient": patient, "eye": np.where(side, "OS", "OD"), "years": years}
    columns |= {"rnfl": rng.normal(trend, noise[patient, side]), "exposed": exposed}
    return pd.DataFrame(columns).assign(simulated=True), slope


def one_fit(data, seed, model):
    fit = fitted(data, seed=seed, **SETTINGS, **MODELS[model])[0]
    row = fit.table.set_index("parameter").loc["slope:exposed"]
    return {
        "model": model,
        "failed": bool(fit.problems),
        "covered": row["lower"] <= EFFECT <= row["upper"],
        **row[["estimate", "sd"]],
    }


def main(cohorts):
    fits, slopes = [], []
    for seed in range(cohorts):
        data, slope = simulate(seed)
        slopes.append(slope)
        fits += [one_fit(data, seed, model) for model in MODELS]
        covered = {fit["model"]: bool(fit["covered"]) for fit in fits[-len(MODELS) :]}
        print(f"{seed + 1}/{cohorts}: {covered}", file=sys.stderr, flush=True)
    table = (
        pd.DataFrame(fits)
        .groupby("model", sort=False)
        .agg(
            failed=("failed", "sum"),
            coverage=("covered", "mean"),
            mean_estimate=("estimate", "mean"),
            sd_of_estimates=("estimate", "std"),
            mean_posterior_sd=("sd", "mean"),
        )
    )
    low, high = np.array(stats.binom.interval(0.95, cohorts, 0.95)) / cohorts
    print(f"{cohorts} simulated cohorts of {PATIENTS} patients. The true effect is {EFFECT}.")
    print(f"Fellow eyes' true slopes correlate at {np.corrcoef(np.vstack(slopes).T)[0, 1]:.3f}.")
    print(table.round(3).to_string(), f"Chance allows {low:.3f} to {high:.3f}.", sep="\n")
    return int(not low <= table.loc["nested", "coverage"] <= high)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 200))
