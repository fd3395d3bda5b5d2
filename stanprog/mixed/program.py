"""`stan/mixed.stan` set up for a cohort, and its parameters back in the user's units."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stanprog.core.arrays import Flags, Floats
from stanprog.engine import cmdstan
from stanprog.engine.build import STAN
from stanprog.engine.target import Parameter, Target
from stanprog.mixed.blocks import Block, Sites, split_clusters
from stanprog.mixed.design import BASELINE, SLOPE, Matrices
from stanprog.mixed.orthogonal import Orthogonal
from stanprog.mixed.variant import Variant, correlation_names, scale_names, slope_per_level
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares, within_eyes

SOURCE = STAN / "mixed.stan"
# Beyond this a distribution hardly changes, and only the quadrature's cost grows.
MAX_DF = 1000.0
MAX_SHARE = 0.99
# Eyes per block. A skewed cluster's nested integrals take far more memory than the rest.
BLOCK, SKEWED_BLOCK = 256, 16


class Correction(NamedTuple):
    """What is added to a subsample's log-likelihood: see `subsample.py`."""

    origin: Floats
    gradient: Floats
    limit: float
    constant: float


@dataclasses.dataclass(frozen=True)
class Program:
    """Stan sees standardised data, so the priors and the answer do not depend on units.

    `sites` stand in for the censored visits. `start` is a point to search from. A part of a
    cohort keeps the scaling and the parameters of the `whole`, and a subsample's eyes have
    `weights`.
    """

    cohort: Cohort
    variant: Variant
    priors: Mapping[str, float]
    fineness: float = 1.0
    sites: Sites | None = None
    start: Floats | None = None
    whole: Program | None = None
    weights: Floats | None = None
    correction: Correction | None = None

    def part(self, eyes: Flags) -> Program:
        sites = self.sites and self.sites.only(eyes[self.cohort.eye])
        return dataclasses.replace(
            self, cohort=self.cohort.only_eyes(eyes), sites=sites, whole=self
        )

    @functools.cached_property
    def layout(self) -> Target:
        """The parameters with their first starts. Unlike `target`, it builds no data."""
        return Target(SOURCE, {}, self._parameters)

    def named(self, points: Floats) -> dict[str, Floats]:
        return self.layout.named(points)

    @functools.cached_property
    def scaling(self) -> tuple[Matrices, Matrices]:
        """Each column's centre and unit. The effects' columns keep their zero."""
        if self.whole:
            return self.whole.scaling
        raw = self.variant.design.matrices(self.cohort)
        centres = Matrices._make(columns.mean(axis=0) for columns in raw)
        units = Matrices._make(columns.std(axis=0) for columns in raw)
        units = units._replace(
            outcome=self.variant.direction * units.outcome, random=np.append(1, units.random[1:])
        )
        return centres._replace(random=0 * units.random), units

    @property
    def unit(self) -> float:
        """The outcome's SD, negative when higher is worse."""
        return float(self.scaling[1].outcome)

    def standard(self, cohort: Cohort) -> Matrices:
        """Rounded, so that a change of units gives Stan the very same numbers."""
        parts = zip(self.variant.design.matrices(cohort), *self.scaling, strict=True)
        return Matrices._make(((raw - centre) / unit).round(9) for raw, centre, unit in parts)

    @property
    def log_jacobian(self) -> float:
        """Add it to Stan's log-likelihood for that of the outcome in its own units."""
        visits, constant = (self.sites.visits, self.sites.log_constant) if self.sites else (1, 0)
        each = self._weights[self.cohort.eye] * (constant - visits * np.log(abs(self.unit)))
        return float(each.sum() + (self.correction.constant if self.correction else 0))

    @functools.cached_property
    def _weights(self) -> Floats:
        return np.ones(self.cohort.eyes) if self.weights is None else self.weights

    def target(self) -> Target:
        random, cohort = self.standard(self.cohort).random, self.cohort
        shared = (cohort.same_day >= 0).mean() if self.variant.same_day else 0.0
        error = np.linalg.inv(random.T @ random / cohort.eyes)
        orthogonal = Orthogonal(self.variant, error, shared)
        target = Target(
            SOURCE,
            self._data(self._blocks()),
            self._parameters,
            orthogonal=orthogonal,
        )
        if self.start is None:
            return target
        starts = target.named(self.start)
        moved = tuple(dataclasses.replace(p, start=starts[p.name]) for p in target.parameters)
        return dataclasses.replace(target, parameters=moved)

    def log_likelihoods(self, draws: Mapping[str, Floats]) -> Floats:
        """By Stan, shaped (draws, eyes). Fellow eyes each hold half of their cluster's."""
        cohort, blocks = self.cohort, self._blocks()
        data = self._data(blocks) | {"pointwise": 1}
        found = cmdstan.generated(Target(SOURCE, data, self._parameters), False, self.points(draws))
        values = found.filter(like="by_cluster").to_numpy() - data["visits"] * np.log(
            abs(self.unit)
        )
        ends = np.cumsum([len(block.visits) for block in blocks])
        by_eye = np.empty((len(values), cohort.eyes))
        for block, part in zip(blocks, np.split(values, ends[:-1], axis=1), strict=True):
            by_eye[:, block.eyes] = (part + block.log_constant)[:, None] / len(block.eyes)
        return by_eye

    def _blocks(self) -> list[Block]:
        cohort, sites = self.cohort, self.sites
        cohort = dataclasses.replace(cohort, outcome=sites.value) if sites else cohort
        variant, matrices = self.variant, self.standard(cohort)
        slow = variant.distribution.skew and (variant.nested or variant.varying)
        clusters = split_clusters(
            cohort, variant.nested, SKEWED_BLOCK if slow else BLOCK, self._weights
        )
        return [Block.of(cohort, matrices, eyes, variant.same_day, sites) for eyes in clusters]

    def _data(self, blocks: list[Block]) -> dict[str, Any]:
        variant, design, family = self.variant, self.variant.design, self.variant.distribution
        numbers = [self._flat(block) for block in blocks]
        weights = [self._weights[block.eyes[0, 0]] for block in blocks]
        visits, shared_days = (
            np.concatenate(
                [weight * vars(b)[name] for weight, b in zip(weights, blocks, strict=True)]
            )
            for name in ("visits", "shared_days")
        )
        correction = self.correction or Correction(np.zeros(0), np.zeros(0), 1, 0)
        return {
            "family": family.code,
            "varying": int(variant.varying),
            "same_day": int(variant.same_day),
            "effects": len(design.effects),
            "shared_effects": len(variant.levels.get("patient", ())),
            "eye_columns": len(design.eye_columns),
            "eye_terms": len(design.eye_terms),
            "term_effect": [term.effect + 1 for term in design.eye_terms],
            "term_column": [term.column + 1 for term in design.eye_terms],
            "visit_columns": len(design.fixed_names),
            "steps": self._parameters[0].multiplier,
            "blocks": len(blocks),
            "shapes": [[*b.eyes.shape[::-1], *b.roots.shape[1:3]] for b in blocks],
            "lengths": [len(part) for part in numbers],
            "total_length": sum(map(len, numbers)),
            "numbers": np.concatenate(numbers),
            "clusters": len(visits),
            "visits": visits,
            "shared_days": shared_days,
            "block_weights": weights,
            "corrected": len(correction.origin),
            **{f"correction_{name}": value for name, value in correction._asdict().items()},
            **{f"prior_{name}": value for name, value in self.priors.items()},
            "min_tail_df": variant.min_tail_df if family.heavy_tailed else 1,
            "max_df": MAX_DF,
            "max_share": MAX_SHARE,
            "skew_limits": family.skew_limits,
            "pointwise": 0,
        }

    def _flat(self, block: Block) -> Floats:
        """In the order that `block_job` reads."""
        packed = block.zz[:, *np.triu_indices(block.zz.shape[1])]
        parts = self.fineness, block.visits, packed, block.zw, block.roots, block.covariates
        return np.concatenate([np.ravel(part) for part in parts])

    @functools.cached_property
    def _parameters(self) -> tuple[Parameter, ...]:
        """They start at estimates by moments, from each eye's least-squares line."""
        if self.whole:
            return self.whole._parameters
        variant, design, family = self.variant, self.variant.design, self.variant.distribution
        standard = self.standard(self.cohort)
        years = standard.random[:, SLOPE]
        plain = dataclasses.replace(self.cohort, outcome=standard.outcome, years=years)
        within = within_eyes(plain, standard.fixed)
        # A prior worth a thousandth of a visit settles a column that never varies within an eye.
        fixed = np.linalg.solve(
            within @ within.T + 1e-3 * np.eye(len(within)), within @ plain.outcome
        )
        lines = least_squares(
            dataclasses.replace(plain, outcome=plain.outcome - standard.fixed @ fixed)
        )
        noise = lines.pooled_noise if (lines.df > 0).any() else 0.3
        weights, slopes = lines.sxx / lines.sxx.sum(), np.nan_to_num(lines.slope)
        slope, error = weights @ slopes, noise / np.sqrt(lines.sxx.mean())
        excess = weights @ (slopes - slope) ** 2 - error**2 * (weights > 0).mean()
        spread = np.sqrt(max(excess, (0.2 * noise) ** 2))

        sizes = [len(effects) for effects in variant.levels.values()]
        start = np.append(np.zeros(len(design.eye_terms)), fixed)
        start[:2] = -slope * years.mean(), slope
        steps = [np.hypot(spread, error) if term.effect else 1 for term in design.eye_terms]
        steps += [noise / np.sqrt(self.cohort.visits.mean())] * len(design.fixed_names)
        scales = (
            0.8
            * np.concatenate([[1, *[spread] * (size - 1)] for size in sizes])
            / len(sizes) ** 0.5
        )
        floor, skew = variant.min_tail_df, [0.5] * (family.skew is not None)
        return (
            Parameter(
                "coefficients",
                start.round(6),
                linear=True,
                multiplier=np.round(steps, 4) + 1e-4,
                group=[1 + term.column for term in design.eye_terms] + [0] * len(fixed),
            ),
            Parameter("scales", scales.round(6) + 1e-6, 0),
            Parameter(
                "correlations", np.zeros(sum(size * (size - 1) // 2 for size in sizes)), -1, 1
            ),
            Parameter("noise_scale", round(noise, 6) + 1e-6, 0, skewed=True),
            Parameter("same_day_share", [0.2] * variant.same_day, -MAX_SHARE, MAX_SHARE),
            Parameter("tail_df", [floor + 3] * family.heavy_tailed, floor, MAX_DF, skewed=True),
            Parameter("noise_df", [8.0] * variant.varying, 1, MAX_DF, skewed=True),
            Parameter("skew", skew, *family.skew_limits, skewed=family.shape_power != 1),
        )

    def report(self, stan: dict[str, Floats]) -> dict[str, Floats]:
        """Stan's parameters, with any leading axes, under their public names and units."""
        variant, named = self.variant, self._in_units(stan)
        if variant.design.baseline:
            named[BASELINE] = slope_per_level(named, variant.levels)
        named = variant.design.through_baseline(named, -1)
        return {name: named[name] for name in variant.parameters}

    def _in_units(self, stan: dict[str, Floats]) -> dict[str, Floats]:
        variant, design, (centres, units) = self.variant, self.variant.design, self.scaling
        coefficients = iter(np.moveaxis(stan["coefficients"], -1, 0))
        per_effect, named = self.unit / units.random, {}
        for term in design.eye_terms:
            unit = units.by_eye[term.column - 1] if term.column else 1
            named[term.name] = next(coefficients) * per_effect[term.effect] / unit
            if term.column:
                named[design.effects[term.effect]] -= (
                    named[term.name] * centres.by_eye[term.column - 1]
                )
        named["intercept"] += centres.outcome
        for name, centre, unit in zip(design.fixed_names, centres.fixed, units.fixed, strict=True):
            named[name] = next(coefficients) * self.unit / unit
            named["intercept"] -= named[name] * centre
        scales, correlations = (
            iter(np.moveaxis(stan[n], -1, 0)) for n in ("scales", "correlations")
        )
        for level, effects in variant.levels.items():
            for name, unit in zip(scale_names(level, effects), per_effect, strict=False):
                named[name] = abs(unit) * next(scales)
            named |= {name: next(correlations) for name in correlation_names(level, effects)}
        named["noise_scale"] = abs(self.unit) * stan["noise_scale"]
        optional = ("same_day_share", "tail_df", "noise_df")
        named |= {name: stan[name][..., 0] for name in optional if stan[name].shape[-1]}
        if variant.distribution.skew:
            named["shape"] = stan["skew"][..., 0] ** variant.distribution.shape_power
        return named

    def points(self, named: Mapping[str, Floats]) -> Floats:
        """Undo `report`. But for the shape's power, `_in_units` only shifts and scales."""
        named = self.variant.design.through_baseline(named, 1)
        target = self.layout
        start, steps = target.each("start"), 0.1 * np.eye(len(target.columns))
        images = self._in_units(target.named(np.vstack([start, start + steps])))
        powers = {"shape": 1 / self.variant.distribution.shape_power}
        known, given = (
            np.column_stack([values[name] ** powers.get(name, 1) for name in images])
            for values in (images, named)
        )
        points = start + (given - known[0]) @ np.linalg.solve(known[1:] - known[0], steps)
        return target.constrain(target.unconstrain(points))[0]  # Rounding may cross a bound.
