"""One model fitted to one cohort, from the cache when it is there."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from stanprog.arrays import Floats
from stanprog.bundle import Bundle
from stanprog.engine.build import expanded_source
from stanprog.engine.cache import cached
from stanprog.engine.mode import maximise
from stanprog.engine.sampling import sample
from stanprog.engine.toolchain import locate
from stanprog.rates.cohort import Cohort
from stanprog.rates.kernel.posterior import Population
from stanprog.rates.options import ModelOptions
from stanprog.rates.program import SOURCE, Program
from stanprog.rates.representative import representative
from stanprog.rates.variant import Variant

CODE = [
    *(f"engine/{name}.py" for name in ("cmdstan", "diagnostics", "mode", "proposal")),
    *(f"engine/{name}.py" for name in ("sampling", "target")),
    *(f"rates/{name}.py" for name in ("cohort", "estimate", "program", "representative")),
]
Z = 1.959963984540054


@dataclasses.dataclass(frozen=True)
class Estimate:
    """`draws` is None under maximum likelihood. `few` are the draws that score the eyes."""

    variant: Variant
    table: pd.DataFrame
    draws: dict[str, Floats] | None
    few: dict[str, Floats]
    method: str
    problems: list[str]
    checks: dict[str, Any]
    from_cache: bool

    @property
    def population(self) -> Population:
        return Population(self.variant, self.few)

    @property
    def values(self) -> dict[str, float]:
        return dict(zip(self.table["parameter"], self.table["estimate"], strict=True))


def estimate(cohort: Cohort, variant: Variant, options: ModelOptions) -> Estimate:
    bayesian = options.method != "ml"
    program = Program(cohort, variant, options.priors(), fineness=1.0 if bayesian else 1.5)
    sampling = [program.priors, options.seed, options.chains, options.min_ess] if bayesian else None
    stan = [expanded_source(SOURCE), locate().version]

    def compute() -> Bundle:
        return _bayesian(program, options) if bayesian else _maximum_likelihood(program)

    found, hit = cached("rates", [cohort, variant, options.method, sampling, stan], CODE, compute)
    return Estimate(variant, **found, from_cache=hit)


def _bayesian(program: Program, options: ModelOptions) -> Bundle:
    variant, eyes = program.variant, program.cohort.eyes
    posterior = sample(
        program.target(),
        program.report,
        options,
        nuts=options.method == "nuts",
        at_least=min(4000, 2_000_000 // eyes),
        label=f"Fitting the {variant.family} model",
    )
    table = posterior.table
    if variant.family == "loggamma":
        # k = 1 / skew² has no finite posterior mean when the Gaussian model is plausible.
        table.loc[table["parameter"] == "shape", "estimate"] = np.median(posterior.draws["shape"])
    few = representative(posterior.draws, variant.family, eyes)
    return vars(posterior) | {"table": table, "few": few}


def _maximum_likelihood(program: Program) -> Bundle:
    """Wald intervals, on the unbounded scale for bounded parameters, so they respect the bounds."""
    target, variant = program.target(), program.variant
    found = maximise(target, f"Fitting the {variant.family} model")

    def named(points: Floats) -> Floats:
        return np.stack(list(program.report(target.named(points)).values()), axis=-1)

    names, values = list(program.report(target.named(found.point))), named(found.point)
    free, bounded = target.unconstrain(found.point), np.isfinite(target.each("lower"))
    slope = target.constrain(free)[1]
    step = 1e-3 * np.diag(slope)
    jacobian = (named(found.point + step) - named(found.point - step)).T / np.diag(2 * step)
    covariance = jacobian @ found.covariance @ jacobian.T
    sd = np.sqrt(np.diag(covariance))
    margin = Z * np.sqrt(np.diag(found.covariance)) / slope
    ends = [named(target.constrain(free + sign * margin)[0]) for sign in (-1, 1)]
    linear = ~(jacobian[:, bounded] != 0).any(axis=1)
    table = pd.DataFrame({"parameter": names, "estimate": values, "sd": sd})
    table["lower"] = np.where(linear, values - Z * sd, np.minimum(*ends))
    table["upper"] = np.where(linear, values + Z * sd, np.maximum(*ends))
    table.loc[(jacobian[:, found.flat & bounded] != 0).any(axis=1), ["sd", "lower", "upper"]] = (
        np.nan
    )
    table[["ess_bulk", "ess_tail", "r_hat"]] = np.nan

    # Eyes are scored with the variances at their estimates and the coefficients uncertain.
    noise = np.random.default_rng(0).standard_normal((2000, linear.sum()))
    scatter = np.tile(values, (len(noise), 1))
    factor = np.linalg.cholesky(covariance[np.ix_(linear, linear)])
    scatter[:, linear] += (noise - noise.mean(axis=0)) @ factor.T
    few = representative(dict(zip(names, scatter.T, strict=True)), variant.family, 10**9)
    log_likelihood = found.log_likelihood + program.log_jacobian
    checks = {"log_likelihood": log_likelihood, "aic": 2 * (len(names) - log_likelihood)}
    parts = {"table": table, "draws": None, "few": few, "method": "ml", "checks": checks}
    return parts | {"problems": found.problems}
