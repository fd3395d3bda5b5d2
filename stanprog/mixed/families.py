"""The distributions that the effects may have, each in one record."""

import dataclasses

from stanprog.mixed.skew import LogGamma, Sech, Skew


@dataclasses.dataclass(frozen=True)
class Family:
    """`code` is the family's number in `stan/mixed.stan`.

    A skewed family's `shape` is Stan's parameter to the power `shape_power`. Past `skew_limits`
    the distribution hardly changes, and only the quadrature's cost grows.
    """

    code: int
    heavy_tailed: bool = False
    skew: type[Skew] | None = None
    skew_limits: tuple[float, float] = (0, 1)
    shape_power: float = 1


FAMILIES = {
    "gaussian": Family(1),
    "student": Family(2, heavy_tailed=True),
    "loggamma": Family(3, skew=LogGamma, skew_limits=(0.001, 0.1**-0.5), shape_power=-2),
    "sech": Family(4, skew=Sech, skew_limits=(0.03, 0.97)),
}
