"""Options of the commands that fit the mixed model."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from stanprog.core.errors import InputError, suggestion
from stanprog.core.options import REQUIRED, SamplingOptions, flag, option
from stanprog.visits.options import CohortOptions

Family = Literal["gaussian", "student", "loggamma", "sech"]

# On data standardised to unit SD in outcome, time and covariates.
PRIORS = {
    "coefficient_sd": 2.5,
    "scale": 1.0,
    "correlation": 1.0,
    "df_shape": 2.0,
    "df_rate": 0.1,
    "skew_sd": 1.0,
}
PRESETS: dict[str, dict[str, Any]] = {
    "rnfl": {
        "min_visits": 5,
        "min_follow_up": 2,
        "valid_range": (30, 130),
        "min_baseline": 38,
        "unit": "µm",
        "categories": (-1, -2),
    },
    "field": {"valid_range": (-40, 10), "unit": "dB", "categories": (-0.5, -1)},
    "vfi": {"valid_range": (0, 100), "floor": 0, "ceiling": 100, "unit": "points"},
    "acuity": {"valid_range": (0, 100), "floor": 0, "ceiling": 100, "unit": "letters"},
}


class Groups(NamedTuple):
    """The column of `--by`, or of `--arm` with its `control`."""

    flag: str
    text: str
    control: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelOptions(CohortOptions, SamplingOptions):
    family: tuple[Family, ...] = option(
        ("student",), "Distribution of the effects. Repeat it to compare."
    )
    nest: Literal["patient", "eye"] | None = option(
        None, "Eyes within patients, or independent (default: patient, if any has two eyes)."
    )
    noise: Literal["varying", "constant"] = option(
        "varying", "Whether some patients' measurements are noisier than others'."
    )
    same_day: bool | None = option(
        None, "Fellow eyes share part of a day's noise (default: with varying noise)."
    )
    first_visit: bool | None = option(
        None, "An eye's first test has an offset, as from learning (default: with varying noise)."
    )
    min_tail_df: float = option(4.0, "Floor of the Student degrees of freedom.", low=1, high=100)
    covariates: str = option(
        "", "Per-eye covariates of level and slope, such as 'sex * age / 10 + max(iop)'."
    )
    visit_covariates: str = option("", "Covariates that change by visit and shift the level.")
    method: Literal["auto", "nuts", "ml"] = option(
        "auto", "Bayesian by a fast sampler, Bayesian by NUTS, or maximum likelihood."
    )
    calibrate: bool | None = option(
        None, "Correct forecasts by the eyes' own later visits (default: with varying noise)."
    )
    prior: tuple[str, ...] = option(
        (), f"Change a prior, as NAME=VALUE. Repeatable. Names: {', '.join(PRIORS)}."
    )
    preset: Literal["rnfl", "field"] | None = option(
        None, "Cohort rules, unit and categories for nerve-fibre thickness or mean deviation."
    )
    worse: Literal["lower", "higher"] = option("lower", "The direction of worsening.")
    threshold: float = option(
        0.0, "Rate per year beyond which an eye is progressing, such as that of normal ageing."
    )
    unit: str = option("", "The outcome's unit, for reports.")
    categories: tuple[float, ...] = option(
        (), "The two rates per year that separate slow, moderate and fast, such as -1 -2."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "family", tuple(dict.fromkeys(self.family)))
        if not self.family:
            raise InputError("--family needs at least one distribution, such as student.")
        if self.categories and len(set(self.categories)) != 2:
            raise InputError(f"--categories must be two different rates, not {self.categories}.")
        if self.same_day and self.nest == "eye":
            raise InputError(
                "--same-day links fellow eyes, which --nest eye takes as independent. Remove one."
            )
        self.priors()

    @classmethod
    def given(cls, values: Mapping[str, Any]) -> Self:
        """A preset fills in whatever the user did not set."""
        preset = PRESETS.get(super().given(values).preset or "", {})
        return super().given(preset | {k: v for k, v in values.items() if v is not None})

    @property
    def groups(self) -> Groups | None:
        return None

    @property
    def direction(self) -> int:
        """Multiplies the outcome so that lower is worse."""
        return 1 if self.worse == "lower" else -1

    def priors(self) -> dict[str, float]:
        chosen = dict(PRIORS)
        for setting in self.prior:
            name, _, value = (part.strip() for part in setting.partition("="))
            if name not in PRIORS:
                raise InputError(
                    f"There is no prior '{name}'.{suggestion(name, list(PRIORS))} "
                    f"Choose from {', '.join(PRIORS)}."
                )
            try:
                chosen[name] = float(value)
            except ValueError:
                chosen[name] = 0
            if not 0 < chosen[name] < 1e6:
                raise InputError(f"--prior {name} must be a positive number, not '{value}'.")
        return chosen


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrajectoryOptions(ModelOptions):
    """Beyond one straight line."""

    preset: Literal["rnfl", "field", "vfi", "acuity"] | None = option(  # type: ignore[assignment]
        None, "Rules, limits and unit for nerve-fibre thickness, mean deviation, VFI or letters."
    )
    change_at: str | None = option(
        None, "Column with the time of each eye's surgery or switch, at which its slope changes."
    )
    rate_covariates: str = option("", "Covariates that change by visit and act on the rate.")
    curve: int | None = option(
        None,
        "Degrees of freedom of the mean's curve (default: 1, a line, unless plainly wrong).",
        low=1,
        high=12,
    )
    transform: Literal["log", "sqrt"] | None = option(None, "Fit the outcome on this scale.")
    floor: float | None = option(None, "Values at or below this are censored.")
    ceiling: float | None = option(None, "Values at or above this are censored.")
    censor: bool = option(True, "Also censor at an end of the range where the values pile up.")

    def __post_init__(self) -> None:
        super().__post_init__()
        limits = [flag(name) for name in ("floor", "ceiling") if getattr(self, name) is not None]
        for family in (name for name in self.family if name in ("loggamma", "sech")):
            for asked in [*limits, *["--change-at"] * bool(self.change_at)]:
                raise InputError(
                    f"{asked} is not offered with --family {family}. Use gaussian or student."
                )
        if self.floor is not None and self.ceiling is not None and self.floor >= self.ceiling:
            raise InputError(f"--floor must be below --ceiling, not {self.floor:g}.")
        if self.transform and self.preset:
            raise InputError(
                "--transform is not offered with --preset, whose rates are in the outcome's own "
                "unit. Remove one."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class QuestionOptions(ModelOptions):
    """What a paper asks of the model."""

    outcome: str = option(
        REQUIRED, "Column of the measurement. Repeat it to fit several.", repeatable=True
    )
    univariable: bool = option(False, "Also give each covariate's unadjusted effect on the rate.")
    by: str | None = option(None, "Column of groups, or cut(...), whose mean rates to contrast.")
    arm: str | None = option(None, "Column of a randomised trial's arms.")
    control: str | None = option(None, "The control arm.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.arm is None) != (self.control is None):
            raise InputError(
                "A trial needs both --arm, its column, and --control, the control arm."
            )
        if self.arm and self.by:
            raise InputError(
                "--arm already makes groups. Remove --by, and put that column in --covariates or "
                "--subgroup."
            )
        if self.univariable and not (self.covariates or self.groups):
            raise InputError("--univariable needs --covariates to fit one by one.")

    @property
    def groups(self) -> Groups | None:
        if self.arm:
            return Groups("--arm", self.arm, self.control)
        return Groups("--by", self.by) if self.by else None
