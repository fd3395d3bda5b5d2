"""Visits that cannot belong to their eye's series: a lone time, or a lone measurement.

Every array has one entry per visit, sorted by eye and time.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.visits.runs import begins, blocks, count_runs, ends

# Years between two visits of an eye: those that can be doubted, and those that cannot be believed.
LONG_GAP, IMPOSSIBLE_GAP = 5, 40
# A cohort of fewer patients does not show what is usual.
LEAST_PATIENTS = 10
# The chance of so large a departure anywhere in a clean cohort, below which it is an error; an
# error if there is a further sign; and worth a note.
ERROR_CHANCE, SUPPORTED_CHANCE, NOTED_CHANCE = 0.001, 0.03, 0.01
# The least departure that is doubted, in mean departures. For normal noise it is about 6 SD.
LEAST_SCORE = 10
# A correction explains a value only if it leaves no more than this.
ORDINARY_SCORE = 6
# The tail is fitted to the top quarter of the scores, but no more: more would make it too light.
MOST_IN_TAIL = 300
VISITS_AT_ONCE = 100_000
DECIMAL_SLIPS = [10, 100, 1000, 0.1, 0.01, 0.001]


def lone_times(eye: Ints, time: Floats, patient: Ints, values: Floats) -> Flags:
    """Visits cut off from the rest of their eye's by a gap unlike any other in the cohort.

    A gap of under 40 years is believed if it is common, if several visits lie beyond it, or if the
    measurement has followed the cohort's trend across it. `values` may be NaN, and `patient` has
    an entry per eye.
    """
    same = np.diff(eye) == 0
    if not same.any():
        return np.zeros(len(eye), bool)
    gap = np.where(same, np.diff(time), np.inf)
    if gap[same].max() <= LONG_GAP or gap[same].max() <= (longest := _longest_gap(gap)):
        return np.zeros(len(eye), bool)
    run = np.cumsum(np.append(False, gap > longest))
    size = np.bincount(run)[run]
    # The run that counts is the eye's longest or, of equals, the nearest to the cohort's times.
    split = np.flatnonzero(size < np.bincount(eye)[eye])
    order = split[np.lexsort([np.abs(time[split] - np.median(time)), -size[split], eye[split]])]
    main = np.arange(len(eye))
    main[split] = order[begins(eye[split])][np.cumsum(begins(eye[split])) - 1]
    stray = run != run[main]
    regular = np.median(gap[same]) < IMPOSSIBLE_GAP / 4
    impossible = stray & (np.abs(time - time[main]) > IMPOSSIBLE_GAP) & regular
    doubtful = stray & (size == 1) & ~impossible
    patients = count_runs(patient)
    if patients < LEAST_PATIENTS or count_runs(patient[eye[doubtful]]) > max(3, patients / 50):
        return impossible
    trend, step = _trend(eye, time, values), np.median(np.abs(np.diff(values))[same])
    for lone in np.flatnonzero(doubtful):
        others = slice(*np.searchsorted(run, run[main[lone]] + np.array([0, 1])))
        change, due = (
            values[lone] - values[others].mean(),
            trend * (time[lone] - time[others].mean()),
        )
        moved = abs(change) > max(np.ptp(values[others]), 3 * step) and change * due > due**2 / 2
        doubtful[lone] = not moved
    return impossible | doubtful


def _trend(eye: Ints, time: Floats, values: Floats) -> float:
    """The median change per year from one visit to the next."""
    same = np.diff(eye) == 0
    return float(np.median(np.diff(values)[same] / np.diff(time)[same])) if same.any() else 0.0


def _longest_gap(gap: Floats) -> float:
    """The least limit that is three times each gap below it, or half as long again as each series
    that the gaps above it would leave. `gap` is infinite between eyes."""
    limit = max(LONG_GAP, 4 * np.quantile(gap[np.isfinite(gap)], 0.5, method="lower"))
    while limit < IMPOSSIBLE_GAP:
        below = np.where(gap > limit, 0, gap)
        needed = min(3 * below.max(), 1.5 * np.bincount(np.cumsum(gap > limit), below).max())
        if needed <= limit:
            break
        limit = needed
    return float(min(limit, IMPOSSIBLE_GAP))


@dataclasses.dataclass(frozen=True)
class Spikes:
    """`errors` cannot be true. `unconfirmed` are far out too, but may be real.

    `expected` is the value nearest to each measurement that its neighbours would allow.
    """

    errors: Flags
    unconfirmed: Flags
    expected: Floats


def spikes(eye: Ints, time: Floats, values: Floats) -> Spikes:
    """Measurements far outside the interval that their neighbours in time span.

    A step is inside that interval, however large. How far is too far is learnt from the cohort's
    own tail. A first or last visit has neighbours on one side only, so it is an error only if
    there is a further sign: a slipped decimal point, a value that no other visit comes near, or a
    fall in a cohort that grows.
    """
    low, high, end = _allowed(eye, time, values)
    rooted = values.min() >= 0 and _noise_grows(values, np.clip(values, low, high))
    if rooted:  # Small lesions also grow more slowly, so the trend too is that of the roots.
        low, high = np.maximum(_allowed(eye, time, np.sqrt(values))[:2], 0) ** 2
    evened = np.sqrt if rooted else np.asarray
    expected = np.clip(values, low, high)
    departure = np.abs(evened(values) - evened(expected))
    unit = _usual_departure(eye, departure, np.ptp(values))
    score = departure / unit
    if not (far := np.flatnonzero(score > LEAST_SCORE)).size:
        return Spikes(score < 0, score < 0, expected)

    def mended_by(factors: Sequence[float]) -> Flags:
        """The far values that one of these factors would make ordinary."""
        moved, flags = np.outer(factors, values[far]), np.zeros(len(values), bool)
        left = np.abs(evened(moved) - evened(np.clip(moved, low[far], high[far])))
        flags[far] = left.min(axis=0) < ORDINARY_SCORE * unit[far]
        return flags

    # A deviation that goes from -2 to -20 may be a real loss, so only its sign is doubted here.
    slips = [-1.0] if (values < 0).mean() > 0.05 else DECIMAL_SLIPS
    fits, grows = mended_by(slips) & _near(slips, values, low, high), _grows(eye, values)
    slipped = _slipped(values, expected, score, fits, by_ratio=rooted or grows)
    chance = _chances(np.where(slipped, np.nan, score))
    least, most = np.quantile(values[(chance > SUPPORTED_CHANCE) & ~slipped], [0, 1])
    out_of_range = np.abs(values - np.clip(values, least, most)) > (most - least) / 2
    first = np.diff(eye, prepend=-1) != 0
    falls = grows & (~end | ((values > expected) == first))
    tenfold = mended_by([0.1]) & (np.abs(values) < 10**1.5 * np.abs(expected))
    errors = slipped | ((chance < ERROR_CHANCE) & (~end | out_of_range))
    # Below the cohort's range, a last visit may still be a real loss.
    outside = out_of_range | (values > most) | ((values < least) & (first | ~end))
    errors |= (chance < SUPPORTED_CHANCE) & (falls | (outside & tenfold))
    extreme = (values == values.min()) | (values == values.max())
    noted = (chance < NOTED_CHANCE) | ((chance < 1) & extreme & tenfold)
    return Spikes(errors, noted & ~errors, expected)


def _allowed(eye: Ints, time: Floats, values: Floats) -> tuple[Floats, Floats, Flags]:
    """The interval for each visit, NaN where there is none, and whether it is a first or last.

    It spans the two nearest visits, carried along the cohort's trend, and at an end also the
    continuation of the eye's own.
    """
    trend, middle = _trend(eye, time, values), float(np.median(values))
    low, high, end = np.empty(len(eye)), np.empty(len(eye)), np.empty(len(eye), bool)
    for own in blocks(eye, VISITS_AT_ONCE):
        low[own], high[own], end[own] = _spanned(eye[own], time[own], values[own], trend, middle)
    return low, high, end


def _spanned(
    eye: Ints, time: Floats, values: Floats, trend: float, middle: float
) -> tuple[Floats, Floats, Flags]:
    """`_allowed` for some eyes, given the cohort's `trend` and its `middle` value."""
    first, last = ends(eye)
    # Between an eye's ends the neighbours are the visits before and after.
    drift = trend * np.diff(time)
    before, after = np.append(np.nan, values[:-1] + drift), np.append(values[1:] - drift, np.nan)
    low, high = np.minimum(before, after), np.maximum(before, after)

    place, far = np.append(first, last), np.append(last, first)
    inward = np.sign(far - place)
    near, pair = place + inward, np.abs(far - place) == 1
    second = np.where(pair, near, near + inward)
    span = time[far] - time[near]
    # Two visits have only the cohort's trend to go by.
    slope = np.where(pair, trend, (values[far] - values[near]) / np.where(span == 0, np.nan, span))
    carried = ((near, trend), (second, trend), (near, slope))
    marks = np.array([values[at] + rate * (time[place] - time[at]) for at, rate in carried])
    # Of two visits that disagree, the more usual is believed.
    marks[:, pair & (np.abs(values[place] - middle) <= np.abs(values[near] - middle))] = np.nan
    low[place], high[place], end = marks.min(axis=0), marks.max(axis=0), np.zeros(len(eye), bool)
    end[place] = True
    return low, high, end


