"""`risk`, for the command line, study files and releases."""

from stanprog.core.declaration import Command, Declaration, Facts, Release, Simulator, Table

REFERENCES = {
    "Lad 2022": (
        "Lad and others. Machine learning OCT predictors of progression from intermediate "
        "age-related macular degeneration to geographic atrophy and vision loss. Ophthalmology "
        "Science, 2022."
    )
}


_TRUNCATION = {
    "corrected": " A split needed {0} events on its riskier side and {0} non-events on the other.",
    "paper": " A split needed {0} events on its safer side and {0} non-events on the other.",
    "none": "",
}


def _methods(summary: Facts, said: Facts) -> str:
    outcome = f"The outcome was {summary['question']}."
    if said.get("event_time", "None") != "None":
        outcome += f" Events were timed by {said['event_time']}."
    if summary["mode"] == "scored":
        return f"{outcome} Eyes were scored by a saved classification tree (Lad 2022)."
    pairs = (
        f"{outcome} Each visit was paired with the eye's visit nearest that horizon, within "
        f"{summary['tolerance']:g} years."
    )
    if said["bootstrap"] != "0":
        pairs += f" Intervals came from {said['bootstrap']} resamples of patients."
    if summary["mode"] == "validated":
        return f"{pairs} A saved classification tree (Lad 2022) was applied unchanged."
    return (
        f"{pairs} A classification tree (Lad 2022) was grown on {said['predictors']}, and tuned by "
        f"{said['folds']}-fold cross-validation by patient."
        f"{_TRUNCATION[said['truncation']].format(said['min_count'])} The AUC came from nested "
        "cross-validation. A leaf's risk in new patients was the .632+ mean of its apparent and "
        "its cross-validated risk."
    )


# A later horizon's figures are numbered.
_FIGURES = {
    name + ending: tables
    for name, tables in {
        "tree": ("nodes", "splits"),
        "accuracy": ("nodes", "roc"),
        "tuning": ("tuning",),
    }.items()
    for ending in ("", "_2", "_3", "_4")
}
RELEASE = Release(
    tables={
        "nodes": Table(
            size="patients",
            unit="patients",
            within=("horizon",),
            edit="analyses.risk.release:leaves",
        ),
        "predictors": Table(about="predictor", withheld=("share_missing",)),
        "horizons": Table(repeats=("nodes",)),
        **dict.fromkeys(("roc", "trial"), Table(repeats=("nodes",))),
        "splits": Table(edit="analyses.risk.release:splits"),
        "tuning": Table(),
    },
    figures=_FIGURES,
    summary=(
        *("mode", "question", "horizon", "tolerance", "leaves", "pairs", "brier"),
        *("auc", "auc_lower", "auc_upper", "apparent_auc", "logistic_brier"),
        *("logistic_auc", "logistic_auc_lower", "logistic_auc_upper"),
        *("auc_over_logistic", "auc_over_logistic_lower", "auc_over_logistic_upper"),
    ),
    counts=("patients_paired", "patients_with_event"),
    model=("nodes",),
)

DECLARATION = Declaration(
    commands={
        "risk": Command(
            help="Risk trees for new atrophy or vision loss.",
            function="analyses.risk.fit:fit_risk",
            options="analyses.risk.options:RiskOptions",
            model_argument="tree_file",
            methods=_methods,
            references=REFERENCES,
            release=RELEASE,
            columns=("event", "event_time", "predictors", "fellow_predictors", "rename"),
        )
    },
    simulators={"conversion": Simulator("analyses.risk.simulate:simulate_conversion", "risk")},
    rank=70,
)
