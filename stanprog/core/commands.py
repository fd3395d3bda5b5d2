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
        "analyses.rates.fit:fit_rates",
        "mixed.options:RatesOptions",
    ),
    "demo": Command(
        "Run 'rates' on a simulated nerve-fibre cohort.",
        "analyses.rates.fit:demo",
        "mixed.options:DemoOptions",
        inputs=(),
        alias_of="rates",
    ),
    "predict": Command(
        "Score and forecast new eyes from a model.json.",
        "uses.predict.predict:predict",
        "uses.predict.options:PredictOptions",
        inputs=("model", "data"),
        report_by_default=False,
    ),
    "backtest": Command(
        "Forecast later visits from the first few, and compare the methods.",
        "uses.validation.backtest:backtest",
        "uses.validation.options:BacktestOptions",
    ),
    "detection": Command(
        "How soon each method flags simulated progressing eyes.",
        "uses.validation.detection:detection",
        "uses.validation.options:DetectionOptions",
    ),
    "power": Command(
        "Power or sample size for a trial that slows the rate.",
        "uses.power.power:power",
        "uses.power.options:PowerOptions",
        inputs=("model",),
    ),
    "growth": Command(
        "Atrophy growth, risk factors and age of onset.",
        "analyses.growth.fit:fit_growth",
        "analyses.growth.options:GrowthOptions",
    ),
    "distribution": Command(
        "The true distribution of rates, freed of measurement noise.",
        "analyses.distribution.fit:fit_distribution",
        "analyses.distribution.options:DistributionOptions",
    ),
    "appraise": Command(
        "How noise and cohort size distort a distribution of rates.",
        "analyses.distribution.appraise:appraise",
        "analyses.distribution.options:AppraiseOptions",
        inputs=(),
    ),
    "shrink": Command(
        "Each eye's Bayesian rate under a published B, C and t.",
        "analyses.distribution.shrink:shrink_rates",
        "analyses.distribution.options:ShrinkOptions",
    ),
    "structure": Command(
        "Visual-field trends, with the imaging trend as a prior.",
        "analyses.structure.fit:fit_structure",
        "analyses.structure.options:StructureOptions",
    ),
    "risk": Command(
        "Risk trees for new atrophy or vision loss.",
        "analyses.risk.fit:fit_risk",
        "analyses.risk.options:RiskOptions",
    ),
}

MODELS = {"rates": "mixed", "growth": "analyses.growth"}

# Each takes (eyes, seed) and returns a DataFrame with a `simulated` column.
SIMULATORS = {
    "rnfl": "mixed.simulate:simulate_rnfl",
    "field": "mixed.simulate:simulate_field",
    "sech": "analyses.distribution.simulate:simulate_sech",
    "atrophy": "analyses.growth.simulate:simulate_atrophy",
    "paired": "analyses.structure.simulate:simulate_paired",
    "conversion": "analyses.risk.simulate:simulate_conversion",
}

PUBLIC = {
    **{command.function.split(":")[1]: command.function for command in COMMANDS.values()},
    "modified_secant": "analyses.distribution.continuous:modified_secant",
    "eye_rate": "analyses.distribution.shrink:eye_rate",
    "load": "core.result:load",
    "simulate": "uses.simulate:simulate",
    "run_study": "study.run:run_study",
    "release": "study.release:release",
    "reproduce": "study.reproduce:reproduce",
    "manage_cache": "engine.upkeep:manage_cache",
    "doctor": "engine.doctor:doctor",
}


def resolve(path: str) -> Any:
    module, name = path.split(":")
    return getattr(import_module(f"stanprog.{module}"), name)
