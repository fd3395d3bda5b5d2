"""A label and a value that one to four patients have reach no byte of a release.

A search for them would miss a rounded value, or a mean. So each release is also made with another
label and value in the same patients, and must then be the same but for the input's checksum.
"""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from study.releasing import ANALYSES, LABEL, MIXED, released

import stanprog
from stanprog.core.commands import COMMANDS

PLANTS = [(LABEL, 87.6543), ("POAG - twin of Zw", 61.2345)]
# A rare category, a number that is 0 for the others, and one that the others lack.
COLUMNS = ("diagnosis", "dose", "onset")
RULES = {"only": "{}>=0", "structure_quality": "{}>=0", "rename": "foci={}"}


def uses(command):
    """Every option that names a column, with each planted column."""
    settings = ANALYSES[command][2]
    for option in (*COMMANDS[command].columns, "subgroups"):
        for column in COLUMNS:
            text = RULES.get(option, "{}").format(column)
            added = option == "predictors"
            use = {option: f"{settings[option]} + {text}" if added else text}
            yield use | ({"control": "OHT"} if option == "arm" else {})


def outcome(command, use, rng, folder):
    kind, eyes, settings = ANALYSES[command]
    cohort = stanprog.simulate(kind, eyes)
    cohort["patient"] = "ID" + cohort["patient"].astype(str)
    patient, names = pd.factorize(cohort["patient"])
    few = np.isin(patient, rng.choice(len(names), rng.integers(1, 5), replace=False))
    fit = [{"name": "fit", "command": "rates", **MIXED}] if "model" in settings else []
    releases = []
    for label, value in PLANTS:
        planted = cohort.assign(
            diagnosis=np.where(few, label, np.where(patient % 2, "POAG", "OHT")),
            dose=np.where(few, value, 0),
            onset=np.where(few, value, np.nan),
        )
        try:
            files = released(folder, planted, *fit, {"command": command, **settings, **use})
        except stanprog.InputError as error:
            assert use and "describe" not in use, error
            return "refused"
        text = "\n".join([*files, *files.values()])
        assert not [secret for secret in (label, str(value), *names) if secret in text], use
        releases.append(files | {"release.json": re.sub(r"\w{64}", "", files["release.json"])})
    one, other = releases
    assert not [name for name in one | other if one.get(name) != other.get(name)], use
    return "released"


def test_every_command_that_reads_patients_is_tried():
    assert set(ANALYSES) == {name for name, one in COMMANDS.items() if "data" in one.inputs}


@pytest.mark.parametrize("command", ANALYSES)
def test_planted_in_some_uses(command, tmp_path):
    rng = np.random.default_rng(len(command))
    named = {"describe": " + ".join(COLUMNS)} if "describe" in COMMANDS[command].columns else {}
    assert outcome(command, named, rng, tmp_path) == "released"
    for use in rng.choice(list(uses(command)), 2, replace=False):
        outcome(command, use, rng, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("command", ANALYSES)
def test_planted_in_every_use(command, tmp_path):
    rng = np.random.default_rng(len(command))
    outcomes = Counter(outcome(command, use, rng, tmp_path) for use in [{}, *uses(command)])
    print(f"\n{command}: {dict(outcomes)}")
    assert outcomes["released"]
