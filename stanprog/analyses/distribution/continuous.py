"""The modified hyperbolic secant as a SciPy distribution."""

from typing import Any

import numpy as np
from scipy import special, stats

from stanprog.analyses.distribution.secant import Secant
from stanprog.core.arrays import Floats


class ModifiedSecant(stats.rv_continuous):
    """`modified_secant(B, C, t)`: the mode t is SciPy's `loc`.

    B is the steepness of the right tail and C that of the left. `scale` only divides
    both, so `fit` holds it at 1 unless B or C is fixed.
    """

    def _logpdf(self, x: Floats, B: Floats, C: Floats) -> Floats:
        return Secant(B, C, 0).logpdf(x)

    def _pdf(self, x: Floats, B: Floats, C: Floats) -> Floats:
        return Secant(B, C, 0).pdf(x)

    def _logcdf(self, x: Floats, B: Floats, C: Floats) -> Floats:
        return Secant(B, C, 0).logcdf(x)

    def _cdf(self, x: Floats, B: Floats, C: Floats) -> Floats:
        return Secant(B, C, 0).cdf(x)

    def _logsf(self, x: Floats, B: Floats, C: Floats) -> Floats:
        return Secant(C, B, 0).logcdf(-x)

    def _sf(self, x: Floats, B: Floats, C: Floats) -> Floats:
        return Secant(B, C, 0).sf(x)

    def _ppf(self, q: Floats, B: Floats, C: Floats) -> Floats:
        return Secant(B, C, 0).ppf(q)

    def _isf(self, q: Floats, B: Floats, C: Floats) -> Floats:
        return -Secant(C, B, 0).ppf(q)

    def _rvs(self, B: Floats, C: Floats, size: Any = None, random_state: Any = None) -> Floats:
        return Secant(B, C, 0).draw(random_state, size)

    def _stats(self, B: Floats, C: Floats) -> tuple[Floats, ...]:
        """The cumulants of z = log G1 - log G2 are polygamma functions."""
        secant = Secant(B, C, 0)
        mean, sd = secant.moments()
        third, fourth = (
            special.polygamma(n - 1, secant.a) + (-1) ** n * special.polygamma(n - 1, 1 - secant.a)
            for n in (3, 4)
        )
        return mean, sd**2, third / (secant.k * sd) ** 3, fourth / (secant.k * sd) ** 4

    def _fitstart(self, data: Any, args: Any = None) -> tuple[float, ...]:
        values = data._uncensor() if isinstance(data, stats.CensoredData) else data
        steepness = np.pi / 2 / np.std(values)
        return steepness, steepness, float(np.median(values)), 1.0

    def fit(self, data: Any, *args: Any, **settings: Any) -> Any:
        if not {"f0", "f1", "fB", "fC", "fix_B", "fix_C"} & set(settings):
            settings.setdefault("fscale", 1)
        return super().fit(data, *args, **settings)


modified_secant = ModifiedSecant(name="modified_secant", shapes="B, C")
