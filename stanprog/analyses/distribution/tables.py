"""The fits side by side, the differences between subgroups, and the histogram."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.distribution.deconvolve import TAIL_RATES, Deconvolved
from stanprog.analyses.distribution.naive import Fits
from stanprog.analyses.distribution.sample import WHOLE
from stanprog.analyses.distribution.scale import (
    QUANTITIES,
    Rates,
    Scale,
    median_of,
    r_squared,
    with_limits,
)
from stanprog.analyses.distribution.secant import Secant
from stanprog.core.arrays import Floats, Z

COUNTS = ["resamples", "resamples_failed", "resamples_at_boundary"]
# The column of histogram.csv that has each deconvolved fit's true rates.
TRUE_COLUMNS = {"deconvolved": "true", "flexible": "flexible_true"}
RANDOM_PAIRS = 20_000
LEVELS = np.linspace(0, 1, 4001).clip(1e-4, 1 - 1e-4)


@dataclasses.dataclass(frozen=True)
class Fitted:
    """One method's fit to one group.

    `spread` has each quantity's resamples, NaN where one failed, or draws. `expected` is the
    share of the window's measured slopes that the fit puts in each bin.
    """

    group: str
    method: str
    rates: Rates
    estimates: dict[str, Any]
    spread: dict[str, Floats]
    expected: Floats
    status: str
    counts: dict[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def naive(cls, group: str, method: str, fits: Fits, scale: Scale) -> Fitted:
        resamples = Fits(Secant(*np.array(fits.secant)[:, 1:]), *(flags[1:] for flags in fits[1:]))
        others, rates = Secant(*np.where(resamples.converged, resamples.secant, np.nan)), fits.one()
        figures = scale.quantities(rates), scale.quantities(others), scale.heights(rates)
        return cls(group, method, rates, *figures, fits.status(), resamples.failures())

    @classmethod
    def deconvolved(cls, group: str, found: Deconvolved, scale: Scale) -> Fitted:
        rates, others = median_of(found.draws), Secant(*(part.ravel() for part in found.draws))
        with_noise = scale.with_noise(rates, found.errors)
        figures = scale.quantities(rates), scale.quantities(others), with_noise / with_noise.sum()
        status = "failed" if found.problems else "boundary" if found.at_boundary else "ok"
        return cls(group, "deconvolved", rates, *figures, status)

    @classmethod
    def flexible(cls, group: str, found: Deconvolved, scale: Scale) -> Fitted:
        fit, with_noise = found.flexible, scale.with_noise(found.flexible.rates, found.errors)
        names = [name for name in QUANTITIES if name in fit.limits]
        estimates = {name: fit.limits[name][0] for name in names}
        spread = {name: _split_normal(*fit.limits[name]) for name in names}
        status = "ok" if fit.converged else "failed"
        return cls(
            group, "flexible", fit.rates, estimates, spread, with_noise / with_noise.sum(), status
        )

    @property
    def secant(self) -> Secant:
        assert isinstance(self.rates, Secant)
        return self.rates


def _split_normal(estimate: float, lower: float, upper: float) -> Floats:
    """Quantiles of two half normals that meet at the estimate and have these 95% limits."""
    z = special.ndtri(LEVELS) / Z
    return estimate + z * np.where(z < 0, estimate - lower, upper - estimate)


def fit_table(fits: list[Fitted], slopes: dict[str, Floats], scale: Scale) -> pd.DataFrame:
    rows = []
    for fit in fits:
        counts = scale.counts(scale.bins(own := slopes[fit.group]))
        row: dict[str, Any] = {"method": fit.method, "group": fit.group, "eyes": len(own)}
        row["eyes_outside_window"] = 0 if fit.method in TRUE_COLUMNS else len(own) - counts.sum()
        row |= with_limits(dict.fromkeys(QUANTITIES, np.nan) | fit.estimates, fit.spread)
        row |= {"r_squared": r_squared(counts / counts.sum(), fit.expected), "status": fit.status}
        rows.append(row | dict.fromkeys(COUNTS, 0) | fit.counts)
    table = pd.DataFrame(rows)
    return table.assign(**table.filter(like="share_").clip(0, 1))


def tail_table(
    deconvolved: dict[str, Deconvolved], slopes: dict[str, Floats], scale: Scale
) -> pd.DataFrame:
    """The flexible fit's share of eyes at each of three rates or worse, and the measured share."""
    rows = [
        {"group": group, "rate": part * scale.rapid}
        | dict(zip(["share", "lower", "upper"], found.flexible.limits[name], strict=True))
        | {"measured": np.mean(scale.direction * (slopes[group] - part * scale.rapid) <= 0)}
        for group, found in deconvolved.items()
        for name, part in TAIL_RATES.items()
    ]
    return pd.DataFrame(rows)


def difference_table(fits: list[Fitted], seed: int) -> pd.DataFrame:
    """Each later subgroup less each earlier one, by the same method."""
    rng, rows = np.random.default_rng([seed, 4]), []
    for first, second in itertools.combinations([f for f in fits if f.group != WHOLE], 2):
        if first.method != second.method:
            continue
        # Resamples come in pairs. Deconvolved fits are independent, so they pair at random.
        left = right = np.arange(len(first.spread["mean"]))
        if first.method in TRUE_COLUMNS:
            left, right = (
                rng.integers(len(fit.spread["mean"]), size=RANDOM_PAIRS) for fit in (first, second)
            )
        rows += [
            {"method": first.method, "group": second.group, "reference": first.group}
            | {"quantity": name, "difference": float(second.estimates[name] - start)}
            | _limits(second.spread[name][right] - first.spread[name][left])
            for name, start in first.estimates.items()
        ]
    return pd.DataFrame(rows)


def _limits(differences: Floats) -> dict[str, float]:
    """`p` is twice the share on the rarer side of 0."""
    known = differences[np.isfinite(differences)]
    if not len(known):
        return dict.fromkeys(["lower", "upper", "p"], np.nan)
    lower, upper = np.quantile(known, [0.025, 0.975])
    rarer = min((known <= 0).sum(), (known >= 0).sum())
    return {"lower": lower, "upper": upper, "p": min(2 * (rarer + 1) / (len(known) + 1), 1)}


def histogram_table(fits: list[Fitted], slopes: dict[str, Floats], scale: Scale) -> pd.DataFrame:
    """Counts of eyes: measured, expected under each fit, and with true rates in the bin."""
    parts = []
    for group, own in slopes.items():
        counts = scale.counts(scale.bins(own))
        part = pd.DataFrame({"group": group, "rate": scale.centres.round(12), "eyes": counts})
        for fit in (fit for fit in fits if fit.group == group):
            part[fit.method] = counts.sum() * fit.expected
            if fit.method in TRUE_COLUMNS:
                part[TRUE_COLUMNS[fit.method]] = len(own) * scale.with_noise(fit.rates, np.zeros(1))
        parts.append(part)
    return pd.concat(parts, ignore_index=True)
