"""Mixtures of Student t distributions: of an eye's effects, and of one number made of them."""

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


def packed_places(size: int) -> Ints:
    """Where each element of a symmetric matrix lies among the columns of its lower triangle."""
    places = np.zeros((size, size), int)
    first, second = np.triu_indices(size)
    places[first, second] = places[second, first] = np.arange(len(first))
    return places


class Components(NamedTuple):
    """The posterior of a cluster's effects under each draw: arrays of (nodes, draws, clusters).

    `mean` and the packed `covariance` have one more axis, in front. `noise` is the variance
    of the noise over the square of its scale.
    """

    weight: Floats
    mean: Floats
    covariance: Floats
    noise: Floats
    df: Floats

    @classmethod
    def of(cls, runs: Sequence[tuple[Floats, Sequence[Any]]], size: int, df: Any) -> Components:
        """Each run of nodes has their weights, and their means, covariances and noise."""
        weight, first = np.concatenate([weights for weights, _ in runs]), 0
        parts = np.empty((len(runs[0][1]), *weight.shape))
        for weights, values in runs:
            for part, value in zip(parts, values, strict=True):
                part[first : first + len(weights)] = value
            first += len(weights)
        return cls(
            weight, parts[:size], parts[size:-1], parts[-1], np.broadcast_to(df, weight.shape[1:])
        )

    def effect(self, index: int) -> Scalar:
        variance = self.covariance[packed_places(len(self.mean))[index, index]]
        return Scalar(self.weight, self.mean[index], np.maximum(variance, 1e-100), self.df)

    def pooled(self, groups: int, noise_scale: Floats) -> Mixture:
        """Average out the draws: each node's merge, moments kept, into `groups` components."""
        (nodes, draws, count), size = self.weight.shape, len(self.mean)
        shape = nodes * groups, draws // groups, count
        total = self.weight.reshape(shape).sum(axis=1)
        share = (self.weight.reshape(shape) + 1e-300) / (total[:, None] + 1e-300 * shape[1])

        def average(part: Floats) -> Floats:
            return np.einsum("kde,...kde->...ke", share, part.reshape(*part.shape[:-3], *shape))

        df, centre = 1 / (1 / self.df).mean(axis=0), average(self.mean)
        offsets = self.mean.reshape(size, *shape) - centre[:, :, None]
        between = [
            np.einsum("kde,jkde->jke", share * offset, offsets[i:])
            for i, offset in enumerate(offsets)
        ]
        covariance = average(self.covariance) + np.concatenate(between) * np.maximum(1 - 2 / df, 0)
        noise = self.noise * noise_scale**2
        usual = average(noise)
        parts = total / draws, centre, covariance[packed_places(size)], usual
        kept = total.max(axis=1) > 1e-9
        spread = average(noise * noise) / usual**2 - 1
        return Mixture._make([*(part[..., kept, :] for part in (*parts, spread)), df])


class Mixture(NamedTuple):
    """The posterior of an eye's effects, and then of its fellow's: arrays of (components, eyes).

    `mean` has one more axis in front, and the squared scales in `covariance` two.
    `noise_spread` is the relative variance of `noise_variance` among the draws that were pooled.
    """

    weight: Floats
    mean: Floats
    covariance: Floats
    noise_variance: Floats
    noise_spread: Floats
    df: Floats

    def take(self, eyes: Ints) -> Mixture:
        return Mixture._make(part[..., eyes] for part in self)

    def of_effects(self, which: Ints) -> Mixture:
        return self._replace(mean=self.mean[which], covariance=self.covariance[which][:, which])

    def combination(self, weights: Sequence[Any] | Floats, shift: Any = (0, 0)) -> Scalar:
        """A weighted sum of the first effects, moved by a `shift` with this mean and variance."""
        centre, variance = shift
        for i, weight in enumerate(weights):
            centre = centre + weight * self.mean[i]
            earlier = sum(2 * weights[j] * self.covariance[i, j] for j in range(i))
            variance = variance + weight * (earlier + weight * self.covariance[i, i])
        return Scalar(self.weight, centre, np.maximum(variance, 1e-100), self.df)

    def rate(self) -> Scalar:
        """The slope effect. `Chunk.rate` adds what a curve or an exposure does."""
        return self.combination([0, 1])
