"""Posterior draws: independence Metropolis from the mode, and NUTS when that fails its checks.

Both are exact MCMC. Both draw more until every parameter passes R-hat and ESS.
docs/likelihood.md describes them.
"""

import dataclasses
from functools import partial
from typing import NamedTuple

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.options import SamplingOptions
from stanprog.engine import cmdstan, diagnostics
from stanprog.engine.context import progress
from stanprog.engine.fanout import by_rows, in_background
from stanprog.engine.mode import Mode, find_mode
from stanprog.engine.nuts import nuts_posterior
from stanprog.engine.posterior import Posterior, resumable
from stanprog.engine.proposal import Proposal, efficiency
from stanprog.engine.target import Report, Target

WARM_UP = 10
# A pilot has this many proposals for each nonlinear parameter, and for each coefficient.
PILOT, PILOT_PER_COEFFICIENT, LEAST_PILOT = 22, 3, 200
# The efficiency at which a proposal is cheaper to keep than to improve. Each new one needs less.
GOOD, CONCESSION = 0.85, 0.72
# Even independent draws need a margin, for every parameter's noisy checks to pass at once. It is
# this, and this much more for each factor of e in the number of parameters.
MARGIN, MARGIN_PER_LOG = 1.4, 0.3
# Proposals per wanted effective draw, past which NUTS is the cheaper sampler.
BUDGET = 150
# No proposal holds a chain for long if the greatest weight is under this many times the mean, or
# under this share of the total.
EVEN_RATIO, EVEN_SHARE = 6, 0.005


class _Batch(NamedTuple):
    """Per chain: proposals, their log densities and log weights, and log uniforms to accept by."""

    points: Floats
    heights: Floats
    weights: Floats
    log_uniforms: Floats

    def evaluated(self) -> tuple[Floats, Floats]:
        """The points and their log densities, oldest first."""
        return self.points.swapaxes(0, 1).reshape(self.heights.size, -1), self.heights.T.ravel()


def sample(
    target: Target,
    report: Report,
    options: SamplingOptions,
    *,
    nuts: bool = False,
    at_least: int = 0,
    label: str = "Sampling",
) -> Posterior:
    """`at_least` asks for more draws than the checks need, where they cost little."""
    with progress(label):
        search = partial(find_mode, target, use_prior=True, tolerance=0.3)
        mode = Mode(**resumable(target, [], lambda: vars(search())))
        if nuts:
            reason = ""
        elif not mode.shortfall < 2:
            # Proposals around a false peak could pass their checks without finding the true one.
            reason = "the posterior's mode was not found"
        else:
            with in_background(diagnostics.arviz):  # Imported while Stan works.
                found = _Independence(target, report, options).posterior(mode, at_least)
            if found:
                return found
            reason = "the posterior is too far from normal, as with few patients per covariate"
    return nuts_posterior(target, report, options, mode, label, reason)


@dataclasses.dataclass(frozen=True)
class _Independence:
    target: Target
    report: Report
    options: SamplingOptions

    def posterior(self, mode: Mode, at_least: int) -> Posterior | None:
        """Try a proposal on a short pilot. Lengthen its chains while it serves; else improve it."""
        wanted, rng = self.options.min_ess, np.random.default_rng(self.options.seed)
        proposal = Proposal.at_mode(self.target, mode, self.evaluate)
        count = int(np.where(self.target.linear, PILOT_PER_COEFFICIENT, PILOT).sum())
        count = pilot = max(count, LEAST_PILOT)
        seen: list[_Batch] = []
        first = spent = 0
        good, margin = GOOD, MARGIN + MARGIN_PER_LOG * np.log(len(mode.point))
        while spent + count <= BUDGET * wanted + at_least:
            seen.append(self.propose(proposal, rng, count))
            spent += seen[-1].weights.size
            own = _joined(seen[first:])
            if not np.isfinite(own.weights).any(axis=1).all():
                return None
            worth, size = efficiency(own.weights), own.weights.size
            draws = max(int(margin * wanted / worth**1.5), at_least)
            serves, more = worth > good, draws + WARM_UP * self.options.chains - size
            if len(seen) > first + 1 or more <= 0:
                found = self.chained(own, spent)
                sound = found.checks["pareto_k"] <= diagnostics.MAX_PARETO_K or _even(own.weights)
                if sound and not found.problems:
                    return found
                reached = diagnostics.least_ess(found.table) / wanted
                serves = sound and reached > 0.4
                more = int(size * np.clip(1.3 / max(reached, 0.4) - 1, 0.2, 1))
            if serves:
                count = max(more, self.options.chains)
                continue
            try:
                proposal = proposal.improved(*_joined(seen).evaluated(), rng)
            except np.linalg.LinAlgError:
                return None
            first, count, good = len(seen), max(pilot, spent // 3), good * CONCESSION
        return None

    def chained(self, batch: _Batch, spent: int) -> Posterior:
        points, _, weights, log_uniforms = batch
        kept = np.array([metropolis(*chain) for chain in zip(weights, log_uniforms, strict=True)])
        chains = np.take_along_axis(points, kept[:, WARM_UP:, None], axis=1)
        return Posterior.checked(
            self.report(self.target.named(chains)),
            "independence",
            self.options.min_ess,
            acceptance=float((np.diff(kept) > 0).mean()),
            pareto_k=_pareto_k(weights.ravel()),
            evaluations=spent,
        )

    def propose(self, proposal: Proposal, rng: np.random.Generator, count: int) -> _Batch:
        shape = (self.options.chains, -(-count // self.options.chains))
        points, density = proposal.draw(rng, shape[0] * shape[1])
        heights = self.evaluate(points).reshape(shape)
        weights = heights - density.reshape(shape)
        weights = np.where(np.isfinite(weights), weights, -np.inf)
        return _Batch(points.reshape(*shape, -1), heights, weights, -rng.exponential(size=shape))

    def evaluate(self, points: Floats) -> Floats:
        def compute() -> dict[str, Floats]:
            return {"at": by_rows(partial(cmdstan.log_densities, self.target, True), points, 25)}

        return resumable(self.target, [points], compute)["at"]


def _joined(batches: list[_Batch]) -> _Batch:
    return _Batch(*(np.concatenate(part, axis=1) for part in zip(*batches, strict=True)))


def metropolis(log_weights: Floats, log_uniforms: Floats) -> list[int]:
    """The index of the proposal that the chain holds at each step."""
    weights = log_weights.tolist()
    held, path = int(np.isfinite(log_weights).argmax()), []
    for step, log_uniform in enumerate(log_uniforms.tolist()):
        if log_uniform < weights[step] - weights[held]:
            held = step
        path.append(held)
    return path


def _even(log_weights: Floats) -> bool:
    """Where all weights are nearly equal, a few mild ones can give their tail any Pareto k."""
    ratio = 1 / np.exp(log_weights - log_weights.max()).mean()
    return bool(ratio < max(EVEN_RATIO, EVEN_SHARE * log_weights.size))


def _pareto_k(log_weights: Floats) -> float:
    return float(diagnostics.smooth_weights(np.maximum(log_weights - log_weights.max(), -700))[1])
