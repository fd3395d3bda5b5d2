"""What a model says of each eye: its rate, its disease age, its age of onset and its future areas.

Every eye is summarised over the same fixed, evenly spread normal deviates, so its
results depend on no seed and on no other patient in the file.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy.special import ndtri

from stanprog.analyses.growth.options import ONSET_AREA
from stanprog.core.arrays import Floats, Ints
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort

DEVIATES = 2400
FORECASTS_AT_ONCE = 64
LIMITS = {"": 0.5, "_lower": 0.025, "_upper": 0.975}
FORECAST_SHARES = {
    "lower_50": 0.25,
    "upper_50": 0.75,
    "lower": 0.025,
    "upper": 0.975,
    "median": 0.5,
}
SHRINKING = "the cohort's areas shrink"
NOT_GROWING = "the eye's fitted rate is not positive"
MAY_NOT_GROW = "the eye's rate may be zero, so onset has no earliest limit"


class Samples(NamedTuple):
    """Draws for the eyes `first` onwards, as (eyes, samples), on the scale of each sample's λ.

    `noise` is a future measurement's. `visit_effects` is (visit covariates, samples).
    """

    first: int
    level: Floats
    rate: Floats
    noise: Floats
    power: Floats
    visit_effects: Floats | None = None

    def crossing(self, area: float, direction: int = 1) -> Floats:
        """Years until each line reaches `area`. One that goes the other way takes for ever."""
        distance = direction * (boxcox.transform(area, self.power) - self.level)
        with np.errstate(over="ignore"):
            return distance / np.maximum(direction * self.rate, 1e-320)


class EyeModel(Protocol):
    """`cohorts` hold areas, and are the imputations of one cohort."""

    @property
    def power(self) -> float: ...

    def samples(self, cohorts: Sequence[Cohort]) -> Iterator[Samples]: ...

    def plug_in(self, cohorts: Sequence[Cohort]) -> Floats | None:
        """Each eye's level and rate, where its estimates are not to be the samples' medians."""


@dataclasses.dataclass(frozen=True)
class Question:
    """Times are on each eye's own clock, which starts `delays` years before its first lesion.

    `future` has the visits to forecast. `direction` is -1 when the cohort's areas shrink.
    `since_zero` has the years from each eye's last area of 0, if any, to its first lesion.
    """

    onset_area: float = ONSET_AREA
    at_area: float | None = None
    direction: int = 1
    delays: Floats | None = None
    ages: Floats | None = None
    until: float | None = None
    future: Cohort | None = None
    since_zero: Floats | None = None


def score(
    model: EyeModel, cohorts: Sequence[Cohort], question: Question
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A line per eye, and a line per forecast."""
    delays = np.zeros(cohorts[0].eyes) if question.delays is None else question.delays
    since_zero = np.zeros(len(delays)) if question.since_zero is None else question.since_zero
    future = question.future or cohorts[0].at(np.zeros(0, int), np.zeros(0))
    eyes, forecasts = [], []
    for drawn in model.samples(cohorts):
        own = slice(drawn.first, drawn.first + len(drawn.level))
        if delays[own].any():
            drawn = drawn._replace(level=drawn.level - drawn.rate * delays[own, None])
        eyes.append(_of_eyes(drawn, question, delays[own], since_zero[own]))
        rows = np.arange(*np.searchsorted(future.eye, [own.start, own.stop]))
        for some in np.array_split(rows, len(rows) // FORECASTS_AT_ONCE + 1):
            forecasts.append(_forecasts(drawn, future, some, question, model.power >= 0))
    table, forecast = (
        pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
        for parts in (eyes, forecasts)
    )
    if (lines := model.plug_in(cohorts)) is not None:
        level, rate = lines[0] - lines[1] * delays, lines[1]
        age = disease_ages(level, rate, model.power, question.onset_area)
        age = np.where((since_zero > 0) & ~(age <= since_zero - delays), table["disease_age"], age)
        table = table.assign(intercept=level, rate=rate, disease_age=age)
    return _with_onset(table, question), forecast


def disease_ages(level: Floats, rate: Floats, power: float, onset_area: float) -> Floats:
    return (level - boxcox.transform(onset_area, power)) / np.where(rate > 0, rate, np.nan)


def _after_empty_visits(ages: Floats, delays: Floats, since_zero: Floats) -> Floats:
    """Disease ages that reach back past an area of 0 are spread evenly up to the first lesion."""
    early = (since_zero > 0)[:, None] & (ages > (since_zero - delays)[:, None])
    if not early.any():
        return ages
    share = early.cumsum(axis=1) / (early.sum(axis=1, keepdims=True) + 1)
    return np.where(early, since_zero[:, None] * share - delays[:, None], ages)


def _of_eyes(
    drawn: Samples, question: Question, delays: Floats, since_zero: Floats
) -> dict[str, Floats]:
    sampled = {"rate": drawn.rate}
    if question.at_area:
        sampled["sqrt_area_rate"] = drawn.rate * boxcox.to_root(question.at_area, drawn.power)
    sampled["disease_age"] = _after_empty_visits(
        -drawn.crossing(question.onset_area), delays, since_zero
    )
    if question.until is not None:
        sampled["years_until"] = drawn.crossing(question.until, question.direction)
    columns = {"intercept": drawn.level.mean(axis=1)}
    for name, values in sampled.items():
        columns |= _quantiles(values, {name + suffix: p for suffix, p in LIMITS.items()})
    return columns


def _forecasts(
    drawn: Samples, future: Cohort, rows: Ints, question: Question, has_mean: bool
) -> dict[str, Floats]:
    """`predicted` is a measurement's mean. Under a negative power that is infinite: the median."""
    own = future.eye[rows] - drawn.first
    trend = drawn.level[own] + drawn.rate[own] * future.years[rows, None]
    measured = trend + drawn.noise[own]
    if drawn.visit_effects is not None and len(drawn.visit_effects):
        measured += future.visit_design[rows] @ drawn.visit_effects
    areas, true = boxcox.inverse(measured, drawn.power), boxcox.inverse(trend, drawn.power)
    mean, columns = areas.mean(axis=1), _quantiles(areas, FORECAST_SHARES)
    columns |= _quantiles(true, {f"trend{suffix}": p for suffix, p in LIMITS.items()})
    if question.until is not None:
        columns["p_past"] = (question.direction * (true - question.until) > 0).mean(axis=1)
    return {"predicted": np.where(np.isfinite(mean) & has_mean, mean, columns["median"]), **columns}


def _quantiles(samples: Floats, shares: dict[str, float]) -> dict[str, Floats]:
    """Order statistics along the last axis, which unlike interpolation admit infinities."""
    ordered = np.sort(samples)
    return {name: ordered[:, int(p * samples.shape[1])].copy() for name, p in shares.items()}


def _with_onset(table: pd.DataFrame, question: Question) -> pd.DataFrame:
    disease, ages = [f"disease_age{suffix}" for suffix in LIMITS], question.ages
    reasons = {
        SHRINKING: np.full(len(table), question.direction < 0),
        NOT_GROWING: ~(table["rate"] > 0),
        MAY_NOT_GROW: np.isinf(table["disease_age_upper"]),
    }
    table.loc[reasons[SHRINKING] | reasons[NOT_GROWING], disease] = np.nan
    table = table.replace([np.inf, -np.inf], np.nan)
    if ages is not None:
        onset = ages[:, None] - table[disease].to_numpy()
        table = table.assign(
            age=ages, onset_age=onset[:, 0], onset_lower=onset[:, 2], onset_upper=onset[:, 1]
        )
        reasons["the eye has no age"] = np.isnan(ages)
        reasons["the line reaches back before birth"] = onset[:, 0] < 0
    return table.assign(onset_note=np.select(list(reasons.values()), list(reasons), ""))


def deviates(axes: int, draws: int) -> Floats:
    """Standard normals as (axes, repeats, draws): a Kronecker sequence and its mirror image."""
    pairs, root = -(-DEVIATES // (2 * draws)), 1.0
    for _ in range(40):
        root = (1 + root) ** (1 / (axes + 1))  # Its powers spread that many axes best.
    half = ndtri(
        (0.5 + np.outer(root ** -np.arange(1, axes + 1), 1 + np.arange(pairs * draws))) % 1
    )
    half /= np.sqrt((half**2).mean(axis=1, keepdims=True))
    half = half.reshape(axes, pairs, draws)
    return np.concatenate([half, -half], axis=1)


def draw_normal_pair(
    mean: Floats, covariance: Floats, first: Floats, second: Floats
) -> tuple[Floats, Floats]:
    """Level and rate from two standard deviates."""
    sd = np.sqrt(np.maximum(covariance[0, 0], 1e-300))
    shared = covariance[0, 1] / sd
    alone = np.sqrt(np.maximum(covariance[1, 1] - shared**2, 0))
    return mean[0] + sd * first, mean[1] + shared * first + alone * second


def by_patients(cohorts: Sequence[Cohort], eyes: int) -> Iterator[tuple[int, list[Cohort]]]:
    """The cohorts in parts of about so many `eyes`, which never split a patient's two."""
    patient = cohorts[0].patient
    starts = np.searchsorted(patient, patient[::eyes]).tolist()
    for start, stop in zip(starts, [*starts[1:], len(patient)], strict=True):
        yield start, [_part(cohort, start, stop) for cohort in cohorts]


def _part(cohort: Cohort, start: int, stop: int) -> Cohort:
    own = slice(*np.searchsorted(cohort.eye, [start, stop]))
    per_visit = (cohort.years[own], cohort.outcome[own], cohort.visit_design[own])
    per_eye = (cohort.patient[start:stop], cohort.eye_design[start:stop])
    day = None if cohort.day is None else cohort.day[own]
    return Cohort(cohort.eye[own] - start, *per_visit, *per_eye, day)
