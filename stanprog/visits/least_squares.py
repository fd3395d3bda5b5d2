"""Each eye's own least-squares line."""

import dataclasses

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints
from stanprog.visits.cohort import Cohort


@dataclasses.dataclass(frozen=True)
class Lines:
    """A line needs two visits and its standard error three; otherwise they are NaN.

    `sxx` and `rss` are the sums of squares of the centred times and of the residuals. `residual`
    and `leverage` have a value per visit.
    """

    intercept: Floats
    slope: Floats
    df: Ints
    sxx: Floats
    rss: Floats
    residual: Floats
    leverage: Floats

    @property
    def noise(self) -> Floats:
        return np.sqrt(self.rss / np.where(self.df > 0, self.df, np.nan))

    @property
    def pooled_noise(self) -> float:
        return float(np.sqrt(self.rss.sum() / np.maximum(self.df, 0).sum()))

    @property
    def slope_se(self) -> Floats:
        return self.noise / np.sqrt(np.where(self.sxx > 0, self.sxx, np.nan))

    def p_value(self, threshold: float = 0.0, direction: int = 1) -> Floats:
        """One-sided, against a slope no worse than `threshold`."""
        with np.errstate(all="ignore"):
            t = direction * (self.slope - threshold) / self.slope_se
        # A series that lies exactly on the threshold's line is no evidence either way.
        return np.where((self.slope_se == 0) & np.isnan(t), 0.5, special.stdtr(self.df, t))


def least_squares(cohort: Cohort) -> Lines:
    eye, count = cohort.eye, np.maximum(cohort.visits, 1)
    # Measured from each eye's first value, a constant series has a slope of exactly 0.
    origin = cohort.total(cohort.outcome * (cohort.order == 0))
    mean_time = cohort.total(cohort.years) / count
    mean = cohort.total(cohort.outcome - origin[eye]) / count
    times, values = cohort.years - mean_time[eye], cohort.outcome - origin[eye] - mean[eye]
    sxx = cohort.total(times**2)
    divisor = np.where(sxx > 0, sxx, np.inf)
    slope = cohort.total(times * values) / divisor
    residual = values - slope[eye] * times
    slope = np.where(sxx > 0, slope, np.nan)
    return Lines(
        intercept=origin + mean - slope * mean_time,
        slope=slope,
        df=cohort.visits - 2,
        sxx=sxx,
        rss=cohort.total(residual**2),
        residual=residual,
        leverage=1 / count[eye] + times**2 / divisor[eye],
    )


def within_eyes(cohort: Cohort, columns: Floats) -> Floats:
    """What each eye's own line leaves of each column. The columns come back as rows."""
    each = (dataclasses.replace(cohort, outcome=column) for column in columns.T)
    return np.reshape([least_squares(one).residual for one in each], columns.T.shape)
