"""Whether `growth` finds the highest peak, in cohorts drawn from its priors.

Usage: python scripts/validate_growth_peaks.py [COHORTS]
A maximum cannot lie below the likelihood at the true parameters, so one that does is false.
"""

import sys

import numpy as np
import pandas as pd
from calibration_models import UnscaledGrowth, growth_round

from stanprog.engine.context import running
from stanprog.growth.maximum import find_peak
from stanprog.growth.options import GrowthOptions
from stanprog.growth.starts import walled

EYES, SEED = 150, 4127
SETTINGS = {"cache": False, "progress": False, "jobs": 1}


def one_cohort(number):
    drawn = growth_round(np.random.default_rng([SEED, number]), EYES, **SETTINGS)
    program, (truth, *draws) = UnscaledGrowth(drawn.cohort, ["x"]), drawn.values["log_likelihood"]
    direct, iterated = (find_peak(program, each)[0] for each in (False, True))
    gap = program.report(iterated.point)["rate:x"] - program.report(direct.point)["rate:x"]
    return {
        "a rate near or past 0": walled(program, direct.point),
        "ml below the truth": not direct.log_likelihood >= truth,
        "ml not converged": not direct.converged,
        "iterated below the truth": not iterated.log_likelihood >= truth,
        "iterated effect over 2 SD from ml's": abs(gap) > 2 * drawn.values["rate:x"][1:].std(),
        "iterated not converged": not iterated.converged,
        # The truth ranks among the draws as one of them would, so this is expected in 2%.
        "all 49 posterior draws below the truth": max(draws) < truth,
        "the best of them over 5 below": max(draws) < truth - 5,
        "posterior not converged": bool(drawn.problems),
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    with running(GrowthOptions.given(SETTINGS)):
        found = pd.DataFrame(map(one_cohort, range(count)))
    print(f"Of {count} simulated cohorts of {EYES} eyes:\n{found.sum().to_string()}")
