"""The default model of `rates`, fitted to fields or to images."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from stanprog.analyses.structure.lines import MIN_VISITS
from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError
from stanprog.engine.mode import find_mode
from stanprog.engine.normal_mixture import NormalMixture
from stanprog.mixed import checks
from stanprog.mixed.estimate import estimate
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.options import ModelOptions
from stanprog.mixed.program import Program
from stanprog.mixed.representative import SMALL_COHORT, representative
from stanprog.mixed.variant import Variant
from stanprog.visits.cohort import Cohort

LAPLACE_DRAWS = 4000
# The posterior is nearly normal once the slopes' SD is known to within this share of itself.
WELL_DETERMINED = 0.07


@dataclasses.dataclass(frozen=True)
class Fitting:
    """How a model is fitted. `method` is auto, nuts or laplace."""

    method: str
    seed: int
    chains: int
    min_ess: int

    @property
    def approximate(self) -> Fitting:
        return dataclasses.replace(self, method="laplace")

    def few(self, variant: Variant, draws: Mapping[str, Floats], eyes: int) -> Population:
        """The draws that score eyes. An approximation gets the fewest, whatever the cohort."""
        size = SMALL_COHORT if self.method == "laplace" else eyes
        return Population(variant, representative(draws, variant.distribution, size))


@dataclasses.dataclass(frozen=True)
class Posterior:
    """`draws` are all the parameters' draws, and `population` the few that score eyes."""

    draws: Mapping[str, Floats]
    population: Population
    problems: list[str]
    sampled: bool


def default_variant(cohort: Cohort, *, learning: bool = True) -> Variant | None:
    """With constant noise if too many eyes have none, and None if there is no model to fit.

    Without `learning` the first test has no offset.
    """
    if (cohort.visits >= MIN_VISITS).sum() < checks.LEAST_EYES:
        return None
    for varying in (True, False):
        variant = Variant("student", nested=bool((cohort.fellow >= 0).any()), varying=varying)
        try:
            checks.check_cohort(cohort, ModelOptions(outcome=""), variant)
        except InputError:
            continue
        first_visit = learning and not checks.against_first_visit(cohort, variant)
        return dataclasses.replace(
            variant,
            design=dataclasses.replace(variant.design, first_visit=first_visit),
            same_day=not checks.against_same_day(cohort, variant),
        )
    return None


def fit_population(cohort: Cohort, variant: Variant, fitting: Fitting) -> Posterior:
    """Where the optimiser finds no peak to approximate, the model is sampled after all."""
    method = "nuts" if fitting.method == "nuts" else "auto"
    options = ModelOptions.given(vars(fitting) | {"outcome": "", "method": method})
    if fitting.method == "laplace" and (draws := _laplace(cohort, variant, options)):
        return Posterior(draws, fitting.few(variant, draws, cohort.eyes), [], sampled=False)
    found = estimate(cohort, variant, options)
    draws = {name: values.ravel() for name, values in (found.draws or {}).items()}
    return Posterior(draws, found.population, found.problems, sampled=True)


def fit_quickly(cohort: Cohort, variant: Variant, fitting: Fitting) -> Posterior:
    """Under `auto`, a large cohort is sampled only if its posterior is far from normal."""
    if fitting.method == "auto" and cohort.eyes >= SMALL_COHORT:
        found = fit_population(cohort, variant, fitting.approximate)
        spread = slope_sd(found.draws)
        if spread.std() < WELL_DETERMINED * spread.mean():
            return found
    return fit_population(cohort, variant, fitting)


def _laplace(cohort: Cohort, variant: Variant, options: ModelOptions) -> dict[str, Floats]:
    """Draws from the normal approximation at the mode, cut at the parameters' bounds."""
    program = Program(cohort, variant, options.priors())
    target = program.target()
    mode = find_mode(target, use_prior=True, tolerance=0.3)
    if not mode.shortfall < 2:
        return {}
    normal = NormalMixture.at_mode(target, mode.point, mode.covariance, tail_share=0.0)
    points, _ = normal.draw(np.random.default_rng(options.seed), LAPLACE_DRAWS)
    return program.report(target.named(points))


def slope_sd(draws: Mapping[str, Floats]) -> Floats:
    """The SD of the eyes' true slopes about what their covariates predict."""
    scale = np.hypot(draws["eye_slope_scale"], draws.get("patient_slope_scale", 0))
    return scale * np.sqrt(draws["tail_df"] / (draws["tail_df"] - 2))
