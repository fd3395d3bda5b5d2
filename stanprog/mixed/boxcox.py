"""The Box-Cox scale. `power` is λ, and broadcasts against the values."""

import numpy as np

from stanprog.core.arrays import Floats


def _never_zero(power: Floats | float) -> Floats:
    """expm1 and log1p are exact for tiny arguments, so a tiny power gives the logarithm."""
    return np.where(np.abs(power) < 1e-30, 1e-30, power)


def transform(area: Floats | float, power: Floats | float) -> Floats:
    power = _never_zero(power)
    return np.expm1(power * np.log(area)) / power


def inverse(value: Floats, power: Floats | float) -> Floats:
    """Past the end of the scale the area is 0 for a positive power, and infinite for a negative."""
    power = _never_zero(power)
    with np.errstate(divide="ignore", over="ignore"):
        return np.exp(np.log1p(np.maximum(power * value, -1)) / power)


def to_root(area: float, power: Floats | float) -> Floats:
    """What √area gains for each unit gained on the scale, in a lesion of this `area`."""
    return np.power(area, 0.5 - power) / 2
