"""Do the deconvolved intervals cover the truth?

    python scripts/validate_distribution.py flexible [COHORTS] [FIRST_SEED]
    python scripts/validate_distribution.py secant [COHORTS] [FIRST_SEED]

`flexible` draws true rates from a secant, a skew t and two groups. Its eyes have 3 to 10 uneven
visits and log-normal noise SDs, which the fit does not assume, and fellow eyes are alike in
rate, noise and a day's error. `secant` runs the whole command on 3,200 eyes with 4 yearly
fields. Coverage passes when it is at least 95% less two binomial errors. Every cohort counts.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special, stats

from stanprog.analyses.distribution.continuous import modified_secant
from stanprog.analyses.distribution.deconvolve import flexible_fit, slope_likelihood
from stanprog.analyses.distribution.fit import fit_distribution
from stanprog.analyses.distribution.noise import MeasuredSlopes, fit_noise
from stanprog.analyses.distribution.options import REFERENCE
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.simulate import simulate_sech

LEVELS = (np.arange(200_000) + 0.5) / 200_000
SIZES = (500, 4000)
MOST_VISITS = 10


def truths():
    """Each distribution as its quantiles. The skew t is near the one that real fields give."""
    fast, stable = stats.norm.ppf(LEVELS[4::8], -1.6, 0.5), np.delete(LEVELS, np.s_[4::8])
    return {
        "secant": modified_secant(*REFERENCE).ppf(LEVELS),
        "skew t": stats.jf_skew_t(1.3, 3.0, 0.05, 0.15).ppf(LEVELS),
        "two groups": np.sort(np.append(fast, stats.norm.ppf(stable, -0.1, 0.15))),
    }


def measured_slopes(quantiles, eyes, rng):
    patients = eyes // 2

    def alike(correlation, *shape):
        shared, own = (rng.standard_normal((patients, n, *shape)) for n in (1, 2))
        return (correlation**0.5 * shared + (1 - correlation) ** 0.5 * own).reshape(eyes, *shape)

    rate = np.interp(special.ndtr(alike(0.5)), LEVELS, quantiles)
    years = rng.uniform(0.4, 1.4, (patients, MOST_VISITS)).cumsum(axis=1).repeat(2, axis=0)
    visits = rng.integers(3, MOST_VISITS + 1, patients).repeat(2)
    seen = np.arange(MOST_VISITS) < visits[:, None]
    field = rate[:, None] * years + np.exp(0.45 * alike(0.7))[:, None] * alike(0.5, MOST_VISITS)
    x, y = (seen * (v - v.mean(axis=1, where=seen, keepdims=True)) for v in (years, field))
    sxx = np.vecdot(x, x)
    slope = np.vecdot(x, y) / sxx
    squares = np.vecdot(y, y) - slope**2 * sxx
    return MeasuredSlopes(slope, sxx, squares, visits - 2, np.arange(eyes) // 2)


def flexible(cohorts, first):
    for name, quantiles in truths().items():
        truth = {"mean": quantiles.mean(), "sd": quantiles.std()}
        for quantity, rate in {"quarter": -0.5, "half": -1, "share_rapid": -2}.items():
            truth[quantity] = np.mean(quantiles < rate)
        for size in SIZES:
            for seed in range(first, first + cohorts):
                eyes = measured_slopes(quantiles, size, np.random.default_rng([size, seed]))
                fit = flexible_fit(
                    slope_likelihood(eyes, fit_noise(eyes, "auto"), Scale()), Scale()
                )
                for quantity, value in truth.items():
                    yield name, size, quantity, value, *fit.limits[quantity], not fit.converged


def secant(cohorts, first):
    truth = Scale().quantities(Secant(*REFERENCE))
    effort = {"bootstrap": 200, "studies": False, "jobs": 1, "cache": False, "progress": False}
    for noise in (1, 2):
        for seed in range(1000 * noise + first, 1000 * noise + first + cohorts):
            cohort = simulate_sech(3200, seed, visits=4, noise=noise)
            for _, fit in fit_distribution(
                cohort, outcome="md", seed=seed, **effort
            ).fits.iterrows():
                for name in fit[["B", "C", "t", "share_rapid"]].dropna().index:
                    limits = fit[[name, f"{name}_lower", f"{name}_upper"]]
                    failed = fit["status"] == "failed"
                    yield f"{noise} dB", fit["method"], name, float(truth[name]), *limits, failed


def main(study, cohorts="200", first="0"):
    keys = ["setting", "case", "quantity"]
    rows = {"flexible": flexible, "secant": secant}[study](int(cohorts), int(first))
    table = pd.DataFrame(rows, columns=[*keys, "truth", "estimate", "lower", "upper", "failed"])
    table["covered"] = table["truth"].between(table["lower"], table["upper"])
    print(f"Means over {cohorts} simulated cohorts:")
    print(table.groupby(keys, sort=False).mean().round(4).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
