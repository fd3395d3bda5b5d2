"""Options of `power`."""

import dataclasses
from typing import Literal

from stanprog.core.errors import InputError
from stanprog.core.options import REQUIRED, Options, option
from stanprog.visits.options import check_range

MAX_PER_ARM = 10_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class PowerOptions(Options):
    slowing: float = option(REQUIRED, "Share by which treatment slows the rate.", low=0, high=1)
    years: float = option(2.0, "Length of the trial.", low=0.01, high=50)
    visits: int = option(5, "Equally spaced visits, baseline included.", low=2, high=200)
    per_arm: int | None = option(
        None,
        "Patients per arm, to find the power. With --allocation, in the control arm.",
        low=2,
        high=MAX_PER_ARM,
    )
    power: float | None = option(None, "Power, to find the patients per arm.", low=0.1, high=0.995)
    allocation: float = option(1.0, "Treated patients for each control.", low=0.1, high=10)
    rate: float | None = option(
        None, "Mean true rate per year without treatment (default: the model's)."
    )
    rate_sd: float | None = option(
        None, "SD of the eyes' true rates (default: the model's).", low=0
    )
    noise_sd: float | None = option(
        None, "SD of one measurement's error (default: the model's).", low=0
    )
    fellow_correlation: float | None = option(
        None, "Correlation of fellow eyes' true rates (default: the model's).", low=0, high=1
    )
    unit: str = option("", "The outcome's unit, for the text (default: the model's).")
    min_baseline: float | None = option(
        None, "Enrol only eyes that measure at least this at entry."
    )
    max_baseline: float | None = option(None, "Enrol only eyes that measure at most this at entry.")
    eyes_per_patient: int = option(1, "Eyes enrolled per patient.", low=1, high=2)
    dropout: float = option(
        0.0, "Share of patients lost by the end, at a steady rate.", low=0, high=0.9
    )
    effect: Literal["shift", "scale"] = option(
        "shift", "Treatment shifts the mean slope, or scales every eye's slope."
    )
    assurance: bool = option(False, "Average over the uncertainty of the rates' mean and SD.")
    alpha: float = option(0.05, "Two-sided significance level.", low=1e-4, high=0.5)
    simulations: int = option(4000, "Simulated trials.", low=100, high=1_000_000)
    valid_range: tuple[float, ...] | None = option(
        None, "Lowest and highest value of the measure (default: the model's)."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.valid_range)
        if (self.per_arm is None) == (self.power is None):
            raise InputError(
                "Give one of --per-arm, to find the power, and --power, to find the size."
            )
        if self.power is not None and (self.slowing == 0 or self.power <= self.alpha):
            raise InputError("To find a size, --slowing must be above 0 and --power above --alpha.")
        if self.fellow_correlation is not None and self.eyes_per_patient == 1:
            raise InputError(
                "--fellow-correlation needs --eyes-per-patient 2. Add that, or remove it."
            )
        low, high = self.min_baseline, self.max_baseline
        if low is not None and high is not None and low >= high:
            raise InputError("--min-baseline must be below --max-baseline.")
