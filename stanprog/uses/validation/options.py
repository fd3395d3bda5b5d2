"""Options of `backtest` and `detection`."""

import dataclasses
from typing import Literal

from stanprog.core.errors import InputError
from stanprog.core.options import flag, option
from stanprog.mixed.options import ModelOptions, TrajectoryOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class BacktestOptions(TrajectoryOptions):
    outcome: str = option(
        "", "Column of the measurement. Without it, every point of --field-points is forecast."
    )
    grid: str | None = option(None, "Without --outcome: the fields' grid, as in 'fields'.")
    population: Literal["auto", "fit", "shipped"] | None = option(
        None, "Without --outcome: where the population comes from, as in 'fields'."
    )
    history: tuple[int, ...] = option(
        (3, 4, 5, 6, 7), "Numbers of first visits to forecast from.", low=2, high=100
    )
    folds: int = option(
        0,
        "Forecast new patients: fit the other folds' whole series. 0 is the paper's study, "
        "which fits every eye's first visits.",
        low=0,
        high=20,
    )
    bootstrap: int = option(200, "Bootstrap samples of patients; 0 for none.", low=0, high=10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds == 1:
            raise InputError("--folds must be 0, or at least 2, not 1.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectionOptions(ModelOptions):
    false_positives: Literal["overall", "per-test"] = option(
        "overall", "Hold false positives at --alpha over the whole follow-up, or at each test."
    )
    alpha: float = option(0.05, "The false-positive rate.", low=0.005, high=0.5)
    eyes: int = option(100, "Simulated eyes per baseline and rate.", low=10, high=20_000)
    stable_eyes: int = option(
        10_000,
        "Stable eyes that set the cut-offs; as many new ones check them.",
        low=1000,
        high=200_000,
    )
    baselines: tuple[float, ...] = option(
        (), "Four edges of the three baseline groups (default: from the preset or the cohort)."
    )
    rates: tuple[float, ...] = option(
        (), "Where slow, moderate and fast end, per year (default: from the preset or the noise)."
    )
    times: tuple[float, ...] = option(
        (),
        "Visit times in years (default: the cohort's mean times of visits 1 to 8).",
        low=0,
        high=110,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least, most in (("baselines", 4, 4), ("rates", 3, 3), ("times", 3, 40)):
            given = getattr(self, name)
            if given and not (least <= len(set(given)) == len(given) <= most):
                count = least if least == most else f"{least} to {most}"
                raise InputError(f"{flag(name)} must be {count} different numbers, not {given}.")
