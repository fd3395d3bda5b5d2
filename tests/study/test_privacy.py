"""Nothing in a release rests on fewer than five patients."""

import dataclasses
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from study.releasing import ANALYSES, LABEL, MIXED, released

import stanprog
from stanprog.core.commands import COMMANDS, function_of
from stanprog.core.declaration import Release, Table
from stanprog.core.result import Result
from stanprog.report.pooled import pooled_bins
from stanprog.study.basis import Basis, mentioned
from stanprog.study.plan import Job
from stanprog.study.shareable import shared
from stanprog.study.support import differ_by_few, rests_on_few, with_constant
from stanprog.study.suppression import shared_tables, suppressed


def rates(folder, cohort, **options):
    return released(folder, cohort, {"command": "rates", **MIXED, **options})


def first(cohort, patients):
    return cohort["patient"].isin(cohort["patient"].unique()[:patients])


@pytest.fixture
def cohort():
    return stanprog.simulate("rnfl", 50)


def test_only_the_columns_that_the_study_names_are_released(cohort, tmp_path):
    cohort = cohort.assign(diagnosis="POAG", **{"onset age": cohort["age"] - 10})
    files = rates(tmp_path, cohort, covariates="onset age")
    described = pd.read_csv(tmp_path / "release/results/rates/baseline.csv")["characteristic"]
    assert set(described) == {"visits", "follow-up, years", "baseline rnfl", "onset age"}
    assert files["stand-in/1_simulated.csv"].startswith("patient,eye,years,rnfl,onset age,simul")
    assert mentioned("C(site) + `iop (max)`", ["c", "Site", "iop", "IOP (max)"]) == [
        "Site",
        "IOP (max)",
    ]


def test_a_rare_category_cannot_be_found_by_subtraction(cohort, tmp_path):
    cohort["sex"] = cohort["sex"].mask(first(cohort, 2), "unstated")
    files = rates(tmp_path, cohort, describe="sex")
    table = pd.read_csv(tmp_path / "release/results/rates/baseline.csv")
    sexes = table.query("characteristic == 'sex'")
    assert set(sexes["level"]) == {"F", "M"} and sexes[["count", "share"]].count().tolist() == [
        1,
        1,
    ]
    assert "part of baseline.csv" in json.loads(files["release.json"])["withheld"]["rates"]
    again = stanprog.reproduce(tmp_path / "release", tmp_path / "again", data=tmp_path, cache=True)
    assert again.status == 0 and "identical" in repr(again)


@pytest.mark.parametrize(("patients", "refused"), [(4, True), (5, False)])
def test_a_reference_category_needs_five_patients_not_five_eyes(
    cohort, tmp_path, patients, refused
):
    pairs = cohort.groupby("patient")["eye"].nunique().loc[lambda eyes: eyes == 2].index
    cohort["site"] = np.where(cohort["patient"].isin(pairs[:patients]), "A", "B")
    if refused:
        with pytest.raises(stanprog.InputError, match=r"'site'.*fewer than 5 patients"):
            rates(tmp_path, cohort, covariates="age + site")
        assert not (tmp_path / "release").exists()
    else:
        files = rates(tmp_path, cohort, covariates="age + site")
        assert "slope:site[B]" in files["results/rates/population.csv"]


