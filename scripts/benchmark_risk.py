"""Time `risk` against rpart, and show that pairing grows in proportion to the visits.

Needs Rscript with rpart and jsonlite. STANPROG_COHORTS adds the real cohorts. Both sides are
timed in CPU seconds on one core, without start-up and reading. peers/rpart_risk.R describes
the three ways of running rpart.
"""

import dataclasses
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import print_table
from risk_cases import QUIET, SIMULATED, real_cases, run_rpart, training_of

import stanprog
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.pairs import Question, build_pairs
from stanprog.analyses.risk.predictors import code_matrix, fellow_visits
from stanprog.analyses.risk.tuning import growth_of, tune
from stanprog.engine.context import running
from stanprog.visits.reading import read_visits


def least_seconds(work, repeats=3, clock=time.process_time):
    seconds = []
    for _ in range(repeats):
        start = clock()
        work()
        seconds.append(clock() - start)
    return min(seconds)


def whole_tuning(training, options):
    """From raw predictors to the tuned tree and every pair's held-out leaf."""
    both = zip(training.predictors, training.values, strict=True)
    predictors = [predictor.learn(values, training.pairs.patient) for predictor, values in both]
    codes = code_matrix(predictors, training.values, len(training.fold))
    sample = dataclasses.replace(training, codes=codes).sample()
    with running(options):
        tuned = tune(sample, training.fold, growth_of(options, len(codes)))
    return [tree.route(codes[training.fold == k]) for k, tree in enumerate(tuned.fold_trees)]


def tuning_line(label, data, settings):
    training, options = training_of(data, settings)
    ours = least_seconds(lambda: whole_tuning(training, options))
    every_core = dataclasses.replace(options, jobs=None)
    wall = least_seconds(lambda: whole_tuning(training, every_core), 2, time.perf_counter)
    repeats = 2 if len(training.fold) < 5000 else 1
    peer = run_rpart(training, options, ["plain", "built_in", "shortcuts"], repeats)
    theirs = [f"{run['seconds']:.2f} ({run['seconds'] / ours:.1f}×)" for run in peer.values()]
    return label, f"{len(training.fold):,}", f"{ours:.2f} ({wall:.2f})", *theirs


def pairing_line(visits_wanted):
    cohort = stanprog.simulate("conversion", visits_wanted // 4)[:visits_wanted]
    options = RiskOptions.given(SIMULATED | {"outcome": "va", "loss": 5})
    visits = read_visits(cohort, options)
    seconds = least_seconds(
        lambda: (build_pairs(visits, Question.of(options)), fellow_visits(visits))
    )
    return f"{len(cohort):,}", f"{seconds:.3f}", f"{1e6 * seconds / len(cohort):.2f}"


def command_line(eyes):
    cohort = stanprog.simulate("conversion", eyes)
    function = least_seconds(lambda: stanprog.fit_risk(cohort, **SIMULATED, **QUIET), 1)
    with tempfile.TemporaryDirectory() as folder:
        cohort.to_csv(Path(folder) / "visits.csv", index=False)
        flags = [f"--{name}={value}" for name, value in SIMULATED.items()]
        words = [sys.executable, "-m", "stanprog", "risk", "visits.csv", *flags, "--no-cache"]
        start = time.perf_counter()
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        return f"{len(cohort):,}", f"{function:.2f}", f"{time.perf_counter() - start:.1f}"


def main():
    simulated = [
        (f"Simulated, {eyes:,} eyes", stanprog.simulate("conversion", eyes), SIMULATED)
        for eyes in (300, 5000)
    ]
    print_table(
        [
            "Cohort",
            "Pairs",
            "stanprog, s (wall, all cores)",
            "rpart, s",
            "Its built-in tuning, s",
            "With shortcuts, s",
        ],
        (tuning_line(*case) for case in simulated + real_cases()[::4]),
    )
    sizes = (25_000, 100_000, 400_000)
    print_table(["Visits", "Pairing, s", "µs per visit"], map(pairing_line, sizes))
    print_table(
        ["Visits", "fit_risk, CPU s", "Whole command, wall s"], map(command_line, (300, 10_000))
    )


if __name__ == "__main__":
    main()
