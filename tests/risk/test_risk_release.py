import numpy as np

import stanprog
from stanprog.study.plan import Job
from stanprog.study.shareable import shared


def test_a_leaf_with_a_few_events_gives_no_count_in_any_released_file():
    settings = {"event": "ga", "predictors": "foci + drusen", "bootstrap": 20, "stability": 0}
    settings["min_leaf"] = 120
    job = Job("risk", "risk", {"data": {"kind": "conversion", "eyes": 300}}, settings)
    result = stanprog.fit_risk(job.data(), **settings)
    assert {"model.json", "roc.csv", "figures/tree.svg"} <= set(shared(job, result).files)

    pairs = result.tables["pairs"]
    pairs.loc[pairs.query("node == 'A' and event == 1").index[2:], "event"] = 0
    files = shared(job, result).files
    assert not {"model.json", "roc.csv", "trial.csv", "figures/tree.svg"} & set(files)
    header, *rows = (line.split(",") for line in files["nodes.csv"].decode().splitlines())
    events = [row[header.index("events")] for row in rows]
    assert events[0] == "" and events.count("") == 2 < len(events)


def test_no_split_describes_a_leaf_of_a_few_patients(tmp_path):
    cohort = stanprog.simulate("conversion", 150)
    number = cohort["patient"].factorize()[0]
    fall = np.where(
        number < 3, 8 * cohort["years"], 6 * ((number % 3 == 1) & (cohort["years"] > 2.5))
    )
    cohort.assign(va=90 - fall, age=np.where(number < 3, 101, 70)).to_csv(tmp_path / "eyes.csv")
    settings = {"outcome": "va", "loss": 5, "predictors": "age", "bootstrap": 0, "stability": 0}
    job = Job("risk", "risk", {"data": tmp_path / "eyes.csv"}, settings)
    result = stanprog.fit_risk(job.data(), **settings)
    assert result.nodes["patients"].min() == 3
    assert not [name for name, text in shared(job, result).files.items() if b"age \xe2" in text]
