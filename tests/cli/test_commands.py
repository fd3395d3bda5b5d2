import json
import os
import subprocess
import sys

import arviz_stats
import pandas as pd
import pytest
import xarray

import stanprog
from stanprog.core.commands import COMMANDS, PUBLIC

QUICK = {"outcome": "rnfl", "family": "gaussian", "noise": "constant"}


@pytest.fixture(scope="module")
def fit():
    return stanprog.fit_rates(stanprog.simulate("rnfl", 60), **QUICK)


def test_help_answers_without_importing_pandas():
    script = f"""
import contextlib, sys
from stanprog.cli.main import main
for words in [[], *([name] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
assert not {{"pandas", "numpy"}} & set(sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "--min-tail-df" in done.stdout


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_loads(name):
    assert callable(getattr(stanprog, name))


def test_the_demo_writes_the_promised_files_and_says_it_is_simulated(cli, tmp_path):
    status, out, err = cli("demo", "--eyes", 200, "--out", tmp_path)
    assert status == 0 and "simulated" in out and "Fitting" in err
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert {"patients", "eyes", "visits", "family", "method", "converged", "from_cache"} <= set(
        summary
    )
    columns = {
        "population": "parameter estimate sd lower upper ess_bulk ess_tail r_hat",
        "eyes": "patient eye visits intercept slope slope_sd slope_lower slope_upper p_progressing "
        "progressing category ols_slope ols_p",
        "comparison": "family waic elpd_loo",
        "excluded": "row patient eye reason",
    }
    for name, names in columns.items():
        assert set(names.split()) <= set(pd.read_csv(tmp_path / f"{name}.csv"))
    page = (tmp_path / "report.html").read_text()
    assert "These data are simulated" in page and 'src="http' not in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rates", "absent.csv", "--outcome", "y"], "no file"),
        (["rates", "absent.csv"], "--outcome is needed"),
        (["rates", "absent.csv", "--outcome", "y", "--seed", "x"], "--seed must be a number"),
        (["rates", "absent.csv", "--colour"], "unrecognized"),
        (["simulate", "rnfl", "--eyes", "0"], "--eyes must be"),
        ([], "required"),
        (["rate"], "Did you mean 'rates'"),
        (["rates", "absent.csv", "--min_visits", "3"], "Did you mean '--min-visits'"),
        (["rates", "absent.csv", "--patient", "Patient", "ID"], "quotes"),
        (["rates", "absent.csv", "--outcome", "y", "--valid-range", "-4,-9"], "a low and a higher"),
        (["simulate", "rnfl", "--out", "cohort.xlsx"], "written as CSV"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(cli, words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli(*words)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err
    assert not list(tmp_path.iterdir())


def test_help_opens_with_what_is_required(cli, capsys):
    with pytest.raises(SystemExit):
        cli("rates", "--help")
    assert capsys.readouterr().out.startswith(
        "usage: stanprog rates FILE --outcome COLUMN [options]"
    )


@pytest.mark.parametrize("words", [["age", "--covariates", "sex"], ["age, sex"]])
def test_covariates_given_apart_all_count(cli, tmp_path, words):
    stanprog.simulate("rnfl", 60).to_csv(tmp_path / "visits.csv")
    quick = [f"--{name}={value}" for name, value in (QUICK | {"method": "ml"}).items()]
    out = ["--out", tmp_path / "out", "--no-report"]
    assert cli("rates", tmp_path / "visits.csv", *quick, *out, "--covariates", *words)[0] == 0
    assert {"age", "sex[M]"} <= set(stanprog.load(tmp_path / "out").population["parameter"])


def test_simulate_never_overwrites_real_data(cli, tmp_path):
    path = tmp_path / "cohort.csv"
    assert [cli("simulate", "field", "--eyes", 9, "--out", path)[0] for _ in range(2)] == [0, 0]
    path.write_text("patient,md\n")
    assert cli("simulate", "field", "--out", path)[0] == 2 and path.read_text() == "patient,md\n"


def test_a_saved_fit_opens_whole_and_its_posterior_is_arviz(fit, tmp_path):
    opened = stanprog.load(fit.save(tmp_path))
    assert (opened.summary, opened.model) == (fit.summary, fit.model)
    for name, table in fit.tables.items():
        pd.testing.assert_frame_equal(opened.tables[name], table, check_exact=True)
    assert opened.posterior.equals(xarray.load_datatree(tmp_path / "posterior.nc"))
    ess = arviz_stats.ess(opened.posterior)["slope"].item()
    assert ess == pytest.approx(fit.population.set_index("parameter")["ess_bulk"]["slope"])


def test_a_new_run_replaces_its_own_files_and_no_others(fit, tmp_path):
    fit.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    stanprog.fit_rates(stanprog.simulate("rnfl", 60), method="ml", **QUICK).save(
        tmp_path, report=False
    )
    assert not (tmp_path / "posterior.nc").exists() and not (tmp_path / "report.html").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"
    with pytest.raises(stanprog.InputError, match="results of 'rates'"):
        stanprog.power(fit, slowing=0.3, per_arm=9, simulations=100).save(tmp_path)


def test_a_users_file_of_the_same_name_is_never_overwritten(fit, tmp_path):
    (tmp_path / "eyes.csv").write_text("mine")
    with pytest.raises(stanprog.InputError, match=r"already holds eyes\.csv"):
        fit.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_users_text_stays_text(tmp_path):
    name, patient = "<script>$\\frac$", "=HYPERLINK(1)"
    cohort = stanprog.simulate("rnfl", 60).rename(columns={"rnfl": name, "age": "mm/Hg"})
    cohort["patient"] = patient + cohort["patient"]
    stanprog.fit_rates(cohort, **QUICK | {"outcome": name}, covariates="mm/Hg").save(tmp_path)
    assert "<script>" not in (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;$\\frac$" in (tmp_path / "figures" / "slopes.svg").read_text()
    assert pd.read_csv(tmp_path / "eyes.csv")["patient"].str.startswith("'=").all()
    assert stanprog.load(tmp_path).eyes["patient"].str.startswith(patient).all()


def test_doctor_names_the_remedy(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.setenv("STANPROG_TOOLCHAIN", str(tmp_path / "fresh"))
    status, out, _ = cli("doctor")
    assert status == 0 and "doctor --build" in out
    monkeypatch.setenv("STANPROG_TOOLCHAIN", str(tmp_path / "a space"))
    status, out, _ = cli("doctor", "--build")
    assert status == 1 and "Set STANPROG_TOOLCHAIN" in out
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    assert "holds no CmdStan" in cli("doctor")[1]


@pytest.mark.parametrize(
    "words",
    [
        "backtest eyes.csv --outcome a --outcome b",
        "rates eyes.csv --outcome a --out one --out two",
        "rates eyes.csv --outcome a --cache --no-cache",
        "simulate rnfl --eyes 10 --eyes 20",
        "run study.toml --seed 1 --seed 2",
    ],
)
def test_a_repeated_flag_never_cancels_the_first(cli, words):
    status, _, err = cli(*words.split())
    assert status == 2 and "only once" in err


@pytest.mark.parametrize("out", ["read-only", "file/results", "x" * 300])
def test_an_out_that_cannot_be_written_is_refused_before_the_data_are_read(
    cli, tmp_path, monkeypatch, out
):
    def refuse(**_):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "file").touch()
    (tmp_path / "read-only").mkdir(mode=0o500)
    if out == "read-only" and os.access(tmp_path / out, os.W_OK):  # Permissions do not bind root.
        monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    status, _, err = cli("rates", "absent.csv", "--outcome", "a", "--out", tmp_path / out)
    assert status == 2 and "--out" in err and "absent" not in err
