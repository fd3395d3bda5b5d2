"""Check `risk` against known truths and against rpart, in about ten minutes.

With --leaves it stops after the risks of discharged eyes and of leaves. The rest needs Rscript
with rpart and jsonlite. STANPROG_COHORTS adds the real cohorts.
"""

import sys

import numpy as np
import pandas as pd
from measure import print_table
from risk_cases import QUIET, SIMULATED, real_cases, run_rpart, training_of
from scipy import special

import stanprog
from stanprog.analyses.risk.checks import checked_visits
from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.pairs import Question, build_pairs
from stanprog.analyses.risk.resampling import interval, resample
from stanprog.analyses.risk.roc import Scored
from stanprog.analyses.risk.simulate import DRUSEN_CUT, FOCI_CUT, simulate_conversion, yearly_risk

COHORTS, LEAF_COHORTS, DISCHARGE_COHORTS = 50, 150, 30
FOLD_SEEDS = 5


def discharged_risks(share):
    """The two-year risk when this share of the eyes is never seen after its event."""
    options = RiskOptions(event="ga", predictors="foci", horizon=(2,))
    question, found = Question.of(options), []
    for seed in range(DISCHARGE_COHORTS):
        cohort = simulate_conversion(600, seed)
        eyes = cohort.groupby(["patient", "eye"])
        leaves = np.random.default_rng(seed).random(600)[eyes.ngroup()] < share
        seen = cohort[~(leaves & (eyes["ga"].cumsum() > 1))]
        pairs = build_pairs(checked_visits(seen, options), question)
        found.append([pairs.event[pairs.end != pairs.start].mean(), pairs.event.mean()])
    return [f"{share:.0%}", *(f"{risk:.1%}" for risk in np.mean(found, axis=0))]


def smooth_risk(foci, drusen):
    """No tree is right for this, so the folds' trees seldom have the final tree's leaves."""
    return special.expit(-3.5 + 0.35 * foci + 3 * (drusen - 0.22))


def leaf_risks(name, eyes):
    """The planted splits, and the riskiest leaf's risk against the truth of its own pairs."""
    found = []
    for seed in range(LEAF_COHORTS):
        cohort = simulate_conversion(eyes, seed, RULES[name])
        fit = stanprog.fit_risk(cohort, **SIMULATED, **QUIET, stability=0, bootstrap=400)
        cuts = fit.splits.drop_duplicates("predictor").set_index("predictor")["cut"]
        right = cuts.get("foci") == FOCI_CUT and abs(cuts.get("drusen", 0) - DRUSEN_CUT) <= 0.03
        truths = cohort["true_risk"].to_numpy()[fit.pairs["row"] - 2]
        nodes = fit.nodes.set_index("node")
        truth = pd.Series(truths).groupby(fit.pairs["node"]).mean()[nodes.index]
        lower, upper, top = nodes["held_out_lower"], nodes["held_out_upper"], nodes["risk"].idxmax()
        covered = truth.between(lower, upper)
        errors = nodes.loc[top, ["risk", "counterpart_risk", "held_out_risk"]] - truth[top]
        found.append((right, covered[top], covered.mean(), *errors, (upper - lower)[top]))
    right, top, every, *biases, width = np.nanmean(np.array(found, float), axis=0)
    shares = [f"{right:.0%}" if name == "planted" else "", f"{top:.1%}", f"{every:.1%}"]
    return name, eyes, shares[0], *(f"{bias:+.3f}" for bias in biases), *shares[1:], f"{width:.2f}"


