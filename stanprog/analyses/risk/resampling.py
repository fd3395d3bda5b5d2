"""Counts of pairs and events by group, in the data and in resamples of whole patients."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import sparse, special

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.visits.resampling import draw_patients

_CHUNK = 50


@dataclasses.dataclass(frozen=True)
class Counts:
    """`pairs` and `events` are (1 + resamples, groups); the first line counts the data themselves.

    `group` and `patient` are each pair's.
    """

    pairs: Floats
    events: Floats
    group: Ints
    patient: Ints

    def patients(self, member: Flags) -> Ints:
        """Patients in each set of groups. `member` is (sets, groups)."""
        return np.array(
            [np.count_nonzero(np.bincount(self.patient, m[self.group])) for m in member]
        )

    def risk(self, member: Flags) -> Floats:
        """(3, sets): each set's risk and its interval.

        The interval is Clopper and Pearson's, on as many independent pairs as would vary like the
        resamples (after Korn and Graubard). A risk of 0 or 1 takes the rule of 3 on its patients.
        """
        pairs = self.pairs @ member.T
        risks = ratio(self.events @ member.T, pairs)
        risk, known = risks[0], np.isfinite(risks[1:]).sum(axis=0)
        variance = ratio(np.nansum((risks[1:] - risk) ** 2, axis=0), known)
        size = np.fmin(pairs[0], ratio(risk * (1 - risk), variance))
        lower = special.betaincinv(risk * size, (1 - risk) * size + 1, 0.025)
        upper = special.betaincinv(risk * size + 1, (1 - risk) * size, 0.975)
        pure = (risk == 0) | (risk == 1)
        margin = rule_of_three(self.patients(member[pure]))
        lower[pure], upper[pure] = risk[pure] * (1 - margin), np.maximum(risk[pure], margin)
        return np.array([risk, *np.where(known > 0, [lower, upper], np.nan)])


def rule_of_three(trials: Floats) -> Floats:
    """The upper 95% limit of a risk when no trial had the event."""
    return np.minimum(ratio(np.full(len(trials), 3.0), trials), 1)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.nan)


def resample(
    patient: Ints, event: Flags, groupings: Sequence[tuple[Ints, int]], size: int, seed: int
) -> list[Counts]:
    """A grouping is each pair's group and the number of groups. All share the same resamples."""
    patients, rng = patient.max() + 1, np.random.default_rng([seed, 1])
    blocks = [
        sparse.csr_array(
            (np.ones(len(event)), (2 * group + event, patient)), (2 * groups, patients)
        )
        for group, groups in groupings
    ]
    tally = sparse.vstack(blocks, format="csr")
    lines = [tally @ np.ones((patients, 1))]
    for done in range(0, size, _CHUNK):
        drawn = [draw_patients(rng, patients) for _ in range(min(_CHUNK, size - done))]
        lines.append(tally @ np.array(drawn, float).T)
    edges = np.cumsum([block.shape[0] for block in blocks])[:-1]
    parts = np.split(np.hstack(lines).T, edges, axis=1)
    return [
        Counts(part[:, ::2] + part[:, 1::2], part[:, 1::2], group, patient)
        for part, (group, _) in zip(parts, groupings, strict=True)
    ]


def interval(values: Floats) -> Floats:
    """The first line, and the 95% limits of the other lines, stacked."""
    columns = values[1:].reshape(len(values) - 1, values[0].size).T
    known = [column[~np.isnan(column)] for column in columns]
    limits = np.full((2, len(known)), np.nan)
    for place, column in enumerate(known):
        if len(column):
            limits[:, place] = np.quantile(column, (0.025, 0.975), method="nearest")
    return np.concatenate([values[:1], limits.reshape(2, *values.shape[1:])])


def figure(name: str, values: Floats) -> dict[str, Floats]:
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), interval(values), strict=True))
