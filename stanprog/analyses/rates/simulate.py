"""Simulated visual fields: a glaucoma clinic's export, and a cohort with operations."""

import numpy as np
import pandas as pd

from stanprog.mixed.simulate import FIELD, simulate_cohort

DIAGNOSES = {"POAG": 0.0, "NTG": 0.05, "Exfoliation": -0.25}
# In dB per year: per mmHg of an eye's usual pressure, and per year of age.
PER_MMHG, PER_YEAR = -0.04, -0.006


def simulate_clinic(eyes: int, seed: int) -> pd.DataFrame:
    """With the names, dates and gaps that such files have."""
    cohort, rng = simulate_cohort(eyes, seed, FIELD, outcome="md"), np.random.default_rng([seed, 1])
    patient, years = pd.factorize(cohort["patient"])[0], cohort["years"]
    eye, rows = cohort.groupby(["patient", "eye"]).ngroup(), len(cohort)
    diagnosis = pd.Series(rng.choice(list(DIAGNOSES), eyes, p=[0.55, 0.25, 0.2])[patient])
    pressure = rng.normal(16, 2.5, eyes)[eye]
    added = (
        diagnosis.map(DIAGNOSES)
        + PER_MMHG * (pressure - 16)
        + PER_YEAR * (cohort["age"] - years - 66)
    )
    days = rng.integers(2500, size=eyes)[patient] + (years * 365.25).round()
    measured = (pressure + rng.normal(0, 2, rows)).round()
    return pd.DataFrame(
        {
            "Patient ID": cohort["patient"],
            "Eye": cohort["eye"].map({"OD": "Right", "OS": "Left"}),
            "Exam date": (pd.Timestamp("2004-01-01") + pd.to_timedelta(days, "D")).dt.strftime(
                "%d %b %Y"
            ),
            "MD": (cohort["md"] + added * years).clip(-35, 8).round(2),
            "False positives": pd.Series(rng.geometric(0.2, rows) - 1).astype(str) + "%",
            "IOP": np.where(rng.random(rows) < 0.1, np.nan, measured),
            "Age": cohort["age"].round(1),
            "Sex": cohort["sex"],
            "Diagnosis": diagnosis,
            "true_slope": (cohort["true_slope"] + added).round(4),
            "simulated": True,
        }
    )


def simulate_surgery(eyes: int, seed: int) -> pd.DataFrame:
    """Half of the eyes have an operation, which slows their loss by 0.5 dB a year on average."""
    cohort = simulate_cohort(eyes, seed, FIELD | {"slope": -0.6}, outcome="md")
    rng, eye = np.random.default_rng([seed, 1]), cohort.groupby(["patient", "eye"]).ngroup()
    surgery = np.where(rng.random(eyes) < 0.5, rng.uniform(2, 4, eyes).round(2), np.nan)[eye]
    change = np.where(np.isnan(surgery), np.nan, rng.normal(0.5, 0.25, eyes).round(4)[eye])
    gained = (change * (cohort["years"] - surgery).clip(lower=0)).fillna(0)
    return cohort.assign(md=(cohort["md"] + gained).round(2), surgery=surgery, true_change=change)