def _usual_departure(eye: Ints, departure: Floats, width: float) -> Floats:
    """For each visit, the cohort's mean departure, or that of its eye's others if they are larger.

    It is NaN for a visit that cannot be judged. `width` is the range of the measurements.
    """
    known, unit = departure[np.isfinite(departure)], np.full(len(eye), np.nan)
    cap = 2 * np.quantile(known, 0.9, method="lower") if len(known) else 0
    if cap > 1e-9 * width:
        usual = np.minimum(known, cap, out=known).mean()
        for own in blocks(eye, VISITS_AT_ONCE):
            unit[own] = _own_departure(eye[own] - eye[own.start], departure[own], usual, cap)
    return unit


def _own_departure(eye: Ints, departure: Floats, usual: float, cap: float) -> Floats:
    # The neighbour of an error departs too, by as much as the eye changes between two visits.
    beside, known = np.diff(eye) == 0, np.nan_to_num(departure)
    shadow = np.maximum(np.append(0, known[:-1] * beside), np.append(known[1:] * beside, 0))
    judged = shadow < np.maximum(2 * departure, LEAST_SCORE * usual)
    capped = np.where(judged, np.minimum(departure, 2 * cap), 0)
    others = np.bincount(eye, capped)[eye] - capped
    own = (2 * usual + others) / (1 + np.maximum(np.bincount(eye, judged)[eye], 1))
    return np.where(judged, np.maximum(usual, own), np.nan)


