"""The true power of the sizes that `power` gives, in trials that share no code with it.

Usage: python scripts/validate_power.py
A large simulated cohort is fitted, and a trial sized from the fit. Trials of that size then recruit
from the simulator, and are analysed by a t test of least-squares slopes. Exits with 1 when a true
power is over 3 points from the stated one.
"""

import sys

import atrophy_cohorts
import numpy as np
import pandas as pd
from scipy import stats

import stanprog

PATIENTS, POOL, TRIALS, VISITS, WANTED = 4000, 400_000, 10_000, 5, 0.9
QUIET = {"cache": False, "progress": False}


def atrophy_eyes(rng, count):
    """Each eye's true rate, and the SD of its noise."""
    _, noise, _, rate = atrophy_cohorts.true_eyes(rng, count)
    return rate[:, 0], noise[:, 0]


def field_eyes(rng, count):
    """In dB. Most eyes are nearly stable and a few are fast, as in clinics."""
    rate = rng.normal(0, 0.1, count) - rng.gamma(0.6, 0.6, count)
    return rate, 1.1 * np.exp(rng.normal(0, 0.4, count))


def field_cohort(rng):
    (rate, noise), years = field_eyes(rng, PATIENTS), np.arange(10) * 0.75
    values = -rng.gamma(1.5, 3, (PATIENTS, 1)) + rate[:, None] * years
    values += noise[:, None] * atrophy_cohorts.errors(rng, values.shape)
    visits = {"patient": np.arange(PATIENTS).repeat(10), "years": np.tile(years, PATIENTS)}
    return pd.DataFrame(visits | {"md": values.ravel().round(2), "simulated": True})


def true_power(rng, eyes, size, years, slowing, effect):
    (rate, noise), times = eyes(rng, POOL), np.linspace(-years / 2, years / 2, VISITS)
    control = rate + noise * (atrophy_cohorts.errors(rng, (POOL, VISITS)) @ times) / (times @ times)
    treated = control - slowing * (rate if effect == "scale" else rate.mean())
    arms = (arm[rng.integers(POOL, size=(TRIALS, size))] for arm in (control, treated))
    return (stats.ttest_ind(*arms, axis=1).pvalue < 0.05).mean()


def main():
    rng, lines = np.random.default_rng(14), []
    atrophy = atrophy_cohorts.cohort(PATIENTS, 14)
    fits = {
        "atrophy": stanprog.fit_growth(atrophy, method="ml", checks=False, **QUIET),
        "fields": stanprog.fit_rates(
            field_cohort(rng), outcome="md", method="ml", calibrate=False, **QUIET
        ),
    }
    for name, eyes, slowing in (("atrophy", atrophy_eyes, 0.2), ("fields", field_eyes, 0.5)):
        for years, effect in ((y, e) for y in (1, 2, 3) for e in ("shift", "scale")):
            design = {"years": years, "slowing": slowing, "effect": effect}
            said = stanprog.power(
                fits[name], visits=VISITS, power=WANTED, **design, **QUIET
            ).summary
            kept = {key: said[key] for key in ("rate", "rate_sd", "noise_sd", "per_arm", "power")}
            true = true_power(rng, eyes, said["per_arm"], **design)
            lines.append({"cohort": name, **design, **kept, "true_power": true})
    table = pd.DataFrame(lines)
    print(table.round(3).to_string(index=False))
    return int((abs(table["true_power"] - table["power"]) > 0.03).any())


if __name__ == "__main__":
    sys.exit(main())
