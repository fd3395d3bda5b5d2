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
