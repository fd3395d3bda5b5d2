"""Values that cannot belong to their column: codes for a missing value, and wild ones.

Each function takes the column's `values`, and the `known` ones among them, in order.
"""

import numpy as np

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.visits.runs import begins, count_runs

_NINES = [99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 99_999, 999_999]
_LARGE = [*_NINES, 77, 88, 97, 98, 666, 777, 888, 997, 998, 7777, 8888, 9998]
CODES = np.sort([*_LARGE, *np.negative(_LARGE), 9, -1, -7, -8, -9, -100])
# With this many distinct values, a column's range says where its true values end.
MANY_VALUES = 20
# A group that holds more of the rows is part of the cohort, however far out it lies.
RARE_SHARE = 0.1
WILD_LOG_SCORE = 7


def ordered(values: Floats) -> Floats:
    return np.sort(values[np.isfinite(values)])


def missing_codes(values: Floats, known: Floats, patient: Ints) -> Flags:
    """Customary codes, such as 999 and -1, that stand apart from the column's other values."""
    distinct = known[begins(known)]
    customary = CODES[np.searchsorted(CODES, distinct).clip(max=len(CODES) - 1)] == distinct
    others, flags = distinct[~customary], np.zeros(len(values), bool)
    for code in distinct[customary] if len(others) else ():
        if not others[0] < code < others[-1]:
            rows = values == code
            flags |= rows & _stands_apart(code, others, len(np.unique(patient[rows])))
    return flags


def _stands_apart(code: float, others: Floats, patients: int) -> bool:
    low, high = others[0], others[-1]
    gap, width, many = max(code - high, low - code), high - low, len(others) >= MANY_VALUES
    if code < 0 <= low and len(others) >= 8 and (low > 0 or high >= 10):
        return True
    if abs(code) < 10:  # As in 1 = male, 2 = female, 9 = unknown.
        levels = len(others) > 1 and low in (0, 1) and (np.diff(others) == 1).all()
        return bool(levels and gap > max(width, 4))
    if abs(code) >= 2 * max(high, -low):
        return bool(gap > 0)
    repeated = abs(code) in _NINES and patients >= 3
    return bool(many and gap > width / (10 if repeated else 2))


def lone_zeros(values: Floats, known: Floats) -> Flags:
    """A few zeros in a column that otherwise keeps well above 0, as a thickness does."""
    others, zero = known[known != 0], values == 0
    rare = 0 < len(known) - len(others) < RARE_SHARE * len(known)
    return zero & (rare and count_runs(others) >= MANY_VALUES and others[0] > np.ptp(others) / 5)


def wild_values(values: Floats, known: Floats) -> Flags:
    """The few values beyond a gap that dwarfs the range of the rest, at either end."""
    wild = np.zeros(len(values), bool)
    if len(known) < 4:
        return wild
    most = max(int(RARE_SHARE * len(known)), 1)
    for sign in (1, -1):
        rising = sign * known[::sign]
        start, edge, beyond = rising[most // 2], rising[-most - 1 : -1], rising[-most:]
        gap, width = beyond - edge, edge - start
        if not (gap > width).any():
            continue
        size = np.maximum(np.abs(edge), abs(start))
        apart = (gap >= 10 * width) & (width > 0) & (beyond >= (5 if known[0] >= 0 else 20) * size)
        apart |= (gap > width) & _far_in_logs(sign * edge, sign * beyond, known)
        if apart.any():
            wild |= sign * values >= beyond[apart][0]
    return wild


def _far_in_logs(edge: Floats, beyond: Floats, known: Floats) -> Flags:
    """Skewed columns have long gaps at the top, so distance is judged on the log scale."""
    positive = known[known > 0]
    if known[0] < 0 or count_runs(positive) < MANY_VALUES / 2:
        return np.zeros(len(edge), bool)
    lower, median, upper = np.log(np.quantile(positive, [0.16, 0.5, 0.84]))
    usable = (edge > 0) & (beyond > 0) & (upper > lower)
    edge, beyond = np.log(np.where(usable, [edge, beyond], 1))
    far = np.abs(beyond - median) > WILD_LOG_SCORE * (upper - lower) / 2
    return usable & far & (np.abs(beyond - edge) > np.log(2))
