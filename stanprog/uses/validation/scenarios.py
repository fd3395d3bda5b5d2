"""Simulated eyes with known rates, and noise borrowed from held-out patients."""

from __future__ import annotations

import dataclasses

import numpy as np

from stanprog.core.arrays import Floats, Ints
from stanprog.core.errors import InputError
from stanprog.uses.validation.options import DetectionOptions
from stanprog.visits.cohort import Cohort
from stanprog.visits.least_squares import least_squares

BASELINES = ["low", "middle", "high"]
RATES = ["stable", "slow", "moderate", "fast"]
VISITS = 8
BINS = 12
LEAST_RESIDUALS = 30
# The paper's rate groups are 1 µm/year wide, against noise of 3.1 µm.
RATE_PER_NOISE = 1 / 3.1


@dataclasses.dataclass(frozen=True)
class Scenarios:
    """`residuals` are sorted by fitted value; `spans` has each bin's first and last + 1.

    `first_visit` is the offset of each simulated eye's first measurement.
    """

    times: Floats
    baseline_edges: Floats
    rate_edges: Floats
    residuals: Floats
    spans: Ints
    first_visit: float

    @classmethod
    def of(
        cls, cohort: Cohort, held_out: Cohort, options: DetectionOptions, first_visit: float
    ) -> Scenarios:
        outcome = held_out.outcome - first_visit * (held_out.order == 0)
        fitted, residuals = _residuals(dataclasses.replace(held_out, outcome=outcome))
        first = cohort.outcome[cohort.order == 0]
        usual = (50, 70, 90, 110) if options.preset == "rnfl" else None
        edges = np.sort(
            options.baselines or usual or np.quantile(first, [0.025, 1 / 3, 2 / 3, 0.975])
        )
        rates = RATE_PER_NOISE * residuals.std() * np.arange(1, 4)
        if options.categories:
            low, high = np.sort(np.abs(options.categories))
            rates = np.array([low, high, 2 * high - low])
        rates = -options.direction * np.append([0, 0], np.sort(np.abs(options.rates or rates)))

        cuts = np.searchsorted(fitted, np.linspace(edges[0], edges[-1], BINS + 1)[1:-1])
        spans = np.array([[0, *cuts], [*cuts, len(fitted)]])
        # A sparse bin borrows the nearest residuals on either side.
        start = np.clip(
            (spans.sum(axis=0) - LEAST_RESIDUALS) // 2, 0, len(fitted) - LEAST_RESIDUALS
        )
        spans = np.where(
            np.diff(spans, axis=0) < LEAST_RESIDUALS, [start, start + LEAST_RESIDUALS], spans
        )
        times = np.sort(options.times) if options.times else _mean_times(cohort)
        return cls(times - times[0], edges, rates, residuals, spans, first_visit)

    def draw(self, rng: np.random.Generator, baseline: Ints, rate: Ints) -> tuple[Floats, Floats]:
        """The true slopes of eyes in these groups, and their (eyes, visits) measurements."""

        def uniform(edges: Floats, group: Ints) -> Floats:
            return edges[group] + np.diff(edges)[group] * rng.random(len(group))

        slope = uniform(self.rate_edges, rate)
        truth = uniform(self.baseline_edges, baseline)[:, None] + slope[:, None] * self.times
        inner = np.linspace(self.baseline_edges[0], self.baseline_edges[-1], BINS + 1)[1:-1]
        noise = self.residuals[rng.integers(*self.spans[:, np.searchsorted(inner, truth)])]
        return slope, truth + noise + self.first_visit * (self.times == 0)


def _residuals(cohort: Cohort) -> tuple[Floats, Floats]:
    """Least-squares residuals, scaled up for leverage so that they have the noise's own spread."""
    lines = least_squares(cohort)
    fitted, free = cohort.outcome - lines.residual, 1 - lines.leverage
    usable = np.flatnonzero(free > 0.01)
    if len(usable) < LEAST_RESIDUALS:
        raise InputError(
            f"The held-out fifth of the patients gives {len(usable)} residuals, and the study "
            f"needs {LEAST_RESIDUALS}. Add eyes with three or more visits."
        )
    usable = usable[np.argsort(fitted[usable], kind="stable")]
    return fitted[usable], lines.residual[usable] / np.sqrt(free[usable])


def _mean_times(cohort: Cohort) -> Floats:
    """A late visit's mean is dropped if it is no later than the one before."""
    early = cohort.order < VISITS
    means = np.bincount(cohort.order[early], cohort.years[early]) / np.bincount(cohort.order[early])
    times = np.unique(np.maximum.accumulate(means))
    if len(times) < 3:
        raise InputError("The cohort's mean visit times give under three visits. Give --times.")
    return times
