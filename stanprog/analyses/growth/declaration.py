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
from stanprog.mixed.declaration import inference_text
from stanprog.visits.declaration import BASELINE

REFERENCES = {
    "Behning 2021": (
        "Behning and others. Modeling of atrophy size trajectories: variable transformation, "
        "prediction and age-of-onset estimation. BMC Medical Research Methodology, 2021."
    )
}


def _methods(summary: Facts, said: Facts) -> str:
    power = "estimated" if said["lambda"] == "None" else f"fixed at {said['lambda']}"
    slopes = " and random slopes" if said["random_slope"] == "True" else ""
    text = (
        f"Growth of {said['outcome']} was modelled on a Box-Cox scale, with the power {power}, and "
        f"patient and eye effects{slopes} (Behning 2021)."
    )
    if said["covariates"]:
        missing = (
            f"imputed {said['imputations']} times" if said["imputations"] != "0" else "left out"
        )
        text += (
            f" The rate depended on {said['covariates']}; eyes with missing values were {missing}."
        )
    return f"{text} {inference_text(summary, said)} Onset was an area of {said['onset_area']} mm²."


_WHOLE = ("population", "lambda_profile", "risk_factors", "comparison", "npml", "npml_profile")

RELEASE = Release(
    tables=dict.fromkeys(_WHOLE, Table()) | {"baseline": BASELINE},
    figures={
        "lambda_profile": ("lambda_profile",),
        "error_by_lambda": ("lambda_profile",),
        "npml": ("npml", "npml_profile"),
        "risk_factors": ("risk_factors",),
    },
    histograms={"onset": Histogram("eyes", "disease_age", "Years from onset to the first visit")},
    summary=(
        *("method", "sampler", "checks", "lambda", "lambda_lower", "lambda_upper", "profile"),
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
            columns=("age", "covariates"),
        )
    },
    simulators={"atrophy": Simulator("analyses.growth.simulate:simulate_atrophy", "growth")},
    hooks={"growth model": "analyses.growth.saved:GrowthModel"},
    rank=40,
)
