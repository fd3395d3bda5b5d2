"""A pretend operation in the real fields, and a floor in simulated ones.

Usage: python scripts/validate_trajectories.py [STUDY ...]
Both fit the default model by maximum likelihood. "pretend" has 100 draws, and passes if at most 11
are significant, the binomial bound at the 1% level. It needs the real cohorts in STANPROG_COHORTS.
"floor" has 50 cohorts, and passes if the eyes' intervals cover 93 to 97% and the mean rate's bias
is within three of its standard errors.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from validate_default import QUIET, STUDIES, simulate

import stanprog

SETTINGS = {"method": "ml", "calibrate": False, **QUIET}
DRAWS, PATIENTS, COHORTS = 100, 200, 50


def pretend():
    """Each draw takes 200 patients with long series, and operates on half of their eyes."""
    fields = pd.read_csv(Path(os.environ["STANPROG_COHORTS"], "uwhvf_visits.csv"))
    fields = fields[fields.groupby(["patient", "eye"])["mtd"].transform("size") >= 6]
    rows = []
    for number in range(DRAWS):
        rng = np.random.default_rng(number)
        some = fields[
            fields["patient"].isin(rng.choice(fields["patient"].unique(), PATIENTS, False))
        ]
        eyes = some.groupby(["patient", "eye"])
        share = np.where(
            rng.random(eyes.ngroups) < 0.5, rng.uniform(0.2, 0.8, eyes.ngroups), np.nan
        )
        some = some.assign(event=share[eyes.ngroup()] * eyes["years"].transform("max"))
        fit = stanprog.fit_rates(some, outcome="mtd", change_at="event", **SETTINGS)
        found = {
            "slope_change": fit.population.set_index("parameter").loc["slope_change"],
            "difference": fit.change.set_index("quantity").loc["difference"],
        }
        for name, row in found.items():
            significant = not row["lower"] < 0 < row["upper"]
            rows.append([name, row["estimate"], significant, fit.converged])
    table = pd.DataFrame(rows, columns=["quantity", "estimate", "significant", "converged"])
    print(table := table.groupby("quantity").mean().round(4), flush=True)
    return table["significant"].max() <= 0.11


def floor():
    rows = []
    for number in range(COHORTS):
        visits, slopes = simulate(np.random.default_rng([9, number]), *STUDIES["effects"])
        limit = visits["md"].quantile(0.2)
        visits["md"] = visits["md"].clip(lower=limit)
        # Without censoring, varying noise has no estimate.
        models = {"censored": {"floor": limit}, "not": {"censor": False, "noise": "constant"}}
        for name, model in models.items():
            fit = stanprog.fit_rates(visits, outcome="md", **model, **SETTINGS)
            mean, lower, upper = (
                fit.summary[f"mean_eye_slope{e}"] for e in ("", "_lower", "_upper")
            )
            eyes = (
                pd.Series(slopes).between(fit.eyes["slope_lower"], fit.eyes["slope_upper"]).mean()
            )
            rows.append([name, mean - slopes.mean(), lower < -0.25 < upper, eyes, fit.converged])
    models = pd.DataFrame(rows, columns=["model", "bias", "mean", "eyes", "converged"]).groupby(
        "model"
    )
    print(table := models.mean().assign(se=models["bias"].sem()).round(4), flush=True)
    found = table.loc["censored"]
    return 0.93 <= found["eyes"] <= 0.97 and abs(found["bias"]) < 3 * found["se"]


if __name__ == "__main__":
    studies = {"pretend": pretend, "floor": floor}
    sys.exit(not all([studies[name]() for name in sys.argv[1:] or studies]))
