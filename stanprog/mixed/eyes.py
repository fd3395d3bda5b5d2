"""The per-eye table: the model's rate beside least squares."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.mixed.design import CHANGE, LEVEL, SLOPE
from stanprog.mixed.kernel.mixture import packed_places
from stanprog.mixed.kernel.posterior import Chunk, Population, Summary
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import Lines, least_squares

STABLE = "not worsening"
AFTER = ("slope_after", "slope_after_lower", "slope_after_upper", "p_slowed")


@dataclasses.dataclass(frozen=True)
class Judgement:
    """When an eye counts as progressing, and the names for its speed."""

    direction: int = 1
    threshold: float = 0.0
    certainty: float = 0.95
    categories: Sequence[float] = ()

    @property
    def labels(self) -> list[str]:
        """Slow, moderate and fast mean something only in a known unit."""
        return [STABLE, "slow", "moderate", "fast"] if self.categories else [STABLE, "worsening"]

    @property
    def edges(self) -> Floats:
        """The slopes that part the categories, in rising order."""
        return np.sort(-self.direction * np.abs([0.0, *self.categories]))

    def category(self, slopes: Floats) -> np.ndarray:
        loss = -self.direction * slopes
        limits = np.sort(np.abs(self.categories))
        index = np.where(loss > 0, 1 + np.searchsorted(limits, loss, "right"), 0)
        return np.where(np.isnan(loss), "", np.array(self.labels)[index])


def summarise_eyes(judgement: Judgement, chunk: Chunk) -> Summary:
    own, rate = chunk.own, chunk.rate()
    below = rate.cdf(judgement.threshold)
    columns = {
        "effects": (own.weight * own.mean).sum(axis=1),
        "slope": rate.mean(),
        "slope_sd": rate.sd(),
        "slope_lower": rate.quantile(0.025),
        "slope_upper": rate.quantile(0.975),
        "p_progressing": below if judgement.direction > 0 else 1 - below,
    }
    if len(own.mean) > CHANGE:
        weights = np.ones((CHANGE + 1, len(chunk.eyes)))
        weights[LEVEL] = 0
        after = chunk.expected(slice(None), weights, chunk.mean_rates)
        columns |= {"slope_after": after.mean()}
        columns |= {
            "slope_after_lower": after.quantile(0.025),
            "slope_after_upper": after.quantile(0.975),
        }
        columns |= {"p_slowed": own.combination([0, 0, -judgement.direction]).cdf(0)}
    return {name: (chunk.eyes, values) for name, values in columns.items()}


def draw_slopes(count: int, seed: int, chunk: Chunk) -> Summary:
    """A draw picks a population, then a component, and then both eyes' slopes.

    Fellow eyes' chunks make the same choices, since their first eye seeds both.
    """
    components, side, effects = chunk.components, chunk.side, len(chunk.own.mean)
    rng = np.random.default_rng([seed, chunk.eyes[0] - side])
    draw, each = np.arange(count)[:, None] % components.weight.shape[1], np.arange(len(chunk.eyes))
    chance, node = rng.random((count, len(each))), np.zeros((count, len(each)), int)
    for passed in components.weight.cumsum(axis=0)[:-1]:
        node += passed[draw, each] < chance
    first, own = SLOPE, side * effects + SLOPE
    places, df = packed_places(len(components.mean)), components.df[draw, each]
    v00, v01, v11 = (
        components.covariance[places[pair]][node, draw, each]
        for pair in ((first, first), (first, own), (own, own))
    )
    shared, apart = rng.standard_normal((2, *node.shape)) * np.sqrt(df / rng.chisquare(df))
    along = v01 / np.sqrt(np.maximum(v00, 1e-100))
    deviation = along * shared + np.sqrt(np.maximum(v11 - along**2, 0)) * apart
    return {"draws": (chunk.eyes, chunk.rate_by_draw().centre[node, draw, each] + deviation)}


def own_lines(population: Population, cohort: Cohort) -> Lines:
    """Least squares for the uncensored visits before any event, less what the fixed columns add."""
    variant = population.variant
    outcome = cohort.outcome - population.visit_shift(variant.design.fixed(cohort))[0]
    plain = (variant.censored(cohort.outcome) == 0) & (cohort.years <= cohort.event_of_visit)
    cohort = dataclasses.replace(cohort, outcome=outcome)
    return least_squares(cohort if plain.all() else cohort.only_visits(plain))


def own_noise(population: Population, cohort: Cohort) -> Floats:
    """Each eye's noise SD, from the scatter about its own line and from the population's prior.

    The fellow eye has no say in it, though the model gives fellow eyes one noise weight.
    """
    middle = population.middle()
    scale, prior_df = middle.draws["noise_scale"], middle.draws.get("noise_df")
    if prior_df is None:
        return np.repeat(scale, cohort.eyes)
    lines = own_lines(population, cohort)
    return np.sqrt((prior_df * scale**2 + lines.rss) / (prior_df + np.maximum(lines.df, 0)))


def eye_table(
    names: pd.DataFrame,
    population: Population,
    cohort: Cohort,
    found: dict[str, Floats],
    judgement: Judgement,
) -> pd.DataFrame:
    """`names` has each eye's `patient` and `eye`; `found` comes from `summarise_eyes`."""
    lines = least_squares(cohort)
    follow_up = np.zeros(cohort.eyes)
    np.maximum.at(follow_up, cohort.eye, cohort.years)
    has_event = cohort.event is not None and np.isfinite(cohort.event)
    posterior = ("slope", "slope_sd", "slope_lower", "slope_upper", "p_progressing")
    return names[["patient", "eye"]].assign(
        visits=cohort.visits,
        intercept=found["effects"][LEVEL],
        **{name: found[name] for name in posterior},
        progressing=found["p_progressing"] > judgement.certainty,
        category=judgement.category(found["slope"]),
        ols_slope=lines.slope,
        ols_p=lines.p_value(judgement.threshold, judgement.direction),
        follow_up=follow_up,
        noise_sd=own_noise(population, cohort),
        **{name: np.where(has_event, found[name], np.nan) for name in AFTER if name in found},
    )
