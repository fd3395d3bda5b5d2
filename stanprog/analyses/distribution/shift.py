"""The eyes that each of two groups needs for a change in B, C or t to be detected.

Both methods see the noisy slopes' histogram. An estimate's variance, times the number of
eyes, is the variance of one eye's influence on it.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from stanprog.analyses.distribution.naive import fit_histograms
from stanprog.analyses.distribution.options import PARAMETERS
from stanprog.analyses.distribution.scale import Scale
from stanprog.analyses.distribution.secant import Secant
from stanprog.analyses.distribution.studies import naive_limit
from stanprog.core.arrays import Floats, Z
from stanprog.core.errors import InputError

COMPARED = (*PARAMETERS, "share_rapid", "mean")
STEP = 1e-3


def shifted(truth: Secant, changes: Mapping[str, float]) -> Secant:
    other = truth._replace(**{name: getattr(truth, name) + by for name, by in changes.items()})
    if min(other.B, other.C) <= 0:
        raise InputError(
            f"--shift takes B and C from {truth.B:.3g} and {truth.C:.3g} to {other.B:.3g} and "
            f"{other.C:.3g}. Both must stay positive: state a smaller change."
        )
    return other


def eyes_to_detect(
    truth: Secant, changes: Mapping[str, float], errors: Floats, scale: Scale, power: float
) -> pd.DataFrame:
    """For a two-sided test at 5% of each changed parameter, the rapid share and the mean.

    `errors` are equally likely standard errors of a slope. They may come in rows, one for each
    equal group of eyes that can be told apart by their visits and residuals.
    """
    other = shifted(truth, changes)
    if max(abs(truth.t), abs(other.t)) > scale.edge:
        raise InputError("--shift takes t outside the window. State less, or widen --window.")
    rows = []
    for method, behaviour in {"least_squares": _naive, "deconvolved": _deconvolved}.items():
        (first, v1), (second, v2) = (behaviour(one, errors, scale) for one in (truth, other))
        gap = _tested(second, scale) - _tested(first, scale)
        with np.errstate(all="ignore"):
            eyes = np.ceil((Z + special.ndtri(power)) ** 2 * (v1 + v2) / gap**2)
        rows += [
            {"method": method, "quantity": name}
            | {"before": scale.quantities(first)[name], "after": scale.quantities(second)[name]}
            | {"power": power, "eyes_per_group": eyes[i]}
            for i, name in enumerate(COMPARED)
            if name in changes or name not in PARAMETERS
        ]
    return pd.DataFrame(rows)


def _tested(secant: Secant, scale: Scale) -> Floats:
    """`COMPARED`, on the scales where their estimates are nearest to normal."""
    rapid = special.logit(scale.shares(secant)[0])
    return np.array([np.log(secant.B), np.log(secant.C), secant.t, rapid, secant.moments()[0]])


def _naive(truth: Secant, errors: Floats, scale: Scale) -> tuple[Secant, Floats]:
    """Where least squares tends, and its variances: each bin in turn gains a little weight."""
    chances = scale.with_noise(truth, errors.ravel())
    inside, centre = chances.sum(), naive_limit(chances, scale).one()
    perturbed = chances / inside + STEP * np.eye(len(chances))
    moved = _tested(fit_histograms(perturbed, scale, centre, tolerance=1e-7).secant, scale)
    influence = (moved - (moved @ chances / inside)[:, None]) / STEP
    return centre, influence**2 @ chances / inside**2


def _deconvolved(truth: Secant, errors: Floats, scale: Scale) -> tuple[Secant, Floats]:
    """The truth, and the variances from the inverse Fisher information at known noise."""
    steps = STEP * np.diag([truth.B, truth.C, 1 / truth.k])
    pairs = [(Secant(*(truth + step)), Secant(*(truth - step))) for step in steps]
    by_quantity = np.array([_tested(a, scale) - _tested(b, scale) for a, b in pairs])
    information = np.zeros((3, 3))
    for own in (strata := np.atleast_2d(errors)):
        by_bin = np.array([scale.with_noise(a, own) - scale.with_noise(b, own) for a, b in pairs])
        information += by_bin / (scale.with_noise(truth, own) + 1e-12) @ by_bin.T / len(strata)
    return truth, (by_quantity * np.linalg.solve(information, by_quantity)).sum(axis=0)
