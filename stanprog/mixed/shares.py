"""The shares of eyes by true rate, without trusting the shape that the model gives the rates.

The fitted density of the rates is multiplied by a smooth function, an exponential tilt, which is
estimated from the eyes' series. docs/likelihood.md has the equations.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import special

from stanprog.core.arrays import Floats, Ints
from stanprog.core.bundle import Bundle
from stanprog.core.newton import minimise
from stanprog.engine.cache import cached
from stanprog.mixed.averages import by_patient, share_interval
from stanprog.mixed.design import SLOPE
from stanprog.mixed.eyes import Judgement
from stanprog.mixed.kernel.mixture import Scalar
from stanprog.mixed.kernel.posterior import Chunk, Population, Summary
from stanprog.visits.cohort import Cohort

# A larger cohort's shares rest on a sample of this many patients.
MOST_PATIENTS = 25_000
# Rates fall in bins with these limits, on the scale u = asinh((rate - centre) / unit).
LIMITS = np.linspace(-3.6, 3.6, 25)
# The prior of the log tilt is a Matérn 3/2 process in u, with this SD and length.
TILT_SD, TILT_LENGTH = 12.0, 2.0
# A component of an eye's posterior with less weight is left out, as it is by the quadrature.
LEAST_WEIGHT = 3e-5


def rate_shares(population: Population, cohort: Cohort, judgement: Judgement) -> Floats:
    """A row for each category, the worst first: the share, and its 95% limits."""

    def compute() -> Bundle:
        sample = cohort.only_eyes(cohort.sample(MOST_PATIENTS))
        return {"shares": _shares(population.middle(), sample, judgement.edges)}

    rising = cached("shares", [cohort, population, judgement.edges], compute)[0]["shares"]
    return rising[:: judgement.direction]


def _shares(population: Population, cohort: Cohort, edges: Floats) -> Floats:
    """Between the rising `edges`, from a population of one draw."""
    variant, draws = population.variant, dict(population.draws)
    # The squared standard error of a usual eye's own slope.
    error = draws["noise_scale"][0] ** 2 / (cohort.years.var() * cohort.visits.mean())
    # A tilt cannot put eyes where the model has none. So the slopes' variance starts about two of
    # its standard errors above the estimate, which may be 0.
    doubt = 3 * error / np.sqrt(cohort.eyes)
    draws["eye_slope_scale"] = np.sqrt(draws["eye_slope_scale"] ** 2 + doubt)
    spread = sum(draws[f"{level}_slope_scale"][0] ** 2 for level in variant.levels)
    base = Population(variant, draws)

    shift = base.visit_shift(variant.design.mean_rates(cohort))[0]
    predicted = base.expected(cohort.eye_design)[SLOPE, 0] + shift
    centre, unit = predicted.mean(), special.ndtri(0.75) * np.sqrt(spread + predicted.var())
    cuts = np.sort(np.append(centre + unit * np.sinh(LIMITS), edges))
    category = np.eye(len(edges) + 1)[np.searchsorted(edges, np.append(-np.inf, cuts), "right")]

    # The model's fellow eyes and levels may be of the wrong shape too, and must not bend the tilt.
    # So each eye stands alone, and only what follows its first visit counts as evidence.
    alone = dataclasses.replace(cohort, patient=np.arange(cohort.eyes))
    tilt = _Tilt(
        _bin_chances(base, alone.only_visits(alone.order == 0), cuts, shift),
        _bin_chances(base, alone, cuts, shift),
        _basis(np.arcsinh((cuts - centre) / unit)),
    )
    shares, variances = tilt.averages(category, cohort.patient)
    # The variances vanish with a share, and omit the doubt about covariates' effects. But no share
    # is known better than by counting among the eyes, each discounted by its slope's reliability.
    most = cohort.eyes * spread / (spread + error)
    both = zip(shares, np.sqrt(variances), strict=True)
    return np.array([share_interval(*pair, cohort.patient[-1] + 1, most) for pair in both])


def _bin_chances(population: Population, cohort: Cohort, cuts: Floats, shift: Floats) -> Floats:
    """Each eye's posterior, as (eyes, bins). Its rate is its slope plus its `shift`."""

    def below(chunk: Chunk) -> Summary:
        weight, centre, variance, df = chunk.own.rate()
        kept = weight > LEAST_WEIGHT
        eye, centre = np.nonzero(kept)[1], centre + shift[chunk.eyes]
        parts = Scalar(weight[kept][None], centre[kept], variance[kept], df[eye])
        totals = np.array([np.bincount(eye, parts.cdf(cut)) for cut in cuts])
        return {"below": (chunk.eyes, totals / np.bincount(eye, weight[kept]))}

    totals = population.summarise(cohort, [below])["below"]
    return np.maximum(np.diff(totals, axis=0, prepend=0, append=1).T, 0)


def _basis(limits: Floats) -> Floats:
    """B, such that B times standard normals is the log tilt's prior at the bins' middles."""
    step = LIMITS[1] - LIMITS[0]
    middles = np.convolve([limits[0] - step, *limits, limits[-1] + step], [0.5, 0.5], "valid")
    distance = np.sqrt(3) * np.abs(middles[:, None] - middles) / TILT_LENGTH
    values, vectors = np.linalg.eigh((1 + distance) * np.exp(-distance))
    return TILT_SD * vectors * np.sqrt(np.maximum(values, 0))


@dataclasses.dataclass(frozen=True)
class _Tilt:
    """Each eye's chances of the bins, given its `first` visit and given its `whole` series."""

    first: Floats
    whole: Floats
    basis: Floats

    def _at(self, point: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood's gain, the eyes' tilted posteriors, and their scores by bin."""
        tilt = special.softmax(self.basis @ point) + 1e-200
        before, after = self.first @ tilt, self.whole @ tilt
        posterior = self.whole * tilt / after[:, None]
        scores = posterior - self.first * tilt / before[:, None]
        return np.log(after / before).sum(), posterior, scores

    def _curvature(self, scores: Floats) -> Floats:
        return self.basis.T @ (scores.T @ scores) @ self.basis + np.eye(len(self.basis))

    def _objective(self, points: Floats, _: Ints) -> tuple[Floats, Floats, Floats]:
        (point,) = points
        gain, _, scores = self._at(point)
        value, gradient = point @ point / 2 - gain, point - scores.sum(axis=0) @ self.basis
        return np.array([value]), gradient[None], self._curvature(scores)[None]

    def averages(self, values: Floats, patient: Ints) -> tuple[Floats, Floats]:
        """The mean over eyes of each column of the bins' `values`, and its variance.

        That is the sandwich variance over patients, plus what the tilt's prior leaves in doubt.
        """
        eyes, unbounded = len(patient), np.full(len(self.basis), np.inf)
        start = np.zeros((1, len(self.basis)))
        (point,), _ = minimise(self._objective, start, -unbounded, unbounded, 1e-4, 1e-3)
        _, posterior, scores = self._at(point)
        by_eye = posterior @ values
        by_bin = posterior.sum(axis=0)[:, None] * values - posterior.T @ by_eye
        by_prior = np.linalg.solve(self._curvature(scores), self.basis.T @ by_bin / eyes)
        influence = by_eye / eyes + scores @ (self.basis @ by_prior)
        totals = by_patient(patient, (influence - influence.mean(axis=0)).T)
        patients = totals.shape[1]
        sandwich = (totals**2).sum(axis=1) * patients / max(patients - 1, 1)
        return by_eye.mean(axis=0), sandwich + (by_prior**2).sum(axis=0)
