"""Every eye's rates, tests and forecasts under a population, as tables."""

import dataclasses
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.fields import events
from stanprog.analyses.fields.population import Model, is_blind
from stanprog.analyses.fields.posterior import Eyes, Posterior
from stanprog.analyses.fields.series import Batch, Fields, batches
from stanprog.analyses.fields.surface import Normal, diagonal
from stanprog.analyses.fields.trends import (
    filled,
    least_squares,
    poplr,
    progression_p,
    shuffled_times,
)
from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError
from stanprog.engine.cache import cached
from stanprog.engine.fanout import spread
from stanprog.visits.field_grids import Grid, standard_grids
from stanprog.visits.field_normals import LEVELS, Deviations

LIMITS = np.array([0.025, 0.975])
BATCHES_PER_TASK = 10
MAX_FORECASTS = 20_000_000
_RATES = ("intercept", "slope", "slope_lower", "slope_upper", "p_progressing", "ols_slope", "ols_p")


@dataclasses.dataclass(frozen=True)
class Scorer:
    """`averages` has a row of weights for each sector, and a last one for the whole field."""

    model: Model
    averages: Floats
    at: Floats
    seed: int

    @classmethod
    def of(cls, model: Model, grid: Grid, at: tuple[float, ...], seed: int) -> "Scorer":
        members = np.array([*grid.sectors.values(), np.ones(len(grid.seeing))], float)
        return cls(model, members / members.sum(axis=1, keepdims=True), np.array(at, float), seed)

    def batch(self, eyes: Batch) -> dict[str, Floats]:
        """Arrays by eye. In `locations` and `averages`, the next axis follows `_RATES`."""
        _, years, values = eyes
        posterior = Eyes(self.model, years, values).refine().posterior()
        each = posterior.each_slope
        blind = is_blind(posterior.level.mean, slope := each.mean(), years)
        rates = np.where(blind, 0, [slope, *map(each.quantile, LIMITS), each.below(0 * slope)])
        intercept = posterior.level.mean - rates[0] * posterior.middle[:, None]
        mean, weights = rates[0] @ self.averages.T, self.averages * ~blind[:, None]
        sd = np.sqrt((weights @ posterior.slope.covariance * weights).sum(axis=2))
        falling = np.where(sd > 0, special.ndtr(-mean / np.maximum(sd, 1e-300)), 0)
        limits = mean + special.ndtri(LIMITS)[:, None, None] * sd
        own, averaged = (least_squares(years, y)[1:] for y in (values, self._means(values)))
        tests = np.full((len(years), 3), np.nan)
        if years.shape[1] > 1:
            tests[:, 0] = progression_p(self.model, years, values, self.seed)
        for i in range(len(years)) if years.shape[1] > 2 else ():
            tests[i, 1:] = poplr(shuffled_times(years[i], self.seed), values[i])
        expected = forecast(self.model, posterior, self.at)
        averages = [intercept @ self.averages.T, mean, *limits, falling, *averaged]
        return {
            "eyes": eyes.eyes,
            "locations": np.stack([intercept, *rates, *own], axis=1),
            "blind": blind,
            "averages": np.stack(averages, axis=1),
            "tests": np.column_stack([tests, posterior.noise]),
            "forecast": quantiles(expected, np.array([0.5, *LIMITS])).swapaxes(0, 1),
        }

    def _means(self, values: Floats) -> Floats:
        """Each test's means. A missing point stands at its location's mean, to make no trend."""
        known, (mean, residual) = np.isfinite(values), filled(values)
        weights = self.averages.T * known[..., None].any(axis=1)
        total = np.where(known @ weights > 0, weights.sum(axis=1, keepdims=True), np.nan)
        return (mean[:, None] + residual) @ weights / total

    def batches(self, some: list[Batch]) -> list[dict[str, Floats]]:
        return list(map(self.batch, some))


def forecast(model: Model, posterior: Posterior, years: Floats) -> Normal:
    """Future tests' (eyes, years, locations) sensitivities, before the floor."""
    p, time = model.population, (years - posterior.middle[:, None])[..., None]
    level_sd, slope_sd = (
        np.sqrt(diagonal(joint.covariance))[:, None] for joint in (posterior.level, posterior.slope)
    )
    mean = posterior.level.mean[:, None] + time * posterior.slope.mean[:, None]
    change_sd, correlation = time * slope_sd, posterior.correlation[:, None]
    line = level_sd**2 + change_sd * (change_sd + 2 * correlation * level_sd)
    noise = posterior.noise[:, None, None] * p.relative_noise(mean)
    rest = p.outlier_share * p.outlier_sd**2 + posterior.height_variance[:, None, None]
    return Normal(mean, line + noise**2 + rest)


def quantiles(expected: Normal, shares: Floats) -> Floats:
    """With the shares along a new first axis."""
    margin = np.multiply.outer(special.ndtri(shares), np.sqrt(expected.variance))
    return np.maximum(expected.mean + margin, 0)


