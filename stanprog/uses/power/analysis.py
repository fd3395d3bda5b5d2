"""A simulated trial's test: the arms' mean slopes, with the patient as the unit."""

from typing import NamedTuple

import numpy as np

from stanprog.core.arrays import Floats, Ints


def slope_weights(times: Floats) -> Floats:
    """Row k gives the least-squares slope of the first k visits; it is zero for k under 2."""
    weights = np.zeros((len(times) + 1, len(times)))
    for k in range(2, len(times) + 1):
        centred = times[:k] - times[:k].mean()
        weights[k, :k] = centred / (centred @ centred)
    return weights


def attendance(rng: np.random.Generator, times: Floats, dropout: float, patients: int) -> Ints:
    """Visits attended by each patient."""
    if not dropout:
        return np.full(patients, len(times))
    leaves = rng.exponential(times[-1] / -np.log1p(-dropout), patients)
    return np.searchsorted(times, leaves, "right")


class Arm(NamedTuple):
    """A weighted mean slope, its sandwich variance, and as how many patients it counts."""

    mean: Floats
    variance: Floats
    patients: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, slopes: Floats, weights: Floats, sizes: Ints) -> "Arm":
        """From (trials, patients), cut to each of `sizes`. Under two followed patients give NaN."""
        product = weights * slopes
        ends, place = np.unique(sizes, return_inverse=True)
        count, total, moment, w2, cross, p2 = (
            np.add.reduceat(term, np.append(0, ends[:-1]), axis=1, dtype=float).cumsum(axis=1)[
                :, place
            ]
            for term in (weights > 0, weights, product, weights**2, weights * product, product**2)
        )
        mean = np.where(count > 1, moment / total, np.nan)
        variance = (p2 - 2 * mean * cross + mean**2 * w2) / total**2 * count / (count - 1)
        return cls(mean, variance, total**2 / w2)


@np.errstate(all="ignore")
def compare(control: Arm, treated: Arm) -> tuple[Floats, Floats]:
    """t and its degrees of freedom, which are Satterthwaite's were the arms' SDs equal.

    With equal arms and weights this is Student's test.
    """
    t = np.abs(treated.mean - control.mean) / np.sqrt(control.variance + treated.variance)
    sizes = control.patients, treated.patients
    return t, (1 / sizes[0] + 1 / sizes[1]) ** 2 / sum(1 / (n * n * (n - 1)) for n in sizes)
