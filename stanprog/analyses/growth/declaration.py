"""`growth`, for the command line, study files and releases."""

from stanprog.core.declaration import (
    Command,
    Declaration,
    Facts,
    Histogram,
    Release,
    Simulator,
    Table,
)
from stanprog.mixed.declaration import (
    QUESTION_FIGURES,
    QUESTION_TABLES,
    SLOWING,
    inference_text,
    question_text,
)
from stanprog.visits.declaration import BASELINE

REFERENCES = {
    "Behning 2021": (
        "Behning and others. Modeling of atrophy size trajectories: variable transformation, "
        "prediction and age-of-onset estimation. BMC Medical Research Methodology, 2021."
    )
}


def _methods(summary: Facts, said: Facts) -> str:
    paper = summary.get("model", "paper") == "paper"
    power = "estimated"
    if said["lambda"] != "None":
        power = f"fixed at {said['lambda']}"
    elif summary.get("profile", {}).get("overruled") is not None:
        power += " as that at which the eyes' growth showed no curvature"
    elif not paper:
        power += " from the residuals about the eyes' own lines, allowing for gross errors"
    text = f"Growth of {said['outcome']} was modelled on a Box-Cox scale, with the power {power}"
    if paper:
        slopes = " and random slopes" * (said["random_slope"] == "True")
        text += f", and patient and eye effects{slopes} (Behning 2021)."
    else:
        nesting = "eyes nested within patients" if said["nest"] == "patient" else "independent eyes"
        text += (
            f" (after Behning 2021), by a linear mixed model with {said['family']} random "
            f"intercepts and slopes, {nesting} and {said['noise']} noise."
        )
        text += " Fellow eyes' noise on one day was correlated." * (said["same_day"] == "True")
        text += " Each eye's first image had an offset." * (said["first_visit"] == "True")
        if said["visit_covariates"]:
            text += f" Each visit's level depended on {said['visit_covariates']}."
        text += " Intervals for rates allowed for the sampling of patients by a sandwich."
    if said["covariates"]:
        text += f" {'The rate' if paper else 'Level and rate'} depended on {said['covariates']}."
        if summary.get("imputations"):
            text += f" Missing covariates were imputed {summary['imputations']} times."
        elif said["imputations"] == "0":
            text += " Only eyes with every covariate were used."
    text += f"{question_text(said)} {inference_text(summary, said)}"
    if summary.get("bootstrap"):
        text += f" Risk factors' intervals came from {summary['bootstrap']} samples of patients."
    if summary.get("disease_age_mean") is not None:
        text += f" Onset was an area of {said['onset_area']} mm²."
    return text


_WHOLE = ("population", "lambda_profile", "risk_factors", "comparison", "npml", "npml_profile")

RELEASE = Release(
    tables=dict.fromkeys(_WHOLE, Table()) | {"baseline": BASELINE} | QUESTION_TABLES,
    eye_terms=("covariates", "by", "arm"),
    figures={
        "lambda_profile": ("lambda_profile",),
        "error_by_lambda": ("lambda_profile",),
        "npml": ("npml", "npml_profile"),
        "risk_factors": ("risk_factors",),
        **QUESTION_FIGURES,
    },
    histograms={"onset": Histogram("eyes", "disease_age", "Years from onset to the first visit")},
    summary=(
        *("method", "sampler", "checks", "lambda", "lambda_lower", "lambda_upper", "profile"),
        *("model", *SLOWING),
        *("log_likelihood", "aic", "at_area", "rmse", "imputations", "bootstrap"),
        *("disease_age_mean", "disease_age_sd", "onset_age_mean", "onset_age_sd"),
    ),
    counts=("eyes_imputed",),
    model=(),
)

DECLARATION = Declaration(
    commands={
        "growth": Command(
            help="Atrophy growth, risk factors and age of onset.",
            function="analyses.growth.fit:fit_growth",
            options="analyses.growth.options:GrowthOptions",
            gives_model=True,
            methods=_methods,
            references=REFERENCES,
            release=RELEASE,
            columns=("covariates", "visit_covariates", "age", "describe", "by", "arm"),
            implied={1: {"model": "paper"}},
        )
    },
    simulators={"atrophy": Simulator("analyses.growth.simulate:simulate_atrophy", "growth")},
    hooks={"growth model": "analyses.growth.model:read_model"},
    rank=40,
)