def score(
    scorer: Scorer, fields: Fields, deviations: Deviations, alpha: float
) -> dict[str, pd.DataFrame]:
    """The tables of `fields` and of `predict`."""
    series, grid, names = fields.series, fields.grid, fields.visits.eyes[["patient", "eye"]]
    if len(series) * len(scorer.at) * len(grid.seeing) > MAX_FORECASTS:
        raise InputError(f"That is over {MAX_FORECASTS:,} forecasts, the limit. Give fewer --at.")

    def compute() -> dict[str, Floats]:
        every, step = batches(series), BATCHES_PER_TASK
        tasks = [every[i : i + step] for i in range(0, len(every), step)]
        done = list(chain(*spread(scorer.batches, tasks, "Estimating the rates", "processes")))
        order = np.argsort(np.concatenate([part.pop("eyes") for part in done]))
        return {name: np.concatenate([part[name] for part in done])[order] for name in done[0]}

    found, _ = cached("fields-eyes", [scorer, series], compute)
    p_value, poplr_s, poplr_p, noise = found["tests"].T
    tests = _tests(fields, deviations)
    whole = dict(zip(_RATES, found["averages"][:, :, -1].T, strict=True))
    del whole["p_progressing"]  # An eye has one verdict, from the test that holds false alarms.
    eyes = fields.visits.eyes[["patient", "eye", "visits", "follow_up"]].assign(
        **whole, p_value=p_value, progressing=p_value <= alpha, poplr_s=poplr_s, poplr_p=poplr_p
    )
    sectors = pd.DataFrame({"sector": list(grid.sectors)})
    when = _crossed(pd.DataFrame({"years": scorer.at}), grid.locations[["location"]])
    tables = {
        "eyes": eyes.assign(**_events(fields, tests, deviations), noise_sd=noise),
        "locations": _crossed(names, grid.locations, _RATES, found["locations"]).assign(
            blind=found["blind"].ravel()
        ),
        "sectors": _crossed(names, sectors, _RATES, found["averages"][:, :, :-1]),
        "tests": tests,
        "points": _points(fields, deviations),
    }
    if len(scorer.at):
        predicted = ("predicted", "lower", "upper")
        tables["forecast"] = _crossed(
            names, when[["location", "years"]], predicted, found["forecast"]
        )
    return tables | {"excluded": fields.visits.excluded}


def _crossed(
    outer: pd.DataFrame, inner: pd.DataFrame, names: tuple[str, ...] = (), values: Any = None
) -> pd.DataFrame:
    """Every row of `inner` for each of `outer`, with `values` shaped (outer, names, inner)."""
    first, second = np.divmod(np.arange(len(outer) * len(inner)), max(len(inner), 1))
    parts = (outer.iloc[first], inner.iloc[second])
    table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    return table.assign(**{name: values[:, i].ravel() for i, name in enumerate(names)})


def _tests(fields: Fields, deviations: Deviations) -> pd.DataFrame:
    """The trials' scores need deviations at the 24-2 locations."""
    wanted = standard_grids()["24-2"].locations
    at = fields.grid.find(wanted["x"].to_numpy(), wanted["y"].to_numpy())
    agis = cigts = np.full(len(fields.values), np.nan)
    if np.isin(at, fields.grid.seeing).all():
        at, known = np.searchsorted(fields.grid.seeing, at), np.isfinite(deviations.mean)
        agis = np.where(known, events.agis_scores(deviations.total[:, at]), np.nan)
        cigts = np.where(known, events.cigts_scores(deviations.level[:, at]), np.nan)
    return fields.visits.table[["patient", "eye", "row", "years"]].assign(
        mean_sensitivity=np.nanmean(fields.values, axis=1),
        mean_deviation=deviations.mean,
        general_height=deviations.general_height,
        agis_score=agis,
        cigts_score=cigts,
    )


def _events(fields: Fields, tests: pd.DataFrame, deviations: Deviations) -> dict[str, list[str]]:
    """PLR takes total deviations or, where there are none, sensitivities."""
    agis, cigts = tests["agis_score"].to_numpy(), tests["cigts_score"].to_numpy()
    known = np.isfinite(deviations.mean)[:, None]
    changes = np.where(known, deviations.total, fields.values)
    series = [
        (years, changes[rows]) for rows, (years, _) in zip(fields.rows, fields.series, strict=True)
    ]
    plr = np.empty(len(series), object)
    for eyes, years, values in batches(series):
        plr[eyes] = events.plr(years, values)
    return {
        "five_locations": [events.five_locations(values) for _, values in fields.series],
        "agis": [events.agis(agis[rows]) for rows in fields.rows],
        "cigts": [events.cigts(cigts[rows]) for rows in fields.rows],
        "plr": plr.tolist(),
    }


def _points(fields: Fields, deviations: Deviations) -> pd.DataFrame:
    tests = fields.visits.table[["patient", "eye", "years"]]
    tests = tests.astype({"patient": "category", "eye": "category"})
    below = np.array([1, *LEVELS[::-1]])[deviations.level]
    return _crossed(tests, fields.grid.locations[["location"]]).assign(
        sensitivity=fields.values.ravel(),
        total_deviation=deviations.total.ravel(),
        pattern_deviation=deviations.pattern.round(2).ravel(),
        p_level=np.where(np.isfinite(deviations.total), below, np.nan).ravel(),
    )
