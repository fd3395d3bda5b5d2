"""The default model of `rates` on fields that it did not generate: simulated, and real.

Usage: python scripts/validate_default.py [STUDY ...]
The simulated studies have 150 cohorts of 500 eyes each. One passes when the eyes' intervals
cover 94 to 96%, and every other interval covers in at least 90% of the cohorts, the binomial
bound at the 0.5% level. "shares" holds the shares of eyes by rate to that mark, in all four kinds
of cohort. "fellows" needs the real cohorts in STANPROG_COHORTS, and passes under 10%.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import stanprog
from stanprog.engine.context import running
from stanprog.mixed.estimate import estimate
from stanprog.mixed.eyes import Judgement
from stanprog.mixed.options import ModelOptions
from stanprog.mixed.prepare import prepare
from stanprog.mixed.shares import rate_shares

COHORTS, PATIENTS = 150, 250
QUIET = {"cache": False, "progress": False, "jobs": 1}
SETTINGS = {"outcome": "md", "chains": 2, "min_ess": 100, **QUIET}
# The same-day share, the first visit's offset, the correlation of fellow eyes' slopes, and the
# shape of the true rates.
STUDIES = {
    "effects": (0.47, -0.35, 0.5, "normal"),
    "none": (0, 0, 0, "normal"),
    "skewed": (0.47, -0.35, 0.5, "skewed"),
    "mixture": (0.47, -0.35, 0.5, "mixture"),
}


def alike(rng, correlation, *shape):
    """Standard normals for both eyes of each patient."""
    both, own = (
        rng.standard_normal((shape[0], 1, *shape[1:])),
        rng.standard_normal((shape[0], 2, *shape[1:])),
    )
    return np.sqrt(correlation) * both + np.sqrt(1 - correlation) * own


def true_slopes(rng, patients, correlation, shape):
    z = alike(rng, correlation, patients)
    if shape == "mixture":  # A fifth of the eyes are fast, and the rest nearly stable.
        fast = alike(rng, correlation, patients) < -0.8416
        return np.where(fast, -1.1 + 0.4 * z, -0.1 + 0.15 * z)
    return 0.25 - 0.4 * np.exp(0.7 * z) if shape == "skewed" else -0.25 + 0.38 * z


def simulate(rng, share, offset, correlation, shape):
    """Four to nine visits at irregular times, with log-normal noise SDs around 1.2 dB."""
    slope, level = (
        true_slopes(rng, PATIENTS, correlation, shape),
        -5 + 4 * alike(rng, 0.6, PATIENTS),
    )
    years = np.cumsum(rng.uniform(0.4, 1.6, (PATIENTS, 1, 9)), axis=2)
    years = years - years[..., :1] + np.zeros((2, 1))
    noise = rng.lognormal(np.log(1.2), 0.35, (PATIENTS, 1, 1)) * alike(rng, share, PATIENTS, 9)
    md = level[..., None] + slope[..., None] * years + offset * (years == 0) + noise
    patient, side, _ = kept = np.nonzero(
        np.arange(9) < rng.integers(4, 10, (PATIENTS, 1, 1)) + 0 * md
    )
    columns = {"patient": patient + 1000, "eye": np.where(side, "OS", "OD"), "years": years[kept]}
    return pd.DataFrame(columns | {"md": md[kept], "simulated": True}), slope.ravel()


def numbered(name, number):
    return simulate(np.random.default_rng([list(STUDIES).index(name), number]), *STUDIES[name])


def many_slopes(name):
    return true_slopes(np.random.default_rng(0), 2_000_000, *STUDIES[name][2:])


def one_cohort(name, number, truth):
    visits, slopes = numbered(name, number)
    fit = stanprog.fit_rates(visits, seed=number, calibrate=False, **SETTINGS)
    shared, own = (fit.draws[f"{level}_slope_scale"] ** 2 for level in ("patient", "eye"))
    fellows = shared / (shared + own)
    found = {
        **fit.population.set_index("parameter")[["estimate", "lower", "upper"]].T,
        "fellow_correlation": [fellows.mean(), *np.quantile(fellows, [0.025, 0.975])],
        "mean_rate": [fit.summary[f"mean_eye_slope{end}"] for end in ("", "_lower", "_upper")],
    }
    covered = pd.Series(slopes).between(fit.eyes["slope_lower"], fit.eyes["slope_upper"]).mean()
    rows = {"eyes": (np.nan, covered), "converged": (np.nan, fit.converged)}
    for quantity, value in truth.items():
        # A cohort that gets a curve by chance has no first-visit term, and counts as missed.
        middle, lower, upper = found.get(quantity, [0, np.nan, np.nan])
        rows[quantity] = middle, lower <= value <= upper
    return pd.DataFrame(rows, ["estimate", "covered"], dtype=float).T


def simulated(name):
    (share, offset, correlation, _), slopes = STUDIES[name], many_slopes(name)
    truth = {"same_day_share": share, "first_visit": offset, "mean_rate": slopes.mean()}
    if correlation:  # A correlation of 0 is on the boundary, where no interval can reach.
        truth["fellow_correlation"] = np.corrcoef(slopes.T)[0, 1]
    table = sum(one_cohort(name, number, truth) for number in range(COHORTS)) / COHORTS
    print(name, table.assign(truth=pd.Series(truth)).round(3), sep="\n", flush=True)
    return 0.94 <= table["covered"]["eyes"] <= 0.96 and table["covered"].min() >= 0.9


def fitted(visits, **settings):
    """The population and the cohort of `fit_rates`, without the cost of scoring the eyes."""
    options = ModelOptions.given(settings | QUIET)
    with running(options):
        prepared = prepare(visits, options)
        variant = prepared.variant(options.family[0])
        return estimate(prepared.cohort, variant, options), prepared.cohort


def shares():
    """By maximum likelihood, since the shares take only one value of each parameter from a fit."""
    judgement, passed = Judgement(categories=(0.5, 1)), True
    for name in STUDIES:
        slopes, rows = many_slopes(name), []
        truth = np.histogram(slopes, [-np.inf, *judgement.edges, np.inf])[0] / slopes.size
        for number in range(COHORTS):
            fit, cohort = fitted(numbered(name, number)[0], outcome="md", method="ml")
            share, lower, upper = rate_shares(fit.population, cohort, judgement).T
            rows.append([truth, share, upper - lower, (lower <= truth) & (truth <= upper)])
        table = pd.DataFrame(
            np.mean(rows, axis=0).T,
            ["fast", "moderate", "slow", "improving"],
            ["truth", "estimate", "width", "covered"],
        )
        print(name, table.round(3), sep="\n", flush=True)
        passed &= table["covered"].min() >= 0.9
    return passed


def fellows():
    """Each fast eye's fellow is made stable: its mean plus its own residuals, shuffled."""
    fields = pd.read_csv(
        Path(os.environ["STANPROG_COHORTS"], "uwhvf_visits.csv"), dtype={"patient": str}
    )
    eyes = stanprog.fit_rates(fields, outcome="mtd", **QUIET).eyes
    passed, rng = True, np.random.default_rng(0)
    for slope in ("slope", "ols_slope"):
        fast = (
            eyes[(eyes[slope] < -0.8) & (eyes["visits"] >= 5)]
            .sort_values(slope)
            .drop_duplicates("patient")
        )
        stable = fast[["patient"]].assign(eye=fast["eye"].map({"OD": "OS", "OS": "OD"}))
        changed = fields.copy()
        for _, eye in fields.reset_index().merge(stable).groupby("patient"):
            line = np.polyval(np.polyfit(eye["years"], eye["mtd"], 1), eye["years"])
            changed.loc[eye["index"], "mtd"] = eye["mtd"].mean() + rng.permutation(
                eye["mtd"] - line
            )
        for label, terms in (("with", True), ("without", False)):
            fit = stanprog.fit_rates(
                changed, outcome="mtd", same_day=terms, first_visit=terms, **QUIET
            )
            flagged = fit.eyes.merge(stable)["progressing"]
            print(f"Fast by {slope}, {label} the terms: {flagged.sum()} of {len(flagged)} flagged")
            passed &= not terms or flagged.mean() < 0.1
    return passed


if __name__ == "__main__":
    others = {"shares": shares, "fellows": fellows}
    names = sys.argv[1:] or ["effects", "none", "skewed", *others]
    sys.exit(not all([others[name]() if name in others else simulated(name) for name in names]))
