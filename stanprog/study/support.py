"""Whether some linear combination of columns singles out a few patients.

A coefficient is such a combination of a design's columns, and the difference of two analyses'
totals is one of their cohorts' indicators. A rare category, a rare reference level, an empty
corner of an interaction and a number that few patients have are all the same case.
"""

import numpy as np
import pandas as pd
from scipy.linalg import orth

from stanprog.core.arrays import Floats, Ints
from stanprog.core.declaration import LEAST_PATIENTS

# The share of a combination's sum of squares from which it counts as those patients' own.
OWN_SHARE = 0.99


def rests_on_few(columns: Floats, patient: Ints) -> bool:
    """`patient` numbers the rows' patients from 0.

    With Q an orthonormal basis, the largest share that some rows can hold is the top eigenvalue
    of their Q'Q, which their leverages' sum bounds. So one of the few has a high leverage, and
    the search alternates from each such patient between the best combination and the best few.
    """
    sizes = np.linalg.norm(columns, axis=0)
    if not sizes.any():
        return False
    basis, few = orth(columns[:, sizes > 0] / sizes[sizes > 0], 1e-9), LEAST_PATIENTS - 1
    leverage = np.bincount(patient, (basis**2).sum(axis=1))
    for start in np.flatnonzero(leverage >= OWN_SHARE / few):
        chosen = np.array([start])
        for _ in range(8):
            direction = np.linalg.svd(basis[np.isin(patient, chosen)], full_matrices=False)[2][0]
            shares = np.bincount(patient, (basis @ direction) ** 2)
            chosen = np.argsort(shares)[-few:]
            if shares[chosen].sum() >= OWN_SHARE:
                return True
    return False


def with_constant(columns: Floats) -> Floats:
    return np.column_stack([np.ones(len(columns)), columns - columns.mean(axis=0)])


def differ_by_few(cohorts: list[pd.DataFrame]) -> bool:
    """Whether adding and subtracting these cohorts of eyes can leave only a few patients."""
    if len(cohorts) < 2:
        return False
    eyes = pd.concat(cohorts)
    eye = eyes.groupby(["patient", "eye"]).ngroup().to_numpy()
    member, patient = np.zeros((eye.max() + 1, len(cohorts)), bool), np.empty(eye.max() + 1, int)
    member[eye, np.repeat(np.arange(len(cohorts)), list(map(len, cohorts)))] = True
    patient[eye] = pd.factorize(eyes["patient"])[0]
    # Eyes that are in the same cohorts are alike, and twice the least of them are enough.
    kind = pd.Series(np.unique(np.packbits(member, axis=1), axis=0, return_inverse=True)[1].ravel())
    kept = kind.groupby(kind).head(2 * LEAST_PATIENTS).index
    return rests_on_few(np.unique(member[kept], axis=1) * 1.0, pd.factorize(patient[kept])[0])
