"""Mixtures of Student t distributions: of an eye's line, and of one number that follows from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints

# With this many degrees of freedom a component is normal.
NORMAL_DF = 1e8


class Scalar(NamedTuple):
    """Components run along the first axis. `df` is shared by an item's components."""

    weight: Floats
    centre: Floats
    squared_scale: Floats
    df: Floats

    def take(self, items: Any) -> Scalar:
        return Scalar(*(part[..., items] for part in self))

    def mean(self) -> Floats:
        return (self.weight * self.centre).sum(axis=0)

    def sd(self) -> Floats:
        within = self.squared_scale * self.df / np.maximum(self.df - 2, 1e-9)
        return np.sqrt((self.weight * (within + (self.centre - self.mean()) ** 2)).sum(axis=0))

    def _deviates(self, x: Any) -> tuple[Floats, Floats]:
        """The normal deviate with each component's tail area at x, and the log of 1 + t² / df.

        Wallace's (1959) formula is within 0.002 of the t distribution from 3 degrees
        of freedom, and ten times faster.
        """
        offset = x - self.centre
        logs = np.log1p(offset * offset / (self.squared_scale * self.df))
        factor = np.sqrt(self.df) * (8 * self.df + 1) / (8 * self.df + 3)
        return np.copysign(np.sqrt(logs) * factor, offset), logs

    def _density(self, logs: Floats) -> Floats:
        constant = np.exp(-special.betaln(self.df / 2, 0.5)) / np.sqrt(self.df)
        heights = np.exp(-(self.df + 1) / 2 * logs) / np.sqrt(self.squared_scale)
        return constant * (self.weight * heights).sum(axis=0)

    def cdf(self, x: Any) -> Floats:
        return np.minimum((self.weight * special.ndtr(self._deviates(x)[0])).sum(axis=0), 1)

    def pdf(self, x: Any) -> Floats:
        return self._density(self._deviates(x)[1])

    def quantile(self, probability: Any) -> Floats:
        """Newton's method on the normal scale, kept inside a bracket by bisection."""
        scale = np.sqrt((self.weight * self.squared_scale).sum(axis=0))
        spread = np.sqrt(scale**2 + (self.weight * (self.centre - self.mean()) ** 2).sum(axis=0))
        wanted = special.ndtri(probability) + 0 * spread
        x = self.mean() + wanted * spread
        low, high = np.full_like(x, -np.inf), np.full_like(x, np.inf)
        left, part = np.arange(len(x)), self
        for attempt in range(60):
            deviates, logs = part._deviates(x[left])
            area = (part.weight * special.ndtr(deviates)).sum(axis=0)
            z = special.ndtri(np.clip(area, 1e-15, 1 - 1e-15))
            miss = wanted[left] - z
            low[left] = np.where(miss > 0, x[left], low[left])
            high[left] = np.where(miss > 0, high[left], x[left])
            move = miss * np.exp(-z * z / 2) / np.sqrt(2 * np.pi) / (part._density(logs) + 1e-200)
            reach = spread[left] * 2.0**attempt
            guess = x[left] + np.clip(move, -reach, reach)
            inside = (guess >= low[left]) & (guess <= high[left])
            x[left] = np.where(inside, guess, (low[left] + high[left]) / 2)
            # The step just taken squares a small miss.
            unsettled = np.abs(miss) > 0.004
            if not unsettled.any():
                break
            left, part = left[unsettled], part.take(unsettled)
        return x


class Mixture(NamedTuple):
    """An eye's level and slope, their squared scales and cross term, and its noise variance.

    `noise_spread` is the relative variance of the last among the draws that were pooled.
    """

    weight: Floats
    level: Floats
    slope: Floats
    level_variance: Floats
    covariance: Floats
    slope_variance: Floats
    noise_variance: Floats
    noise_spread: Floats
    df: Floats

    @classmethod
    def of(cls, weight: Floats, components: Sequence[Sequence[Any]], df: Any) -> Mixture:
        parts = np.empty((6, *weight.shape))
        for node, component in enumerate(components):
            for part, value in zip(parts, component, strict=True):
                part[node] = value
        return cls._make([weight, *parts, np.zeros(1), np.broadcast_to(df, weight.shape[1:])])

    def in_units(self, level: Floats, slope: Floats, noise_scale: Floats) -> Mixture:
        """From deviations in units of the noise scale to the line itself."""
        means = level + noise_scale * self.level, slope + noise_scale * self.slope
        variances = (noise_scale**2 * part for part in self[3:7])
        return Mixture._make([self.weight, *means, *variances, *self[7:]])

    def pooled(self, groups: int) -> Mixture:
        """Average out the draws: each node's merge, moments kept, into `groups` components."""
        nodes, draws, eyes = self.weight.shape
        weight, level, slope, v11, v12, v22, noise = (
            part.reshape(nodes * groups, draws // groups, eyes) for part in self[:7]
        )
        total = weight.sum(axis=1)
        kept = total.max(axis=1) > 1e-9
        share = (weight + 1e-300) / (total[:, None] + 1e-300 * weight.shape[1])

        def mean(part: Floats) -> Floats:
            return np.einsum("kde,kde->ke", share, part)

        df = 1 / (1 / self.df).mean(axis=0)
        centre = mean(level), mean(slope)
        level, slope = level - centre[0][:, None], slope - centre[1][:, None]
        variances = (
            mean(within) + mean(a * b) * np.maximum(1 - 2 / df, 0)
            for within, a, b in ((v11, level, level), (v12, level, slope), (v22, slope, slope))
        )
        usual = mean(noise)
        parts = (total / draws, *centre, *variances, usual, mean(noise * noise) / usual**2 - 1)
        return Mixture._make([*(part[kept] for part in parts), df])

    def take(self, eyes: Ints) -> Mixture:
        return Mixture._make(part[..., eyes] for part in self)

    def _scalar(self, centre: Floats, variance: Floats) -> Scalar:
        return Scalar(self.weight, centre, np.maximum(variance, 1e-100), self.df)

    def rate(self) -> Scalar:
        return self._scalar(self.slope, self.slope_variance)

    def trend(self, years: Any, shift: Any = (0, 0)) -> Scalar:
        """The eye's true value, free of noise, moved by a `shift` with this mean and variance."""
        variance = self.level_variance + years * (2 * self.covariance + years * self.slope_variance)
        return self._scalar(self.level + years * self.slope + shift[0], variance + shift[1])

    def measurement(self, years: Any, shift: Any) -> Scalar:
        trend = self.trend(years, shift)
        return trend._replace(squared_scale=trend.squared_scale + self.noise_variance)
