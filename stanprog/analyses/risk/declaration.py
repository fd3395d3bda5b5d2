"""`risk`, for the command line, study files and releases."""

from stanprog.core.declaration import Command, Declaration, Facts, Release, Simulator, Table

REFERENCES = {
    "Lad 2022": (
        "Lad and others. Machine learning OCT predictors of progression from intermediate "
        "age-related macular degeneration to geographic atrophy and vision loss. Ophthalmology "
        "Science, 2022."
    )
}


def _methods(summary: Facts, said: Facts) -> str:
    if said.get("tree_file", "None") != "None":
        return "Eyes were scored by a saved classification tree (Lad 2022)."
    text = (
        "Pairs of visits were pooled to grow a classification tree (Lad 2022) on "
        f"{said['predictors']}, tuned by {said['folds']}-fold cross-validation by patient, with "
        f"'{said['truncation']}' truncation. The AUC came from nested cross-validation. A leaf's "
        "risk in new patients was the .632+ mean of its own and its held-out risk, with an "
        "interval that spanned both of theirs."
    )
    if said.get("event_time", "None") != "None":
        text += f" Events were timed by {said['event_time']}."
    return text


# A later horizon's figures are numbered.
_FIGURES = {
    name + ending: tables
    for name, tables in {
        "tree": ("nodes",),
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
        **dict.fromkeys(("splits", "tuning"), Table()),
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
