"""The core takes any fixed columns and any small number of effects. Dense matrices check it."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

import stanprog
from stanprog.mixed.comparison import log_likelihoods
from stanprog.mixed.design import Design
from stanprog.mixed.kernel.posterior import Population
from stanprog.mixed.options import PRIORS, ModelOptions
from stanprog.mixed.prepare import prepare
from stanprog.mixed.program import Program
from stanprog.mixed.variant import Variant, covariance_factor


@dataclasses.dataclass(frozen=True)
class Polynomial(Design):
    degree: int = 2

    @property
    def effects(self):
        return ["intercept", "slope", "square", "cube"][: self.degree + 1]

    @property
    def shared_effects(self):
        return self.effects[:3]

    def random(self, cohort):
        return np.vander(cohort.years, self.degree + 1, increasing=True)


def dense(variant, p, cohort, patient):
    """A patient's log-likelihood, and their eyes' posterior means and covariance."""
    design, eyes = variant.design, np.flatnonzero(cohort.patient == patient)
    rows = np.isin(cohort.eye, eyes)
    _, z, x, by_eye = design.matrices(cohort)
    z = np.hstack([z[rows] * (cohort.eye[rows] == eye)[:, None] for eye in eyes])
    own, shared = (covariance_factor(p, *level) for level in variant.levels.items())
    shared = np.pad(shared, (0, len(own) - len(shared)))
    prior = np.kron(np.eye(len(eyes)), own @ own.T)
    prior += np.kron(np.ones((len(eyes),) * 2), shared @ shared.T)
    mean = np.tile([p[name] for name in design.effects], (len(eyes), 1))
    for i, name in enumerate(design.eye_columns):
        mean[:, :2] += np.outer(by_eye[eyes, i], [p[name], p[f"slope:{name}"]])
    residual = (
        cohort.outcome[rows] - z @ mean.ravel() - x[rows] @ [p[n] for n in design.fixed_names]
    )
    noise = p["same_day_share"] * np.equal.outer(*[cohort.day[rows]] * 2)
    np.fill_diagonal(noise, 1)
    joint = z @ prior @ z.T + p["noise_scale"] ** 2 * noise
    gain = np.linalg.solve(joint, z @ prior).T
    density = stats.multivariate_normal(cov=joint).logpdf(residual)
    return density, mean.ravel() + gain @ residual, prior - gain @ z @ prior


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_stan_and_numpy_match_dense_matrices(degree):
    """Eyes miss visits at random, so fellows start apart and some have only one."""
    rng = np.random.default_rng(degree)
    visits = stanprog.simulate("rnfl", 40, degree).sample(frac=0.6, random_state=degree)
    visits["device"] = rng.choice(list("abc"), len(visits))
    options = ModelOptions(outcome="rnfl", covariates="age + sex", visit_covariates="device")
    prepared = prepare(visits, options)
    cohort = prepared.cohort
    design = Polynomial(**vars(prepared.variant("gaussian").design), degree=degree)
    variant = Variant("gaussian", True, False, design=design, same_day=True)
    program = Program(cohort, variant, PRIORS)
    target = program.target()
    point = target.constrain(rng.normal(-0.5, 0.5, (1, len(target.columns))))[0]
    draws = program.report(target.named(point))
    assert list(draws) == variant.parameters

    def moments(chunk):
        own = chunk.own
        return {
            "mean": (chunk.eyes, own.mean[:, 0]),
            "covariance": (chunk.eyes, own.covariance[:, :, 0]),
        }

    found = Population(variant, draws).summarise(cohort, [log_likelihoods, moments])
    by_stan, size = program.log_likelihoods(draws)[0], degree + 1
    for patient in np.unique(cohort.patient):
        density, mean, covariance = dense(
            variant, {n: v[0] for n, v in draws.items()}, cohort, patient
        )
        eyes = cohort.patient == patient
        assert by_stan[eyes].sum() == pytest.approx(density, abs=1e-5)
        assert found["log_likelihood"][0, eyes].sum() == pytest.approx(density, abs=1e-7)
        np.testing.assert_allclose(found["mean"][:, eyes].T.ravel(), mean, atol=1e-7)
        last = found["covariance"][..., eyes][..., -1]
        np.testing.assert_allclose(last, covariance[-size:, -size:], atol=1e-6)
