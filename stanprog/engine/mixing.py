"""Effective sample size and R-hat of (parameter, chain, draw) arrays.

They are the rank-normalised forms of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and
are tested equal to ArviZ's, whose import would take a quarter of a small command's time.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from stanprog.core.arrays import Floats

_DRAWS = (1, 2)


def bulk_ess(draws: Floats) -> Floats:
    return _ess(_normal_scores(_halves(draws)))


def tail_ess(draws: Floats) -> Floats:
    """The lesser of those of the 5% and 95% quantiles."""
    quantiles = np.quantile(draws, [0.05, 0.95], axis=_DRAWS, keepdims=True)
    return np.minimum(*(_ess(np.heaviside(limit - _halves(draws), 1)) for limit in quantiles))


def r_hat(draws: Floats) -> Floats:
    """The greater of those of the draws and of their distances from the median."""
    halves = _halves(draws)
    folded = np.abs(halves - np.median(halves, axis=_DRAWS, keepdims=True))
    variances = (_variances(_normal_scores(values)) for values in (halves, folded))
    return np.sqrt(np.fmax(*(total / within for within, total in variances)))


def _halves(draws: Floats) -> Floats:
    """Each chain as two, so that a drift shows as a disagreement."""
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: Floats) -> Floats:
    ranks = pd.DataFrame(draws.reshape(len(draws), -1).T).rank().to_numpy()
    return ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).T.reshape(draws.shape)


def _variances(draws: Floats) -> tuple[Floats, Floats]:
    """Within a chain, and in all: the paper's W and var+."""
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / draws.shape[2]) + draws.mean(axis=2).var(axis=1, ddof=1)


def _autocorrelations(draws: Floats) -> Floats:
    """(parameter, lag), over all chains."""
    length, (within, total) = draws.shape[2], _variances(draws)
    power = np.abs(np.fft.rfft(draws - draws.mean(axis=2, keepdims=True), 2 * length)) ** 2
    covariance = np.fft.irfft(power.mean(axis=1))[:, :length] / length
    correlation = 1 - (within[:, None] - covariance) / total[:, None]
    correlation[:, 0] = 1
    return correlation


def _ess(draws: Floats) -> Floats:
    """Geyer's rule: sums of two successive lags count while they are positive, and never rise."""
    size, correlation = draws[0].size, _autocorrelations(draws)
    even = correlation[:, :-2:2]
    sums = np.minimum.accumulate(even + correlation[:, 1:-1:2], axis=1)[:, :-1]
    following = even[np.arange(len(even)), (sums > 0).sum(axis=1)]
    time = 2 * np.maximum(sums, 0).sum(axis=1) - 1 + np.maximum(following, 0)
    constant = np.ptp(draws, axis=_DRAWS) == 0
    return size / np.where(constant, 1, np.maximum(time, 1 / np.log10(size)))
