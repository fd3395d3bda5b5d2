"""Power at each size: by the closed form, and by simulated trials that start from it."""

from __future__ import annotations

import bisect
import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanprog.core.arrays import Floats, Ints
from stanprog.core.bundle import Bundle
from stanprog.core.errors import InputError
from stanprog.engine.fanout import spread
from stanprog.uses.power.analysis import Arm, compare
from stanprog.uses.power.options import MAX_PER_ARM, PowerOptions
from stanprog.uses.power.patients import Pool

# With more patients than this in the two arms, their means are normal and the closed form serves.
MOST_SIMULATED = 2000
TRIALS_PER_TASK = 50
CURVE = np.linspace(0.1, 1.5, 15)
ASSURANCE_DRAWS = 4000


@dataclasses.dataclass(frozen=True)
class Trials:
    """`mean_se` and `log_sd_se` are 0 but for assurance. Sizes are those of the control arm."""

    pool: Pool
    options: PowerOptions
    mean_se: float
    log_sd_se: float

    def solve(self) -> Bundle:
        options = self.options
        size = options.per_arm or self.closed_form_size()
        simulate = size + self.treated(size) <= MOST_SIMULATED
        while True:
            sizes = np.unique(np.maximum(np.round(CURVE * size), 2)).astype(int)
            power = self.simulated(sizes) if simulate else self.closed_form(sizes)
            error = simulate * np.sqrt(power * (1 - power) / options.simulations)
            curve = pd.DataFrame({"per_arm": sizes, "power": power, "power_se": error})
            if options.power is None or not simulate:
                figures = curve[sizes == size].iloc[0].to_dict() | {"per_arm": size}
                figures |= {} if options.power is None else {"per_arm_se": 0.0}
                break
            if power.max() >= options.power:
                figures = _size_for(curve, options.power)
                break
            # Assurance that has nearly levelled off may stay short by chance at any size.
            simulate = 2 * size + self.treated(2 * size) <= MOST_SIMULATED
            size = 2 * size if simulate else self.closed_form_size()
        treated = int(self.treated(figures["per_arm"]))
        figures |= {"treated_arm": treated, "total": figures["per_arm"] + treated}
        figures["method"] = "simulation" if simulate else "closed form"
        return {"curve": curve.assign(treated_arm=self.treated(sizes)), "figures": figures}

    def treated(self, sizes: Any) -> Ints:
        return np.maximum(np.ceil(np.round(self.options.allocation * sizes, 6)), 2).astype(int)

    def _populations(self, rng: np.random.Generator, count: int) -> list[tuple[Floats, Floats]]:
        """For each arm, `count` draws of its mean true rate and of what multiplies `own`."""
        first, second = rng.standard_normal((2, count, 1))
        mean, stretch = self.pool.rate + self.mean_se * first, np.exp(self.log_sd_se * second)
        left = 1 - self.options.slowing
        return [
            (mean, stretch),
            (left * mean, stretch * (left if self.options.effect == "scale" else 1)),
        ]

    @functools.cached_property
    def _one_patient(self) -> list[Arm]:
        """Each arm's moments, were it one patient, as (draws, 1)."""
        pool, rng, arms = self.pool, np.random.default_rng(self.options.seed), []
        count, weights = (
            ASSURANCE_DRAWS if self.options.assurance else 1,
            pool.weights / pool.weights.mean(),
        )
        for errors, (mean, stretch) in zip(pool.errors, self._populations(rng, count), strict=True):
            parts = np.array([pool.own, errors])
            own, error = centres = (parts * weights).mean(axis=1)
            scores = weights * (parts - centres[:, None])
            (a, b), (_, c) = scores @ scores.T / len(weights)
            variance = stretch**2 * a + 2 * stretch * b + c + 1e-300
            arms.append(Arm(mean + stretch * own + error, variance, 1 / np.mean(weights**2)))
        return arms

    def closed_form(self, sizes: Ints) -> Floats:
        """The noncentral t distribution, in Johnson and Welch's normal approximation."""
        arms = zip(self._one_patient, (sizes, self.treated(sizes)), strict=True)
        shift, df = compare(
            *(Arm(arm.mean, arm.variance / n, np.maximum(arm.patients * n, 2)) for arm, n in arms)
        )
        critical = special.stdtrit(df, 1 - self.options.alpha / 2)
        centre, sd = critical * (1 - 1 / (4 * df)), np.sqrt(1 + critical**2 / (2 * df))
        return (special.ndtr((shift - centre) / sd) + special.ndtr((-shift - centre) / sd)).mean(
            axis=0
        )

    def closed_form_size(self) -> int:
        wanted = self.options.power or 0
        if not self.closed_form(np.array([MAX_PER_ARM]))[0] >= wanted:
            raise InputError(
                f"That power needs over {MAX_PER_ARM:,} patients per arm, the limit. Lengthen "
                "--years, raise --slowing or lower --power."
            )
        return bisect.bisect_left(
            range(MAX_PER_ARM), wanted, lo=2, key=lambda n: self.closed_form(np.array([n]))[0]
        )

    def simulated(self, sizes: Ints) -> Floats:
        starts = range(0, self.options.simulations, TRIALS_PER_TASK)
        counts = spread(functools.partial(self._significant, sizes), starts, "Simulating trials")
        return np.sum(counts, axis=0) / self.options.simulations

    def _significant(self, sizes: Ints, start: int) -> Ints:
        """How many of one task's trials are significant, at each size."""
        pool, rng = self.pool, np.random.default_rng([self.options.seed, start])
        trials, arms = min(TRIALS_PER_TASK, self.options.simulations - start), []
        parts = pool.errors, self._populations(rng, trials), (sizes, self.treated(sizes))
        for errors, (mean, stretch), counts in zip(*parts, strict=True):
            drawn = rng.integers(len(errors), size=(trials, counts[-1]))
            slopes = mean + stretch * pool.own[drawn] + errors[drawn]
            arms.append(Arm.of(slopes, pool.weights[drawn], counts))
        t, df = compare(*arms)
        return (2 * special.stdtr(df, -t) < self.options.alpha).sum(axis=0)


def _size_for(curve: pd.DataFrame, wanted: float) -> dict[str, Any]:
    """Power's normal deviate is nearly linear in the root of the size, so interpolate there."""
    z = special.ndtri(np.clip(curve["power"].cummax(), 1e-6, 1 - 1e-6)).to_numpy()
    root = np.sqrt(curve["per_arm"].to_numpy())
    error = float(np.interp(special.ndtri(wanted), z, curve["power_se"]))
    chances = np.clip([wanted - error, wanted, wanted + error], 1e-6, 1 - 1e-6)
    low, size, high = np.interp(special.ndtri(chances), z, root) ** 2
    size = int(np.ceil(round(size, 6)))
    reached = special.ndtr(np.interp(np.sqrt(size), root, z))
    return {"per_arm": size, "power": reached, "power_se": error, "per_arm_se": (high - low) / 2}
