"""Time `stanprog rates` beside statsmodels, lme4 and brms, on simulated cohorts of 5,766 eyes.

Needs Rscript with lme4, brms, cmdstanr and jsonlite. One brms chain of each model takes most of
an hour, so its results are kept in --work and reused. Run it alone on the machine.
"""

import argparse
import json
import shutil
import subprocess
import time
from pathlib import Path

import statsmodels.formula.api as smf
from measure import measure, median_cost, stanprog_cost

import stanprog
from stanprog.engine.fanout import cores
from stanprog.rates.simulate import RNFL, RNFL_PAPER, simulate_cohort

PEERS = Path(__file__).parent / "peers"
EYES, ESS = 5766, 400
PAPER = ["paper.csv", "--nest", "eye", "--noise", "constant", "--min-tail-df", "1"]
# Name, flags, and the limit in seconds on a machine where MixedLM takes 10.
CASES = [
    ("gaussian", [*PAPER, "--family", "gaussian"], 7),
    ("student", [*PAPER, "--family", "student"], 10),
    (
        "three families",
        [*PAPER, *["--family", "gaussian", "--family", "student", "--family", "loggamma"]],
        30,
    ),
    ("default", ["default.csv"], 20),
    ("default, cohort with neither", ["paper.csv"], 40),
    ("default with age + sex", ["default.csv", "--covariates", "age + sex"], None),
    ("log-gamma, default nesting and noise", ["skewed.csv", "--family", "loggamma"], 120),
]


def brms_seconds(work: Path, family: str) -> float:
    """One chain's time, scaled to the same ESS with a chain on every core.

    Warm-up is charged in proportion, as if brms ran more default chains.
    """
    path = work / f"brms_{family}.json"
    if not path.exists():
        subprocess.run(
            ["Rscript", PEERS / "brms_rates.R", work / "paper.csv", family, path], check=True
        )
    chain = json.loads(path.read_text())
    print(
        f"brms, {family}: one chain took {chain['seconds']:.0f} s for ESS {chain['least_ess']:.1f}"
    )
    return chain["seconds"] * ESS / chain["least_ess"] / cores()


def against_lme4(work: Path) -> None:
    whole = measure(["Rscript", PEERS / "lme4_rates.R", work / "paper.csv", work / "lme4.json"])
    theirs = json.loads((work / "lme4.json").read_text())
    options = {"family": "gaussian", "nest": "eye", "noise": "constant", "method": "ml"}
    for _ in range(2):  # The first call pays for imports, as lme4's timing does not.
        start = time.perf_counter()
        fit = stanprog.fit_rates(
            work / "paper.csv", outcome="rnfl", cache=False, progress=False, **options
        )
        seconds = time.perf_counter() - start
    flags = [*CASES[0][1], "--method", "ml", "--no-report"]
    command = median_cost(3, "rates", "--outcome", "rnfl", *flags, folder=work)
    print(
        f"Maximum likelihood in process: lmer {theirs['seconds']:.2f} s, fit_rates {seconds:.2f} s "
        f"(with reading and the eye table). Whole command: {whole.seconds:.2f} s and "
        f"{command.seconds:.2f} s. Log-likelihoods differ by "
        f"{abs(fit.summary['log_likelihood'] - theirs['log_likelihood']):.0e}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("stanprog-benchmark"))
    parser.add_argument("--no-brms", action="store_true")
    arguments = parser.parse_args()
    work = arguments.work.absolute()
    work.mkdir(exist_ok=True)
    paper = simulate_cohort(EYES, 1, RNFL_PAPER)
    paper.to_csv(work / "paper.csv", index=False)
    simulate_cohort(EYES, 2, RNFL).to_csv(work / "default.csv", index=False)
    skewed = simulate_cohort(EYES, 4, RNFL | {"shape": 1.5}, "loggamma")
    skewed.to_csv(work / "skewed.csv", index=False)
    stanprog.doctor(build=True)
    brms = {} if arguments.no_brms else {f: brms_seconds(work, f) for f in ("gaussian", "student")}

    start = time.perf_counter()
    groups = paper["patient"] + paper["eye"]
    smf.mixedlm("rnfl ~ years", paper, groups=groups, re_formula="~years").fit(reml=False)
    unit = time.perf_counter() - start
    print(f"statsmodels MixedLM: {unit:.1f} s, on {cores()} cores")
    against_lme4(work)

    def show(name: str, cost, limit: float | None) -> None:
        ratio = f", {brms[name] / cost.seconds:,.0f} times brms" if name in brms else ""
        allowed = f" (limit {limit * unit / 10:.1f})" if limit else ""
        print(f"{name}: {cost.seconds:.1f} s{allowed}, {cost.megabytes:.0f} MB{ratio}", flush=True)

    for name, flags, limit in CASES:
        words = ["rates", "--outcome", "rnfl", *flags]
        show(name, median_cost(1 if limit == 120 else 3, *words, folder=work), limit)
        if name == "three families":
            show("the same, cached", median_cost(3, *words, folder=work, cached=True), 3)
    for eyes in (100, 10 * EYES):
        simulate_cohort(eyes, 3, RNFL).to_csv(work / "other.csv", index=False)
        show(
            f"default, {eyes:,} eyes",
            stanprog_cost("rates", "other.csv", "--outcome", "rnfl", folder=work),
            None,
        )
    shutil.rmtree(work / "cache")


if __name__ == "__main__":
    main()
