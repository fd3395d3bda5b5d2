"""`power`, for the command line, study files and releases."""

from stanprog.core.declaration import Command, Declaration, Facts, Release, Table


def _methods(summary: Facts, said: Facts) -> str:
    if "protocol" in summary:
        return str(summary["protocol"])
    return (
        f"{said['simulations']} two-arm trials were simulated from the fitted {summary['kind']} "
        f"model, with {said['visits']} visits over {said['years']} years, "
        f"{said['eyes_per_patient']} eye(s) per patient, a share of {said['dropout']} lost, and "
        f"slowing of {said['slowing']} ({said['effect']} of the slopes). Mean slopes were "
        f"compared at two-sided {said['alpha']}."
    )


DECLARATION = Declaration(
    commands={
        "power": Command(
            help="Power or sample size for a trial that slows the rate.",
            function="uses.power.power:power",
            options="uses.power.options:PowerOptions",
            inputs=("model",),
            optional=("model",),
            methods=_methods,
            release=Release(
                tables={"power_curve": Table()},
                figures={"power": ("power_curve",)},
                summary=(
                    *("kind", "per_arm", "per_arm_se", "power", "power_se", "method", "protocol"),
                    *("treated_arm", "total", "eligible", "rate", "rate_sd", "noise_sd", "unit"),
                    *("treated_rate", "treated_rate_sd"),
                ),
            ),
        )
    },
    rank=30,
)
