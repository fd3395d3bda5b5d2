"""Whether the paper's growth model finds the highest peak, in cohorts drawn from its priors.

Usage: python scripts/validate_growth_peaks.py [COHORTS]
A maximum cannot lie below the likelihood at the true parameters, so one that does is false.
Only the posterior's mode is in question, so chains stay at their starts, which are drawn near it.
"""

import sys
from unittest import mock

import numpy as np
import pandas as pd
from validate_growth_calibration import UnscaledGrowth, growth_round

from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.paper.maximum import find_optimum
from stanprog.analyses.growth.paper.starts import may_change_sign
from stanprog.engine import cmdstan
from stanprog.engine.context import running

EYES, SEED = 150, 4127
SETTINGS = {"cache": False, "progress": False, "jobs": 1, "method": "nuts"}


def stay(target, start, *, draws, **settings):
    return np.tile(start, (draws, 1)), 0


def one_cohort(number):
    with mock.patch.object(cmdstan, "nuts_chain", side_effect=stay):
        drawn = growth_round(np.random.default_rng([SEED, number]), EYES, **SETTINGS)
    program, (truth, *draws) = UnscaledGrowth(drawn.cohort, ["x"]), drawn.values["log_likelihood"]
    direct, iterated = (find_optimum(program, each)[0] for each in (False, True))
    gap = program.report(iterated.point)["rate:x"] - program.report(direct.point)["rate:x"]
    near = direct.draws(np.random.default_rng(number), 200)
    error = program.report(near, direct.point)["rate:x"].std()
    print(
        f"cohort {number}: {direct.log_likelihood - truth:+.1f}, {max(draws) - truth:+.1f}",
        file=sys.stderr,
    )
    return {
        "a rate near or past 0": may_change_sign(program, direct.point),
        "ml below the truth": not direct.log_likelihood >= truth,
        "ml not converged": not direct.converged,
        "iterated below the truth": not iterated.log_likelihood >= truth,
        "iterated effect over 2 SD from ml's": abs(gap) > 2 * error,
        "iterated not converged": not iterated.converged,
        "every chain starts over 10 below the truth": max(draws) < truth - 10,
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    with running(GrowthOptions.given(SETTINGS)):
        found = pd.DataFrame(map(one_cohort, range(count)))
    for name, failed in found.filter(regex="below|converged").items():
        print(f"{name}: cohorts {np.flatnonzero(failed)}")
    print(f"Of {count} simulated cohorts of {EYES} eyes:\n{found.sum().to_string()}")
