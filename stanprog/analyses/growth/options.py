"""Options of `growth`."""

import dataclasses
from typing import Literal

from stanprog.core.errors import InputError
from stanprog.core.options import SamplingOptions, option
from stanprog.visits.options import CohortOptions

LOWEST_LAMBDA, HIGHEST_LAMBDA = -3.0, 3.0
# A lesion 250 µm across, the least that counts as geographic atrophy.
ONSET_AREA = 0.05


@dataclasses.dataclass(frozen=True, kw_only=True)
class GrowthOptions(CohortOptions, SamplingOptions):
    outcome: str = option("area", "Column of lesion areas, in mm².")
    age: str | None = option(None, "Column of ages, at each visit or at baseline, for onset ages.")
    covariates: str = option(
        "", "Risk factors that scale the rate, at baseline, such as 'smoker + C(site)'."
    )
    lambda_: float | None = option(
        None,
        "Fix the Box-Cox power: 0 is log area, 0.5 its root, 1 area itself (default: estimated).",
        low=LOWEST_LAMBDA,
        high=HIGHEST_LAMBDA,
    )
    method: Literal["auto", "nuts", "ml", "iterated"] = option(
        "auto",
        "Bayesian by the fastest sound sampler, Bayesian by NUTS, maximum likelihood, or the "
        "paper's iterated fit.",
    )
    random_slope: bool = option(False, "Let each patient and eye have a rate of its own.")
    bootstrap: int | None = option(
        None,
        "Bootstrap samples of patients (default: none without covariates; with them 1,000, or "
        "200 above 2,000 eyes).",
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
        True, "Run the cross-checks: NPML, leaving the last visit out, and the other slope model."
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

    @property
    def bayesian(self) -> bool:
        return self.method in ("auto", "nuts")
