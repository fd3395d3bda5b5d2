"""The axis of rates: its histogram, and what counts as rapid or improving."""

from __future__ import annotations

import dataclasses
from typing import Any, Protocol

import numpy as np
from scipy import special

from stanprog.analyses.distribution.options import StudyOptions
from stanprog.analyses.distribution.secant import Secant
from stanprog.core.arrays import Floats, Ints

QUANTITIES = ("B", "C", "t", "share_rapid", "share_improving", "mean", "sd")
# True rates are placed this many times more finely than the bins, before noise is added.
FINER = 5


class Rates(Protocol):
    """Any distribution of true rates."""

    def cdf(self, x: Floats) -> Floats: ...


@dataclasses.dataclass(frozen=True)
class Scale:
    """Bins are centred on the multiples of `width`, up to `reach` of them on each side of 0."""

    width: float = 0.1
    reach: int = 100
    rapid: float = -2.0
    improving: float = 0.5
    direction: int = 1

    @classmethod
    def of(cls, options: StudyOptions) -> Scale:
        assert options.rapid is not None and options.improving is not None
        reach = round(options.window / options.bin_width)
        return cls(options.bin_width, reach, options.rapid, options.improving, options.direction)

    @property
    def centres(self) -> Floats:
        return self.width * np.arange(-self.reach, self.reach + 1)

    @property
    def edge(self) -> float:
        return self.width * (self.reach + 0.5)

    def bins(self, slopes: Floats) -> Ints:
        """Each slope's bin, from 1. Those outside the window get 0, or the last bin plus 1."""
        return np.clip(slopes / self.width + self.reach + 1.5, 0, 2 * self.reach + 2).astype(int)

    def counts(self, bins: Ints, weights: Floats | None = None) -> Floats:
        return np.bincount(bins, weights, 2 * self.reach + 3)[1:-1]

    def heights(self, secant: Secant) -> Floats:
        """The density at the bins' centres, scaled to sum to 1, as the paper fits it."""
        log_density = secant.logpdf(self.centres)
        return special.softmax(log_density, axis=-1)

    def with_noise(self, rates: Rates, errors: Floats) -> Floats:
        """Each bin's chance for a slope whose standard error is one of `errors`, at random.

        True rates up to twice the window away count. The rest of the chance lies outside.
        """
        step, half = self.width / FINER, FINER * self.reach + FINER // 2
        edges = step * (np.arange(-2 * half, 2 * half + 2) - 0.5)
        below = special.ndtr(edges[:, None] / np.maximum(errors, 1e-9 * step)).mean(axis=1)
        size = 2 * len(edges)
        spectra = np.fft.rfft(np.diff([rates.cdf(edges), below]), size)
        fine = np.fft.irfft(spectra[0] * spectra[1], size)[3 * half : 5 * half + 1]
        return np.maximum(fine, 0).reshape(-1, FINER).sum(axis=1)

    def shares(self, secant: Secant) -> tuple[Floats, Floats]:
        """Of rapid eyes, and of improving ones."""
        signed = secant if self.direction > 0 else secant.mirrored()
        return signed.cdf(self.direction * self.rapid), signed.sf(self.direction * self.improving)

    def quantities(self, secant: Secant) -> dict[str, Floats]:
        values = (*secant, *self.shares(secant), *secant.moments())
        return dict(zip(QUANTITIES, values, strict=True))

    def summary(self, estimate: Secant, others: Secant | None = None) -> dict[str, float]:
        """Each quantity, with the 2.5% and 97.5% points of resamples or posterior draws."""
        spread = self.quantities(others) if others is not None else {}
        return with_limits(self.quantities(estimate), spread)


def with_limits(estimates: dict[str, Any], spread: dict[str, Floats]) -> dict[str, float]:
    """Each estimate, with the 2.5% and 97.5% points of the values in `spread` that are known."""
    row: dict[str, float] = {}
    for name, value in estimates.items():
        values = np.ravel(spread.get(name, []))
        known = values[~np.isnan(values)]
        lower, upper = np.quantile(known if len(known) else np.nan, [0.025, 0.975])
        row |= {name: float(value), f"{name}_lower": lower, f"{name}_upper": upper}
    return row


def r_squared(observed: Floats, expected: Floats) -> float:
    return float(1 - ((observed - expected) ** 2).sum() / ((observed - observed.mean()) ** 2).sum())


def median_of(draws: Secant) -> Secant:
    return Secant(*(float(np.median(part)) if np.size(part) else np.nan for part in draws))
