"""The event rules of the glaucoma trials. AGIS, CIGTS and PLR are as PyVisualFields has them."""

import functools

import numpy as np

from stanprog.analyses.fields.trends import least_squares
from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.visits.field_grids import standard_grids

# The least depression that AGIS counts, in dB, by row of the 24-2 grid without its blind spot.
_AGIS_DEPTHS = "9999 888888 88666688 98666668 97555557 77555577 777777 7777"
_VERDICTS = {1: "worsening", 0: "stable", -1: "improving"}


@functools.cache
def _layout() -> tuple[Flags, Flags, Floats]:
    """Which 24-2 locations are in the upper half and in the nasal area, and which ones touch."""
    locations = standard_grids()["24-2"].locations
    x, y = locations["x"].to_numpy(), locations["y"].to_numpy()
    distance = np.hypot(x[:, None] - x, y[:, None] - y)
    return y > 0, x <= -21, 1.0 * ((distance > 0) & (distance < 9))


def agis_scores(total: Floats) -> Floats:
    """From 0 to 20, for each row of total deviations on the 24-2 grid."""
    upper, nasal, touching = _layout()
    area = np.where(nasal, 2, upper)
    touching = touching * (area[:, None] == area)
    depressed = total <= -np.array([int(depth) for depth in _AGIS_DEPTHS.replace(" ", "")])
    # In a cluster of three or more, every member has two neighbours or touches one that has.
    inner = depressed & (depressed @ touching >= 2)
    clustered = inner | (depressed & (inner @ touching > 0))
    above, below = (depressed[:, nasal & half].sum(axis=1) for half in (upper, ~upper))
    step = (above + below <= 2) & ((above == 0) != (below == 0))
    score = 1.0 * (step | clustered[:, nasal].any(axis=1))
    score += (total[:, nasal] <= -12).sum(axis=1) >= 4
    for half in (upper & ~nasal, ~upper & ~nasal):
        size = clustered[:, half].sum(axis=1)
        score += sum(size >= least for least in (3, 6, 13, 20))
        for depth in (12, 16, 20, 24, 28):
            score += (size > 0) & (2 * (clustered & (total <= -depth))[:, half].sum(axis=1) >= size)
    return score


def cigts_scores(level: Ints) -> Floats:
    """From 0 to 20. A location counts at the level (0 to 4) that it and two neighbours reach."""
    upper, _, touching = _layout()
    touching = touching * (upper[:, None] == upper)
    counted = sum((level >= k) & ((level >= k) @ touching >= 2) for k in range(1, 5))
    return np.sum(counted, axis=1) / 10.4


def agis(scores: Floats) -> str:
    return _sustained(scores[1:] - scores[0], 4, -3) if _enough(scores) else ""


def cigts(scores: Floats) -> str:
    return _sustained(scores[2:] - scores[:2].mean(), 3, -3) if _enough(scores) else ""


def _enough(scores: Floats) -> bool:
    return len(scores) >= 5 and bool(np.isfinite(scores).all())


def _sustained(change: Floats, worse: float, better: float) -> str:
    """The last three tests agree, and no earlier one points the other way."""
    sign = (change >= worse).astype(int) - (change <= better)
    held = (sign[-3:] == sign[-1]).all() and not (sign == -sign[-1]).any()
    return _VERDICTS[sign[-1] * held]


def plr(years: Floats, values: Floats) -> list[str]:
    """Three more locations change one way than the other, by 1 dB a year at a two-sided p of 0.01.

    A location must do so without the last test, and also without the one before it. The
    arrays are those of a batch of eyes.
    """
    if years.shape[1] < 4:
        return [""] * len(years)
    both = np.stack([values, values])
    both[0, :, -1] = both[1, :, -2] = np.nan
    _, slope, p = least_squares(years, both)
    first, second = ((slope <= -1) & (p <= 0.005)).astype(int) - ((slope >= 1) & (p >= 0.995))
    balance = (first * (first == second)).sum(axis=1)
    return [_VERDICTS[sign] for sign in np.sign(balance) * (abs(balance) >= 3)]


def five_locations(values: Floats) -> str:
    """The same five locations lie 7 dB or more below the first test, on two tests running."""
    if len(values) < 3:
        return ""
    values = np.maximum(values, 0)
    down = values[1:] <= values[0] - 7
    return _VERDICTS[int(((down[1:] & down[:-1]).sum(axis=1) >= 5).any())]
