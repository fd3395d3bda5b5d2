"""Each eye's own least-squares line."""

import dataclasses

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints
from stanprog.visits.cohort import Cohort


@dataclasses.dataclass(frozen=True)
class Lines:
    """A line needs two visits and its standard error three; otherwise they are NaN."""

    intercept: Floats
    slope: Floats
    slope_se: Floats
    noise: Floats
    df: Ints

    def p_value(self, threshold: float = 0.0, direction: int = 1) -> Floats:
        """One-sided, against a slope no worse than `threshold`."""
        with np.errstate(all="ignore"):
            t = direction * (self.slope - threshold) / self.slope_se
        # A series that lies exactly on the threshold's line is no evidence either way.
        return np.where((self.slope_se == 0) & np.isnan(t), 0.5, special.stdtr(self.df, t))


def least_squares(cohort: Cohort) -> Lines:
    # Measured from each eye's first value, a constant series has a slope of exactly 0.
    origin = cohort.total(cohort.outcome * (cohort.order == 0))
    plain = dataclasses.replace(
        cohort, outcome=cohort.outcome - origin[cohort.eye], visit_design=cohort.visit_design[:, :0]
    ).reduced
    (r11, r12, r22), (u1, u2) = plain.design.T, plain.projected[:, :, 0].T
    df = plain.visits - 2
    spread = np.where(r22 > 0, r22, np.nan)
    noise = np.sqrt(plain.squares[:, 0, 0] / np.where(df > 0, df, np.nan))
    slope = u2 / spread
    return Lines(origin + (u1 - r12 * slope) / r11, slope, noise / spread, noise, df)
