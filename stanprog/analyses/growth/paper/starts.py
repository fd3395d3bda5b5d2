"""Starts for a likelihood with several optima.

Covariates multiply an eye's effects by its relative rate, so an eye whose rate is 0 has none, and
its level can fit very badly. The likelihood thus dips wherever an eye's rate changes sign, and an
optimiser may not cross the dip. The eyes' own slopes say roughly which signs the optimum has.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.analyses.growth.paper.program import (
    EFFECTS,
    EYE,
    LAMBDA,
    PATIENT,
    SPAN,
    EyeLines,
    Program,
)
from stanprog.core.arrays import Floats

# An eye's rate is clear of 0 beyond this many standard errors and this share of the mean rate.
CLEAR_ERRORS, CLEAR_SHARE = 4, 0.25
CANDIDATES = 200


@dataclasses.dataclass(frozen=True)
class Slopes:
    """The eyes' least-squares slopes at one power, regressed on the covariates.

    `coefficients` has the mean rate first, and covariance `root @ root.T`. `scatter` is the SD
    of the eyes' true slopes about the regression.
    """

    program: Program
    power: float
    lines: EyeLines
    design: Floats
    coefficients: Floats
    root: Floats
    noise: float
    scatter: float

    @classmethod
    def of(cls, program: Program, power: float) -> Slopes:
        lines = program.lines_at(power)
        design = np.column_stack([np.ones(program.cohort.eyes), program.standard_design])
        spread, rise = lines.spread, lines.rise
        coefficients = _regress(spread[:, None] * design, rise, np.ones(len(rise)))[0]
        left, sloped = ((rise - spread * (design @ coefficients)) ** 2).sum(), (spread > 0).sum()
        squares, count = lines.rss.sum(), (program.cohort.visits - 1).sum() - sloped
        if not program.random_slope:
            squares, count = squares + left, count + sloped - design.shape[1]
        noise = np.sqrt(squares / max(count, 1)) + 1e-4
        scatter = program.random_slope * max(left - sloped * noise**2, 0) / (spread @ spread)
        fit = _regress(spread[:, None] * design, rise, noise**2 + scatter * spread**2)
        return cls(program, power, lines, design, *fit, noise, np.sqrt(scatter))

    @property
    def clear_of_zero(self) -> bool:
        rates = self.design @ self.coefficients * np.sign(self.coefficients[0])
        errors = np.linalg.norm(self.design @ self.root, axis=1)
        return bool((rates > np.maximum(CLEAR_ERRORS * errors, CLEAR_SHARE * rates.mean())).all())

    def candidates(self, rng: np.random.Generator) -> Floats:
        """Points at the regression's coefficients, and at others up to twice as scattered."""
        normal = rng.standard_normal((CANDIDATES, len(self.root)))
        shifts = np.linspace(0, 2, CANDIDATES)[:, None] * normal @ self.root.T
        return np.array([self.point(self.coefficients + shift) for shift in shifts])

    def point(self, coefficients: Floats) -> Floats:
        """The levels and their scale by weighted least squares, as if no eye had a fellow."""
        mean_time, mean, spread, *_ = self.lines
        rates, mean_rate = self.design @ coefficients, coefficients[0] or 1e-12
        levels = mean - rates * mean_time
        terms = np.column_stack([np.ones(len(rates)), rates - mean_rate])
        weight, error = (rates / mean_rate) ** 2, self.noise**2 / self.program.cohort.visits
        variance = (levels.var() + self.noise**2) / weight.mean()
        for _ in range(4):
            total = error + weight * variance
            level, age = line = _regress(terms, levels, total)[0]
            variance *= (weight / total**2) @ (levels - terms @ line) ** 2 / (weight / total).sum()
        slope = max(self.scatter, 0.5 * self.noise / np.sqrt((spread**2).mean()))
        point, angle = np.zeros(len(self.program.free)), np.arctan(age / SPAN)
        point[: EYE.start] = self.power, level, mean_rate, np.log(self.noise), angle
        point[EYE] = point[PATIENT] = 0.7 * np.sqrt([variance, 0, slope**2 / weight.mean()])
        point[EFFECTS] = coefficients[1:] / np.cos(angle)
        point[1:] *= self.program.free[1:]
        return point


def _regress(design: Floats, values: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Weighted least squares: the coefficients, and a root of their covariance."""
    weighted = design.T / variances
    sizes, axes = np.linalg.eigh(weighted @ design)
    root = axes / np.sqrt(np.maximum(sizes, 1e-14 * sizes[-1]))
    return root @ (root.T @ (weighted @ values)), root


def may_change_sign(program: Program, point: Floats) -> bool:
    """Whether some eye's rate may be near or past 0, by the optimum `point` or by the slopes."""
    if not program.columns:
        return False
    low = program.relative_rates(point).min() < CLEAR_SHARE
    return bool(low) or not Slopes.of(program, usable_power(program, point)).clear_of_zero


def usable_power(program: Program, point: Floats) -> float:
    """A failed search can leave λ where the transformation overflows."""
    return float(np.clip(point[LAMBDA], -5, 5)) if program.power is None else program.power


def distinct(program: Program, points: Floats, count: int) -> Floats:
    """The first `count` points that differ in the signs of the eyes' rates."""
    first: dict[bytes, Floats] = {}
    for point in points:
        first.setdefault((program.relative_rates(point) > 0).tobytes(), point)
        if len(first) == count:
            break
    return np.array(list(first.values()))
