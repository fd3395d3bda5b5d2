"""The patients' log-likelihoods that go to ArviZ, against dense multivariate densities."""

import arviz_stats
import numpy as np
import pytest
from scipy import special, stats

from stanprog.core.errors import InputError


def line(draw, name, rows):
    effects = [key for key in draw if key.startswith(f"{name}:")]
    return draw[name] + sum(draw[key] * rows[key.partition(":")[2]].to_numpy() for key in effects)


def dense(draw, rows):
    """Under constant noise. Only the paper's model scales the effects by the relative rate."""
    years, area = rows["years"].to_numpy(), rows["area"].to_numpy()
    rate, covariance = line(draw, "rate", rows), draw["noise_scale"] ** 2 * np.eye(len(rows))
    relative = 1 if "eye_slope_scale" in draw else rate / draw["mean_rate"]
    same_eye = np.equal.outer(*[rows["eye"].to_numpy()] * 2)
    for level, shared in (("patient", 1), ("eye", same_eye)):
        level_sd, slope_sd, rho = (
            draw.get(f"{level}_{name}", 0)
            for name in ("intercept_scale", "slope_scale", "correlation")
        )
        loading = np.array(
            [level_sd + rho * slope_sd * years, (1 - rho**2) ** 0.5 * slope_sd * years]
        )
        covariance += shared * ((relative * loading).T @ (relative * loading))
    law = stats.multivariate_normal(line(draw, "intercept", rows) + rate * years, covariance)
    return (
        law.logpdf(special.boxcox(area, draw["lambda"])) + (draw["lambda"] - 1) * np.log(area).sum()
    )


def check(fit, visits):
    tree = fit.to_arviz()
    found = tree["log_likelihood"]["area"]
    for chain, number in ((0, 0), (3, 57)):
        draw = {name: values[chain, number] for name, values in fit.draws.items()}
        for patient, rows in list(visits.groupby("patient"))[:6]:
            own = found.sel(patient=patient)[chain, number]
            assert float(own) == pytest.approx(dense(draw, rows), abs=1e-6)
    return tree


def test_the_default_models_draws_each_have_their_own_lambda(small, small_fit):
    tree = check(small_fit, small)
    # The effective number of parameters is about the 12 that the model has.
    assert 6 < arviz_stats.loo(tree).p < 18


def test_the_papers_model(bayes, atrophy):
    check(bayes, atrophy)


def test_a_fit_without_draws_is_refused(quick, atrophy):
    with pytest.raises(InputError, match="Bayesian"):
        quick(atrophy).to_arviz()
