"""`fields`, for the command line, study files and releases."""

from stanprog.core.declaration import (
    Command,
    Declaration,
    Facts,
    Histogram,
    Release,
    Simulator,
    Table,
)


def _methods(summary: Facts, said: Facts) -> str:
    source = (
        f"were at their posterior mode given {summary['fitted_eyes']} eyes, one per patient"
        if summary["fitted_eyes"]
        else "were those that ship with the software"
    )
    return (
        f"Each location of the {summary['grid']} field had its own line in a hierarchical model "
        "with spatially correlated levels and slopes, a general height for each test, heavy-tailed "
        "noise that depended on sensitivity, and censoring at 0 dB. Each eye's posterior was "
        f"approximated by expectation propagation, and the population's parameters {source}. "
        "The rates' intervals had a sandwich correction for noise shared between neighbours. An "
        "eye was progressing when a permutation test of the order of its fields, weighted by the "
        f"model, gave a p value of {said['alpha']} or less. PoPLR (O'Leary 2012) and event rules "
        "were computed for comparison."
    )


DECLARATION = Declaration(
    commands={
        "fields": Command(
            help="Pointwise visual fields: where each eye is getting worse.",
            function="analyses.fields.fit:fit_fields",
            options="analyses.fields.options:FieldsOptions",
            gives_model=True,
            methods=_methods,
            references={
                "O'Leary 2012": (
                    "O'Leary, Chauhan and Artes. Permutation of pointwise linear regression "
                    "(PoPLR). Investigative Ophthalmology and Visual Science, 2012."
                )
            },
            release=Release(
                tables={"population": Table()},
                histograms={"slopes": Histogram("eyes", "slope", "Mean rate, dB per year")},
                summary=("grid", "orientation", "fitted_eyes", "mean_eye_slope"),
                counts=("progressing",),
                model=(),
            ),
            columns=("age",),
            personal=("page",),
        )
    },
    simulators={"pointwise": Simulator("analyses.fields.simulate:simulate_pointwise", "fields")},
    rank=45,
)
