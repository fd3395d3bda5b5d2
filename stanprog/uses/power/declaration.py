"""`power`, for the command line, study files and releases."""

from stanprog.core.declaration import Command, Declaration, Release, Table

DECLARATION = Declaration(
    commands={
        "power": Command(
            help="Power or sample size for a trial that slows the rate.",
            function="uses.power.power:power",
            options="uses.power.options:PowerOptions",
            inputs=("model",),
            optional=("model",),
            methods=lambda summary, said: str(summary["protocol"]),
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
