"""One model fitted to one cohort, from the cache when it is there."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats, Z
from stanprog.core.bundle import Bundle
from stanprog.core.labels import model_name
from stanprog.engine.cache import cached
from stanprog.engine.mode import maximise, normal_approximation, wald_table
from stanprog.engine.sampling import sample
from stanprog.engine.toolchain import locate
from stanprog.mixed.declaration import subsample_text
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.options import ModelOptions
from stanprog.mixed.program import Program
from stanprog.mixed.representative import SMALL_COHORT, representative
from stanprog.mixed.sech import published_form
from stanprog.mixed.subsample import ready, strayed
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

PUBLISHED = ("B", "C", "t")


@dataclasses.dataclass(frozen=True)
class Estimate:
    """`draws` is None under maximum likelihood. `few` are the draws that score the eyes.

    Under maximum likelihood they hold the variances at their estimates; in `wide` those vary too.
    """

    variant: Variant
    table: pd.DataFrame
    draws: dict[str, Floats] | None
    few: dict[str, Floats]
    method: str
    problems: list[str]
    checks: dict[str, Any]
    from_cache: bool
    wide: dict[str, Floats] = dataclasses.field(default_factory=dict)

    @property
    def population(self) -> Population:
        return Population(self.variant, self.few)

    @property
    def name(self) -> str:
        return model_name(self.variant.family)

    @property
    def notes(self) -> list[str]:
        """How the fit departed from the usual route."""
        reason, eyes = self.checks.get("why_nuts"), self.checks.get("subsample")
        notes = [f"The {self.name} needed the slower NUTS sampler, since {reason}."] * bool(reason)
        return [*notes, subsample_text(eyes)] if eyes else notes

    @property
    def values(self) -> dict[str, float]:
        return dict(zip(self.table["parameter"], self.table["estimate"], strict=True))


def estimate(cohort: Cohort, variant: Variant, options: ModelOptions) -> Estimate:
    bayesian = options.method != "ml"
    program = Program(cohort, variant, options.priors(), fineness=1.0 if bayesian else 1.5)
    sampling = [program.priors, options.seed, options.chains, options.min_ess] if bayesian else None

    def compute() -> Bundle:
        fitted = ready(program, use_prior=bayesian)
        found = _bayesian(fitted, options) if bayesian else _maximum_likelihood(fitted)
        if fitted.correction:
            found["checks"] |= {"subsample": fitted.cohort.eyes}
        return found

    found, hit = cached(
        "rates", [cohort, variant, options.method, sampling, locate().version], compute
    )
    return Estimate(variant, **found, from_cache=hit)


def coefficient_table(
    cohort: Cohort, variant: Variant, options: ModelOptions
) -> tuple[pd.DataFrame, list[str]]:
    """The population table and its problems, where only the coefficients will be read.

    In a large cohort their posterior is normal, so it needs no sampling.
    """
    if options.method != "auto" or cohort.eyes < SMALL_COHORT:
        found = estimate(cohort, variant, options)
        return found.table, found.problems
    program = Program(cohort, variant, options.priors())

    def compute() -> Bundle:
        peak = normal_approximation(target := ready(program, use_prior=True).target())
        return {"table": wald_table(target, peak, program.report), "problems": peak.problems}

    bundle = cached("coefficients", [program, locate().version], compute)[0]
    return bundle["table"], bundle["problems"]


def _bayesian(program: Program, options: ModelOptions) -> Bundle:
    variant, eyes = program.variant, program.cohort.eyes
    posterior = sample(
        program.target(),
        lambda stan: _with_published(variant, program.report(stan)),
        options,
        nuts=options.method == "nuts",
        at_least=min(1400, 500_000 // eyes),
        label=f"Fitting the {model_name(variant.family)}",
    )
    table = posterior.table
    if variant.distribution.shape_power < 0:
        # k = 1 / skew² has no finite posterior mean when the Gaussian model is plausible.
        table.loc[table["parameter"] == "shape", "estimate"] = np.median(posterior.draws["shape"])
    own = {name: posterior.draws[name] for name in variant.parameters}
    posterior.problems.extend(strayed(program, own))
    few = representative(own, variant.distribution, eyes)
    return vars(posterior) | {"table": table, "few": few}


def _with_published(variant: Variant, named: dict[str, Floats]) -> dict[str, Floats]:
    """Anderson's B, C and t, of the part of independent eyes' slopes that their levels leave."""
    if variant.family != "sech" or variant.nested:
        return named
    scale = named["eye_slope_scale"] * np.sqrt(1 - named["eye_correlation"] ** 2)
    form = published_form(named["slope"], scale, named["shape"], variant.direction)
    return named | dict(zip(PUBLISHED, form, strict=True))


def _maximum_likelihood(program: Program) -> Bundle:
    target, variant = program.target(), program.variant
    found = maximise(target, f"Fitting the {model_name(variant.family)}")
    table = wald_table(target, found, lambda stan: _with_published(variant, program.report(stan)))

    def scattered(free: Flags, eyes: int) -> dict[str, Floats]:
        """Draws from the estimates' normal approximation, on Stan's unbounded scale."""
        noise = np.random.default_rng(0).standard_normal((2000, free.sum()))
        points = np.tile(target.unconstrain(found.point), (len(noise), 1))
        slope = target.constrain(points[0])[1][free]
        factor = np.linalg.cholesky(found.covariance[np.ix_(free, free)] / np.outer(slope, slope))
        noise = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(len(noise))
        points[:, free] += noise @ factor.T
        named = program.report(target.named(target.constrain(points)[0]))
        return representative(named, variant.distribution, eyes)

    linear = target.each("linear").astype(bool)
    few = scattered(linear, SMALL_COHORT)
    wide = scattered(linear | ~found.flat, program.cohort.eyes)
    log_likelihood = found.log_likelihood + program.log_jacobian
    checks = {"log_likelihood": log_likelihood, "aic": 2 * (len(found.point) - log_likelihood)}
    table = _with_baseline_errors(program, table)
    parts = {"table": table, "draws": None, "few": few, "method": "ml", "checks": checks}
    return parts | {"problems": found.problems, "wide": wide}


def _with_baseline_errors(program: Program, table: pd.DataFrame) -> pd.DataFrame:
    """`baseline` is a function of the scales and correlations, so it has no Wald error when one of
    them is on its boundary. The priors keep the posterior's mode inside, and its curvature serves.
    """
    names, bounded = table["parameter"], table["sd"].isna()
    if not (program.variant.design.baseline and bounded[names.str.match("eye_|patient_")].any()):
        return table
    peak = normal_approximation(target := program.target())
    inside = dataclasses.replace(peak, flat=np.zeros_like(peak.flat))
    sd, rows = wald_table(target, inside, program.report)["sd"], names.str.startswith("slope:")
    limits = {"lower": table["estimate"] - Z * sd, "upper": table["estimate"] + Z * sd}
    return table.mask(rows, table.assign(sd=sd, **limits), axis=0)
