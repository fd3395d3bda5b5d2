import numpy as np
import pandas as pd
import pytest
from growth.reading import paper_programs

import stanprog
from stanprog.analyses.growth.simulate import simulate_atrophy
from stanprog.core.errors import InputError


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.assign(area=-d["area"]), {}, r"negative.*\(rows 2, 3"),
        (lambda d: d.query("years == 0"), {"model": "paper"}, "2 or more visits"),
        (lambda d: d.groupby(["patient", "eye"]).head(2), {}, "3 or more.*--no-random-slope"),
        (lambda d: d.assign(area=0), {}, "Too few eyes.*before the lesion"),
        (lambda d: d.assign(area=3.0), {}, "never changes"),
        (lambda d: d.assign(age=d["age"] * 12), {"age": "age"}, "ages in years"),
        (lambda d: d.assign(x=1), {"covariates": "x"}, "never varies"),
        (lambda d: d.assign(x=d["hypertension"]), {"covariates": "x + hypertension"}, "collinear"),
        (lambda d: d, {"covariates": "area"}, "its own covariate"),
        (lambda d: d, {"model": "mixed", "method": "iterated"}, "belongs to --model paper"),
        (lambda d: d, {"model": "paper", "by": "hypertension"}, "has no --by"),
        (lambda d: d, {"model": "paper", "covariates": "baseline"}, "no 'baseline'"),
        (lambda d: d, {"family": ["gaussian", "student"]}, "one --family"),
        (lambda d: d, {"preset": "rnfl"}, "no option 'preset'"),
        (lambda d: d, {"lambda_grid": (1, 0)}, "low and a higher"),
    ],
)
def test_bad_input_names_its_cause(atrophy, change, options, message):
    with pytest.raises(InputError, match=message):
        stanprog.fit_growth(change(atrophy), **options)


def test_zero_areas_are_left_out_with_a_record(atrophy):
    visits = atrophy.copy()
    first, second, third = visits.query("patient == 'P003'").index[:3]
    visits.loc[[first, third], "area"] = 0
    study, _ = paper_programs(visits, age="age")
    reasons = study.visits.excluded.set_index("row")["reason"]
    assert "before" in reasons[first + 2] and "after" in reasons[third + 2]
    eye = study.visits.eyes.query("patient == 'P003'").index[0]
    assert study.ages[eye] == pytest.approx(visits["age"][first], abs=0.01)
    assert study.delays[eye] == pytest.approx(visits["years"][second])


def test_a_baseline_age_is_that_of_the_first_row(atrophy):
    visits = atrophy.assign(age=atrophy.groupby("patient")["age"].transform("min"))
    first = visits.query("patient == 'P003'").index[0]
    visits.loc[first, "area"] = 0
    study, _ = paper_programs(visits, age="age")
    eye = study.visits.eyes.query("patient == 'P003'").index[0]
    assert study.ages[eye] == pytest.approx(visits["age"][first])


def test_without_ages_only_the_disease_age_is_given(quick, atrophy):
    plain, aged = quick(atrophy).eyes, quick(atrophy, age="age").eyes
    assert "onset_age" not in plain
    np.testing.assert_allclose(aged["onset_age"], aged["age"] - plain["disease_age"])


def test_one_eye_per_patient_drops_the_patient_effect(quick, atrophy):
    fit = quick(atrophy.query("eye == 'OD'").drop(columns="eye"))
    assert fit.converged and "patient_intercept_scale" not in set(fit.population["parameter"])


def test_shrinking_lesions_get_no_onset_and_a_reason(quick, atrophy):
    fit = quick(atrophy.assign(years=-atrophy["years"]), age="age")
    assert fit.eyes["onset_age"].isna().all()
    assert fit.eyes["onset_note"].str.contains("shrink").all()


def without(visits, column, share, seed):
    patients = visits["patient"].drop_duplicates().sample(frac=share, random_state=seed)
    return visits.assign(**{column: visits[column].mask(visits["patient"].isin(patients))})


def test_imputation_does_not_dilute_an_effect(quick):
    visits = simulate_atrophy(400, 1)
    options = {"covariates": "hypertension + hypercholesterolemia", "lambda_": 0.45}
    options |= {"lambda_step": 0.1, "imputations": 3}
    whole, pooled = (quick(v, **options) for v in (visits, without(visits, "hypertension", 0.4, 1)))
    first, second = (
        f.risk_factors.set_index("parameter").loc["rate:hypertension"] for f in (whole, pooled)
    )
    assert pooled.summary["eyes"] == 400 and pooled.summary["imputations"] == 3
    # Imputing without the areas would lose 40% of the effect, which is six standard errors.
    assert abs(second["estimate"] - first["estimate"]) < 1.5 * first["sd"]
    assert second["sd"] > 0.97 * first["sd"]


def test_imputed_values_are_possible_ones_and_shared_by_fellow_eyes(monkeypatch):
    monkeypatch.setattr("stanprog.analyses.growth.impute.WARM_UP", 0)
    visits = simulate_atrophy(60, 2)
    number = visits["patient"].str[3:].astype(int)
    visits["site"] = np.array(["a", "b", "c"])[number % 3]
    visits["foci"] = (number + (visits["eye"] == "OD")) % 4 + 1.0
    visits = without(without(visits, "site", 0.3, 1), "foci", 0.3, 2)
    study, programs = paper_programs(visits, covariates="site + foci", imputations=2)
    designs = np.array([cohort.eye_design for cohort in (p.cohort for p in programs)])
    assert {tuple(row) for row in designs[..., :2].reshape(-1, 2)} == {(0, 0), (0, 1), (1, 0)}
    assert set((designs[..., 2] + study.prepared.eye_terms[1].centre).round(9).ravel()) == {
        1,
        2,
        3,
        4,
    }
    assert (
        pd.DataFrame(designs[0, :, :2]).groupby(study.prepared.cohort.patient).nunique() == 1
    ).all(axis=None)
    changed = designs[0] != designs[1]
    assert changed.any() and not changed[study.values[0].notna(), :2].any()


def test_the_bayesian_fit_pools_imputations_and_complete_cases_are_an_option(quick, monkeypatch):
    monkeypatch.setattr("stanprog.analyses.growth.impute.WARM_UP", 0)
    visits = without(simulate_atrophy(60, 3), "hypertension", 0.25, 1)
    options = {"covariates": "hypertension", "lambda_": 0.45, "lambda_step": 0.1}
    pooled = quick(visits, method="auto", imputations=2, bootstrap=10, **options)
    complete = quick(visits, imputations=0, **options)
    assert pooled.converged and pooled.eyes["disease_age"].notna().all()
    assert len(pooled.eyes) - len(complete.eyes) == pooled.summary["eyes_imputed"] > 0
    assert len(pooled.predict(at=[3])) == len(pooled.eyes)
    assert len(complete.excluded) == visits["hypertension"].isna().sum()


def test_bootstrap_samples_that_miss_a_rare_category_are_left_out_and_reported(quick):
    visits = simulate_atrophy(40, 1)
    visits["rare"] = (visits["patient"] == "SIM000001").astype(int)
    fit = quick(visits, covariates="rare", bootstrap=100)
    assert 22 < fit.summary["bootstrap_incomplete"] < 52  # 100 / e, within three standard errors
    assert any("rare category" in note for note in fit.summary["notes"])
