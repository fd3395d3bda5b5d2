"""Time `predict` and `backtest` against a default fit, on simulated cohorts. Run it alone."""

import sys
import tempfile
from pathlib import Path

from benchmark_rates import CASES, EYES
from measure import measure, median_cost, stanprog_cost

from stanprog.rates.simulate import RNFL, RNFL_PAPER, simulate_cohort


def main(work: Path) -> None:
    cohorts = {"default": (EYES, 2, RNFL), "paper": (EYES, 1, RNFL_PAPER)}
    for name, settings in (cohorts | {"many": (100_000, 3, RNFL), "one": (2, 4, RNFL)}).items():
        simulate_cohort(*settings).to_csv(work / f"{name}.csv", index=False)
    fit = median_cost(3, "rates", "default.csv", "--outcome", "rnfl", "--out", "fit", folder=work)
    print(f"Default fit: {fit.seconds:.1f} s")
    runs = {
        "predict, 100,000 eyes": ["predict", "fit", "many.csv"],
        "the same with a forecast for each": ["predict", "fit", "many.csv", "--at", 10],
        "the paper's backtest": ["backtest", "--outcome", "rnfl", *CASES[2][1]],
        "the paper's detection study": ["detection", "--outcome", "rnfl", *CASES[2][1]],
        "sample size": ["power", "fit", "--slowing", 0.5, "--years", 5, "--power", 0.9],
    }
    for name, words in runs.items():
        cost = stanprog_cost(*words, folder=work)
        print(
            f"{name}: {cost.seconds:.1f} s, {cost.seconds / fit.seconds:.1f} fits, "
            f"{cost.megabytes:.0f} MB",
            flush=True,
        )
    pandas = sorted(measure([sys.executable, "-c", "import pandas"]) for _ in range(9))[4]
    one = median_cost(9, "predict", "fit", "one.csv", "--at", 10, folder=work)
    print(
        f"predict, one patient: {one.seconds:.2f} s, {one.seconds / pandas.seconds:.1f} imports "
        "of pandas"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
