"""The true rates' distribution, from each eye's least-squares slope and its own residuals."""

import dataclasses

import numpy as np
import pandas as pd

from stanprog.analyses.distribution.flexible import fit_flexible
from stanprog.analyses.distribution.grid import GridDistribution, SlopeLikelihood
from stanprog.analyses.distribution.noise import MeasuredSlopes, Noise, fit_noise
from stanprog.analyses.distribution.options import DistributionOptions
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.secant_posterior import SHAPE_LIMITS, sample_secant
from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.engine import diagnostics
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.mixed.sech import published_form

# The rates of tails.csv, as multiples of --rapid.
TAIL_RATES = {"quarter": 0.25, "half": 0.5, "share_rapid": 1.0}


@dataclasses.dataclass(frozen=True)
class Flexible:
    """`limits` maps each quantity to its estimate, lower limit and upper limit.

    `widening` is the factor that fellow eyes put on the width of the mean's interval.
    """

    rates: GridDistribution
    limits: dict[str, Floats]
    widening: float
    converged: bool


@dataclasses.dataclass(frozen=True)
class Deconvolved:
    """Both fits to one group. `draws` (chain, draw), `table` and `problems` are the secant's.

    `errors` are quantiles of the slopes' standard errors.
    """

    flexible: Flexible
    draws: Secant
    table: pd.DataFrame
    problems: list[str]
    noise: Noise
    errors: Floats
    from_cache: bool

    @property
    def at_boundary(self) -> bool:
        """The secant's posterior reaches the most lopsided shape allowed, or no spread at all."""
        low, high = SHAPE_LIMITS
        limits = self.table.set_index("parameter")[["lower", "upper"]]
        shape, scale = limits.loc[["shape", "eye_slope_scale"]].to_numpy()
        return bool(shape[0] < low + 0.01 or shape[1] > high - 0.01 or scale[0] < scale[1] / 10)


def deconvolve(eyes: MeasuredSlopes, scale: Scale, options: DistributionOptions) -> Deconvolved:
    noise = fit_noise(eyes, options.noise)

    def compute() -> Bundle:
        with progress("Taking out the noise"):
            likelihood = slope_likelihood(eyes, noise, scale)
            draws, table = sample_secant(likelihood, noise, options, options.seed)
            flexible = flexible_fit(likelihood, scale)
        draws["slope"] = scale.direction * draws["slope"]
        return {
            "flexible": vars(flexible) | {"rates": vars(flexible.rates)},
            "draws": draws,
            "table": table if scale.direction > 0 else diagnostics.summarise(draws),
        }

    settings = [scale, options.noise, options.chains, options.min_ess, options.seed]
    found, hit = cached("deconvolved", [eyes, settings], compute)
    flexible, draws, table = found["flexible"], found["draws"], found["table"]
    secant = published_form(
        draws["slope"], draws["eye_slope_scale"], draws["shape"], scale.direction
    )
    return Deconvolved(
        Flexible(**flexible | {"rates": GridDistribution(**flexible["rates"])}),
        Secant(*secant),
        table,
        diagnostics.problems(table, options.min_ess),
        noise,
        noise.slope_errors(eyes),
        hit,
    )


def slope_likelihood(eyes: MeasuredSlopes, noise: Noise, scale: Scale) -> SlopeLikelihood:
    """Of the slopes times the scale's direction, so that lower is worse."""
    signed = dataclasses.replace(eyes, slope=scale.direction * eyes.slope)
    thresholds = [scale.direction * scale.rapid, scale.direction * scale.improving]
    return SlopeLikelihood.of(signed, noise, thresholds)


def flexible_fit(likelihood: SlopeLikelihood, scale: Scale) -> Flexible:
    """The flexible fit to `slope_likelihood`, in the outcome's own direction."""
    grid, sign = likelihood.grid, scale.direction
    regions = {name: grid.below(sign * part * scale.rapid) for name, part in TAIL_RATES.items()}
    regions["share_improving"] = 1 - grid.below(sign * scale.improving)
    fit = fit_flexible(likelihood, list(regions.values()))
    limits = dict(zip(["mean", "sd", *regions], fit.limits, strict=True))
    rates = GridDistribution(grid.edges, fit.masses)
    if sign < 0:
        rates, limits["mean"] = rates.mirrored(), -limits["mean"][np.array([0, 2, 1])]
    return Flexible(rates, limits, fit.widening, bool(fit.converged))