def identifying(tune_by):
    """Patients differ widely in loss of vision, and the predictors only say who they are."""
    found = []
    for seed in range(COHORTS):
        rng = np.random.default_rng(seed)
        patient, years = np.divmod(np.arange(150 * 10), 10)
        cohort = pd.DataFrame({"patient": patient, "years": years})
        cohort["va"] = 90 - 8 * (rng.random(150) < 0.3)[patient] * years + rng.normal(0, 2, 1500)
        cohort[["a", "b", "c"]] = rng.random((150, 3))[patient]
        options = {"outcome": "va", "loss": 5, "predictors": "a + b + c", "tune_by": tune_by}
        summary = stanprog.fit_risk(cohort, **options, **QUIET, stability=0, bootstrap=400).summary
        covered = summary["auc_lower"] <= 0.5 <= summary["auc_upper"]
        found.append((summary["auc"], summary["apparent_auc"], covered))
    (auc, apparent, covered), spread = np.mean(found, axis=0), np.std(found, axis=0)[0]
    return tune_by, f"{auc:.3f} ({spread:.3f})", f"{apparent:.3f}", f"{covered:.0%}"


def resampled_auc(training, risk):
    """Within folds, on the same resamples of patients for every model."""
    scores, group = np.unique(np.column_stack([training.fold, risk]), axis=0, return_inverse=True)
    pairs = training.pairs
    (counts,) = resample(pairs.patient, pairs.event, [(group, len(scores))], 1000, 0)
    return Scored(scores[:, 1], scores[:, 0], counts).auc()


def against_rpart(label, data, settings):
    fit = stanprog.fit_risk(data, **settings, **QUIET, stability=0)
    training, options = training_of(data, settings)
    ours, summary = resampled_auc(training, fit.pairs["held_out_risk"]), fit.summary
    line = [label, f"{summary['events']:,} / {summary['pairs']:,}", f"{ours[0]:.3f}"]
    for run in run_rpart(training, options, ["plain", "own"]).values():
        theirs = resampled_auc(training, run["risk"])
        gain, lower, upper = interval(ours - theirs)
        line.append(f"{theirs[0]:.3f}; {gain:+.3f} ({lower:+.3f} to {upper:+.3f})")
    return [*line, f"{summary['logistic_auc']:.3f}"]


def over_fold_draws(label, data, settings):
    """Resampling patients holds the trees fixed. Other folds show how much the trees vary."""
    found = []
    for seed in range(FOLD_SEEDS):
        fit = stanprog.fit_risk(data, **settings, **QUIET, stability=0, bootstrap=0, seed=seed)
        training, options = training_of(data, settings | {"seed": seed})
        theirs = run_rpart(training, options, ["plain"])["plain"]["risk"]
        found.append((fit.summary["auc"], resampled_auc(training, theirs)[0]))
    ours, theirs = np.transpose(found)
    gain = f"{(ours - theirs).mean():+.3f} ({(ours - theirs).std(ddof=1):.3f})"
    return label, f"{ours.mean():.3f}", f"{theirs.mean():.3f}", gain


RULES = {"planted": yearly_risk, "smooth": smooth_risk}


def main():
    print_table(
        ["Discharged", "Complete pairs alone", "stanprog"],
        map(discharged_risks, (0, 0.25, 0.5, 0.75, 1)),
    )
    print_table(
        [
            "Truth",
            "Eyes",
            "Rule found",
            "Bias, own",
            "Bias, counterparts",
            "Bias, held out",
            "Riskiest covered",
            "All covered",
            "Width",
        ],
        (leaf_risks(name, eyes) for name in RULES for eyes in (150, 300, 1000)),
    )
    if "--leaves" in sys.argv:
        return
    print_table(
        ["Tuned by", "Held-out AUC (SD)", "Apparent AUC", "Interval holds 0.5"],
        map(identifying, ("brier", "auc")),
    )
    simulated = ("Simulated, 1,000 eyes", stanprog.simulate("conversion", 1000), SIMULATED)
    print_table(
        [
            "Cohort",
            "Events / pairs",
            "stanprog",
            "rpart, same procedure",
            "rpart's own",
            "Logistic",
        ],
        (against_rpart(*case) for case in [simulated, *real_cases()]),
    )
    print_table(
        ["Cohort", "stanprog", "rpart, same procedure", "Difference (SD over draws)"],
        (over_fold_draws(*case) for case in real_cases()),
    )


if __name__ == "__main__":
    main()
