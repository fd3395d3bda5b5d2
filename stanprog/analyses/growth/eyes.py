"""What a model says of each eye: its rate, disease age, age of onset and future areas."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.analyses.growth.options import ONSET_AREA
from stanprog.analyses.growth.samples import EyeModel, Samples
from stanprog.core.arrays import Floats, Ints
from stanprog.engine.fanout import spread
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort

Columns = dict[str, Floats]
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
    model: EyeModel, cohorts: Sequence[Cohort], question: Question, label: str = ""
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A line per eye, and a line per forecast."""
    delays = np.zeros(cohorts[0].eyes) if question.delays is None else question.delays
    since_zero = np.zeros(len(delays)) if question.since_zero is None else question.since_zero
    future = question.future or cohorts[0].at(np.zeros(0, int), np.zeros(0))

    def of_part(own: slice) -> tuple[Columns, list[Columns]]:
        drawn = model.samples([_part(cohort, own) for cohort in cohorts])
        if delays[own].any():
            drawn = drawn._replace(level=drawn.level - drawn.rate * delays[own, None])
        wanted = _part(future, own)
        rows = np.array_split(np.arange(len(wanted.eye)), len(wanted.eye) // FORECASTS_AT_ONCE + 1)
        forecasts = [_forecasts(drawn, wanted, some, question, model.power >= 0) for some in rows]
        return _of_eyes(drawn, question, delays[own], since_zero[own]), forecasts

    found = spread(of_part, _whole_patients(cohorts[0].patient, model.eyes_at_once), label, "here")
    eyes, forecasts = [own for own, _ in found], [some for _, own in found for some in own]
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


def _whole_patients(patient: Ints, eyes: int) -> list[slice]:
    """Runs of about so many `eyes`, which never split a patient's two."""
    starts = np.searchsorted(patient, patient[::eyes]).tolist()
    return [slice(*ends) for ends in itertools.pairwise([*starts, len(patient)])]


def _part(cohort: Cohort, eyes: slice) -> Cohort:
    """`Cohort.only_eyes` would read every visit, which a registry's many parts cannot afford."""
    own = slice(*np.searchsorted(cohort.eye, [eyes.start, eyes.stop]))
    per_visit = (cohort.years[own], cohort.outcome[own], cohort.visit_design[own])
    per_eye = (cohort.patient[eyes], cohort.eye_design[eyes])
    day = None if cohort.day is None else cohort.day[own]
    return Cohort(cohort.eye[own] - eyes.start, *per_visit, *per_eye, day)


def disease_ages(level: Floats, rate: Floats, power: float, onset_area: float) -> Floats:
    return (level - boxcox.transform(onset_area, power)) / np.where(rate > 0, rate, np.nan)


def _after_empty_visits(ages: Floats, delays: Floats, since_zero: Floats) -> Floats:
    """Disease ages that reach back past an area of 0 are spread evenly up to the first lesion."""
    early = (since_zero > 0)[:, None] & (ages > (since_zero - delays)[:, None])
    if not early.any():
        return ages
    share = early.cumsum(axis=1) / (early.sum(axis=1, keepdims=True) + 1)
    return np.where(early, since_zero[:, None] * share - delays[:, None], ages)


def _of_eyes(drawn: Samples, question: Question, delays: Floats, since_zero: Floats) -> Columns:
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
) -> Columns:
    """`predicted` is a measurement's mean. Under a negative power that is infinite: the median."""
    own = future.eye[rows]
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


def _quantiles(samples: Floats, shares: dict[str, float]) -> Columns:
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