def _noise_grows(values: Floats, expected: Floats) -> bool:
    """Whether noise grows with the level, as an area's does, so that square roots even it out."""
    if not (judged := np.isfinite(expected)).any():
        return False
    departure, level = np.abs(values - expected)[judged], expected[judged]
    high = level > np.median(level)
    if min(high.sum(), (~high).sum()) < 10:
        return False
    return bool(np.quantile(departure[high], 0.8) > 1.5 * np.quantile(departure[~high], 0.8))


def _chances(scores: Floats) -> Floats:
    """For each score above a gap in the tail, how many as large the scores beneath would predict.

    Scores must differ by half across the gap. Every other score has a chance of 1.
    """
    ranked, chance = np.sort(scores[scores > 0])[::-1], np.ones(len(scores))
    most = len(ranked) // 10
    gaps = (ranked[:most] > 1.5 * ranked[1 : most + 1]) & (ranked[:most] > LEAST_SCORE)
    for last in np.flatnonzero(gaps):
        above = scores >= ranked[last]
        chance[above] = np.minimum(chance[above], _exceedances(ranked[last + 1 :], ranked[last]))
    return chance


def _exceedances(ranked: Floats, score: float) -> float:
    """The expected number over `score`, by a generalised Pareto fit to the top of `ranked`.

    Its survival function is (1 + θx)^(-1/ξ), and given θ the likeliest ξ is the mean of
    log(1 + θx). Averaging over θ by the profile likelihood allows for a tail that is poorly known.
    """
    count = min(len(ranked) // 4, MOST_IN_TAIL)
    excess = ranked[:count] - ranked[count]
    if count < 5 or excess[0] <= 0:
        return 1.0
    theta = np.geomspace(0.01, 5, 30) / excess.mean()
    shape = np.array([np.log1p(each * excess).mean() for each in theta])
    likelihood = count * (np.log(theta / shape) - shape)
    weight = np.exp(likelihood - likelihood.max()) * np.sqrt(theta)
    return count * np.average((1 + theta * (score - ranked[count])) ** (-1 / shape), weights=weight)


def _near(slips: Sequence[float], values: Floats, low: Floats, high: Floats) -> Flags:
    """Whether a slip puts each value within a fifth of a narrow interval."""
    middle = (low + high) / 2
    reach = (high - low) / 2 + np.abs(middle) / 5
    fits = np.any([np.abs(values * slip - middle) < reach for slip in slips], axis=0)
    return fits & (reach < np.abs(middle) / 2)


def _slipped(
    values: Floats, expected: Floats, score: Floats, fits: Flags, *, by_ratio: bool
) -> Flags:
    """Of the values that a moved decimal point or a turned sign `fits` into their series, those
    that are further out than any other visit.

    `by_ratio` is for sizes such as areas, where a tenth of a small one is no large departure.
    """
    if not fits.any():
        return fits
    others = ~fits & np.isfinite(score)
    furthest = score > max(1.5 * score[others].max(initial=0), 1.5 * LEAST_SCORE)
    # Whole numbers, such as letters read, go from 40 to 4 without any decimal point.
    decimals = values.min() > 0 and (values % 1).mean() > 0.1
    if by_ratio and decimals and others.sum() >= 3 * LEAST_PATIENTS:
        ratio = np.abs(np.log(values / np.maximum(expected, values.min())))
        furthest |= ratio > 1.4 * ratio[others].max()
    return fits & furthest


def _grows(eye: Ints, values: Floats) -> bool:
    """Whether nearly all eyes end higher than they began, as lesions do."""
    first, last = ends(eye)
    change = (values[last] - values[first])[last > first]
    return bool(len(change) >= LEAST_PATIENTS and (change > 0).mean() > 0.9)
