"""Kendall's test and the equivariant Passing-Bablok slope, without forming all pairs of rows."""

import bisect
import dataclasses
import math

import numpy as np
from scipy import special, stats

from stanprog.analyses.structure.ranks import count_swaps, list_swaps, swaps_per_point
from stanprog.core.arrays import Floats, Ints

# Slopes whose angles are closer than this, on standardised axes, are equal.
TIE = 1e-11
# A bracket is split off centre, so that no probe lands on a round slope that many pairs share.
SPLIT = 0.4 * math.sqrt(1.5)
SCALE_FIGURES = (
    "scale",
    "scale_lower",
    "scale_upper",
    "scale_lower_by_patient",
    "scale_upper_by_patient",
    "scale_intercept",
)


@dataclasses.dataclass(frozen=True)
class Kendall:
    """`p` treats the rows as independent, like the paper; `p_by_patient` does not."""

    tau: float
    z: float
    p: float
    p_by_patient: float


def is_positive(tau: float, p: float) -> bool:
    return tau > 0 and p < 0.05


def kendall(x: Floats, y: Floats, patient: Ints) -> Kendall:
    """A measure that never varies is related to nothing."""
    if len(x) < 3 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return Kendall(0.0, 0.0, 1.0, 1.0)
    tau, p = stats.kendalltau(x, y, method="asymptotic")
    agreeing, opposed = (swaps_per_point(np.lexsort([v, x]), np.lexsort([x, v])) for v in (-y, y))
    score = agreeing - opposed
    error = _error_by_patient(score, patient)
    z = score.mean() / (len(x) - 1) / error if error else math.inf
    # Beyond the smallest float, p says only that z is at least this.
    plain_z = -np.sign(tau) * special.ndtri(max(p, 1e-300) / 2)
    by_patient = 2 * special.stdtr(patient.max(), -abs(z))
    return Kendall(float(tau), float(plain_z), float(p), float(by_patient))


def _error_by_patient(score: Ints, patient: Ints) -> float:
    """Standard error of a mean sign over pairs of rows, from each row's sum of signs."""
    totals, rows = np.bincount(patient, score - score.mean()), len(score)
    if len(totals) < 2:
        return math.nan
    return 2 * math.sqrt(len(totals) * totals.var(ddof=1)) / (rows * (rows - 1))


