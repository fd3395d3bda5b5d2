"""Time a batch of 50 simulated outcomes on one core and on two. Run it alone."""

import json
import tempfile
from pathlib import Path

import numpy as np
from measure import stanprog_cost

import stanprog

OUTCOMES = [f"point{i}" for i in range(1, 51)]


def main(work: Path) -> None:
    cohort, rng = stanprog.simulate("field", 500), np.random.default_rng(0)
    points = {name: (cohort["md"] + rng.normal(0, 0.7, len(cohort))).round(2) for name in OUTCOMES}
    cohort.assign(**points).to_csv(work / "fields.csv", index=False)
    study = (
        f'[[analysis]]\ncommand = "rates"\ndata = "fields.csv"\noutcome = {json.dumps(OUTCOMES)}\n'
    )
    (work / "study.toml").write_text(study)
    one, two = (stanprog_cost("run", "study.toml", "--jobs", jobs, folder=work) for jobs in (1, 2))
    again = stanprog_cost("run", "study.toml", folder=work, cached=True)
    print(
        f"One core {one.seconds:.0f} s, two {two.seconds:.0f} s: {one.seconds / two.seconds:.2f} "
        "times."
    )
    print(f"From the cache: {again.seconds:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
