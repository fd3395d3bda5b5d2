"""`distribution`, `appraise` and `shrink`, for the command line, study files and releases."""

from stanprog.core.declaration import (
    Command,
    Declaration,
    Facts,
    Histogram,
    Release,
    Simulator,
    Table,
)

REFERENCES = {"Anderson 2015": "Anderson. Investigative Ophthalmology & Visual Science, 2015."}


def _distribution(summary: Facts, said: Facts) -> str:
    text = f"Eyes needed a baseline with {said['only']}. " if said["only"] else ""
    if said.get("first_visit") == "True":
        text += "An offset of the eyes' first tests was estimated and taken out of each slope. "
    text += (
        "A modified hyperbolic secant (Anderson 2015) was fitted to the eyes' least-squares "
        "slopes, by least squares and by likelihood."
    )
    if said["bootstrap"] != "0":
        text += f" Their intervals came from {said['bootstrap']} bootstrap samples of patients."
    if said["deconvolve"] == "True" and not said["slopes"]:
        text += (
            " The true rates were deconvolved from the slopes, with each slope's error taken from "
            f"the eye's residuals and the cohort's {summary.get('noise', '')} noise. They were "
            "fitted as a mixture of B-splines by penalised likelihood, with profile intervals, "
            "and as a secant by independence Metropolis sampling. Intervals were widened for the "
            "uncertainty of the noise."
        )
        if summary["patients"] != summary["eyes"]:
            text += " They also allowed for the likeness of fellow eyes."
    return text


def _appraise(summary: Facts, said: Facts) -> str:
    return (
        "Noise and cohort size were studied by simulation (Anderson 2015) from B, C and t of "
        f"{said['published']}."
    )


def _shrink(summary: Facts, said: Facts) -> str:
    return (
        "Each eye's rate had a modified hyperbolic secant prior (Anderson 2015) with B, C and t "
        f"of {said['published']}, and noise of SD {said['noise_sd']}."
    )


# These describe simulated eyes.
_STUDIES = dict.fromkeys(
    ("appraisal", "noise_study", "size_study", "size_histograms", "shift"), Table()
)
_STUDY_FIGURES = dict.fromkeys(("reference", "noise_study", "size_study", "size_curves"), ())

RELEASE = Release(
    tables={
        "fits": Table(size="eyes", counts=("eyes_outside_window",)),
        "differences": Table(),
        "population": Table(),
        # The measured shares count eyes, some of them few.
        "tails": Table(withheld=("measured",)),
        **_STUDIES,
    },
    figures=_STUDY_FIGURES,
    histograms={"histogram": Histogram("eyes", "ols_slope", "Measured rate of change per year")},
    summary=(
        *("method", "B", "C", "t", "share_rapid", "share_improving", "noise", "noise_scale"),
        *("mean", "sd", "sampler", "fellow_eye_widening", "expected_rapid", "expected_improving"),
        *("first_visit", "first_visit_error"),
    ),
)

DECLARATION = Declaration(
    commands={
        "distribution": Command(
            help="The true distribution of rates, freed of measurement noise.",
            function="analyses.distribution.fit:fit_distribution",
            options="analyses.distribution.options:DistributionOptions",
            retired=("method", "prior"),
            methods=_distribution,
            references=REFERENCES,
            release=RELEASE,
            columns=("slopes", "only", "by"),
        ),
        "appraise": Command(
            help="How noise and cohort size distort a distribution of rates.",
            function="analyses.distribution.appraise:appraise",
            options="analyses.distribution.options:AppraiseOptions",
            inputs=(),
            methods=_appraise,
            references=REFERENCES,
            release=Release(tables=_STUDIES, figures=_STUDY_FIGURES, summary=("B", "C", "t")),
        ),
        "shrink": Command(
            help="Each eye's Bayesian rate under a published B, C and t.",
            function="analyses.distribution.shrink:shrink_rates",
            options="analyses.distribution.options:ShrinkOptions",
            methods=_shrink,
            references=REFERENCES,
            release=Release(counts=("progressing",)),
        ),
    },
    simulators={"sech": Simulator("analyses.distribution.simulate:simulate_sech", "distribution")},
    public=(
        "analyses.distribution.continuous:modified_secant",
        "analyses.distribution.shrink:eye_rate",
    ),
)
