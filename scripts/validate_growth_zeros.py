"""What is gained or lost if an area of 0 is taken as a measurement censored at the onset area.

Usage: python scripts/validate_growth_zeros.py
Simulated eyes are seen yearly, and their lesions appear during follow-up. Each rate's posterior is
exact, on a grid, given the true noise, the true mean and SD of the rates and a flat prior on the
level. No part of stanprog is used.
"""

import atrophy_cohorts as truth
import numpy as np
import pandas as pd
from scipy import special

EYES, YEARS, RATES = 4000, np.arange(6.0), np.linspace(-0.5, 2.5, 601)
LIMIT = np.sqrt(truth.ONSET_AREA)


def posteriors(first_area):
    """The true rates, and their log posteriors without and with the last area of 0."""
    rng = np.random.default_rng(1)
    rate, onset = truth.true_eyes(rng, EYES)[3][:, :1], rng.uniform(0, 3, (EYES, 1))
    root = np.sqrt(first_area) + rate * (YEARS - onset)
    root += truth.NOISE * rng.standard_normal(root.shape)
    seen = np.maximum.accumulate((root > LIMIT) & ((onset < YEARS) | (first_area <= LIMIT**2)), 1)
    kept = ~seen[:, 0] & seen[:, -1]
    rate, root, seen = rate[kept], root[kept], seen[kept]

    count = seen.sum(axis=1, keepdims=True)
    time, mean = ((x * seen).sum(axis=1, keepdims=True) / count for x in (YEARS, root))
    sxx, sxy = (((YEARS - time) * x * seen).sum(1, keepdims=True) for x in (YEARS - time, root))
    without = (RATES * sxy - RATES**2 * sxx / 2) / truth.NOISE**2
    without -= ((RATES - rate.mean()) / rate.std()) ** 2 / 2
    at_zero = mean + RATES * (YEARS[-1] - count - time)
    censored = special.log_ndtr((LIMIT - at_zero) / (truth.NOISE * np.sqrt(1 + 1 / count)))
    return rate, {"left out": without, "censored": without + censored}


def judged(rate, log_posterior):
    weights = special.softmax(log_posterior, axis=1)
    error, below = weights @ RATES - rate[:, 0], (weights * (rate > RATES)).sum(axis=1)
    coverage = np.mean(np.abs(below - 0.5) < 0.475)
    return {"bias": error.mean(), "rmse": np.sqrt(np.mean(error**2)), "coverage": coverage}


if __name__ == "__main__":
    rows = []
    for area in (truth.ONSET_AREA, 0.25, 1.0):
        rate, found = posteriors(area)
        rows += [{"first_area": area, "zeros": way} | judged(rate, found[way]) for way in found]
    print(pd.DataFrame(rows).round(4))
