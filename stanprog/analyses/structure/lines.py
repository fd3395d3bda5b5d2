"""Least-squares lines through the first visits of every eye, for every series length at once."""

from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats, Ints

MIN_PAIRS = 3


@dataclasses.dataclass(frozen=True)
class Lines:
    """`spread` is the times' sum of squares, and `squares` the residuals'."""

    count: Ints
    mean_time: Floats
    mean: Floats
    slope: Floats
    spread: Floats
    squares: Floats

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, which: Ints | Flags) -> Lines:
        return Lines(*(values[which] for values in vars(self).values()))

    @property
    def df(self) -> Ints:
        return self.count - 2

    @property
    def collinear(self) -> Flags:
        return self.squares == 0

    def scaled(self, factor: float) -> Lines:
        return dataclasses.replace(
            self,
            mean=self.mean * factor,
            slope=self.slope * factor,
            squares=self.squares * factor**2,
        )

    def mended(self, variance: float | Floats) -> Lines:
        """Values exactly on a line owe that to rounding or chance: give them `variance`."""
        squares = np.where(self.collinear, self.df * variance, self.squares)
        return dataclasses.replace(self, squares=squares)


def running_lines(eye: Ints, years: Floats, values: Floats) -> Lines:
    """For each visit, the line through its eye's visits so far. Visits are in order."""
    first = np.searchsorted(eye, eye)
    count = np.arange(len(eye)) - first + 1
    # Measured from each eye's first visit, the sums lose few digits.
    t, y = years - years[first], values - values[first]
    terms = pd.DataFrame(np.column_stack([t, y, t * t, t * y, y * y]))
    st, sy, stt, sty, syy = terms.groupby(eye).cumsum().to_numpy().T
    spread, cross = stt - st * st / count, sty - st * sy / count
    slope = cross / np.where(spread > 0, spread, np.inf)
    squares = syy - sy * sy / count - slope * cross
    rounding = 1e-12 * syy + (1e-12 * values) ** 2
    squares = np.where(squares > rounding, squares, 0)
    return Lines(
        count, years[first] + st / count, values[first] + sy / count, slope, spread, squares
    )