@pytest.mark.parametrize(
    "options", [{"covariates": "a * b"}, {"covariates": "cut(x, 2)"}, {"by": "x"}]
)
def test_a_small_corner_band_or_group_is_refused_in_an_untidy_file(cohort, tmp_path, options):
    number, _ = pd.factorize(cohort["patient"])
    cohort = cohort.assign(
        a=number < 15, b=(number >= 12) & (number < 24), x=np.minimum(number // 3, 1) * 5
    )
    cohort.loc[7, ["rnfl", "years"]] = np.nan
    with pytest.raises(stanprog.InputError, match="fewer than 5 patients"):
        rates(tmp_path, cohort, **options)


@pytest.mark.parametrize("name", ["1043{:02}".format, lambda i: "Smith" + "abcdefghij"[i % 10] * i])
def test_identifiers_of_any_shape_stop_a_release(cohort, tmp_path, name):
    number, _ = pd.factorize(cohort["patient"])
    cohort = cohort.assign(patient=list(map(name, number)), proband=list(map(name, number % 3)))
    for options in ({"covariates": "C(proband)"}, {"name": f"without {name(7)}"}):
        with pytest.raises(stanprog.InputError, match="would hold"):
            rates(tmp_path, cohort, **options)
    assert name(7) not in "".join(rates(tmp_path, cohort, describe="C(patient)").values())


def test_numbered_sites_and_a_surname_that_is_a_category_are_not_identifiers(cohort, tmp_path):
    number, _ = pd.factorize(cohort["patient"])
    names = np.where(number == 0, "White", number.astype(str))
    cohort = cohort.assign(patient=names, site=number % 3, race=np.where(number % 2, "White", "B"))
    files = rates(tmp_path, cohort, covariates="C(site) + race")
    assert "race[White]" in files["results/rates/population.csv"]


def test_a_date_that_became_a_category_stops_a_release(cohort, tmp_path):
    cohort["operated"] = np.where(first(cohort, 15), "2019-04-01", "2020-05-02")
    with pytest.raises(stanprog.InputError, match=r"would hold '20..-..-..'"):
        rates(tmp_path, cohort, covariates="operated")


def test_analyses_that_differ_by_a_few_patients_are_not_released_together(cohort, tmp_path):
    whole = {"command": "rates", "name": "all", **MIXED}
    parts = whole | {"name": "parts", "subgroups": "sex"}
    assert "results/parts/F/population.csv" in released(tmp_path, cohort, whole, parts)
    with pytest.raises(stanprog.InputError, match="by subtraction"):
        released(tmp_path, cohort.assign(sex=cohort["sex"].mask(first(cohort, 1))), whole, parts)

    cohort["sector"] = cohort["rnfl"].mask(first(cohort, 1))
    files = released(tmp_path, cohort, whole | {"outcome": ["rnfl", "sector"]})
    assert "results/all/rnfl/baseline.csv" in files and "results/all/sector/population.csv" in files
    assert "results/all/sector/baseline.csv" not in files


def test_groups_of_two_analyses_may_not_differ_by_a_few_patients(cohort, tmp_path):
    cohort = cohort.assign(a=first(cohort, 12), b=first(cohort, 13))
    one, two = ({"command": "rates", "name": name, **MIXED} for name in ("one", "two"))
    for other in ({"by": "b"}, {"subgroup": "b=True"}):
        with pytest.raises(stanprog.InputError, match="by subtraction"):
            released(tmp_path, cohort, one | {"by": "a"}, two | other)

    # Half of the patients are in the second analysis, and all but one of those with `a`.
    cohort["half"] = first(cohort, 20) & ~first(cohort, 1)
    both = (one | {"describe": "a"}, two | {"describe": "a", "subgroup": "half=True"})
    files = released(tmp_path, cohort, *both)
    assert "results/one/baseline.csv" in files and "results/two/baseline.csv" not in files


def test_an_arm_or_a_change_of_slope_needs_five_patients_with_follow_up(cohort, tmp_path):
    cohort["arm"] = np.where(first(cohort, 8), "drug", "sham")
    left = first(cohort, 8) & ~first(cohort, 2) & cohort.duplicated(["patient", "eye"])
    with pytest.raises(stanprog.InputError, match=r"'arm'.*5 patients with follow-up"):
        rates(tmp_path, cohort[~left], arm="arm", control="sham")
    cohort["operated"] = np.select([first(cohort, 3), first(cohort, 12)], [1.6, 30], np.nan)
    with pytest.raises(stanprog.InputError, match="5 patients"):
        rates(tmp_path, cohort, change_at="operated")


def test_a_mean_age_at_onset_or_a_remainder_of_groups_needs_five_patients(tmp_path):
    for command, option, message in (("growth", "age", "recorded"), ("distribution", "by", "out")):
        kind, eyes, settings = ANALYSES[command]
        cohort = stanprog.simulate(kind, eyes)
        few, site = first(cohort, 2), pd.factorize(cohort["patient"])[0] % 2
        cohort = cohort.assign(age=np.where(few, 70 + site, np.nan), by=np.where(few, np.nan, site))
        with pytest.raises(stanprog.InputError, match=f"{message}.* fewer than 5 patients"):
            released(tmp_path, cohort, {"command": command, **settings, option: option})


def test_a_rare_label_that_is_declared_missing_stops_a_release(cohort, tmp_path):
    cohort["sex"] = cohort["sex"].mask(first(cohort, 1), LABEL)
    with pytest.raises(stanprog.InputError, match=r"would hold .*sister"):
        rates(tmp_path, cohort, covariates="sex", missing=[LABEL])


def test_the_flow_and_the_summary_give_no_small_rule_or_censored_count(cohort, tmp_path):
    cohort["signal"] = np.where(cohort.groupby(["patient", "eye"]).cumcount() == 1, 1, 9)
    cohort.loc[0, "rnfl"] = np.nan
    floor = cohort.query("signal == 9")["rnfl"].min().item() + 0.05
    files = rates(tmp_path, cohort, quality="signal>=5", floor=floor)
    summary = json.loads(files["results/rates/summary.json"])
    assert summary["rows_excluded"] is None and summary["notes"] == ["These data are simulated."]
    assert not [key for key in summary if "censor" in key]
    flow = pd.read_csv(tmp_path / "release/results/rates/flow.csv")
    assert flow["visits"].tolist() == [len(cohort) - 1, summary["visits"]]


@pytest.mark.parametrize("patients", [4, 5])
def test_a_curves_model_does_not_give_the_longest_follow_up_of_a_few(cohort, tmp_path, patients):
    last = first(cohort, patients) & ~cohort.duplicated(["patient", "eye"], keep="last")
    files = rates(tmp_path, cohort.assign(years=cohort["years"].mask(last, 13.7531)), curve=2)
    assert ("13.7531" in "".join(files.values())) == (patients == 5)
    assert "results/rates/curve.csv" in files


def test_a_share_of_a_few_eyes_is_withheld_with_its_complement():
    shares = pd.DataFrame({"category": list("abc"), "share": [0.02, 0.2, 0.78]})
    assert suppressed(shares, Table(share="share", within=()), basis(50))["share"].tolist() == [
        0.78
    ]


def test_the_search_for_a_few_patients_agrees_with_trying_every_few():
    rng, answers = np.random.default_rng(0), []
    for _ in range(40):
        columns = with_constant((rng.random((16, 2)) < rng.uniform(0.25, 0.5)).astype(float))
        rank = np.linalg.matrix_rank(columns)
        rests = np.array(
            [np.delete(columns, few, 0) for few in itertools.combinations(range(16), 4)]
        )
        answers.append((np.linalg.matrix_rank(rests) < rank).any())
        assert rests_on_few(columns, np.arange(16)) == answers[-1]
    assert 5 < sum(answers) < 35


@pytest.mark.parametrize(("fewer", "found"), [(0, False), (1, True), (4, True), (5, False)])
def test_large_cohorts_that_differ_by_a_few(fewer, found):
    eyes = pd.DataFrame({"patient": np.arange(4000) // 2, "eye": ["OD", "OS"] * 2000})
    assert differ_by_few([eyes, eyes[:1000], eyes[1000 + 2 * fewer :]]) == found


def basis(patients):
    """Of patients with two eyes each."""
    eyes = np.arange(2 * patients)
    return Basis(pd.DataFrame({"patient": eyes // 2, "eye": eyes % 2}), set())


def test_no_withheld_part_of_a_total_is_small():
    rng = np.random.default_rng(1)
    for _ in range(100):
        sizes = rng.choice([0, 1, 2, 8, 9, 30], 5)
        table = pd.DataFrame({"group": list("abcde"), "eyes": sizes, "slope": 1.0})
        kept = suppressed(table, Table(size="eyes", within=()), basis(100))["eyes"]
        assert not kept.between(1, 8).any()
        assert kept.empty or not 0 < sizes.sum() - kept.sum() < 9


def test_nested_rows_counts_and_quantiles_give_no_few_away():
    table = pd.DataFrame({"visit": range(6), "eyes": [100, 98, 60, 58, 17, 3], "median": 1.2345})
    table = table.assign(fast=[20, 20, 2, 0, 15, 0], max=9.0)
    kept = suppressed(table, Table(size="eyes", nested=True, counts=("fast",)), basis(50))
    assert kept["eyes"].tolist() == [100, 60, 17] and "max" not in kept
    assert kept["fast"].dropna().tolist() == [20]
    assert kept["median"].dropna().tolist() == [1.23, 1.23]


def test_what_is_too_small_for_one_table_goes_from_all_and_undeclared_goes_nowhere(monkeypatch):
    rules = {"groups": Table(size="eyes", within=()), "effects": Table(), "eyes": Table()}
    rules["again"] = Table(repeats=("groups",))
    command = dataclasses.replace(COMMANDS["rates"], release=Release(tables=rules))
    monkeypatch.setitem(COMMANDS, "rates", command)
    effects = pd.DataFrame({"group": list("abc"), "estimate": 0.5})
    tables = {"groups": effects.assign(eyes=[68, 30, 2]), "eyes": basis(50).eyes}
    tables |= dict.fromkeys(["effects", "again", "undeclared"], effects)
    kept = shared_tables("rates", Result({}, tables), basis(50))
    assert {name: table["group"].tolist() for name, table in kept.items()} == {
        "groups": ["a"],
        "effects": ["a"],
    }


def test_every_bin_of_a_histogram_has_five_patients():
    rng = np.random.default_rng(2)
    for eyes in (12, 40, 500):
        values, patient = rng.standard_t(2, eyes), np.arange(eyes) // 2
        edges, counts = pooled_bins(values, patient, 5)
        bins = pd.Series(patient).groupby(np.digitize(values, edges))
        assert bins.nunique().min() >= 5 and np.abs(bins.size() - counts).max() <= 2


def test_a_note_or_a_summary_gives_no_row_count_or_value(cohort, tmp_path):
    cohort.loc[first(cohort, 1), "rnfl"] = np.nan
    job = Job("rates", "rates", {"data": tmp_path / "eyes.csv"}, MIXED)
    cohort.to_csv(job.inputs["data"], index=False)
    result = stanprog.fit_rates(job.inputs["data"], **MIXED)
    result.summary["notes"] += ["Left out row 17.", "The category 'rare' was merged."]
    result.summary.update(progressing=2, fastest_eye=-9.1)
    summary = shared(job, result).summary
    assert summary["notes"] == ["These data are simulated."] and "fastest_eye" not in summary
    assert summary["progressing"] is None and summary["rows_excluded"] is None


def scrambled(value, rng, per_eye):
    """With every number that belongs to one eye or visit changed."""
    if isinstance(value, dict):
        return {key: scrambled(item, rng, per_eye) for key, item in value.items()}
    if isinstance(value, list):
        return [scrambled(item, rng, per_eye) for item in value]
    if isinstance(value, pd.DataFrame) and "patient" in value:
        numbers = value.select_dtypes(float)
        return value.assign(**(numbers * rng.uniform(0.9, 1, (len(value), 1))))
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and len(value) in per_eye:
        return value * rng.uniform(0.9, 1, value.shape)
    return value


def figures_of_single_eyes(command):
    kind, eyes, settings = ANALYSES[command]
    result = function_of(command)(stanprog.simulate(kind, eyes), **settings, jobs=1)
    parts = {"tables": result.tables, "details": result.details}
    counts = {result.summary[key] for key in ("patients", "eyes", "visits")}
    other = dataclasses.replace(result, **scrambled(parts, np.random.default_rng(0), counts))
    before, after = result.report_files(), other.report_files()
    return {name[8:-4] for name in before if name[-4:] == ".svg" and before[name] != after[name]}


@pytest.mark.parametrize(
    "command", [c for c in ANALYSES if COMMANDS[c].release.figures and c != "detection"]
)
def test_no_released_figure_of_a_small_cohort_moves_with_single_eyes(command):
    moving = figures_of_single_eyes(command)
    assert not moving & set(COMMANDS[command].release.figures)
    assert command != "rates" or {"slopes", "shrinkage"} <= moving
