"""Stan's likelihood and the eyes' posteriors, against dense multivariate normal algebra."""

import dataclasses

import numpy as np
import pytest
from growth.reading import paper_program
from scipy import special, stats

from stanprog.analyses.growth.fitted import expected
from stanprog.analyses.growth.paper import maximum
from stanprog.analyses.growth.paper.posterior import eye_lines, patient_log_likelihoods
from stanprog.analyses.growth.paper.program import EFFECTS, LAMBDA
from stanprog.analyses.growth.simulate import simulate_atrophy
from stanprog.mixed import boxcox
from stanprog.visits.cohort import Cohort


def some_program(random_slope):
    visits = simulate_atrophy(24, 3).query("patient != 'SIM000002' or years == 0")
    return paper_program(visits, covariates="hypertension + age", random_slope=random_slope)


def dense(cohort, population, patient):
    """One patient's log-likelihood, and the mean and covariance of their eyes' lines."""
    v = {name: values[0] for name, values in population.values.items()}
    eyes = np.flatnonzero(cohort.patient == patient)
    rows = np.isin(cohort.eye, eyes)

    def covariance(level):
        sd = np.array([v[f"{level}_intercept_scale"], v.get(f"{level}_slope_scale", 0)])
        rho = v.get(f"{level}_correlation", 0)
        return np.outer(sd, sd) * [[1, rho], [rho, 1]]

    level, rate = (
        v[name] + cohort.eye_design[eyes] @ [v[f"{name}:{c}"] for c in population.columns]
        for name in ("intercept", "rate")
    )
    relative, mean = rate / v["mean_rate"], np.column_stack([level, rate]).ravel()
    prior = np.kron(np.outer(relative, relative), covariance("patient"))
    prior += np.kron(np.diag(relative**2), covariance("eye"))
    times = zip(cohort.eye[rows], cohort.years[rows], strict=True)
    design = np.array([np.kron(eyes == eye, [1, t]) for eye, t in times])
    total = design @ prior @ design.T + v["noise_scale"] ** 2 * np.eye(rows.sum())
    z = special.boxcox(cohort.outcome[rows], v["lambda"])
    height = stats.multivariate_normal(design @ mean, total).logpdf(z)
    gain = prior @ design.T @ np.linalg.inv(total)
    jacobian = (v["lambda"] - 1) * np.log(cohort.outcome[rows]).sum()
    return height + jacobian, mean + gain @ (z - design @ mean), prior - gain @ design @ prior


@pytest.mark.parametrize("random_slope", [False, True])
def test_stan_and_numpy_agree_with_the_dense_model(random_slope):
    program, rng = some_program(random_slope), np.random.default_rng(1)
    points = program.guess() + 0.03 * program.free * rng.standard_normal((4, len(program.free)))
    points[:, LAMBDA] = [-0.4, 0, 3e-6, 0.8]
    cohort = program.cohort
    for point, stan in zip(points, maximum.log_likelihoods(program, points), strict=True):
        population = program.population(point)
        heights, means, covariances = zip(
            *(dense(cohort, population, p) for p in range(program.patients)), strict=True
        )
        lines = eye_lines(cohort, population)
        blocks = [c[i : i + 2, i : i + 2] for c in covariances for i in range(0, len(c), 2)]
        # Stan's data are rounded to 12 places, and nothing else is approximate.
        assert stan == pytest.approx(sum(heights), abs=1e-6)
        np.testing.assert_allclose(patient_log_likelihoods(cohort, population)[:, 0], heights)
        np.testing.assert_allclose(lines.mean[..., 0].T.ravel(), np.concatenate(means))
        np.testing.assert_allclose(lines.covariance[..., 0].T, blocks, atol=1e-10)


