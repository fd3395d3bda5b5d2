"""Simulation-based calibration of the mixed model, by NUTS and by the fast path.

Usage: python scripts/validate_calibration.py [ROW ...] [--cohorts 200] [--record FOLDER]

Each quantity's ranks get two Kolmogorov-Smirnov tests of uniformity: as they are, for bias,
and folded about the middle, for width. Exits with 1 when a row's smallest p value is under
0.05 divided by its number of tests.
"""

import argparse
import dataclasses
import json
import sys
import zlib
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from calibration_models import KEPT_DRAWS, rates_round, watched_eyes
from scipy import stats

from stanprog.core.errors import FitError
from stanprog.core.options import Options
from stanprog.engine.context import running
from stanprog.mixed.design import Design
from stanprog.mixed.variant import Variant

DEFAULT = Variant("student", True, True, design=Design(first_visit=True), same_day=True)
SKEWED = dataclasses.replace(DEFAULT, family="loggamma")
COVARIATES = Variant("gaussian", True, False, design=Design(["x"], ["z"]))
# The least sampling that the product allows, and priors under which heavy tails are usual.
SAMPLING = {"chains": 2, "min_ess": 100}
rates = partial(rates_round, prior=["correlation=2", "df_shape=4", "df_rate=0.5"], **SAMPLING)
ROWS = {
    "rates-large": partial(rates, eyes=1000, variant=DEFAULT),
    "rates-small": partial(rates, eyes=50, variant=DEFAULT),
    "rates-nuts": partial(rates, eyes=15, variant=DEFAULT, method="nuts"),
    "gaussian": partial(rates, eyes=500, variant=COVARIATES),
    "loggamma": partial(
        rates, eyes=60, variant=dataclasses.replace(SKEWED, nested=False, same_day=False)
    ),
    "loggamma-nested": partial(rates, eyes=40, variant=SKEWED),
    "sech": partial(rates, eyes=300, variant=Variant("sech", False, False)),
}


def one_cohort(row, number):
    """Fits that warn are ranked like the rest. Only those without draws have no ranks."""
    rng = np.random.default_rng([zlib.crc32(row.encode()), number])
    try:
        found = ROWS[row](rng, seed=number)
    except FitError as error:
        return {"status": "error", "problems": [str(error)]}
    ranks = {
        name: ((values[1:] < values[0]).sum() + rng.random()) / (KEPT_DRAWS + 1)
        for name, values in found.values.items()
    }
    ranks |= {name: found.eyes[eye] for name, eye in watched_eyes(found.cohort).items()}
    intervals = found.table[found.table["parameter"].isin(found.values)]
    truth = [found.values[name][0] for name in intervals["parameter"]]
    return {
        "status": f"{'warned' if found.problems else 'clean'} by {found.sampler}",
        "problems": found.problems,
        "ranks": ranks,
        "ess": intervals["ess_bulk"].min(),
        "parameters": np.mean((intervals["lower"] <= truth) & (intervals["upper"] >= truth)),
        "eyes": np.mean(np.abs(found.eyes - 0.5) <= 0.475),
    }


def run(row, cohorts, folder):
    """With a folder, each cohort is recorded as it ends, and a later run goes on from there."""
    path = folder and folder / f"{row}.jsonl"
    lines = path.read_text().splitlines() if path and path.exists() else []
    records = [json.loads(line) for line in lines[:cohorts]]
    for number in range(len(records), cohorts):
        records.append(one_cohort(row, number))
        print(f"{row} {number + 1}/{cohorts}: {records[-1]['status']}", file=sys.stderr, flush=True)
        if path:
            with path.open("a") as file:
                print(json.dumps(records[-1]), file=file)
    return records


def uniformity(ranks):
    tests = {"p_bias": ranks, "p_width": np.abs(2 * ranks - 1)}
    return pd.Series({name: stats.kstest(u, "uniform").pvalue for name, u in tests.items()})


def judge(row, records):
    """Print a row's results, and return whether it passed."""
    print(f"\n{row}: {len(records)} cohorts, {dict(Counter(r['status'] for r in records))}")
    ranked = pd.DataFrame([record for record in records if "ranks" in record])
    if ranked.empty:
        return False
    p = pd.DataFrame(list(ranked["ranks"])).apply(uniformity).T
    least, bound = p.to_numpy().min(), 0.05 / p.size
    print(p.round(4).to_string())
    print(f"Smallest of {p.size} p values: {least:.2g}. Bound: {bound:.2g}.")
    print(f"Median of the least bulk ESS: {ranked['ess'].median():.0f}, for {KEPT_DRAWS} draws.")
    # A cohort's intervals tend to miss together, so cohorts are the trials.
    for name in ("parameters", "eyes"):
        print(f"95% coverage of {name}: {ranked[name].mean():.1%} (SE {ranked[name].sem():.1%})")
    sys.stdout.flush()
    return least >= bound


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--record", type=Path, help="folder in which to keep and resume results")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}; choose from {', '.join(ROWS)}")
    if given.record:
        given.record.mkdir(parents=True, exist_ok=True)
    with running(Options(jobs=1, cache=False, progress=False)):
        passed = [judge(row, run(row, given.cohorts, given.record)) for row in given.rows or ROWS]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
