"""The bootstrap's unit is the patient, since fellow eyes and repeat visits are not independent."""

import numpy as np

from stanprog.core.arrays import Ints


def draw_patients(rng: np.random.Generator, patients: int) -> Ints:
    """How often each patient comes up in one resample."""
    return np.bincount(rng.integers(patients, size=patients), minlength=patients)
