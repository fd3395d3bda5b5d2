"""`power`: the chance that a trial shows a slower rate, or the size that it needs."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanprog.core.arrays import Floats, Ints
from stanprog.core.bundle import Bundle
from stanprog.core.errors import InputError
from stanprog.core.options import takes
from stanprog.core.result import Result
from stanprog.engine.cache import cached
from stanprog.engine.context import running
from stanprog.engine.fanout import spread
from stanprog.mixed.trial import Trial
from stanprog.uses.power.analysis import attendance, p_values, slope_weights
from stanprog.uses.power.options import MAX_PER_ARM, PowerOptions
from stanprog.uses.stored import FittedModel, ModelSource, inherited, open_model

PILOT = 50_000
TRIALS_PER_TASK = 100
MAX_VISITS = 2e10
CURVE = np.linspace(0.1, 1.5, 15)


@takes(PowerOptions)
def power(model: ModelSource, **options: Any) -> Result:
    """Simulate two-arm trials from a rates or growth model. The table is `power_curve`."""
    chosen, stored = PowerOptions.given(options), open_model(model)
    with running(chosen):
        ingredients = [stored.stored(), chosen.settings()]
        found, hit = cached("power", ingredients, _Trial(stored, chosen).solve)
    problems, notes = inherited(stored)
    if chosen.eyes_per_patient == 2 and not stored.stored().get("variant", {}).get("nested", True):
        notes.append("The model has independent eyes, which overstates what a second eye adds.")
    figures = found["figures"] | {"kind": stored.kind, "from_cache": hit}
    eyes = "both eyes" if chosen.eyes_per_patient == 2 else "one eye each"
    headline = (
        f"With {figures['per_arm']:,} patients per arm ({eyes}; {chosen.visits} visits over "
        f"{chosen.years:g} years), the {'assurance' if chosen.assurance else 'power'} to show "
        f"{chosen.slowing * 100:g}% slowing is {figures['power']:.1%} (Monte Carlo error "
        f"{figures['power_se']:.1%})."
    )
    excluded = pd.DataFrame(columns=["row", "patient", "eye", "reason"])
    tables = {"power_curve": found["curve"], "excluded": excluded}
    return Result.of(
        "power", chosen, headline, figures, problems=problems, notes=notes, tables=tables
    )


@dataclasses.dataclass(frozen=True)
class _Trial:
    model: FittedModel
    options: PowerOptions

    @functools.cached_property
    def times(self) -> Floats:
        return np.linspace(0, self.options.years, self.options.visits)

    @functools.cached_property
    def lines(self) -> Floats:
        return slope_weights(self.times)

    def series(self, rng: np.random.Generator, patients: int, assurance: bool) -> Floats:
        """(arms, patients, visits): fellow eyes share their visits, so they are averaged."""
        options = self.options
        trial = Trial(
            patients,
            self.times,
            options.slowing,
            options.effect == "scale",
            assurance,
            options.valid_range,
        )
        eyes = self.model.simulate_trial(rng, trial)
        return (
            eyes[:, :, 0] if options.eyes_per_patient == 1 else (eyes[:, :, 0] + eyes[:, :, 1]) / 2
        )

    def solve(self) -> Bundle:
        options = self.options
        weights, guess = self.pilot()
        size = options.per_arm or guess
        while True:
            curve = self.curve(
                weights, np.unique(np.maximum(np.round(CURVE * size), 2)).astype(int)
            )
            if options.power is None:
                at = curve[curve["per_arm"] == size].iloc[0]
                return {"curve": curve, "figures": at.to_dict() | {"per_arm": size}}
            if curve["power"].max() >= options.power:
                return {"curve": curve, "figures": _size_for(curve, options.power)}
            size *= 3

    def pilot(self) -> tuple[Floats, int]:
        """A patient's weight by visits attended, and the size by a normal approximation.

        The weights are the slopes' inverse variances, fixed beforehand as in a real trial.
        """
        options, patients = self.options, PILOT * 5 // max(self.options.visits, 5)
        # The same seed gives both arms' patients, so the difference between them is all but exact.
        slopes = (
            self.series(np.random.default_rng(options.seed), patients, False) @ self.lines[2:].T
        )
        null = dataclasses.replace(
            self, options=dataclasses.replace(options, slowing=0, per_arm=2, power=None)
        )
        untreated = (
            null.series(np.random.default_rng(options.seed), patients, False)[1] @ self.lines[-1]
        )
        weights = np.append([0, 0], 1 / (slopes.var(axis=1).mean(axis=0) + 1e-300))
        attended = attendance(
            np.random.default_rng(options.seed), self.times, options.dropout, patients
        )
        effect = (slopes[1, :, -1] - untreated).mean()
        z = special.ndtri(1 - options.alpha / 2) + special.ndtri(options.power or 0.5)
        size = 2 * z**2 / max(weights[attended].mean() * effect**2, 1e-9)
        return weights / weights.max(), max(int(size), 10)

    def curve(self, weights: Floats, sizes: Ints) -> pd.DataFrame:
        options = self.options
        if sizes[-1] > CURVE[-1] * MAX_PER_ARM:
            raise InputError(
                f"That power needs over {MAX_PER_ARM:,} patients per arm, the limit. Lengthen "
                "--years, raise --slowing or lower --power."
            )
        if 4.0 * sizes[-1] * options.visits * options.simulations > MAX_VISITS:
            raise InputError(
                f"Trials of up to {sizes[-1]:,} patients per arm would simulate over "
                f"{MAX_VISITS:.0e} visits, the limit. Lower --simulations."
            )
        starts = range(0, options.simulations, TRIALS_PER_TASK)
        run = functools.partial(self.significant, weights, sizes)
        share = np.sum(spread(run, starts, "Simulating trials"), axis=0) / options.simulations
        error = np.sqrt(share * (1 - share) / options.simulations)
        return pd.DataFrame({"per_arm": sizes, "power": share, "power_se": error})

    def significant(self, weights: Floats, sizes: Ints, start: int) -> Ints:
        """How many of one task's trials are significant, at each size."""
        options, count = self.options, np.zeros(len(sizes), int)
        rng = np.random.default_rng([options.seed, start])
        for _ in range(min(TRIALS_PER_TASK, options.simulations - start)):
            series = self.series(rng, sizes[-1], options.assurance)
            attended = attendance(rng, self.times, options.dropout, sizes[-1])
            slopes = np.einsum("apv,apv->ap", series, self.lines[attended])
            count += p_values(slopes, weights[attended], sizes) < options.alpha
        return count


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
