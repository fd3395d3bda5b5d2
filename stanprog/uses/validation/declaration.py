"""`backtest` and `detection`, for the command line, study files and releases."""

from stanprog.core.declaration import Command, Declaration, Facts, Release, Table
from stanprog.mixed.declaration import (
    COLUMNS,
    IMPLIED,
    LINE_COLUMNS,
    LINE_IMPLIED,
    REFERENCES,
    model_text,
)


def _backtest(summary: Facts, said: Facts) -> str:
    fitted = (
        "those visits alone"
        if said["folds"] == "0"
        else f"the other patients, in {said['folds']} folds"
    )
    pointwise = "Each location had its own line in a hierarchical model of the visual field."
    model = pointwise if "grid" in summary else model_text(summary, said)
    resampled = f" Intervals for the errors came from {said['bootstrap']} resamples of patients."
    text = (
        f"{model} Later visits were forecast from each eye's first {said['history']} visits, by "
        f"models fitted to {fitted}."
    )
    return text if said["bootstrap"] == "0" else text + resampled


def _detection(summary: Facts, said: Facts) -> str:
    span = "over the whole follow-up" if said["false_positives"] == "overall" else "at each test"
    return (
        f"{model_text(summary, said)} The model was fitted to 80% of the patients, and tested "
        f"{said['eyes']} simulated eyes in each of 12 settings, with noise from the other "
        f"patients. The false-positive rate was held at {said['alpha']} {span}."
    )


_SIMULATED = ("medians", "detection", "false_positives", "log_rank", "bias", "bias_differences")

DECLARATION = Declaration(
    commands={
        "backtest": Command(
            help="Forecast later visits from the first few, and compare the methods.",
            function="uses.validation.backtest:backtest",
            options="uses.validation.options:BacktestOptions",
            methods=_backtest,
            references=REFERENCES,
            release=Release(
                tables={
                    "errors": Table(size="forecasts"),
                    "errors_by_visit": Table(
                        size="forecasts", within=("history", "method"), nested=True
                    ),
                    "differences": Table(),
                },
                figures={"errors": ("errors_by_visit",)},
            ),
            columns=COLUMNS,
            implied=IMPLIED,
        ),
        "detection": Command(
            help="How soon each method flags simulated progressing eyes.",
            function="uses.validation.detection:detection",
            options="uses.validation.options:DetectionOptions",
            methods=_detection,
            references=REFERENCES,
            release=Release(
                tables=dict.fromkeys(_SIMULATED, Table()),
                figures={"detection": ("detection",), "bias": ("bias",)},
                summary=("rate_edges", "noise_sd"),
            ),
            columns=LINE_COLUMNS,
            implied=LINE_IMPLIED,
        ),
    },
    rank=20,
)
