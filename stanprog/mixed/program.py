"""`stan/rates.stan` set up for a cohort, and its parameters back in the user's units."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.engine import cmdstan
from stanprog.engine.build import STAN
from stanprog.engine.target import Parameter, Target
from stanprog.mixed.orthogonal import Orthogonal
from stanprog.mixed.skew import SKEWS
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

SOURCE = STAN / "rates.stan"
FAMILIES = ["gaussian", "student", "loggamma", "sech"]
# Beyond these the distributions hardly change, and only the quadrature's cost grows.
MAX_DF = 1000.0
SKEW_LIMITS = {"loggamma": (0.001, 0.1**-0.5), "sech": (0.03, 0.97)}
LEVELS = ["eye", "patient"]


@dataclasses.dataclass(frozen=True)
class Program:
    """Stan sees standardised data, so the priors and the answer do not depend on units."""

    cohort: Cohort
    variant: Variant
    priors: Mapping[str, float]
    fineness: float = 1.0

    @functools.cached_property
    def unit(self) -> float:
        """The outcome's SD, negative when higher is worse."""
        return self.variant.direction * float(self.cohort.outcome.std())

    @functools.cached_property
    def standard(self) -> Cohort:
        """Rounded, so that a change of units gives Stan the very same numbers."""

        def scaled(x: Floats) -> Floats:
            return ((x - x.mean(axis=0)) / x.std(axis=0)).round(9)

        cohort = self.cohort
        return dataclasses.replace(
            cohort,
            years=(cohort.years / cohort.years.std()).round(9),
            outcome=self.variant.direction * scaled(cohort.outcome),
            eye_design=scaled(cohort.eye_design),
            visit_design=scaled(cohort.visit_design),
        )

    @property
    def log_jacobian(self) -> float:
        """Add it to Stan's log-likelihood for that of the outcome in its own units."""
        return -len(self.cohort.outcome) * float(np.log(abs(self.unit)))

    def stan_order(self, cohort: Cohort) -> Ints:
        """First eyes of pairs, then their fellows, then clusters of one."""
        index = np.arange(cohort.eyes)
        fellow = cohort.fellow if self.variant.nested else np.full(len(index), -1)
        return np.concatenate([index[fellow > index], fellow[fellow > index], index[fellow < 0]])

    def target(self) -> Target:
        orthogonal = Orthogonal.of(self.standard)
        return Target(SOURCE, self._data(self.standard), self._parameters(), orthogonal=orthogonal)

    def log_likelihoods(self, draws: Mapping[str, Floats], only: Flags | None = None) -> Floats:
        """By Stan, shaped (draws, eyes). Fellow eyes each hold half of their cluster's."""
        cohort = self.standard if only is None else self.standard.only_eyes(only)
        data = self._data(cohort) | {"pointwise": 1}
        target = Target(SOURCE, data, self._parameters())
        found = cmdstan.generated(target, False, self.points(draws)).filter(like="by_cluster")
        pairs, alone = np.split(found.to_numpy(), [data["pairs"]], axis=1)
        by_eye = np.hstack([pairs / 2, pairs / 2, alone])[:, np.argsort(self.stan_order(cohort))]
        visits = cohort.reduced.visits
        if self.variant.nested:
            visits = np.where(cohort.fellow < 0, visits, (visits + visits[cohort.fellow]) / 2)
        return by_eye - visits * np.log(abs(self.unit))

    def _data(self, cohort: Cohort) -> dict[str, Any]:
        variant, order = self.variant, self.stan_order(cohort)
        reduced, columns = cohort.reduced, len(variant.visit_columns)
        by_eye = np.argsort(np.argsort(order)[cohort.eye], kind="stable")
        leftover = reduced.leftover[by_eye if columns else by_eye[:0]]
        return {
            "family": FAMILIES.index(variant.family) + 1,
            "nested": int(variant.nested),
            "varying": int(variant.varying),
            "fineness": self.fineness,
            "eyes": cohort.eyes,
            "pairs": int(variant.nested * (cohort.fellow >= 0).sum()) // 2,
            "visits": reduced.visits[order],
            "design": reduced.design[order],
            "projected": reduced.projected[order, :, 0],
            "within": reduced.squares[order, 0, 0],
            "eye_columns": len(variant.eye_columns),
            "eye_covariates": cohort.eye_design[order].T,
            "visit_columns": columns,
            "projected_covariates": reduced.projected[order, :, 1:].T.reshape(-1, 2 * len(order)),
            "leftovers": len(leftover),
            "leftover": leftover[:, 0],
            "leftover_covariates": leftover[:, 1:].T,
            **{f"prior_{name}": value for name, value in self.priors.items()},
            "min_tail_df": variant.min_tail_df if variant.family == "student" else 1,
            "max_df": MAX_DF,
            "skew_limits": SKEW_LIMITS.get(variant.family, (0, 1)),
            **{f"{name}_step": step for name, step in self._steps.items()},
            "pointwise": 0,
        }

    @functools.cached_property
    def _steps(self) -> dict[str, float]:
        """The standard errors of a slope and a visit effect, as shares of a level's."""
        start = self._start
        spread = np.sqrt((self.standard.reduced.design[:, 2] ** 2).mean())
        slope = np.hypot(start["slope_scale"], start["noise"] / spread)
        visit = start["noise"] / np.sqrt(self.standard.reduced.visits.mean())
        return {"slope": round(slope, 4) + 1e-4, "visit": round(visit, 4) + 1e-4}

    @functools.cached_property
    def _start(self) -> dict[str, float]:
        reduced = self.standard.reduced
        spare = np.maximum(reduced.visits - 2, 0).sum()
        noise = np.sqrt(reduced.squares[:, 0, 0].sum() / spare) if spare else 0.3
        spread, rise = reduced.design[:, 2], reduced.projected[:, 1, 0]
        slope = spread @ rise / (spread @ spread)
        excess = ((rise - slope * spread) ** 2).sum() - noise**2 * (spread > 0).sum()
        slope_scale = np.sqrt(max(excess / (spread @ spread), (0.2 * noise) ** 2))
        return {"slope": slope, "slope_scale": slope_scale, "noise": noise}

    def _parameters(self) -> tuple[Parameter, ...]:
        variant, steps = self.variant, self._steps
        levels, family = 1 + variant.nested, variant.family
        slope, noise = self._start["slope"], self._start["noise"]
        slope_scale = self._start["slope_scale"] / levels**0.5
        floor = variant.min_tail_df
        skew = [0.5] * (family in SKEWS)
        return (
            Parameter("intercept", round(-slope * self.standard.years.mean(), 6), linear=True),
            Parameter("slope", round(slope, 6), linear=True, multiplier=steps["slope"]),
            Parameter("level_effects", np.zeros(len(variant.eye_columns)), linear=True),
            Parameter(
                "slope_effects",
                np.zeros(len(variant.eye_columns)),
                linear=True,
                multiplier=steps["slope"],
            ),
            Parameter(
                "visit_effects",
                np.zeros(len(variant.visit_columns)),
                linear=True,
                multiplier=steps["visit"],
            ),
            Parameter("intercept_scale", np.full(levels, 0.8 / levels**0.5), 0),
            Parameter("slope_scale", np.full(levels, round(0.8 * slope_scale, 6) + 1e-6), 0),
            Parameter("correlation", np.zeros(levels), -1, 1),
            Parameter("noise_scale", round(noise, 6) + 1e-6, 0, skewed=True),
            Parameter("tail_df", [floor + 3] * (family == "student"), floor, MAX_DF, skewed=True),
            Parameter("noise_df", [8.0] * variant.varying, 1, MAX_DF, skewed=True),
            Parameter("skew", skew, *SKEW_LIMITS.get(family, (0, 1)), skewed=family == "loggamma"),
        )

    def report(self, stan: dict[str, Floats]) -> dict[str, Floats]:
        """Stan's parameters, with any leading axes, under their public names and units."""
        cohort, variant = self.cohort, self.variant
        level, rate = self.unit, self.unit / cohort.years.std()
        on_level = level * stan["level_effects"] / cohort.eye_design.std(axis=0)
        on_slope = rate * stan["slope_effects"] / cohort.eye_design.std(axis=0)
        on_visit = level * stan["visit_effects"] / cohort.visit_design.std(axis=0)
        eye_mean, visit_mean = cohort.eye_design.mean(axis=0), cohort.visit_design.mean(axis=0)
        shift = cohort.outcome.mean() - on_level @ eye_mean - on_visit @ visit_mean
        named = {
            "intercept": level * stan["intercept"] + shift,
            "slope": rate * stan["slope"] - on_slope @ eye_mean,
        }
        for i, name in enumerate(variant.eye_columns):
            named |= {name: on_level[..., i], f"slope:{name}": on_slope[..., i]}
        named |= {name: on_visit[..., i] for i, name in enumerate(variant.visit_columns)}
        for i, name in enumerate(LEVELS[: 1 + variant.nested]):
            named[f"{name}_intercept_scale"] = abs(level) * stan["intercept_scale"][..., i]
            named[f"{name}_slope_scale"] = abs(rate) * stan["slope_scale"][..., i]
            named[f"{name}_correlation"] = stan["correlation"][..., i]
        named["noise_scale"] = abs(level) * stan["noise_scale"]
        named |= {n: stan[n][..., 0] for n in ("tail_df", "noise_df") if stan[n].shape[-1]}
        if variant.family in SKEWS:
            named["shape"] = stan["skew"][..., 0] ** (-2 if variant.family == "loggamma" else 1)
        return named

    def points(self, named: Mapping[str, Floats]) -> Floats:
        """Undo `report`, which but for log-gamma's shape only shifts and scales."""
        target = Target(SOURCE, {}, self._parameters())
        start, steps = target.each("start"), 0.1 * np.eye(len(target.columns))
        images = self.report(target.named(np.vstack([start, start + steps])))
        powers = {"shape": -0.5} if self.variant.family == "loggamma" else {}
        known, given = (
            np.column_stack([values[name] ** powers.get(name, 1) for name in images])
            for values in (images, named)
        )
        points = start + (given - known[0]) @ np.linalg.solve(known[1:] - known[0], steps)
        return target.constrain(target.unconstrain(points))[0]  # Rounding may cross a bound.
