"""What the model says of each eye: its disease age, its age of onset and its future areas.

Every eye is summarised over the same fixed, evenly spread normal deviates, so its
results depend on no seed and on no other patient in the file.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from stanprog.analyses.growth.lines import eye_lines
from stanprog.analyses.growth.population import Population
from stanprog.core.arrays import Floats, Ints
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort

DEVIATES = 2400
# Eyes or forecasts at a time, which keeps the arrays within the processor's cache.
CHUNK = 64
FORECAST_SHARES = {"lower_50": 0.25, "upper_50": 0.75, "lower": 0.025, "upper": 0.975}
NOT_GROWING = "the eye's fitted rate is not positive"
MAY_NOT_GROW = "the eye's rate may be zero, so onset has no earliest limit"


@dataclasses.dataclass(frozen=True)
class _Sampled:
    """Lines of the eyes `first` onwards, as (eyes, samples), with each sample's λ and noise."""

    first: int
    level: Floats
    rate: Floats
    power: Floats
    noise: Floats

    def crossing(self, area: float) -> Floats:
        """Years until each line reaches `area`. One that does not grow takes for ever."""
        with np.errstate(over="ignore"):
            return (boxcox.transform(area, self.power) - self.level) / np.maximum(self.rate, 1e-320)


@dataclasses.dataclass(frozen=True)
class Outlook:
    """`cohorts` are the imputations, and `points` and `draws` take them in turn.

    With `plug_in`, estimates are those at the fitted parameters, as in the paper.
    Otherwise they are medians.
    """

    cohorts: Sequence[Cohort]
    points: Population
    draws: Population
    plug_in: bool

    @property
    def has_mean(self) -> bool:
        """Under a negative power the expected area is infinite."""
        return bool(self.points["lambda"].mean() >= 0)

    def eyes(self, onset_area: float, ages: Floats | None, until: float | None) -> pd.DataFrame:
        """A line per eye. Times count from its first measurement."""
        parts = []
        for lines in self._sampled():
            sampled = {"rate": lines.rate, "disease_age": -lines.crossing(onset_area)}
            if until is not None:
                sampled["years_until"] = lines.crossing(until)
            part = {"intercept": lines.level.mean(axis=1)}
            for name, values in sampled.items():
                names = (name, f"{name}_lower", f"{name}_upper")
                part |= zip(names, _quantiles(values, [0.5, 0.025, 0.975]), strict=True)
            parts.append(part)
        table = pd.DataFrame({n: np.concatenate([p[n] for p in parts]) for n in parts[0]})
        if self.plug_in:
            table = table.assign(**self.fitted(onset_area))
        return _with_onset(table, ages)

    def fitted(self, onset_area: float) -> dict[str, Floats]:
        """Each eye's `intercept`, `rate` and `disease_age` at the fitted parameters."""
        each = [eye_lines(c, self.points.take([i])).mean for i, c in enumerate(self.cohorts)]
        level, rate = np.concatenate(each, axis=-1).mean(axis=-1)
        grown = level - boxcox.transform(onset_area, self.points["lambda"].mean())
        age = grown / np.where(rate > 0, rate, np.nan)
        return {"intercept": level, "rate": rate, "disease_age": age}

    def forecast(self, eye: Ints, years: Floats) -> pd.DataFrame:
        """A future measurement of each `eye`. `predicted` is its mean, where that is finite."""
        shares, order = FORECAST_SHARES | {"median": 0.5}, np.argsort(eye, kind="stable")
        found, ranked = np.empty((1 + len(shares), len(eye))), eye[order]
        for lines in self._sampled() if len(eye) else ():
            start, stop = np.searchsorted(ranked, [lines.first, lines.first + len(lines.level)])
            for at in range(start, stop, CHUNK):
                rows = order[at : min(at + CHUNK, stop)]
                own = eye[rows] - lines.first
                trend = lines.level[own] + lines.rate[own] * years[rows, None]
                areas = boxcox.inverse(trend + lines.noise, lines.power)
                found[:, rows] = [areas.mean(axis=1), *_quantiles(areas, [*shares.values()])]
        table = pd.DataFrame(found.T, columns=["predicted", *shares])
        usable = np.isfinite(found[0]) & self.has_mean
        return table.assign(predicted=table["predicted"].where(usable, table["median"]))

    def _sampled(self) -> Iterator[_Sampled]:
        count = len(self.cohorts)
        shares = [self.draws.take(slice(i, None, count)) for i in range(count)]
        power, noise = (np.concatenate([s[n] for s in shares]) for n in ("lambda", "noise_scale"))
        first, second, third = _deviates(len(power))
        power, noise = np.tile(power, len(first)), (noise * third).ravel()
        for start, stop in _chunks(self.cohorts[0].patient):
            parts = [
                eye_lines(_slice(cohort, start, stop), share)
                for cohort, share in zip(self.cohorts, shares, strict=True)
            ]
            level, rate = np.concatenate([p.mean for p in parts], -1)[:, :, None]
            (height, shared), (_, slope) = np.concatenate([p.covariance for p in parts], -1)
            height = np.sqrt(np.maximum(height, 1e-300))
            level = level + height[:, None] * first
            if self.draws.random_slope:
                alone = np.sqrt(np.maximum(slope - (shared / height) ** 2, 0))
                rate = rate + (shared / height)[:, None] * first + alone[:, None] * second
            level, rate = (x.reshape(stop - start, -1) for x in np.broadcast_arrays(level, rate))
            yield _Sampled(start, level, rate, power, noise)


