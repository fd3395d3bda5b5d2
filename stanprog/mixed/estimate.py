"""One model fitted to one cohort, from the cache when it is there."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.bundle import Bundle
from stanprog.engine.build import expanded_source
from stanprog.engine.cache import cached
from stanprog.engine.mode import maximise, wald_table
from stanprog.engine.sampling import sample
from stanprog.engine.toolchain import locate
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.options import ModelOptions
from stanprog.mixed.program import SOURCE, Program
from stanprog.mixed.representative import SMALL_COHORT, representative
from stanprog.mixed.sech import published_form
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

PUBLISHED = ("B", "C", "t")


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

    found, hit = cached("rates", [cohort, variant, options.method, sampling, stan], compute)
    return Estimate(variant, **found, from_cache=hit)


def _bayesian(program: Program, options: ModelOptions) -> Bundle:
    variant, eyes = program.variant, program.cohort.eyes
    posterior = sample(
        program.target(),
        lambda stan: _with_published(variant, program.report(stan)),
        options,
        nuts=options.method == "nuts",
        at_least=min(4000, 2_000_000 // eyes),
        label=f"Fitting the {variant.family} model",
    )
    table = posterior.table
    if variant.family == "loggamma":
        # k = 1 / skew² has no finite posterior mean when the Gaussian model is plausible.
        table.loc[table["parameter"] == "shape", "estimate"] = np.median(posterior.draws["shape"])
    few = representative(_own_parameters(variant, posterior.draws), variant.family, eyes)
    return vars(posterior) | {"table": table, "few": few}


def _is_published(variant: Variant) -> bool:
    """Only independent eyes' slopes follow the sech distribution itself."""
    return variant.family == "sech" and not variant.nested


def _with_published(variant: Variant, named: dict[str, Floats]) -> dict[str, Floats]:
    if not _is_published(variant):
        return named
    form = published_form(
        named["slope"], named["eye_slope_scale"], named["shape"], variant.direction
    )
    return named | dict(zip(PUBLISHED, form, strict=True))


def _own_parameters(variant: Variant, named: dict[str, Floats]) -> dict[str, Floats]:
    """Without those that only restate others."""
    return {n: v for n, v in named.items() if not (_is_published(variant) and n in PUBLISHED)}


def _maximum_likelihood(program: Program) -> Bundle:
    target, variant = program.target(), program.variant
    found = maximise(target, f"Fitting the {variant.family} model")
    table = wald_table(target, found, lambda stan: _with_published(variant, program.report(stan)))

    # Eyes are scored with the variances at their estimates and the coefficients uncertain.
    free = ~np.isfinite(target.each("lower"))
    noise = np.random.default_rng(0).standard_normal((2000, free.sum()))
    scatter = np.tile(found.point, (len(noise), 1))
    factor = np.linalg.cholesky(found.covariance[np.ix_(free, free)])
    scatter[:, free] += (noise - noise.mean(axis=0)) @ factor.T
    few = representative(program.report(target.named(scatter)), variant.family, SMALL_COHORT)
    log_likelihood = found.log_likelihood + program.log_jacobian
    checks = {"log_likelihood": log_likelihood, "aic": 2 * (len(found.point) - log_likelihood)}
    parts = {"table": table, "draws": None, "few": few, "method": "ml", "checks": checks}
    return parts | {"problems": found.problems}