@pytest.mark.parametrize("iterated", [False, True])
def test_a_patient_drawn_twice_counts_as_two_patients(atrophy, risks, iterated):
    program = paper_program(atrophy, covariates=risks, lambda_=0.45)
    cohort, count = program.cohort, program.patients
    weights = np.random.default_rng(2).multinomial(count, np.full(count, 1 / count))
    sizes = np.bincount(cohort.patient)
    stan_order = np.concatenate([np.flatnonzero(sizes == 2), np.flatnonzero(sizes == 1)])
    drawn = np.repeat(stan_order, weights)
    eyes = np.concatenate([np.flatnonzero(cohort.patient == patient) for patient in drawn])
    rows = np.concatenate([np.flatnonzero(cohort.eye == eye) for eye in eyes])
    copied = Cohort(
        eye=np.repeat(np.arange(len(eyes)), cohort.visits[eyes]),
        years=cohort.years[rows],
        outcome=cohort.outcome[rows],
        visit_design=cohort.visit_design[rows],
        patient=np.repeat(np.arange(count), sizes[drawn]),
        eye_design=cohort.eye_design[eyes],
    )
    literal = dataclasses.replace(program, cohort=copied)
    peak, _ = maximum.find_optimum(program, iterated)
    (point,), (converged,) = maximum.refit(program, peak, peak.point[None], weights[None])
    found, wanted = (
        program.report(point),
        literal.report(maximum.find_optimum(literal, iterated)[0].point),
    )
    assert converged
    for name in ("rate", "rate:hypertension", "rate:hypercholesterolemia", "noise_scale"):
        assert found[name] == pytest.approx(wanted[name], abs=3e-4)  # 0.03 standard errors


@pytest.mark.parametrize("grid", [False, True])
@pytest.mark.parametrize("iterated", [False, True])
def test_newtons_steps_find_the_refits_that_lbfgs_does(monkeypatch, risks, iterated, grid):
    program = paper_program(simulate_atrophy(100, 4), covariates=risks)
    peak, count = maximum.find_optimum(program, iterated)[0], program.patients
    starts = np.tile(peak.point, (4, 1))
    asked = {"weights": np.random.default_rng(3).multinomial(count, np.full(count, 1 / count), 4)}
    if grid:
        starts[:, LAMBDA], asked = [0.1, 0.3, 0.5, 0.8], {"hold_power": True}
    with monkeypatch.context() as patch:
        patch.delattr(maximum.cmdstan, "optimise")
        stepped, converged = maximum.refit(program, peak, starts, **asked)
    monkeypatch.setattr(maximum, "NEWTON_STEPS", 0)
    climbed, _ = maximum.refit(program, peak, starts, **asked)
    # Either may stop 0.002 short of the maximum, which is 0.06 standard errors.
    assert converged.all()
    assert (np.abs(stepped - climbed) <= 0.1 * np.linalg.norm(peak.root, axis=1)).all()


def test_a_null_covariate_leaves_no_ridge():
    """Samples must be free to change the effect's sign while the level's effect keeps its own."""
    visits = simulate_atrophy(150, 1)
    visits["area"] = (visits["area"] ** 0.5 + 0.5 * visits["smoker"]) ** 2
    program = paper_program(visits, covariates="smoker", lambda_=0.5)
    peak, _ = maximum.find_optimum(program, False)
    start = peak.point.copy()
    start[EFFECTS] *= -1
    (point,), (converged,) = maximum.refit(program, peak, start[None])
    assert peak.converged and converged
    assert maximum.log_likelihoods(program, point[None])[0] == pytest.approx(
        peak.log_likelihood, abs=0.01
    )


@pytest.mark.parametrize("power", [-0.5, 0, 1e-12, 0.45, 1])
def test_the_scale_is_scipys_and_inverts(power):
    area = np.array([0.001, 0.05, 1, 40])
    np.testing.assert_allclose(boxcox.transform(area, power), special.boxcox(area, power))
    np.testing.assert_allclose(boxcox.inverse(special.boxcox(area, power), power), area)


def test_areas_past_the_end_of_the_scale():
    assert boxcox.inverse(np.array([-2.0, -5.0]), 0.5).tolist() == [0, 0]
    assert boxcox.inverse(np.array([2.0, 5.0]), -0.5).tolist() == [np.inf, np.inf]


@pytest.mark.parametrize("power", [0, 0.45])
def test_expected_area_is_the_mean_over_all_residuals(power):
    rng = np.random.default_rng(4)
    fitted, residuals = rng.uniform(-1, 4, 50), 0.3 * rng.standard_normal(3000)
    brute = np.nan_to_num(special.inv_boxcox(fitted[:, None] + residuals, power)).mean(axis=1)
    np.testing.assert_allclose(expected(fitted, residuals, power), brute, rtol=3e-4)