def _deviates(draws: int) -> Floats:
    """Three standard normals as (repeats, draws): a Kronecker sequence and its mirror image."""
    pairs = -(-DEVIATES // (2 * draws))
    strides = 1.2207440846 ** -np.arange(1, 4)  # The root of x⁴ = x + 1 spreads three axes best.
    half = ndtri((0.5 + np.outer(strides, np.arange(1, pairs * draws + 1))) % 1)
    half = (half / np.sqrt((half**2).mean(axis=1, keepdims=True))).reshape(3, pairs, draws)
    return np.concatenate([half, -half], axis=1)


def _chunks(patient: Ints) -> Iterator[tuple[int, int]]:
    """Ranges of eyes that never part a patient's two."""
    starts = np.searchsorted(patient, patient[::CHUNK]).tolist()
    return zip(starts, [*starts[1:], len(patient)], strict=True)


def _slice(cohort: Cohort, start: int, stop: int) -> Cohort:
    own = slice(*np.searchsorted(cohort.eye, [start, stop]))
    per_visit = (cohort.years[own], cohort.outcome[own], cohort.visit_design[own])
    per_eye = (cohort.patient[start:stop], cohort.eye_design[start:stop])
    return Cohort(cohort.eye[own] - start, *per_visit, *per_eye)


def _quantiles(samples: Floats, shares: Sequence[float]) -> Floats:
    """Order statistics along the last axis, which unlike interpolation admit infinities."""
    return np.sort(samples)[:, (np.array(shares) * samples.shape[1]).astype(int)].T


def _with_onset(table: pd.DataFrame, ages: Floats | None) -> pd.DataFrame:
    disease = ["disease_age", "disease_age_lower", "disease_age_upper"]
    reasons = {
        NOT_GROWING: ~(table["rate"] > 0),
        MAY_NOT_GROW: np.isinf(table["disease_age_upper"]),
    }
    table.loc[reasons[NOT_GROWING], disease] = np.nan
    table = table.replace([np.inf, -np.inf], np.nan)
    if ages is not None:
        onset = ages[:, None] - table[disease].to_numpy()
        table = table.assign(
            age=ages, onset_age=onset[:, 0], onset_lower=onset[:, 2], onset_upper=onset[:, 1]
        )
        reasons["the eye has no age"] = np.isnan(ages)
        reasons["the line reaches back before birth"] = onset[:, 0] < 0
    return table.assign(onset_note=np.select(list(reasons.values()), list(reasons), ""))
