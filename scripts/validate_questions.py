"""A trial's slowing, and `baseline`, on simulated data that the model did not generate.

Usage: python scripts/validate_questions.py [STUDY ...]
The trials are fitted by maximum likelihood. Coverage passes from 91% to 99%, the binomial bounds of
200 cohorts at the 1% level, and the slowing's bias within 1 point. With Rscript and
mmrm on the PATH, the trials are also analysed by MMRM.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import stanprog

COHORTS, PER_ARM, YEARS = 200, 150, np.arange(5) / 2
SETTINGS = {"outcome": "y", "method": "ml", "calibrate": False}
SETTINGS |= {"cache": False, "progress": False, "jobs": 1}
SAMPLED = {"method": "auto", "chains": 2, "min_ess": 100}
SLOWING = {"scale": 0.2, "shift": 0.2, "none": 0.0}


def series(rng, level, rate, noise):
    """One eye each, with log-normal noise SDs. A patient leaves at each visit with chance 4%."""
    y = level[:, None] + rate[:, None] * YEARS
    y += noise * rng.lognormal(0, 0.3, (len(y), 1)) * rng.standard_normal(y.shape)
    patient, visit = kept = np.nonzero(np.cumsum(rng.random(y.shape) < 0.04 * (YEARS > 0), 1) == 0)
    columns = {"patient": patient + 1000, "years": YEARS[visit], "y": y[kept], "simulated": True}
    return pd.DataFrame(columns)


def trial(rng, name, per_arm=PER_ARM):
    """Rates have a mean of -1 and an SD of 0.53. A whole series measures one to 0.32."""
    treated, rate = np.arange(2 * per_arm) % 2, -rng.lognormal(-0.125, 0.5, 2 * per_arm)
    rate -= SLOWING[name] * treated * (rate if name == "scale" else -1)
    visits = series(rng, rng.normal(-6, 3, 2 * per_arm), rate, 0.5)
    return visits.assign(arm=np.where(visits["patient"] % 2, "treated", "control"))


def mmrm_p_values(trials):
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(trials, keys=range(len(trials)), names=["trial"]).to_csv(f"{folder}/trials.csv")
        words = ["Rscript", Path(__file__).parent / "peers/mmrm_trials.R", f"{folder}/trials.csv"]
        return np.array(subprocess.check_output(words, text=True).split(), float)


def trials(name):
    data = [
        trial(np.random.default_rng([list(SLOWING).index(name), n]), name) for n in range(COHORTS)
    ]
    found = pd.DataFrame(
        stanprog.fit_rates(visits, arm="arm", control="control", **SETTINGS).summary
        for visits in data
    )
    bias = found["slowing"] - SLOWING[name]
    covered = (
        (found["slowing_lower"] < SLOWING[name]) & (found["slowing_upper"] > SLOWING[name])
    ).mean()
    significant = (found["slowing_lower"] > 0) | (found["slowing_upper"] < 0)
    print(
        f"{name}: bias {bias.mean():.4f} (SE {bias.sem():.4f}), covered {covered:.1%}, significant "
        f"{significant.mean():.1%}, converged {found['converged'].mean():.1%}",
        flush=True,
    )
    if SLOWING[name] and shutil.which("Rscript"):
        theirs = mmrm_p_values(data) < 0.05
        print(
            f"MMRM: significant {theirs.mean():.1%}; SE of the gap "
            f"{(1.0 * significant - theirs).sem():.1%}"
        )
    return abs(bias.mean()) < 0.01 and 0.91 <= covered <= 0.99


def unrelated(rng):
    """Skewed levels and rates that are unrelated, with the noise of a visual field."""
    return series(rng, -rng.gamma(2, 2.5, 300), -rng.lognormal(-1, 0.6, 300), 1.2)


def determined(rng):
    """Fellow eyes whose levels fix their rates, which puts the truth on the boundary."""
    level = -rng.gamma(2, 2, 100).repeat(2) + rng.normal(0, 2, 200)
    visits = series(rng, level, -0.3 + 0.04 * level, 1.2)
    return visits.assign(
        eye=np.where(visits["patient"] % 2, "OS", "OD"), patient=visits["patient"] // 2
    )


# Each study's cohorts, their number, the covariate, the fit's options and the true effect.
BASELINE = {
    "baseline": (unrelated, COHORTS, "baseline", SAMPLED, 0),
    "baseline-ml": (unrelated, COHORTS, "baseline", {}, 0),
    "boundary-ml": (determined, COHORTS // 2, "baseline", {}, 0.04),
    "first-ml": (unrelated, COHORTS // 4, "first", {}, 0),
}


def baseline(name):
    (cohort, count, covariate, options, truth), rows = BASELINE[name], []
    for number in range(count):
        visits = cohort(np.random.default_rng([3, number]))
        visits["first"] = visits.groupby("patient")["y"].transform("first")
        fit = stanprog.fit_rates(visits, covariates=covariate, **SETTINGS | options)
        boundary = (
            fit.population.set_index("parameter")["sd"].filter(regex="^(eye|patient)_").hasnans
        )
        rows.append({**fit.effects.iloc[0], "boundary": boundary, "converged": fit.converged})
    table = pd.DataFrame(rows).eval(f"covered = lower < {truth} < upper")
    table["se"] = (table["upper"] - table["lower"]) / 3.92
    columns = ["estimate", "se", "covered", "boundary", "converged"]
    print(name, table[columns].mean().round(4).to_dict(), f"SD {table['estimate'].std():.4f}")
    print(f"Covered on a boundary: {table['covered'][table['boundary']].mean():.1%}", flush=True)
    return covariate == "first" or 0.91 <= table["covered"].mean() <= 0.99


if __name__ == "__main__":
    names = sys.argv[1:] or [*SLOWING, *BASELINE]
    sys.exit(not all([baseline(name) if name in BASELINE else trials(name) for name in names]))
