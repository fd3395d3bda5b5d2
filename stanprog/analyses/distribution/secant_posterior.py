"""The posterior of Anderson's secant for the true rates. Here lower is always worse.

It has three parameters, so an independence Metropolis sampler serves. They are unbounded as
the mean and log SD, both in the grid's unit, and the logit of the shape within its limits.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import optimize, special

from stanprog.analyses.distribution.grid import RateGrid, SlopeLikelihood
from stanprog.analyses.distribution.noise import Noise
from stanprog.analyses.distribution.secant import Secant
from stanprog.core.arrays import Floats, Ints
from stanprog.core.options import SamplingOptions
from stanprog.engine import diagnostics
from stanprog.engine.sampling import metropolis
from stanprog.mixed.sech import published_form

LogDensity = Callable[[Floats], Floats]
SHAPE_LIMITS = (0.03, 0.97)
# The scale, in the grid's unit, of the SD's half Student prior on 3 degrees of freedom.
SD_PRIOR = 20.0
PROPOSAL_DF = 4
ADAPTATION_DRAWS = 400
DRAWS_PER_ESS = 6
MOST_ROUNDS = 4
# In posterior SDs, for the derivative of an eye's log-likelihood.
STEP = 0.25


def sample_secant(
    likelihood: SlopeLikelihood, noise: Noise, options: SamplingOptions, seed: int
) -> tuple[dict[str, Floats], pd.DataFrame]:
    """Each parameter's (chain, draw) array, and their table with its diagnostics.

    The draws allow for fellow eyes and for the uncertainty of the noise.
    """
    rng, log_density = np.random.default_rng([seed, 5]), partial(_log_posterior, likelihood)
    centre, root = _laplace(log_density)
    length = -(-DRAWS_PER_ESS * options.min_ess // options.chains)
    points, log_weights = _propose(log_density, centre, root, rng, ADAPTATION_DRAWS)
    for doubling in range(MOST_ROUNDS):
        centre, root = _adapted(points, log_weights, root)
        count = options.chains * length * 2**doubling
        points, log_weights = _propose(log_density, centre, root, rng, count)
        chains = points[_chains(log_weights.reshape(options.chains, -1), rng)]
        normals = rng.standard_normal((*chains.shape[:2], len(likelihood.moved)))
        widened = _widened(chains, normals, likelihood)
        draws = _parameters(likelihood.grid, widened) | noise.draws(
            normals[..., : len(noise.point)]
        )
        table = diagnostics.summarise(draws)
        if not diagnostics.problems(table, options.min_ess):
            break
    return draws, table


def _parameters(grid: RateGrid, points: Floats) -> dict[str, Floats]:
    low, high = SHAPE_LIMITS
    return {
        "slope": grid.centre + grid.unit * points[..., 0],
        "eye_slope_scale": grid.unit * np.exp(np.clip(points[..., 1], -20, 20)),
        "shape": low + (high - low) * special.expit(points[..., 2]),
    }


def _masses(grid: RateGrid, points: Floats) -> Floats:
    mean, sd, shape = _parameters(grid, points[:, None]).values()
    return grid.masses(Secant(*published_form(mean, sd, shape)))


def _log_posterior(likelihood: SlopeLikelihood, points: Floats) -> Floats:
    """The mean's prior is flat and the shape's Beta(2, 2)."""
    grid = likelihood.grid
    _, sd, shape = _parameters(grid, points).values()
    log_prior = np.log(shape * (1 - shape)) - 2 * np.log1p((sd / grid.unit / SD_PRIOR) ** 2 / 3)
    log_jacobian = points[:, 1] + special.log_expit(points[:, 2]) + special.log_expit(-points[:, 2])
    blocks = np.array_split(points, len(points) // 500 + 1)
    log_likelihood = np.concatenate([likelihood.log_likelihood(_masses(grid, b)) for b in blocks])
    return log_likelihood + log_prior + log_jacobian - np.maximum(points[:, 1] - 20, 0) * 10


def _laplace(log_density: LogDensity) -> tuple[Floats, Floats]:
    """The mode, and a root of the covariance that the curvature there implies."""
    steps = 1e-3 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])

    def objective(point: Floats) -> tuple[float, Floats]:
        values = -log_density(point + steps)
        return values[0], (values[1:4] - values[4:]) / 2e-3

    mode = optimize.minimize(objective, np.zeros(3), jac=True, method="L-BFGS-B", tol=1e-9).x
    hessian = optimize.approx_fprime(mode, lambda point: objective(point)[1], 0.01)
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    return mode, vectors / np.sqrt(np.maximum(np.abs(values), 0.25))


def _propose(
    log_density: LogDensity, centre: Floats, root: Floats, rng: np.random.Generator, count: int
) -> tuple[Floats, Floats]:
    """Multivariate Student points, and their log importance weights."""
    z = rng.standard_normal((count, 3)) / np.sqrt(
        rng.gamma(PROPOSAL_DF / 2, 2 / PROPOSAL_DF, (count, 1))
    )
    points = centre + z @ root.T
    log_proposal = -(PROPOSAL_DF + 3) / 2 * np.log1p(np.vecdot(z, z) / PROPOSAL_DF)
    return points, log_density(points) - log_proposal


def _adapted(points: Floats, log_weights: Floats, root: Floats) -> tuple[Floats, Floats]:
    """The weighted moments. The last covariance counts as five more points."""
    weights = special.softmax(log_weights)
    centre, size = weights @ points, 1 / (weights @ weights)
    covariance = (points - centre).T * weights @ (points - centre)
    return centre, np.linalg.cholesky((size * covariance + 5 * root @ root.T) / (size + 5))


def _chains(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Each chain's states, as positions in the flattened proposals. Its first is resampled."""
    flat, proposals = log_weights.ravel(), np.arange(log_weights.size).reshape(log_weights.shape)
    log_uniforms = -rng.exponential(size=log_weights.shape)
    first = rng.choice(len(flat), len(proposals), p=special.softmax(flat))
    chains = zip(np.column_stack([first, proposals]), log_uniforms, strict=True)
    return np.array([own[metropolis(flat[own], np.append(0, u))][1:] for own, u in chains])


def _widened(chains: Floats, normals: Floats, likelihood: SlopeLikelihood) -> Floats:
    """Stretch the draws to add fellow eyes' covariance, and shift each by its draw of the noise.

    The work is done in coordinates that make the posterior's covariance the identity.
    """
    flat = chains.reshape(-1, 3)
    centre, root = flat.mean(axis=0), np.linalg.cholesky(np.cov(flat.T) + 1e-14 * np.eye(3))
    steps = STEP * np.vstack([np.zeros(3), root.T, -root.T])
    masses = _masses(likelihood.grid, centre + steps)
    directions = (masses[1:4] - masses[4:]).T / (2 * STEP)
    fellows, shifts = likelihood.extra_variation(masses[0], directions)
    added, axes = np.linalg.eigh(fellows)
    stretch = (axes * np.sqrt(1 + np.maximum(added, 0))) @ axes.T
    return (
        centre + ((chains - centre) @ np.linalg.inv(root).T @ stretch + normals @ shifts) @ root.T
    )
