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
    outcome, structure = said["outcome"], said["structure"]
    if summary["prior"] == "none":
        return f"Each eye's trend in {outcome} was estimated by least squares, without imaging."
    if summary["prior"] == "paper":
        given = said["scale"] != "None"
        scale = f"a factor of {said['scale']}" if given else "equivariant Passing-Bablok regression"
        return (
            f"The trend in {structure}, scaled to {outcome} by {scale}, gave each eye's prior for "
            "its functional slope (Russell 2012). Posteriors were found by numerical integration."
        )
    if "imaging_weight" not in summary:  # As saved in format version 1.
        return (
            f"The trend in {structure}, scaled to {outcome}, gave each eye's prior for its "
            "functional slope, widened by the mismatch in the cohort (after Russell 2012)."
        )
    fitted = "MCMC" if summary["sampled"] else "a normal approximation at the posterior mode"
    text = (
        f"{outcome} was modelled by a linear mixed model with Student random intercepts and "
        f"slopes, fitted by {fitted}."
    )
    if summary["imaging_coefficient"] is None:
        return f"{text} The series of {structure} could not be modelled, and were not used."
    text += (
        f" The same model, in a normal approximation, gave each eye's expected slope of "
        f"{structure}, which was then a covariate of its functional slope (after Russell 2012). "
        "The models with and without that covariate were averaged, and the first had a weight of "
        f"{summary['imaging_weight']:.2f}."
    )
    return text + (
        " The gain from imaging compared their predictions of each next field from earlier tests, "
        "with an interval that resampled patients."
    ) * ("gain" in summary)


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
        *("imaging_coefficient", "imaging_coefficient_lower", "imaging_coefficient_upper"),
        *("imaging_weight", "sampled"),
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
