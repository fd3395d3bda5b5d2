"""`structure`, for the command line, study files and releases."""

from stanprog.core.declaration import Command, Declaration, Facts, Release, Simulator, Table

REFERENCES = {
    "Russell 2012": (
        "Russell, Malik, Chauhan, Crabb and Garway-Heath. Improved estimates of visual "
        "field progression using Bayesian linear regression to integrate structural information in "
        "patients with ocular hypertension. Investigative Ophthalmology & Visual Science, 2012."
    )
}


def _methods(summary: Facts, said: Facts) -> str:
    if summary["prior"] == "calibrated":
        fitted = "a normal approximation" if said["method"] == "laplace" else "MCMC"
        return (
            f"{said['outcome']} and {said['structure']} were each modelled by a linear mixed "
            "model with Student random intercepts and slopes. Each eye's posterior mean structural "
            "slope was a covariate of its functional slope (after Russell 2012), and the models "
            f"with and without it, fitted by {fitted}, were averaged. The gain from imaging "
            "compared their predictions of each next field from earlier tests, with an interval "
            "that resampled patients."
        )
    return (
        f"The trend in {said['structure']}, scaled to {said['outcome']} by "
        f"{'equivariant Passing-Bablok regression' if said['scale'] == 'None' else said['scale']}, "
        f"gave each eye's prior for its functional slope (Russell 2012; the '{summary['prior']}' "
        "rule). Posteriors were found by numerical integration."
    )


RELEASE = Release(
    tables={
        "baseline": Table(about="measure"),
        "evaluation": Table(size="patients", unit="patients"),
        "lengths": Table(size="eyes", nested=True),
        "flags": Table(size="patients", unit="patients"),
        "calibration": Table(),
    },
    summary=(
        *("structure", "outcome", "prior", "kendall_tau", "kendall_z", "kendall_p"),
        *("kendall_p_by_patient", "scale", "scale_intercept", "scale_lower", "scale_upper"),
        *("scale_lower_by_patient", "scale_upper_by_patient", "offset", "mismatch_sd"),
        *("field_noise", "structure_noise", "mean_slope", "gain", "gain_lower", "gain_upper"),
        *("carry_over", "carry_over_lower", "carry_over_upper", "carry_over_weight"),
    ),
    counts=("eyes_worsening", "ols_eyes_worsening", "eyes_collinear"),
)

DECLARATION = Declaration(
    commands={
        "structure": Command(
            help="Visual-field trends, with the imaging trend as a prior.",
            function="analyses.structure.fit:fit_structure",
            options="analyses.structure.options:StructureOptions",
            methods=_methods,
            references=REFERENCES,
            release=RELEASE,
            columns=(
                *("structure", "structure_quality", "age", "image_sd"),
                *("fixation_losses", "false_negatives", "false_positives"),
            ),
            layout=("structure_time", "structure_sheet"),
            personal=("show_patient", "show_eye"),
        )
    },
    simulators={"paired": Simulator("analyses.structure.simulate:simulate_paired", "structure")},
    rank=60,
)
