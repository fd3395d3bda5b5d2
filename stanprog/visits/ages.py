"""Each eye's age at its first measurement."""

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError
from stanprog.visits.sheet import Sheet
from stanprog.visits.table import Visits

OLDEST = 125


def require_ages(sheet: Sheet, name: str, ages: Floats) -> None:
    if (wrong := (ages < 0) | (ages > OLDEST)).any():
        raise InputError(
            f"'{name}' must hold ages in years, but has {ages[wrong][0]:g} ({sheet.rows(wrong)}). "
            "Correct it, or declare a code for missing values with --missing."
        )


def baseline_ages(visits: Visits, name: str, years: Floats) -> Floats:
    """`years` is each visit's time since its eye's first measurement. NaN where no age is known.

    A column that never changes within an eye is the age at the first row in the file,
    which is earlier than the first measurement when that row was left out.
    """
    ages, rows = pd.Series(visits.sheet.numbers(name)), visits.rows
    require_ages(visits.sheet, name, visits.of_kept_patients(ages.to_numpy()))
    # Numeric times may restart with each eye, so only dates carry an age to the fellow eye.
    person = "patient_key" if visits.dated else "eye_key"
    steady = [k for k in (person, "eye_key") if ages.groupby(rows[k]).nunique().max() <= 1]
    time = rows["time"]
    if steady:
        groups = rows[steady[0]]
        birth = time.groupby(groups).transform("min") - ages.groupby(groups).transform("max")
    else:
        noted = time.where(ages.notna()).groupby(rows["eye_key"]).transform("min")
        birth = (time - ages).where(time == noted).groupby(rows["eye_key"]).transform("max")
    birth = birth.fillna(birth.groupby(rows[person]).transform("max"))
    at_start = visits.time - years - visits.averaged(birth.to_numpy())
    return np.asarray(at_start[visits.starts]).round(9)
