"""One round of simulation-based calibration of the mixed model: draw from the priors, then fit.

The priors apply to standardised data. Standardising by the sample would make them depend on
the data, so cohorts are drawn on the standard scale and reach Stan as they are.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from stanprog.mixed import program as rates
from stanprog.mixed.comparison import log_likelihoods
from stanprog.mixed.design import Matrices
from stanprog.mixed.estimate import _bayesian
from stanprog.mixed.kernel import posterior
from stanprog.mixed.options import ModelOptions
from stanprog.mixed.simulate import draw_effects, draw_noise, simulate_rnfl
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares

KEPT_DRAWS = 49


class Round(NamedTuple):
    """`values` has each quantity's truth, then its thinned draws.

    `eyes` has each eye's posterior probability of lying below its truth.
    """

    values: dict
    table: pd.DataFrame
    cohort: Cohort
    eyes: np.ndarray
    problems: list
    sampler: str


class UnscaledRates(rates.Program):
    """Every column reaches Stan as it is."""

    @property
    def scaling(self):
        centres, units = super().scaling
        return Matrices._make(0 * c for c in centres), Matrices._make(u**0 for u in units)


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def schedule(rng, simulator, eyes, eye_columns, visit_columns=0):
    """A simulator's visits with normal covariates, and each eye's place in (patients, 2) arrays."""
    visits = simulator(eyes, rng.integers(2**31))
    slot = 2 * pd.factorize(visits["patient"])[0] + (visits["eye"] == "OS").to_numpy()
    slots, eye = np.unique(slot, return_inverse=True)
    patient, years = slots // 2, visits["years"].to_numpy()
    by_visit = standardised(rng.standard_normal((len(eye), visit_columns)))
    by_eye = standardised(rng.standard_normal((patient[-1] + 1, eye_columns))[patient])
    return Cohort(eye, years, 0 * years, by_visit, patient, by_eye), slots


def between(rng, distribution, low, high=np.inf):
    return distribution.ppf(rng.uniform(*distribution.cdf([low, high])))


def beside(truth, draws):
    """The truth, then evenly spaced draws of all chains."""
    size = draws["noise_scale"].size
    kept = ((np.arange(KEPT_DRAWS) + 0.5) * size / KEPT_DRAWS).astype(int)
    return {name: np.append(value, draws[name].ravel()[kept]) for name, value in truth.items()}


def rates_truth(rng, variant, priors):
    coefficients = [*(term.name for term in variant.design.eye_terms), *variant.design.fixed_names]
    truth = {name: rng.normal(0, priors["coefficient_sd"]) for name in coefficients}
    scales = ["noise_scale"]
    for level in variant.levels:
        scales += [f"{level}_intercept_scale", f"{level}_slope_scale"]
        truth[f"{level}_correlation"] = 2 * rng.beta(*[priors["correlation"]] * 2) - 1
    truth |= {name: priors["scale"] * abs(rng.standard_t(3)) for name in scales}
    df = stats.gamma(priors["df_shape"], scale=1 / priors["df_rate"])
    if variant.same_day:
        truth["same_day_share"] = rng.uniform(-rates.MAX_SHARE, rates.MAX_SHARE)
    if variant.varying:
        truth["noise_df"] = between(rng, df, 1, rates.MAX_DF)
    if variant.family == "student":
        truth["tail_df"] = between(rng, df, variant.min_tail_df, rates.MAX_DF)
    elif variant.family == "loggamma":
        skew = between(rng, stats.norm(0, priors["skew_sd"]), *variant.distribution.skew_limits)
        truth["shape"] = skew**-2
    elif variant.family == "sech":
        truth["shape"] = between(rng, stats.beta(2, 2), *variant.distribution.skew_limits)
    return truth


def rates_round(rng, eyes, variant, **settings):
    options = ModelOptions.given({"outcome": "y", **settings})
    columns = len(variant.design.eye_columns), len(variant.design.visit_columns)
    cohort, slots = schedule(rng, simulate_rnfl, eyes, *columns)
    truth = rates_truth(rng, variant, options.priors())
    true = posterior.Population(variant, {name: np.array([v]) for name, v in truth.items()})
    effects = draw_effects(rng, cohort.patient[-1] + 1, variant.family, truth)
    level, slope, noise = (part.ravel()[slots] for part in effects)
    expected_level, expected_slope = true.expected(cohort.eye_design)
    level += expected_level[0] - truth["intercept"]
    slope += expected_slope[0] - truth["slope"]
    eye, years = cohort.eye, cohort.years / cohort.years.std()
    trend = level[eye] + slope[eye] * years + true.visit_shift(variant.design.fixed(cohort))[0]
    errors = draw_noise(rng, (cohort.patient[-1] + 1, 2, cohort.visits.max()), truth)
    errors = errors[*np.divmod(slots[eye], 2), cohort.order]
    cohort = dataclasses.replace(cohort, years=years, outcome=trend + noise[eye] * errors)

    fit = _bayesian(UnscaledRates(cohort, variant, options.priors()), options)
    values = beside(truth, fit["draws"])
    by_eye = posterior.Population(variant, values).summarise(cohort, [log_likelihoods])
    scored = posterior.Population(variant, fit["few"]).summarise(
        cohort, [lambda chunk: {"below": (chunk.eyes, chunk.own.rate().cdf(slope[chunk.eyes]))}]
    )
    values["log_likelihood"] = by_eye["log_likelihood"].sum(axis=1)
    return Round(values, fit["table"], cohort, scored["below"], fit["problems"], fit["method"])


def watched_eyes(cohort):
    """The steepest eye is the one that the model shrinks most."""
    return {
        "an eye with a fellow": np.argmax(cohort.fellow >= 0),
        "an eye without": np.argmax(cohort.fellow < 0),
        "the steepest eye": np.nanargmin(least_squares(cohort).slope),
    }
