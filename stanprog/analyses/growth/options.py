"""Options of `growth`."""

import dataclasses
from typing import ClassVar, Literal

from stanprog.core.errors import InputError
from stanprog.core.options import flag, option
from stanprog.mixed.options import Family, QuestionOptions

LOWEST_LAMBDA, HIGHEST_LAMBDA = -3.0, 3.0
# A lesion 250 µm across, the least that counts as geographic atrophy.
ONSET_AREA = 0.05
_ONLY_MIXED = (
    *("family", "noise", "same_day", "first_visit", "min_tail_df", "visit_covariates"),
    *("prior", "worse", "by", "arm", "control", "univariable"),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GrowthOptions(QuestionOptions):
    # These are fixed, and are no options of `growth`.
    preset: ClassVar[None] = None  # type: ignore[misc]
    calibrate: ClassVar[bool] = False  # type: ignore[misc]
    threshold: ClassVar[float] = 0.0  # type: ignore[misc]
    categories: ClassVar[tuple[float, ...]] = ()  # type: ignore[misc]
    unit: ClassVar[str] = "mm"  # type: ignore[misc]

    model: Literal["mixed", "paper"] | None = option(
        None, "The mixed model, in which each eye has its own rate (default), or Behning's."
    )
    outcome: str = option(
        "area", "Column of lesion areas, in mm². Repeat it to fit several.", repeatable=True
    )
    age: str | None = option(None, "Column of ages, at each visit or at baseline, for onset ages.")
    covariates: str = option(
        "", "Risk factors for level and rate, at baseline, such as 'smoker + C(site)'."
    )
    describe: str | None = option(
        None, "Columns for the baseline table (default: the covariates, age and sex)."
    )
    lambda_: float | None = option(
        None,
        "Fix the Box-Cox power: 0 is log area, 0.5 its root, 1 area itself (default: estimated).",
        low=LOWEST_LAMBDA,
        high=HIGHEST_LAMBDA,
    )
    method: Literal["auto", "nuts", "ml", "iterated"] = option(  # type: ignore[assignment]
        "auto",
        "Bayesian by the fastest sound sampler, Bayesian by NUTS, maximum likelihood, or the "
        "paper's iterated fit, which implies --model paper.",
    )
    family: tuple[Family, ...] = option(("gaussian",), "Distribution of the effects.")
    first_visit: bool | None = option(False, "An eye's first image has an offset.")
    worse: Literal["lower", "higher"] = option(
        "higher", "The side of a skewed family's long tail: lower for areas that shrink."
    )
    random_slope: bool | None = option(
        None, "Each patient and eye has a rate of its own (default: yes, but for --model paper)."
    )
    bootstrap: int | None = option(
        None,
        "Bootstrap samples of patients for --model paper (default: none without covariates; with "
        "them 1,000, or 200 above 2,000 eyes).",
        low=0,
        high=100_000,
    )
    imputations: int = option(
        10, "Imputations of missing covariates. 0 keeps complete cases only.", low=0, high=100
    )
    lambda_grid: tuple[float, ...] = option(
        (0.0, 1.0),
        "Ends of the grid of powers. It is widened when the best is near an end.",
        low=LOWEST_LAMBDA,
        high=HIGHEST_LAMBDA,
    )
    lambda_step: float = option(0.05, "Spacing of the grid of powers.", low=0.005, high=0.5)
    onset_area: float = option(ONSET_AREA, "Area in mm² that marks onset.", low=1e-6, high=100)
    at_area: float | None = option(
        None,
        "Area in mm² at which growth is quoted (default: the median baseline area, rounded).",
        low=1e-6,
    )
    checks: bool = option(
        True,
        "Forecast the last visits from a refit. For --model paper, also run NPML and the "
        "other slope model.",
    )
    mass_points: int = option(10, "Most mass points in the NPML cross-check.", low=1, high=30)
    npml_eyes: int = option(
        300, "Most eyes in the NPML cross-check; a larger cohort is sampled.", low=20, high=20_000
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        ends = self.lambda_grid
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(f"--lambda-grid must be a low and a higher power, not {ends}.")
        if self.bootstrap and self.bootstrap < 10:
            raise InputError(f"--bootstrap must be 0 or at least 10, not {self.bootstrap}.")
        if len(self.family) > 1:
            raise InputError("'growth' fits one --family at a time. Give one.")
        self._choose_model()

    def _choose_model(self) -> None:
        asks = {"--method iterated": self.method == "iterated"}
        asks["--no-random-slope"] = self.random_slope is False
        paper = [words for words, asked in asks.items() if asked]
        if paper and self.model == "mixed":
            raise InputError(f"{paper[0]} belongs to --model paper. Remove it, or --model mixed.")
        object.__setattr__(self, "model", self.model or ("paper" if paper else "mixed"))
        object.__setattr__(self, "random_slope", bool(self.random_slope) or self.model == "mixed")
        for field in dataclasses.fields(self) if self.model == "paper" else ():
            if field.name in _ONLY_MIXED and getattr(self, field.name) != field.default:
                raise InputError(
                    f"The paper's model has no {flag(field.name)}. Remove it, or use the default "
                    "model."
                )

    @property
    def bayesian(self) -> bool:
        return self.method in ("auto", "nuts")
