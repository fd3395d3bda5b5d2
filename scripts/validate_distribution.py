"""Do the deconvolved intervals cover the truth, and how far off are the naive fits?

    python scripts/validate_distribution.py [COHORTS]

Each simulated cohort has 3,200 eyes with 4 yearly fields, and noise of 1 or 2 dB. The
default of 100 cohorts per noise level takes about 20 CPU minutes, and resumes from its
own cache in the working directory.
"""

import os
import sys

import pandas as pd

from stanprog.analyses.distribution.fit import fit_distribution
from stanprog.analyses.distribution.options import REFERENCE
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.simulate import simulate_sech
from stanprog.engine import diagnostics

TRUTH = Scale().quantities(Secant(*REFERENCE))
QUANTITIES = ["B", "C", "t", "share_rapid"]
# Chains shorter than the default blur an interval's ends, which lowers coverage slightly.
MAX_R_HAT = 1.05
EFFORT = {"chains": 2, "min_ess": 150, "bootstrap": 200, "studies": False, "noise": "constant"}


def one(noise: int, number: int) -> pd.DataFrame:
    seed = 1000 * noise + number
    cohort = simulate_sech(3200, seed, visits=4, noise=noise)
    result = fit_distribution(cohort, outcome="md", seed=seed, jobs=1, progress=False, **EFFORT)
    return result.fits.assign(noise=noise)


def judged(fits: pd.DataFrame) -> pd.Series:
    """Every cohort counts, whatever its status."""
    row = {"cohorts": len(fits), "not ok": (fits["status"] != "ok").sum()}
    for name in QUANTITIES:
        covered = (fits[f"{name}_lower"] <= TRUTH[name]) & (TRUTH[name] <= fits[f"{name}_upper"])
        row[name] = f"{fits[name].mean():.3f} ({covered.mean():.0%})"
    return pd.Series(row)


def main(cohorts: int = 100) -> None:
    diagnostics.MAX_R_HAT = MAX_R_HAT
    os.environ["STANPROG_CACHE"] = ".stanprog-cache/validate_distribution"
    fits = pd.concat(one(noise, number) for number in range(cohorts) for noise in (1, 2))
    print("Simulated. Truth:", ", ".join(f"{name} {TRUTH[name]:.3f}" for name in QUANTITIES))
    print("Mean estimate (share of 95% intervals that cover the truth):")
    print(fits.groupby(["noise", "method"]).apply(judged, include_groups=False).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
