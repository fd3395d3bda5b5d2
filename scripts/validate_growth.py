"""Coverage of default `growth` over simulated cohorts that were not drawn from its model.

Usage: python scripts/validate_growth.py [COHORTS]           25 of each design; 4 CPU minutes
       python scripts/validate_growth.py lambda [COHORTS]    λ alone, 200 of each; 1 CPU minute
       python scripts/validate_growth.py digits [ERRORS]     one wrong digit, 40 times in each of
                                                             two cohorts; 2 CPU minutes
The first two exit with 1 when a coverage is beyond chance, by Bonferroni's rule.
"""

import sys

import atrophy_cohorts as truth
import numpy as np
import pandas as pd
from scipy import stats

import stanprog
from stanprog.analyses.growth.data import read_areas
from stanprog.analyses.growth.options import GrowthOptions
from stanprog.analyses.growth.transformation import estimate_power
from stanprog.engine.context import running

PATIENTS, EYE = 100, ["patient", "eye"]
# The power at which growth is straight, and that at which noise is even.
DESIGNS = ((0, 0), (0.5, 0.5), (1, 1), (0.5, 0), (0.5, 1))
QUIET = {"cache": False, "progress": False, "jobs": 1, "checks": False}
SETTINGS = {"age": "age", "covariates": "smoker + hypertension", "at_area": truth.USUAL_AREA}


def power_alone(visits, power):
    """λ is estimated without Stan."""
    with running(options := GrowthOptions(**QUIET)):
        prepared = read_areas(visits, options).prepared
        found = estimate_power(prepared.cohort, prepared.variant("gaussian"))
    line = {"converged": True, "straightened": found.overruled is not None}
    likely = found.estimate if found.overruled is None else found.overruled
    return line | {"likely": likely} | judged({"lambda": (power, found.estimate, *found.limits)})


def one_cohort(visits, power):
    fit = stanprog.fit_growth(visits, **QUIET, **SETTINGS)
    rows, effects = (table.set_index("parameter") for table in (fit.population, fit.risk_factors))
    limits = ["estimate", "lower", "upper"]
    smoker, null = (effects.loc[f"rate:{name}"] for name in ("smoker", "hypertension"))
    quantities = {
        "lambda": (power, *rows.loc["lambda", limits]),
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
    return {"converged": fit.converged} | judged(quantities)


def judged(quantities):
    """The share of each quantity's intervals that hold the truth, and its median error."""
    line = {}
    for name, (true, estimate, lower, upper) in quantities.items():
        line[name] = float(np.mean((lower <= true) & (true <= upper)))
        line[f"{name}_error"] = float(np.nanmedian(estimate - true))
    return line


def report(found, power, noise_power):
    """A cohort's eyes share its error in λ and tend to miss together, so cohorts are the trials."""
    names = [name.removesuffix("_error") for name in found if name.endswith("_error")]
    errors = found.filter(like="_error").set_axis(names, axis=1)
    table = {"coverage": found[names].mean(), "se": found[names].sem()}
    table |= {"bias": errors.mean(), "bias_se": errors.sem()}
    checks = len(names) * len(DESIGNS)
    low, high = np.array(stats.binom.interval(1 - 0.05 / checks, len(found), 0.95)) / len(found)
    print(f"λ = {power}, with noise even at {noise_power}: {len(found)} simulated cohorts")
    print(found.drop(columns=names).filter(regex="(?<!_error)$").mean().round(3).to_dict())
    print(pd.DataFrame(table).round(4), f"Chance allows {low:.3f} to {high:.3f}.", sep="\n")
    return int(not table["coverage"].between(low, high).all())


def wrong_digits(clean, count):
    """How far one wrong digit before an area's decimal point moves each figure of the headline."""
    rng, rows = np.random.default_rng(7), []

    def headline(visits):
        fit = stanprog.fit_growth(visits, age="age", method="ml", at_area=5, **QUIET)
        table = fit.population.set_index("parameter").loc[["lambda", "area_rate"]]
        return fit, table["estimate"], table["sd"]

    first, estimates, errors = headline(clean)
    for row in rng.choice(len(clean), count):
        digits, visits = list(f"{clean['area'][row]:.3f}"), clean.copy()
        place = rng.integers(digits.index("."))
        digits[place] = str((int(digits[place]) + rng.integers(1, 10)) % 10)
        visits.loc[row, "area"] = float("".join(digits))
        fit, moved, _ = headline(visits)
        named = (fit.excluded["row"] == row + 2).any()
        onset = fit.summary["onset_age_mean"] - first.summary["onset_age_mean"]
        # The mean onset age has no stated error, so this takes that of a mean of independent eyes.
        onset /= first.summary["onset_age_sd"] / np.sqrt(first.summary["eyes"])
        rows.append({"named": named, **abs((moved - estimates) / errors), "onset": abs(onset)})
    missed = pd.DataFrame(rows).query("not named").drop(columns="named")
    print(f"{len(missed)} of {count} errors were not named. In standard errors, they moved:")
    print(pd.DataFrame({"at most": missed.max().round(2), "over 0.5": (missed > 0.5).sum()}))


if __name__ == "__main__":
    counts = [int(word) for word in sys.argv[1:] if word.isdigit()]
    if "digits" in sys.argv:
        for cohort in (stanprog.simulate("atrophy", 120, seed=5), truth.cohort(80, 5)):
            wrong_digits(cohort, *counts or [40])
        sys.exit()
    study, usual = (power_alone, 200) if "lambda" in sys.argv else (one_cohort, 25)
    failed = 0
    for number, (power, noise_power) in enumerate(DESIGNS, 1):
        seeds = 10_000 * number + np.arange(*counts or [usual])
        cohorts = (truth.cohort(PATIENTS, s, power=power, noise_power=noise_power) for s in seeds)
        failed |= report(pd.DataFrame(study(each, power) for each in cohorts), power, noise_power)
    sys.exit(failed)
