import os
import shutil
import stat

import numpy as np
import pandas as pd
import pytest

import stanprog
from stanprog.engine import build, cache
from stanprog.mixed import program

QUICK = {"outcome": "rnfl", "family": "gaussian", "noise": "constant", "nest": "eye", "jobs": 1}


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    """Fitted once, into a cache of its own."""
    monkeypatch.setenv("STANPROG_CACHE", str(tmp_path / "cache"))
    cohort = stanprog.simulate("rnfl", 400, 1)
    assert not hit(cohort)
    return cohort


def hit(cohort, **options):
    return stanprog.fit_rates(cohort, **QUICK | options).summary["from_cache"]


def test_what_does_not_determine_the_fit_hits(cohort, tmp_path, monkeypatch):
    assert hit(cohort.sample(frac=1, random_state=0).assign(unused=1))
    assert hit(cohort, jobs=2, unit="µm", threshold=-0.5, min_tail_df=2)
    cohort.to_csv(tmp_path / "as a file.csv")
    monkeypatch.setenv("STANPROG_CACHE", str(shutil.move(tmp_path / "cache", tmp_path / "moved")))
    assert hit(tmp_path / "as a file.csv")


def test_a_changed_value_prior_seed_or_setting_misses(cohort):
    assert not hit(cohort.assign(rnfl=cohort["rnfl"] + 0.01 * (cohort.index == 7)))
    for change in ({"prior": "scale=2"}, {"seed": 1}, {"min_ess": 500}, {"nest": "patient"}):
        assert not hit(cohort, **change), change


def test_editing_an_include_invalidates_the_fit_and_the_build(cohort, tmp_path, monkeypatch):
    edited = shutil.copytree(build.STAN, tmp_path / "stan") / "mixed.stan"
    assert build.executable_path(edited) == build.executable_path(program.SOURCE)
    with (tmp_path / "stan" / "normal.stanfunctions").open("a") as include:
        include.write("// An edit.\n")
    assert build.executable_path(edited) != build.executable_path(program.SOURCE)
    monkeypatch.setattr(cache, "STAN", edited.parent)
    monkeypatch.setattr(cache, "source_digest", cache.source_digest.__wrapped__)
    assert not hit(cohort)


def test_editing_any_of_the_package_invalidates_the_fit(cohort, tmp_path, monkeypatch):
    package = shutil.copytree(cache.PACKAGE, tmp_path / "package")
    monkeypatch.setattr(cache, "PACKAGE", package)
    monkeypatch.setattr(cache, "source_digest", cache.source_digest.__wrapped__)
    hit(cohort)
    assert hit(cohort)
    (package / "core" / "digits.py").write_text("")
    assert not hit(cohort)


@pytest.mark.parametrize("damage", ["truncated", "altered", "swapped"])
def test_a_damaged_entry_is_found_and_computed_again(cohort, tmp_path, cli, damage):
    before = stanprog.fit_rates(cohort, **QUICK)
    entry, other = (next((tmp_path / "cache").glob(f"{kind}-*")) for kind in ("rates", "eyes"))
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(
        {"truncated": content[:999], "altered": content, "swapped": other.read_bytes()}[damage]
    )
    assert cli("cache", "verify")[0] == 1
    after = stanprog.fit_rates(cohort, **QUICK)
    assert not after.summary["from_cache"] and cli("cache", "verify")[0] == 0
    pd.testing.assert_frame_equal(after.eyes, before.eyes, check_exact=True)


def test_finished_chains_survive_the_loss_of_the_fit(cohort, tmp_path, monkeypatch):
    next((tmp_path / "cache").glob("rates-*")).unlink()
    monkeypatch.setattr("stanprog.engine.cmdstan._call", None)
    assert not hit(cohort)


def test_pruning_goes_by_last_use_and_spares_other_files(cohort, tmp_path):
    (tmp_path / "cache" / "notes.zip").write_text("mine")
    for path in (tmp_path / "cache").iterdir():
        os.utime(path, (0, 0))
    assert hit(cohort)
    states = stanprog.manage_cache("prune", older_than=30).groupby("kind")["state"].unique()
    assert states.map(list).to_dict() == {
        "rates": ["sound"],
        "eyes": ["sound"],
        "shares": ["sound"],
        "step": ["removed"],
    }
    assert hit(cohort) and (tmp_path / "cache" / "notes.zip").exists()


def test_the_cache_is_private_and_ignores_itself(cohort, tmp_path):
    assert stat.S_IMODE((tmp_path / "cache").stat().st_mode) == 0o700
    assert (tmp_path / "cache" / ".gitignore").read_text() == "*\n"


def test_fingerprints_go_by_content():
    values = np.arange(6.0).reshape(2, 3)
    assert cache.fingerprint({"a": values, "b": 1}) == cache.fingerprint(
        {"b": 1, "a": np.asfortranarray(values)}
    )
    different = [
        values,
        values.reshape(3, 2),
        ["ab", "c"],
        ["a", "bc"],
        [["a"], "b"],
        ["a", ["b"]],
        1,
        "1",
    ]
    assert len(set(map(cache.fingerprint, different))) == len(different)