class AbsoluteSlopes:
    """Order statistics of |Δy/Δx| over all pairs of distinct points.

    A pair's absolute slope is under b exactly when y − bx and y + bx put it in opposite
    orders, so the slopes under b can be counted by sorting. A search narrows a bracket
    until the pairs in it are few enough to list.
    """

    def __init__(self, x: Floats, y: Floats) -> None:
        self.x, self.y = x, y
        self.unit = float(y.std() / x.std())
        points, point, self._copies = np.unique(x + 1j * y, return_inverse=True, return_counts=True)
        self._standard = (points.real - x.mean()) / x.std(), (points.imag - y.mean()) / y.std()
        self._rows, self._ends = np.argsort(point), self._copies.cumsum()
        self.partners = len(x) - self._copies[point]
        self.count = int(self.partners.sum()) // 2
        self._probes = [self._probe(angle) for angle in (TIE, math.pi / 2 - TIE)]
        self._listed: dict[tuple[float, float], Floats] = {}

    def quantile(self, share: float) -> float:
        position = min(max(share, 0), 1) * (self.count - 1)
        low, high = self.ranked(math.floor(position)), self.ranked(math.ceil(position))
        return high if math.isinf(high) else low + (high - low) * (position % 1)

    def ranked(self, rank: int) -> float:
        """The slope that has `rank` others below it."""
        if not self._probes[0][1] <= rank < self._probes[-1][1]:
            return 0.0 if rank < self._probes[0][1] else math.inf
        few = 10 * len(self.x) + 50_000
        while True:
            at = bisect.bisect_right(self._probes, rank, key=lambda probe: probe[1])
            (low, below), (high, under) = self._probes[at - 1 : at + 1]
            if under - below <= few:
                slopes = self._between(low, high)
                return float(slopes[min(rank - below, len(slopes) - 1)])
            if high - low < TIE:
                return self.unit * math.tan((low + high) / 2)
            # Aim just past the rank, to cut off the longer side. Ties defeat that, so bisect too.
            aim = rank + math.copysign(SPLIT * few / 2, below + under - 2 * rank)
            share = (aim - below) / (under - below) if len(self._probes) % 4 else SPLIT
            probe = self._probe(low + share * (high - low))
            self._probes.insert(at, probe)
            if probe[1] in (below, under):
                self._bracket_tie(rank, few)

    def _bracket_tie(self, rank: int, few: int) -> None:
        """A probe that passes no slope suggests one that very many pairs share.

        A sample of the rows shows which, and a probe on either side of it saves the bisection.
        """
        at = bisect.bisect_right(self._probes, rank, key=lambda probe: probe[1])
        (low, below), (high, under) = self._probes[at - 1 : at + 1]
        # The sample holds about a tenth of `few` slopes.
        stride = math.ceil(math.sqrt(10 * (under - below) / few))
        slopes = self._slopes(low, high, stride)
        if len(slopes):
            angle = math.atan(slopes[(rank - below) * len(slopes) // (under - below)] / self.unit)
            sides = [side for side in (angle - 0.45 * TIE, angle + 0.45 * TIE) if low < side < high]
            self._probes[at:at] = map(self._probe, sides)

    def signs(self, slope: float) -> Ints:
        """For each point, how many of its slopes are steeper than `slope` less how many flatter."""
        angle = math.atan(slope / self.unit)
        flatter, no_steeper = (swaps_per_point(*self._orders(angle + d)) for d in (-TIE, TIE))
        return self.partners - no_steeper - flatter

    def _orders(self, angle: float) -> tuple[Ints, Ints]:
        across, up = self._standard[0] * math.sin(angle), self._standard[1] * math.cos(angle)
        return self._order(up - across), self._order(up + across)

    def _order(self, keys: Floats) -> Ints:
        """The rows by their points' keys. Copies of a point never change places."""
        order = np.argsort(keys)
        copies = self._copies[order]
        shifts = np.repeat(self._ends[order] - copies.cumsum(), copies)
        return self._rows[np.arange(len(shifts)) + shifts]

    def _probe(self, angle: float) -> tuple[float, int]:
        return angle, count_swaps(*self._orders(angle))

    def _between(self, low: float, high: float) -> Floats:
        if (low, high) not in self._listed:
            self._listed[low, high] = self._slopes(low, high, 1)
        return self._listed[low, high]

    def _slopes(self, low: float, high: float, stride: int) -> Floats:
        """Those between two angles, in order, among every `stride`th row."""
        lows, highs = (
            [order[order % stride == 0] // stride for order in self._orders(angle)]
            for angle in (low, high)
        )
        i, j = stride * np.concatenate(list(map(list_swaps, lows, highs)), axis=1)
        with np.errstate(divide="ignore"):
            return np.sort(np.abs((self.y[i] - self.y[j]) / (self.x[i] - self.x[j])))


def passing_bablok(x: Floats, y: Floats, patient: Ints) -> dict[str, float]:
    """The slope, its line's intercept, and 95% limits with rows or patients as independent.

    At the true slope half of the pairs are steeper. The standard error of that balance, a
    U-statistic, gives a range of ranks and so of slopes. The first interval centres that
    range on the estimate, as R's mcr does. Empty when ties make the slope 0 or infinite.
    """
    slopes, n = AbsoluteSlopes(x, y), len(x)
    slope = slopes.quantile(0.5)
    if not 0 < slope < math.inf:
        return {}

    def limits(error: float, df: int) -> tuple[float, float]:
        reach = special.stdtrit(df, 0.975) * error / 2
        if not reach > 0:
            return math.nan, math.nan
        return slopes.quantile(0.5 - reach), slopes.quantile(0.5 + reach)

    score = slopes.signs(slope)
    variance = (4 * np.sum(score**2.0) - 2 * n * (n - 1)) / max(math.perm(n, 4), 1)
    low, high = limits(math.sqrt(max(variance, 0)), n - 2)
    by_patient = limits(_error_by_patient(score, patient), patient.max())
    return {
        "scale": slope,
        "scale_lower": slope - (high - low) / 2,
        "scale_upper": slope + (high - low) / 2,
        "scale_lower_by_patient": by_patient[0],
        "scale_upper_by_patient": by_patient[1],
        "scale_intercept": float(np.median(y - slope * x)),
    }


def relation(x: Floats, y: Floats, patient: Ints, scale: float | None) -> dict[str, float]:
    """Kendall's test, and the scale: the one given, or else Passing-Bablok's if the test passes."""
    test, found = kendall(x, y, patient), {}
    if scale is not None:
        found = {"scale": scale}
        found["scale_intercept"] = float(np.median(y - scale * x)) if len(x) else math.nan
    elif is_positive(test.tau, test.p):
        found = passing_bablok(x, y, patient)
    figures = {f"kendall_{name}": value for name, value in vars(test).items()}
    return dict.fromkeys(SCALE_FIGURES, math.nan) | found | figures
