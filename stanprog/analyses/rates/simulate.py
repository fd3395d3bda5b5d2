"""A simulated glaucoma clinic's export, with the names, dates and gaps that such files have."""

import numpy as np
import pandas as pd

from stanprog.mixed.simulate import FIELD, simulate_cohort

DIAGNOSES = {"POAG": 0.0, "NTG": 0.05, "Exfoliation": -0.25}
# In dB per year: per mmHg of an eye's usual pressure, and per year of age.
PER_MMHG, PER_YEAR = -0.04, -0.006


def simulate_clinic(eyes: int, seed: int) -> pd.DataFrame:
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
