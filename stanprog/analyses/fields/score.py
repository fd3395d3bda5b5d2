"""Every eye's rates, tests and forecasts under a population, as tables."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.fields import events
from stanprog.analyses.fields.population import Model, is_blind
from stanprog.analyses.fields.posterior import Eye, Normal, Posterior
from stanprog.analyses.fields.series import Fields, Series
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
EYES_PER_TASK = 200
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

    def eye(self, years: Floats, values: Floats) -> dict[str, Floats]:
        """`locations` and `averages` have a row for each of `_RATES`."""
        posterior = Eye(self.model, years, values).refine().posterior()
        each = posterior.each_slope
        slope = (each.weight * each.mean).sum(axis=0)
        rates = np.vstack([slope, each.quantiles(LIMITS), each.below(0 * slope)])
        blind = is_blind(posterior.level.mean, slope, years)
        rates[:, blind] = 0
        intercept = posterior.level.mean - rates[0] * posterior.middle
        mean, weights = self.averages @ rates[0], self.averages * ~blind
        sd = np.sqrt((weights @ posterior.slope.covariance * weights).sum(axis=1))
        falling = np.where(sd > 0, special.ndtr(-mean / np.maximum(sd, 1e-300)), 0)
        lines = least_squares(years, np.hstack([values, self._means(values)]))
        own, averaged = np.split(np.array([lines.slope, lines.p]), [len(slope)], axis=1)
        limits = mean + special.ndtri(LIMITS)[:, None] * sd
        tests = np.full(3, np.nan)
        if len(years) > 1:
            times = shuffled_times(years, self.seed)
            tests[0] = progression_p(self.model, years, times, values)
            tests[1:] = poplr(times, values) if len(years) > 2 else np.nan
        expected = forecast(self.model, posterior, self.at)
        return {
            "locations": np.vstack([intercept, rates, own]),
            "blind": blind,
            "averages": np.vstack([self.averages @ intercept, mean, limits, falling, averaged]),
            "tests": np.append(tests, posterior.noise),
            "forecast": quantiles(expected, np.array([0.5, *LIMITS])),
        }

    def _means(self, values: Floats) -> Floats:
        """Each test's means. A missing point stands at its location's mean, to make no trend."""
        known = np.isfinite(values)
        weights = self.averages * known.any(axis=0)
        total = np.where(known @ weights.T > 0, weights.sum(axis=1), np.nan)
        return sum(filled(values)) @ weights.T / total

    def eyes(self, series: list[Series]) -> dict[str, Floats]:
        found = [self.eye(*one) for one in series]
        return {name: np.array([eye[name] for eye in found]) for name in found[0]}


def forecast(model: Model, posterior: Posterior, years: Floats) -> Normal:
    """A future test's (years, locations) sensitivities, before the floor."""
    p, time = model.population, years[:, None] - posterior.middle
    level_sd, slope_sd = (
        np.sqrt(j.covariance.diagonal()) for j in (posterior.level, posterior.slope)
    )
    mean = posterior.level.mean + time * posterior.slope.mean
    line = level_sd**2 + time * slope_sd * (time * slope_sd + 2 * posterior.correlation * level_sd)
    noise = (posterior.noise * p.relative_noise(mean)) ** 2 + p.outlier_share * p.outlier_sd**2
    return Normal(mean, line + noise + posterior.height_variance)


def quantiles(expected: Normal, shares: Floats) -> Floats:
    margin = special.ndtri(shares)[:, None, None] * np.sqrt(expected.variance)
    return np.maximum(expected.mean + margin, 0)


def score(
    scorer: Scorer, fields: Fields, deviations: Deviations, alpha: float
) -> dict[str, pd.DataFrame]:
    """The tables of `fields` and of `predict`."""
    series, grid, names = fields.series, fields.grid, fields.visits.eyes[["patient", "eye"]]
    if len(series) * len(scorer.at) * len(grid.seeing) > MAX_FORECASTS:
        raise InputError(f"That is over {MAX_FORECASTS:,} forecasts, the limit. Give fewer --at.")

    def compute() -> dict[str, Floats]:
        shares = [series[i : i + EYES_PER_TASK] for i in range(0, len(series), EYES_PER_TASK)]
        done = spread(scorer.eyes, shares, "Scoring the eyes", "processes")
        return {name: np.concatenate([part[name] for part in done]) for name in done[0]}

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
    eyes = list(zip(fields.rows, fields.series, strict=True))
    return {
        "five_locations": [events.five_locations(values) for _, (_, values) in eyes],
        "agis": [events.agis(agis[rows]) for rows, _ in eyes],
        "cigts": [events.cigts(cigts[rows]) for rows, _ in eyes],
        "plr": [events.plr(years, changes[rows]) for rows, (years, _) in eyes],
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
