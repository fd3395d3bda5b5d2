"""NUTS, with all chains advancing in short rounds.

Between rounds the chains pool their draws for one metric, which starts at the mode's curvature.
Stan's own adaptation would discard that for an estimate from a few dozen draws. Rounds also let
the chains stop once they pass, show the time left, and resume after an interruption.
"""

from functools import partial
from typing import Any

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.core.options import SamplingOptions
from stanprog.engine import cmdstan
from stanprog.engine.cmdstan import Run
from stanprog.engine.context import progress
from stanprog.engine.fanout import spread
from stanprog.engine.mode import Mode
from stanprog.engine.posterior import Posterior, resumable
from stanprog.engine.target import Report, Target

# The target acceptance of each attempt, and its most rounds of sampling.
ATTEMPTS = ((0.9, 8), (0.99, 14))
# Rounds of warm-up, and their iterations that tune the step size and that then estimate the metric.
WARM_UP_ROUNDS, TUNING, METRIC_DRAWS = 2, 50, 75


def nuts_posterior(
    target: Target, report: Report, options: SamplingOptions, mode: Mode, label: str, reason: str
) -> Posterior:
    """`reason` says why NUTS is needed, unless the user asked for it."""
    rng, metric = np.random.default_rng(options.seed), mode.covariance
    starts = rng.multivariate_normal(target.unconstrain(mode.point), metric, options.chains)
    runs = [Run(start[None], 0, 0.3) for start in target.constrain(starts)[0]]
    length = max(options.min_ess // options.chains, 100) * 5 // 4
    label = f"{label} by NUTS" + f", since {reason}" * bool(reason)

    def advanced(acceptance: float, draws: int, tuning: int) -> list[Run]:
        settings = {
            "covariance": metric,
            "acceptance": acceptance,
            "draws": draws,
            "tuning": tuning,
        }
        seeds = rng.integers(2**31, size=len(runs)).tolist()
        return spread(partial(_continued, target, settings), zip(runs, seeds, strict=True))

    for acceptance, rounds in ATTEMPTS:
        with progress(
            label + ", with smaller steps" * (acceptance > 0.9), WARM_UP_ROUNDS + rounds
        ) as tick:
            for _ in range(WARM_UP_ROUNDS):
                runs = advanced(acceptance, METRIC_DRAWS, TUNING)
                metric = _pooled(target.unconstrain(np.vstack([r.points for r in runs])), metric)
                tick()
            chains, divergences = np.empty((len(runs), 0, len(mode.point))), 0
            for done in range(rounds):
                runs = advanced(acceptance, length, 0 if done else 2 * TUNING)
                chains = np.concatenate([chains, [run.points for run in runs]], axis=1)
                divergences += sum(run.divergences for run in runs)
                tick()
                checks: dict[str, Any] = {"divergences": divergences, "why_nuts": reason or None}
                draws = report(target.named(chains))
                found = Posterior.checked(draws, "nuts", options.min_ess, **checks)
                if not (found.problems or divergences):
                    return found
                if divergences and acceptance < ATTEMPTS[-1][0]:
                    break
    if divergences:
        found.problems.append(
            f"{divergences} transitions diverged. Try a simpler model, or firmer priors."
        )
    return found


def _continued(target: Target, settings: dict[str, Any], chain: tuple[Run, int]) -> Run:
    last, seed = chain
    settings = settings | {"start": last.points[-1], "step_size": last.step_size, "seed": seed}
    return Run(
        **resumable(target, [settings], lambda: cmdstan.nuts_run(target, **settings)._asdict())
    )


def _pooled(free: Floats, metric: Floats) -> Floats:
    """The draws' variances, with their correlations shrunk towards those of the last metric."""
    sd, old = free.std(axis=0), np.sqrt(np.diag(metric))
    share = len(free) / (len(free) + 10 * len(sd))
    rescale = np.sqrt(0.9 * (sd / old) ** 2 + 0.1)
    pooled = share * np.cov(free.T) + (1 - share) * metric * np.outer(rescale, rescale)
    return (pooled + pooled.T) / 2
