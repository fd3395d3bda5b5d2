"""Coverage of default `growth` over simulated cohorts that were not drawn from its model.

Usage: python scripts/validate_growth.py [COHORTS]
Exits with 1 when a coverage is beyond chance, by Bonferroni's rule. Each cohort's line goes to
standard error as it ends.
"""

import sys

import atrophy_cohorts as truth
import numpy as np
import pandas as pd
from scipy import stats

import stanprog

PATIENTS, EYE = 100, ["patient", "eye"]
SETTINGS = {"age": "age", "covariates": "smoker + hypertension", "checks": False}


def one_cohort(seed):
    """Each quantity's estimate, and the share of its intervals that hold the truth."""
    visits = truth.cohort(PATIENTS, seed)
    fit = stanprog.fit_growth(visits, cache=False, progress=False, **SETTINGS)
    rows, effects = (table.set_index("parameter") for table in (fit.population, fit.risk_factors))
    limits = ["estimate", "lower", "upper"]
    smoker, null = (effects.loc[f"rate:{name}"] for name in ("smoker", "hypertension"))
    quantities = {
        "lambda": (0.5, *rows.loc["lambda", limits]),
        "rate": (truth.COHORT_RATE, *rows.loc["sqrt_area_rate", limits]),
        "smoker_mm": (truth.MEAN_RATE * (truth.SMOKING - 1), *smoker.filter(like="mm_per_year")),
        "smoker_percent": (100 * (truth.SMOKING - 1), *smoker.filter(like="percent")),
        "hypertension_mm": (0, *null.filter(like="mm_per_year")),
    }
    eyes = visits.groupby(EYE, as_index=False).first().merge(fit.eyes, on=EYE)
    eyes = eyes.merge(fit.predict(at=[5], progress=False), on=EYE)
    # An onset without an earliest limit is covered from any age. An eye without one is missed.
    onset = eyes["onset_age"], eyes["onset_lower"].fillna(-np.inf), eyes["onset_upper"]
    quantities["onset"] = eyes["true_onset_age"], *onset
    quantities["forecast"] = eyes["area_at_5"], eyes["predicted"], eyes["lower"], eyes["upper"]
    line = {"converged": fit.converged}
    for name, (true, estimate, lower, upper) in quantities.items():
        line[name] = float(np.mean((lower <= true) & (true <= upper)))
        line[f"{name}_error"] = float(np.nanmedian(estimate - true))
    print(seed, line, file=sys.stderr, flush=True)
    return line


def judge(found):
    """A cohort's eyes share its error in λ and tend to miss together, so cohorts are the trials."""
    names = [name.removesuffix("_error") for name in found if name.endswith("_error")]
    errors = found.filter(like="_error").set_axis(names, axis=1)
    table = {"coverage": found[names].mean(), "se": found[names].sem()}
    table |= {"bias": errors.mean(), "bias_se": errors.sem()}
    low, high = np.array(stats.binom.interval(1 - 0.05 / len(names), len(found), 0.95)) / len(found)
    print(f"{len(found)} simulated cohorts, of which {found['converged'].sum()} converged")
    print(pd.DataFrame(table).round(4), f"Chance allows {low:.3f} to {high:.3f}.", sep="\n")
    return int(not table["coverage"].between(low, high).all())


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    sys.exit(judge(pd.DataFrame(map(one_cohort, range(1000, 1000 + count)))))
