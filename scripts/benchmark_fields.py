"""CPU time of `fields` against PyVisualFields: benchmark_fields.py PYTHON_WITH_THE_PEER [EYES]."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import stanprog_cost

import stanprog

PEER = Path(__file__).parent / "peers" / "pyvisualfields_reference.py"
PEER_EYES, OWN_EYES = 20, 200
OPTIONS = {"field_points": "l", "population": "shipped", "jobs": 1, "cache": False}


def one_eye(python: str, folder: Path) -> None:
    """Ours is the whole of `fit_fields`, reading and tables included. Theirs is PoPLR alone."""
    for fields in (5, 7, 10):
        few, many = (
            stanprog.simulate("pointwise", eyes).query(f"years < {fields / 2}")
            for eyes in (PEER_EYES, OWN_EYES)
        )
        stanprog.fit_fields(few, progress=False, **OPTIONS).save(folder / "few", report=False)
        printed = subprocess.run([python, PEER, folder / "few"], check=True, capture_output=True)
        theirs = sum(eye["poplr_seconds"] for eye in json.loads(printed.stdout)["eyes"]) / PEER_EYES
        start = time.process_time()
        stanprog.fit_fields(many, progress=False, **OPTIONS)
        ours = (time.process_time() - start) / OWN_EYES
        print(
            f"{fields} fields: {ours * 1e3:.1f} ms, peer {theirs * 1e3:.0f}, {theirs / ours:.1f}×"
        )


def cohort(eyes: int, folder: Path) -> None:
    stanprog.simulate("pointwise", eyes).to_csv(folder / "cohort.csv", index=False)
    start = sum(os.times()[2:4])
    cost = stanprog_cost("fields", "cohort.csv", "--field-points=l", "--jobs=1", folder=folder)
    print(f"{eyes:,} eyes: {sum(os.times()[2:4]) - start:.0f} CPU s, {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        one_eye(sys.argv[1], Path(scratch))
        cohort(int(sys.argv[2]) if sys.argv[2:] else 5000, Path(scratch))
