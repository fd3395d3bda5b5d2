"""`rates` and `demo`, for the command line, study files and releases."""

from stanprog.core.declaration import (
    Command,
    Declaration,
    Facts,
    Histogram,
    Release,
    Simulator,
    Table,
)
from stanprog.core.labels import model_name, rate_unit, scale_unit
from stanprog.mixed.declaration import (
    COLUMNS,
    IMPLIED,
    QUESTION_FIGURES,
    QUESTION_TABLES,
    REFERENCES,
    SLOWING,
    model_text,
    question_text,
)
from stanprog.visits.declaration import BASELINE


def _methods(summary: Facts, said: Facts) -> str:
    text = model_text(summary, said)
    if len(summary["settings"]["family"]) > 1:
        criterion = "AIC" if said["method"] == "ml" else "leave-one-patient-out cross-validation"
        text += f" The {model_name(summary['family'])} was chosen by {criterion}."
    unit = scale_unit(said["unit"], summary["settings"].get("transform"))
    return (
        f"{text}{question_text(said)} The mean rate was the mean of the eyes' true slopes, with a "
        f"sandwich interval by patient. An eye was progressing when its slope was {said['worse']} "
        f"than {said['threshold']} {rate_unit(unit)} with probability above {said['certainty']}. "
        "The shares of eyes by true rate came from the fitted density of the rates, times a smooth "
        "exponential tilt that was estimated from the eyes' series."
    )


RELEASE = Release(
    tables={
        "population": Table(),
        "comparison": Table(counts=("unreliable_patients",)),
        "baseline": BASELINE,
        "categories": Table(
            size="eyes", counts=("not_worsening", "worsening", "slow", "moderate", "fast")
        ),
        "shares": Table(share="share", within=()),
        **QUESTION_TABLES,
    },
    figures={"curve": ("curve",), **QUESTION_FIGURES},
    eye_terms=("covariates", "by", "arm"),
    histograms={"slopes": Histogram("eyes", "slope", "Rate of change per year")},
    summary=(
        *("family", "method", "sampler", "log_likelihood", "aic"),
        *("mean_eye_slope", "mean_eye_slope_lower", "mean_eye_slope_upper"),
        *SLOWING,
        *("percent_per_year", "percent_per_year_lower", "percent_per_year_upper"),
        *("chains", "draws_per_chain", "evaluations", "acceptance", "pareto_k", "divergences"),
        *("why_nuts", "subsample"),
    ),
    counts=("progressing",),
    model=(),
)

DECLARATION = Declaration(
    commands={
        "rates": Command(
            help="Each eye's rate of change, from a mixed model.",
            function="analyses.rates.fit:fit_rates",
            options="analyses.rates.options:RatesOptions",
            gives_model=True,
            methods=_methods,
            references=REFERENCES,
            release=RELEASE,
            columns=(*COLUMNS, "describe", "by", "arm"),
            implied=IMPLIED,
        ),
        "demo": Command(
            help="Run 'rates' on a simulated nerve-fibre cohort.",
            function="analyses.rates.fit:demo",
            options="analyses.rates.options:DemoOptions",
            inputs=(),
            alias_of="rates",
            release=RELEASE,
        ),
    },
    simulators={
        "clinic": Simulator("analyses.rates.simulate:simulate_clinic", "rates"),
        "surgery": Simulator("analyses.rates.simulate:simulate_surgery", "rates"),
    },
    rank=0,
)
