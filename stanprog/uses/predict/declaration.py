"""`predict`, for the command line, study files and releases. All its tables are of single eyes."""

from stanprog.core.declaration import Command, Declaration, Facts, Release


def _methods(summary: Facts, said: Facts) -> str:
    return f"Eyes were scored by the fitted {summary['kind']} model, without refitting."


DECLARATION = Declaration(
    commands={
        "predict": Command(
            help="Score and forecast new eyes from a model.json.",
            function="uses.predict.predict:predict",
            options="uses.predict.options:PredictOptions",
            inputs=("model", "data"),
            report_by_default=False,
            methods=_methods,
            release=Release(summary=("kind", "unit"), counts=("expected_reached",)),
            columns=("age",),
        )
    },
    hooks={
        "forecast": "uses.predict.predict:forecast_from",
        "slope draws": "uses.predict.draws:slope_draws",
        "log-likelihood": "uses.predict.draws:patient_log_likelihood",
    },
    rank=10,
)
