"""New eyes and trials under a saved growth model."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanprog
from stanprog.core.errors import InputError


def known_model(**changes):
    """Parameters without uncertainty, so that forecasts have a closed form."""
    parameters = {"lambda": 0.0, "rate": 0.2, "intercept": 1.5, "noise_scale": 0.3}
    parameters |= {"eye_intercept_scale": 0.3, "patient_intercept_scale": 0.4} | changes
    return {
        "format_version": 1,
        "kind": "growth",
        "columns": {"outcome": "area", "patient": "patient", "eye": None, "time": "years"},
        "method": "auto",
        "onset_area": 0.05,
        "covariates": [],
        "covariate_mean": [],
        "covariate_covariance": [],
        "parameters": parameters,
        "draws": {name: [value] for name, value in parameters.items()},
    }


def test_an_unmeasured_eye_learns_from_its_fellow_and_has_a_lognormal_forecast():
    visits = pd.DataFrame({"patient": "a", "eye": ["OD", "OS"], "years": 0, "area": [20, None]})
    scored = stanprog.predict(known_model(), visits, at=[2], until=30)
    level = stats.norm(1.5 + 0.16 / 0.34 * (np.log(20) - 1.5), np.sqrt(0.25 - 0.16**2 / 0.34))
    area = stats.lognorm(np.sqrt(level.var() + 0.09), scale=np.exp(level.mean() + 0.4))
    row, eye = scored.forecast.query("eye == 'OS' and years == 2").iloc[0], scored.eyes.iloc[1]
    assert scored.eyes["visits"].tolist() == [1, 0]
    # The naive back-transformation is 12% too low here.
    assert row["predicted"] == pytest.approx(area.mean(), rel=0.005)
    limits = row[["lower", "lower_50", "upper_50", "upper"]]
    assert list(limits) == pytest.approx(area.ppf([0.025, 0.25, 0.75, 0.975]), rel=0.03)
    until = (np.log(30) - level.ppf([0.975, 0.5, 0.025])) / 0.2
    found = eye[["years_until_lower", "years_until", "years_until_upper"]]
    assert list(found) == pytest.approx(until, abs=0.05)


def test_a_file_with_no_measurement_gets_the_populations_forecast():
    visits = pd.DataFrame({"patient": ["a"], "years": [0], "area": [np.nan]})
    predicted = stanprog.predict(known_model(), visits).forecast["predicted"]
    assert predicted[0] == pytest.approx(np.exp(1.5 + 0.34 / 2), rel=0.01)


def test_scoring_the_fitted_eyes_repeats_the_fit_whoever_else_is_in_the_file(bayes, atrophy):
    scored = stanprog.predict(bayes, atrophy.query("patient > 'P050'"), age="age").eyes
    own = bayes.eyes.query("patient > 'P050'").reset_index(drop=True)
    pd.testing.assert_frame_equal(scored, own, check_dtype=False)
    assert len(bayes.predict(at=[1, 2])) == 2 * 150


def test_a_damaged_model_or_an_impossible_target_is_bad_input(atrophy):
    with pytest.raises(InputError, match="damaged"):
        stanprog.predict(known_model(rate=None), atrophy)
    with pytest.raises(InputError, match="positive area"):
        stanprog.predict(known_model(), atrophy, until=-20)


def test_a_first_format_model_sizes_a_trial_and_says_what_it_lacks():
    model = known_model(eye_slope_scale=0.1, eye_correlation=0)
    found = stanprog.power(model, slowing=0.5, per_arm=30, simulations=100).summary
    unit = np.sqrt(4) / 2  # From log area to √area, at the typical area, rounded.
    assumed = [found[name] / unit for name in ("rate", "rate_sd", "noise_sd")]
    assert assumed == pytest.approx([0.2, 0.1, 0.3], abs=0.002)
    assert "Fit it again" in found["notes"][0]


def test_an_eye_without_a_fellow_borrows_from_no_other_patient(quick, atrophy):
    fit = quick(atrophy)
    alone = pd.DataFrame({"patient": "a", "eye": "OD", "years": [0, 1], "area": [2.0, 2.6]})
    others = pd.DataFrame({"patient": "z", "eye": ["OD", "OS"], "years": 0, "area": 30.0})
    first, second = (
        stanprog.predict(fit, data, at=3).forecast["predicted"][0]
        for data in (alone, pd.concat([alone, others]))
    )
    assert second == pytest.approx(first, rel=1e-6)


def test_lesions_that_all_shrink_mirror_those_that_grow(quick):
    """Reversing time negates every rate. It moves the baseline too, so the fits differ a little."""
    cohort = stanprog.simulate("atrophy", 60)
    forward, backward = (
        quick(cohort.assign(years=way * cohort["years"]), covariates="hypertension", lambda_=0.45)
        .population.set_index("parameter")
        .loc[["rate", "rate:hypertension"]]
        for way in (1, -1)
    )
    assert ((forward["estimate"] + backward["estimate"]).abs() < forward["sd"]).all()
