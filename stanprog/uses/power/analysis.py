"""A simulated trial's test: the arms' mean slopes, with the patient as the unit."""

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints


def slope_weights(times: Floats) -> Floats:
    """Row k gives the least-squares slope of the first k visits; it is zero for k under 2."""
    weights = np.zeros((len(times) + 1, len(times)))
    for k in range(2, len(times) + 1):
        centred = times[:k] - times[:k].mean()
        weights[k, :k] = centred / (centred @ centred)
    return weights


def attendance(rng: np.random.Generator, times: Floats, dropout: float, patients: int) -> Ints:
    """Visits attended by each patient of the two arms."""
    if not dropout:
        return np.full((2, patients), len(times))
    leaves = rng.exponential(times[-1] / -np.log1p(-dropout), (2, patients))
    return np.searchsorted(times, leaves, "right")


def p_values(slopes: Floats, weights: Floats, sizes: Ints) -> Floats:
    """Two-sided, for the trial cut to each of `sizes` patients per arm.

    It compares weighted means by their sandwich variances. With equal weights that is
    Student's t test. An arm with under two followed patients gives p = 1.
    """
    starts, product = np.append(0, sizes[:-1]), weights * slopes
    terms = np.array([weights > 0, weights, product, weights**2, weights * product, product**2])
    count, total, moment, w2, cross, p2 = np.add.reduceat(terms, starts, axis=-1).cumsum(axis=-1)
    with np.errstate(all="ignore"):
        mean = moment / total
        variance = (p2 - 2 * mean * cross + mean**2 * w2) / total**2 * count / (count - 1)
        t = np.abs(mean[1] - mean[0]) / np.sqrt(variance.sum(axis=0))
        p = 2 * special.stdtr((total**2 / w2).sum(axis=0) - 2, -t)
    return np.where(np.isfinite(p) & (count > 1).all(axis=0), p, 1)
