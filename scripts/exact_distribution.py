"""The deconvolved posterior without Stan, for coverage over many more simulated cohorts.

    python scripts/exact_distribution.py [COHORTS]

When all eyes share one schedule and one noise, a measured slope's density is the sech's
convolved with a normal, which a Fourier transform gives. The cohorts are those of
validate_distribution.py, and the priors are stanprog's, which are flat here but for the shape's.
"""

import sys

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from stanprog.analyses.distribution.bootstrap import METHODS, naive_fits
from stanprog.analyses.distribution.options import REFERENCE
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.simulate import simulate_sech
from stanprog.mixed.sech import published_form

QUANTITIES = ["B", "C", "t", "share_rapid"]
TRUTH = Scale().quantities(Secant(*REFERENCE))
EYES, YEARS, STEP, BINS, DRAWS = 3200, np.arange(4) - 1.5, 0.1, 256, 2000
# The normal factor leaves nothing of the higher frequencies.
FREQUENCIES = 2 * np.pi * np.fft.rfftfreq(BINS, STEP)[:48]


def natural(points):
    mean, log_sd, logit, log_noise = np.atleast_2d(points).T[:, :, None]
    return mean, np.exp(log_sd), 0.03 + 0.94 * special.expit(logit), np.exp(log_noise)


def log_posterior(points, counts, squares):
    mean, sd, a, noise = natural(points)
    k = np.pi / np.sin(np.pi * a) / sd
    centre = mean + np.pi / np.tan(np.pi * a) / k
    variance = noise**2 / (YEARS @ YEARS) + STEP**2 / 12
    transform = np.sin(np.pi * a) / np.sin(np.pi * (a - 1j * FREQUENCIES / k))
    transform *= np.exp(-1j * FREQUENCIES * centre - variance * FREQUENCIES**2 / 2)
    chances = np.fft.irfft(transform, BINS)[:, counts > 0]
    slopes = np.log(np.maximum(chances, 1e-12)) @ counts[counts > 0]
    residuals = -2 * EYES * np.log(noise) - squares / (2 * noise**2)
    prior_and_jacobian = np.log(a * (1 - a) * (a - 0.03) * (0.97 - a) * sd * noise)
    return slopes + (residuals + prior_and_jacobian)[:, 0]


def limits(slopes, squares, seed):
    """Each quantity's 2.5%, 50% and 97.5% points, by importance sampling from the mode."""
    data = np.bincount(np.rint(slopes / STEP).astype(int) % BINS, minlength=BINS), squares.sum()

    def gradient(point):
        up, down = log_posterior(point + 1e-4 * np.vstack([np.eye(4), -np.eye(4)]), *data).reshape(
            2, 4
        )
        return (down - up) / 2e-4

    start = [slopes.mean(), np.log(slopes.std()), -1, np.log(data[1] / (2 * EYES)) / 2]
    mode = optimize.minimize(lambda p: -log_posterior(p, *data)[0], start, jac=gradient, tol=0.1).x
    hessian = optimize.approx_fprime(mode, gradient, 1e-3)
    proposal = stats.multivariate_t(mode, 2.4 * np.linalg.inv(hessian + hessian.T), df=5, seed=seed)
    points = proposal.rvs(DRAWS)
    with np.errstate(all="ignore"):
        log_weights = np.nan_to_num(log_posterior(points, *data), nan=-np.inf)
    weights = special.softmax(log_weights - proposal.logpdf(points))
    found = Scale().quantities(Secant(*published_form(*natural(points)[:3])))
    settings = {"q": [0.025, 0.5, 0.975], "weights": weights, "method": "inverted_cdf"}
    return {name: np.quantile(found[name][:, 0], **settings) for name in QUANTITIES}


def one(noise, number):
    """A row per method and quantity. The naive fits get no interval here."""
    seed = 1000 * noise + number
    fields = simulate_sech(EYES, seed, visits=4, noise=noise)["md"].to_numpy().reshape(-1, 4)
    (slopes, _), squares, *_ = np.polyfit(YEARS, fields.T, 1, full=True)
    for name, (lower, median, upper) in limits(slopes, squares, seed).items():
        yield noise, "deconvolved", name, median, float(lower <= TRUTH[name] <= upper)
    (fits,), _ = naive_fits(slopes, np.arange(EYES), [np.ones(EYES, bool)], Scale(), 0, seed)
    for method, fit in zip(METHODS, fits, strict=True):
        found = Scale().quantities(fit.one())
        yield from ((noise, method, name, float(found[name]), np.nan) for name in QUANTITIES)


def main(cohorts=1000):
    rows = [row for noise in (1, 2) for number in range(cohorts) for row in one(noise, number)]
    table = pd.DataFrame(rows, columns=["noise", "method", "quantity", "estimate", "covered"])
    print(f"Means over {cohorts} simulated cohorts per noise level:")
    print(table.groupby(["noise", "method", "quantity"]).mean().unstack().round(4).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
