"""The offset of each eye's first test, such as a patient's learning, which tilts its line.

Raising a first value by 1 adds (t₁ − mean t) / Sxx to the slope, and 1 − h to the first residual,
for leverage h. So the cohort's offset follows from the first residuals alone, and its error is
independent of the least-squares slopes.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.analyses.distribution.noise import MeasuredSlopes
from stanprog.core.arrays import Floats
from stanprog.mixed.residuals import PRIOR_DF, shrunk_variances
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import Lines

# Patients with a third visit, below which the offset is not estimated.
LEAST_PATIENTS = 20
ROUNDS = 8


@dataclasses.dataclass(frozen=True)
class FirstVisit:
    """The `offset` and its standard `error`. The arrays have a value per eye.

    `tilt` is what a unit of offset adds to the slope, and `freedom` to the first `residual`.
    """

    tilt: Floats
    freedom: Floats
    residual: Floats
    offset: float = 0.0
    error: float = np.nan

    def squares(self, eyes: MeasuredSlopes) -> Floats:
        """The residual sums of squares, without the offset."""
        change = self.offset * (self.offset * self.freedom - 2 * self.residual)
        return np.maximum(eyes.squares + change, 0)

    def removed_from(self, eyes: MeasuredSlopes) -> MeasuredSlopes:
        slope, shared = eyes.slope - self.offset * self.tilt, self.error * self.tilt
        return dataclasses.replace(
            eyes, slope=slope, squares=self.squares(eyes), shared_error=shared
        )


def estimate_offset(cohort: Cohort, lines: Lines, eyes: MeasuredSlopes) -> FirstVisit | None:
    """By iteratively reweighted least squares, with a sandwich error by patient.

    None if too few eyes have residuals.
    """
    first, followed = cohort.starts, lines.df > 0
    if len(np.unique(eyes.patient[followed & (eyes.squares > 1e-20)])) < LEAST_PATIENTS:
        return None
    tilt = (cohort.years[first] - cohort.total(cohort.years) / cohort.visits) / lines.sxx
    found = FirstVisit(tilt, (1 - lines.leverage[first]) * followed, lines.residual[first])
    for _ in range(ROUNDS):
        weight = 1 / shrunk_variances(found.squares(eyes), eyes.df)
        offset = float(weight @ found.residual / (weight @ found.freedom))
        found = dataclasses.replace(found, offset=offset)
    scores = weight * (found.residual - offset * found.freedom)
    # The weights fall as an eye's residuals grow, which flattens the estimating equation.
    slope = weight @ found.freedom - 2 * scores**2 @ (1 / (PRIOR_DF + eyes.df))
    error = np.linalg.norm(np.bincount(eyes.patient, scores)) / slope
    return dataclasses.replace(found, error=float(error)) if slope > 0 else None
