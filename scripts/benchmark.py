"""Time every command and its Python function by cohort size, beside its peer, with peak memory.

Usage: python scripts/benchmark.py [CASE ...] [--sizes N ...] [--seed N] [--work DIR] [--no-peers]
[--once]

All of it takes about an hour on two cores; run it alone. The peers need Rscript with lme4, brms,
cmdstanr, MCMCpack, mcr, rpart and jsonlite. The first brms chains take another hour, and are kept
in --work. Each command starts from an empty fit cache and leaves its report there too.
"""

import argparse
import shutil
import time
from pathlib import Path

import statsmodels.formula.api as smf
from benchmark_cases import CASES, COHORTS, REGISTRY, SIZES, STUDY
from measure import print_table, stanprog_cost

import stanprog
from stanprog.engine.fanout import cores

# A run shorter than this many seconds is repeated, and the median of three is kept.
SHORT = 8
HEADER = ["Case", "Eyes", "Command, s", "Function, s", "MB", "Peer", "Peer, s", "Peer / function"]


def cost_of(case, data, eyes, folder, once):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "study.toml").write_text(STUDY.format(data=data.as_posix()))

    def run(line, cached=False):
        words = [word.format(data=data, eyes=eyes) for word in line.split()]
        return stanprog_cost(*words, folder=folder, cached=cached)

    if case.before:
        run(case.before)
    cached = case.before == case.words
    costs = [run(case.words, cached)]
    if costs[0].seconds < SHORT and not once:
        costs += [run(case.words, cached), run(case.words, cached)]
    return sorted(costs)[len(costs) // 2]


def line(name, eyes, given):
    case = CASES[name]
    data = given.work / f"{case.cohort}_{eyes}_{given.seed}.csv"
    if not data.exists():
        COHORTS[case.cohort](eyes, given.seed).to_csv(data, index=False)
    folder = given.work / f"{name}_{eyes}"
    seconds, megabytes, function = cost_of(case, data, eyes, folder, given.once)
    shutil.rmtree(folder / "cache", ignore_errors=True)
    theirs = case.peer[1](data, eyes) if case.peer and given.peers else None
    peer = [case.peer[0], f"{theirs:,.2f}", f"{theirs / function:,.1f}"] if theirs else [""] * 3
    return [name, f"{eyes:,}", f"{seconds:.1f}", f"{function:.2f}", f"{megabytes:,.0f}", *peer]


def yardstick(seed):
    """One statsmodels fit, by which times on other machines can be compared."""
    cohort, start = COHORTS["paper"](SIZES[1], seed), time.perf_counter()
    groups = cohort["patient"] + cohort["eye"]
    smf.mixedlm("rnfl ~ years", cohort, groups=groups, re_formula="~years").fit(reml=False)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, choices=[*SIZES, REGISTRY])
    parser.add_argument("--seed", type=int, default=1, help="of the simulated cohorts")
    parser.add_argument("--work", type=Path, default=Path("stanprog-benchmark"))
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--once", action="store_true", help="do not repeat short runs")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(unknown)}; choose from {', '.join(CASES)}")
    given.work = given.work.absolute()
    given.work.mkdir(exist_ok=True)
    stanprog.doctor(build=True)
    if given.peers:
        print(f"{cores()} cores. statsmodels MixedLM takes {yardstick(given.seed):.1f} s.")
    runs = [
        (n, eyes) for n in given.cases or CASES for eyes in CASES[n].sizes if eyes in given.sizes
    ]
    print_table(HEADER, (line(name, eyes, given) for name, eyes in runs))
    sizes = [report.stat().st_size for report in given.work.rglob("report.html")]
    print(f"\nThe largest of {len(sizes)} reports has {max(sizes, default=0) / 1e6:.2f} MB.")


if __name__ == "__main__":
    main()
