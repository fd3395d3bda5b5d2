"""Posterior draws: independence Metropolis from the mode, and NUTS when that fails its checks.

Both are exact MCMC. Both draw more until every parameter passes R-hat and ESS.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.core.options import SamplingOptions
from stanprog.engine import cmdstan, diagnostics
from stanprog.engine.cache import cached
from stanprog.engine.context import progress
from stanprog.engine.fanout import by_rows, spread
from stanprog.engine.mode import Mode, find_mode
from stanprog.engine.proposal import Proposal, efficiency
from stanprog.engine.screen import Screen
from stanprog.engine.surrogate import Surrogate
from stanprog.engine.target import Report, Target

WARM_UP = 10
# A pilot has this many proposals per parameter: about as many as the surrogate has terms.
PILOT = 30
# The efficiency at which the first proposal is cheaper to keep than to improve.
GOOD = 0.9
# Even independent draws need this margin, for every parameter's noisy checks to pass at once.
DRAWS_PER_ESS = 2.2
# Proposals per wanted effective draw, past which NUTS is the cheaper sampler.
BUDGET = 200
# The greatest weight over the mean, below which no proposal can hold a chain for long.
EVEN_WEIGHTS = 6
NUTS_ATTEMPTS = ((1, 0.9), (2, 0.99))


@dataclasses.dataclass(frozen=True)
class Posterior:
    """`draws` are the reported parameters, each (chain, draw); `table` summarises them."""

    draws: dict[str, Floats]
    table: pd.DataFrame
    method: str
    problems: list[str]
    checks: dict[str, Any]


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
    with progress(f"{label}: finding the mode"):
        mode = Mode(
            **_step(target, [], lambda: vars(find_mode(target, use_prior=True, tolerance=0.3)))
        )
    sampler = _Sampler(target, report, options, mode, label)
    # Proposals around a false peak could pass their checks without ever finding the true one.
    nuts = nuts or not mode.shortfall < 2
    return (None if nuts else sampler.independence(at_least)) or sampler.nuts()


def _step(target: Target, ingredients: list[Any], compute: Callable[[], Bundle]) -> Bundle:
    """The mode, evaluations and finished chains are cached too, so an interrupted fit resumes."""
    return cached("step", [target.ingredients(), ingredients], compute)[0]


def _evaluate(target: Target, points: Floats) -> Floats:
    return _step(target, [points], lambda: {"at": cmdstan.log_densities(target, True, points)})[
        "at"
    ]


@dataclasses.dataclass(frozen=True)
class _Sampler:
    target: Target
    report: Report
    options: SamplingOptions
    mode: Mode
    label: str

    def judged(self, chains: Floats, method: str, **checks: Any) -> Posterior:
        draws = self.report(self.target.named(chains))
        table = diagnostics.summarise(draws)
        checks = {"chains": chains.shape[0], "draws_per_chain": chains.shape[1], **checks}
        problems = diagnostics.problems(table, self.options.min_ess)
        return Posterior(draws, table, method, problems, checks)

    def independence(self, at_least: int) -> Posterior | None:
        """Try a proposal on a short pilot. Lengthen its chains while it serves; else improve it."""
        wanted, rng = self.options.min_ess, np.random.default_rng(self.options.seed)
        proposal: Proposal | Screen = Proposal.at_mode(self.target, self.mode)
        count = max(PILOT * len(self.mode.point), 400, at_least // 5)
        seen: list[_Batch] = []
        first = spent = 0
        while spent + count <= BUDGET * wanted + at_least:
            seen.append(self.propose(proposal, rng, count))
            spent += seen[-1].weights.size
            own = _joined(seen[first:])
            if not np.isfinite(own.weights).any(axis=1).all():
                return None
            worth, size = efficiency(own.weights), own.weights.size
            if len(seen) == first + 1:
                # Ask less of each new proposal, since each costs a pilot.
                serves = worth > GOOD ** (1 + 2 * first)
                draws = max(int(DRAWS_PER_ESS * wanted / worth**1.5), at_least)
                more = draws + WARM_UP * self.options.chains - size
            else:
                found = self.chained(own, spent)
                sound = found.checks["pareto_k"] <= diagnostics.MAX_PARETO_K or _even(own.weights)
                if sound and not found.problems:
                    return found
                serves = sound and diagnostics.least_ess(found.table) > 0.5 * wanted
                more = size // 3
            if serves:
                count = max(more, self.options.chains)
                continue
            try:
                surrogate = Surrogate.fit(self.target, self.mode, *_joined(seen).evaluated())
                proposal = Screen.of(proposal, surrogate, rng)
            except np.linalg.LinAlgError:
                return None
            first, count = len(seen), max(seen[0].weights.size, spent // 3)
        return None

    def chained(self, batch: _Batch, spent: int) -> Posterior:
        points, _, weights, log_uniforms = batch
        kept = np.array([_metropolis(*chain) for chain in zip(weights, log_uniforms, strict=True)])
        return self.judged(
            np.take_along_axis(points, kept[:, WARM_UP:, None], axis=1),
            "independence",
            acceptance=float((np.diff(kept) > 0).mean()),
            pareto_k=_pareto_k(weights.ravel()),
            evaluations=spent,
        )

    def propose(self, proposal: Proposal | Screen, rng: np.random.Generator, count: int) -> _Batch:
        shape = (self.options.chains, -(-count // self.options.chains))
        points = proposal.draw(rng, shape[0] * shape[1])
        label = f"{self.label}: {len(points):,} proposals"
        heights = by_rows(partial(_evaluate, self.target), points, 25, label).reshape(shape)
        weights = heights - proposal.log_density(points).reshape(shape)
        weights = np.where(np.isfinite(weights), weights, -np.inf)
        return _Batch(points.reshape(*shape, -1), heights, weights, -rng.exponential(size=shape))

    def nuts(self) -> Posterior:
        for length, acceptance in NUTS_ATTEMPTS:
            draws = length * max(4 * self.options.min_ess // self.options.chains, 750)
            run = partial(self.nuts_chain, draws, acceptance)
            results = spread(run, range(self.options.chains), f"{self.label}: NUTS")
            divergences = sum(count for _, count in results)
            chains = np.stack([chain for chain, _ in results])
            found = self.judged(chains, "nuts", divergences=divergences)
            if divergences:
                found.problems.append(
                    f"{divergences} transitions diverged. Try a simpler model, or firmer priors."
                )
            if not found.problems:
                break
        return found

    def nuts_chain(self, draws: int, acceptance: float, chain: int) -> tuple[Floats, int]:
        rng = np.random.default_rng([self.options.seed, chain])
        free = self.target.unconstrain(self.mode.point)
        start, _ = self.target.constrain(rng.multivariate_normal(free, self.mode.covariance))
        settings: dict[str, Any] = {"seed": self.options.seed, "chain": chain, "draws": draws}
        settings |= {"acceptance": acceptance, "start": start, "covariance": self.mode.covariance}
        run = partial(cmdstan.nuts_chain, self.target, **settings)
        return _step(self.target, [settings], lambda: {"chain": run()})["chain"]


def _joined(batches: list[_Batch]) -> _Batch:
    return _Batch(*(np.concatenate(part, axis=1) for part in zip(*batches, strict=True)))


def _metropolis(log_weights: Floats, log_uniforms: Floats) -> list[int]:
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
    return bool(1 / np.exp(log_weights - log_weights.max()).mean() < EVEN_WEIGHTS)


def _pareto_k(log_weights: Floats) -> float:
    return float(diagnostics.smooth_weights(np.maximum(log_weights - log_weights.max(), -700))[1])
