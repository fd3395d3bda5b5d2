"""Stan's integrals and the kernel's against adaptive integration. `scripts/` runs every case."""

from functools import partial

import numpy as np
import pytest
from mixed.quadrature_cases import (
    SETTINGS,
    errors,
    hard_cohort,
    per_cluster,
    point,
    with_both_terms,
)

import stanprog
from stanprog.engine import cmdstan
from stanprog.mixed.eyes import Judgement, summarise_eyes
from stanprog.mixed.families import FAMILIES
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.options import PRIORS, ModelOptions
from stanprog.mixed.prepare import prepare
from stanprog.mixed.program import Program
from stanprog.mixed.simulate import RNFL, simulate_cohort
from stanprog.mixed.variant import Variant


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("nested", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize("varying", [False, True])
def test_each_cluster_is_within_a_thousandth(family, nested, varying):
    three_dimensions = FAMILIES[family].skew and nested and varying
    for setting in ["typical"] if three_dimensions else SETTINGS:
        clusters = slice(1, None, 3) if three_dimensions else slice(None)
        stan, kernel = errors(family, nested, varying, setting, clusters=clusters)
        assert np.abs(stan).max() < 1e-3, setting
        assert np.abs(kernel).max() < 1e-3, setting


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(3))
def test_stan_and_the_kernel_agree_at_random_parameters(family, seed):
    rng = np.random.default_rng(seed)
    setting = {
        "scales": rng.lognormal([-1, -2.5, -1, -2.5], 1),
        "correlations": rng.uniform(-1, 1, 2),
        "same_day_share": rng.uniform(-0.9, 0.9),
        "noise_scale": rng.lognormal(-2, 0.5),
        "tail_df": 1 + rng.lognormal(1, 1.5),
        "noise_df": 1 + rng.lognormal(1, 1.5),
        "loggamma": rng.uniform(0.01, 3),
        "sech": rng.uniform(0.05, 0.95),
    }
    variant = with_both_terms(family, True, True, direction=(-1) ** seed)
    program = Program(hard_cohort(seed), variant, PRIORS)
    _, stan, kernel, _ = per_cluster(program, point(program, setting))
    np.testing.assert_allclose(stan, kernel, atol=1e-3, rtol=0)


@pytest.mark.parametrize("family", ["gaussian", "student", "sech"])
@pytest.mark.parametrize(("nested", "eyes"), [(False, 256), (False, 601), (True, 31), (True, 901)])
def test_the_blocks_hold_every_cluster_once(family, nested, eyes):
    cohort = prepare(stanprog.simulate("rnfl", eyes), ModelOptions(outcome="rnfl")).cohort
    program = Program(cohort, with_both_terms(family, nested, family != "gaussian"), PRIORS)
    at = point(program, SETTINGS["typical"])
    total = cmdstan.log_densities(program.target(), False, at[None])[0] + program.log_jacobian
    # A cluster counts for 2 at least, and its quadrature errs by 0.0001 or so.
    assert total == pytest.approx(per_cluster(program, at)[2].sum(), abs=1e-4 * eyes)


@pytest.mark.parametrize(("family", "shape"), [("loggamma", 0.1), ("sech", 0.97)])
def test_the_eyes_sds_are_their_errors_at_the_most_skewed_shape(family, shape):
    """There the nodes reach furthest, and the least weight on a far one would spoil a variance."""
    truth = {n: v for n, v in RNFL.items() if n != "tail_df"} | {"shape": shape}
    visits = simulate_cohort(400, 0, truth, family)
    cohort = prepare(visits, ModelOptions(outcome="rnfl")).cohort
    population = Population(Variant(family, True, True), {n: np.array([truth[n]]) for n in truth})
    found = population.summarise(cohort, [partial(summarise_eyes, Judgement())])
    error = found["slope"] - visits.groupby(["patient", "eye"])["true_slope"].first()
    assert found["slope_sd"].max() < 1.5
    assert np.mean(found["slope_sd"] ** 2) == pytest.approx(np.mean(error**2), rel=0.25)


@pytest.mark.parametrize("family", FAMILIES)
def test_points_undoes_report(family):
    options = ModelOptions(outcome="rnfl", covariates="age + sex", worse="higher")
    prepared = prepare(stanprog.simulate("rnfl", 40), options)
    program = Program(prepared.cohort, prepared.variant(family), PRIORS)
    target = program.target()
    free = np.random.default_rng(0).normal(size=(5, len(target.columns)))
    points = target.constrain(free)[0]
    np.testing.assert_allclose(
        program.points(program.report(target.named(points))), points, atol=1e-9
    )
