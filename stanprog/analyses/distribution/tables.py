"""The fits side by side, the differences between subgroups, and the histogram."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

import numpy as np
import pandas as pd

from stanprog.analyses.distribution.deconvolve import Deconvolved
from stanprog.analyses.distribution.naive import Fits
from stanprog.analyses.distribution.sample import WHOLE
from stanprog.analyses.distribution.scale import QUANTITIES, Scale, median_of, r_squared
from stanprog.analyses.distribution.secant import Secant
from stanprog.core.arrays import Floats

COUNTS = ["resamples", "resamples_failed", "resamples_at_boundary"]


@dataclasses.dataclass(frozen=True)
class Fitted:
    """One method's fit to one group.

    `others` are its resamples, NaN where one failed, or its posterior draws. `expected` is
    the share of the window's measured slopes that it puts in each bin.
    """

    group: str
    method: str
    estimate: Secant
    others: Secant
    expected: Floats
    status: str
    counts: dict[str, int]

    @classmethod
    def naive(cls, group: str, method: str, fits: Fits, scale: Scale) -> Fitted:
        resamples = Fits(Secant(*np.array(fits.secant)[:, 1:]), *(flags[1:] for flags in fits[1:]))
        others = Secant(*np.where(resamples.converged, resamples.secant, np.nan))
        expected = scale.heights(fits.one())
        return cls(group, method, fits.one(), others, expected, fits.status(), resamples.failures())

    @classmethod
    def deconvolved(cls, group: str, found: Deconvolved, scale: Scale) -> Fitted:
        estimate = median_of(found.draws)
        blurred = scale.blurred(estimate, found.errors)
        status = "failed" if found.fit.problems else "boundary" if found.at_boundary else "ok"
        others = Secant(*(part.ravel() for part in found.draws))
        return cls(group, "deconvolved", estimate, others, blurred / blurred.sum(), status, {})


def fit_table(fits: list[Fitted], slopes: dict[str, Floats], scale: Scale) -> pd.DataFrame:
    rows = []
    for fit in fits:
        counts = scale.counts(scale.bins(own := slopes[fit.group]))
        usable = Secant(*np.array(fit.others)[:, np.isfinite(fit.others.t)])
        row: dict[str, Any] = {"method": fit.method, "group": fit.group, "eyes": len(own)}
        row["eyes_outside_window"] = 0 if fit.method == "deconvolved" else len(own) - counts.sum()
        row |= scale.summary(fit.estimate, usable)
        row |= {"r_squared": r_squared(counts / counts.sum(), fit.expected), "status": fit.status}
        rows.append(row | dict.fromkeys(COUNTS, 0) | fit.counts)
    return pd.DataFrame(rows)


def difference_table(fits: list[Fitted], scale: Scale, seed: int) -> pd.DataFrame:
    """Each later subgroup less each earlier one, by the same method."""
    rng, rows = np.random.default_rng([seed, 4]), []
    for first, second in itertools.combinations([f for f in fits if f.group != WHOLE], 2):
        if first.method != second.method:
            continue
        before, after = (scale.quantities(fit.others) for fit in (first, second))
        # Resamples come in pairs. Posteriors are independent, but their draws share a seed.
        left = right = np.arange(len(first.others.t))
        if first.method == "deconvolved":
            left, right = (
                rng.integers(len(fit.others.t), size=len(left)) for fit in (first, second)
            )
        start, end = (scale.quantities(fit.estimate) for fit in (first, second))
        rows += [
            {"method": first.method, "group": second.group, "reference": first.group}
            | {"quantity": name, "difference": float(end[name] - start[name])}
            | _limits(after[name][right] - before[name][left])
            for name in QUANTITIES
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
            if fit.method == "deconvolved":
                part["true"] = len(own) * scale.blurred(fit.estimate, np.zeros(1))
        parts.append(part)
    return pd.concat(parts, ignore_index=True)
