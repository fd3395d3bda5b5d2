"""The one list of commands and public names. It imports no analysis until one is asked for."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Command:
    """`function` and `options` are "module:name" paths inside stanprog.

    `inputs` names the function's positional arguments. The report is `report/<name>.py`.
    """

    help: str
    function: str
    options: str
    inputs: tuple[str, ...] = ("data",)
    report_by_default: bool = True
    alias_of: str | None = None  # The command whose results this one writes.


COMMANDS = {
    "rates": Command(
        "Each eye's rate of change, from a mixed model.",
        "rates.fit:fit_rates",
        "rates.options:RatesOptions",
    ),
    "demo": Command(
        "Run 'rates' on a simulated nerve-fibre cohort.",
        "rates.fit:demo",
        "rates.options:DemoOptions",
        inputs=(),
        alias_of="rates",
    ),
    "predict": Command(
        "Score and forecast new eyes from a model.json.",
        "scoring.predict:predict",
        "scoring.options:PredictOptions",
        inputs=("model", "data"),
        report_by_default=False,
    ),
    "backtest": Command(
        "Forecast later visits from the first few, and compare the methods.",
        "validation.backtest:backtest",
        "validation.options:BacktestOptions",
    ),
    "detection": Command(
        "How soon each method flags simulated progressing eyes.",
        "validation.detection:detection",
        "validation.options:DetectionOptions",
    ),
    "power": Command(
        "Power or sample size for a trial that slows the rate.",
        "trial.power:power",
        "trial.options:PowerOptions",
        inputs=("model",),
    ),
    "growth": Command(
        "Atrophy growth, risk factors and age of onset.",
        "growth.fit:fit_growth",
        "growth.options:GrowthOptions",
    ),
    "distribution": Command(
        "The true distribution of rates, freed of measurement noise.",
        "distribution.fit:fit_distribution",
        "distribution.options:DistributionOptions",
    ),
    "appraise": Command(
        "How noise and cohort size distort a distribution of rates.",
        "distribution.appraise:appraise",
        "distribution.options:AppraiseOptions",
        inputs=(),
    ),
    "shrink": Command(
        "Each eye's Bayesian rate under a published B, C and t.",
        "distribution.shrink:shrink_rates",
        "distribution.options:ShrinkOptions",
    ),
    "structure": Command(
        "Visual-field trends, with the imaging trend as a prior.",
        "structure.fit:fit_structure",
        "structure.options:StructureOptions",
    ),
    "risk": Command(
        "Risk trees for new atrophy or vision loss.",
        "risk.fit:fit_risk",
        "risk.options:RiskOptions",
    ),
}

# Each takes (eyes, seed) and returns a DataFrame with a `simulated` column.
SIMULATORS = {
    "rnfl": "rates.simulate:simulate_rnfl",
    "field": "rates.simulate:simulate_field",
    "sech": "distribution.simulate:simulate_sech",
    "atrophy": "growth.simulate:simulate_atrophy",
    "paired": "structure.simulate:simulate_paired",
    "conversion": "risk.simulate:simulate_conversion",
}

PUBLIC = {
    **{command.function.split(":")[1]: command.function for command in COMMANDS.values()},
    "modified_secant": "distribution.continuous:modified_secant",
    "eye_rate": "distribution.shrink:eye_rate",
    "load": "result:load",
    "simulate": "simulation:simulate",
    "run_study": "study.run:run_study",
    "release": "study.release:release",
    "reproduce": "study.reproduce:reproduce",
    "manage_cache": "engine.upkeep:manage_cache",
    "doctor": "engine.doctor:doctor",
}


def resolve(path: str) -> Any:
    module, name = path.split(":")
    return getattr(import_module(f"stanprog.{module}"), name)
