"""Options of `rates` and `demo`."""

import dataclasses

from stanprog.core.options import MAX_SIMULATED_EYES, Options, option
from stanprog.mixed.options import QuestionOptions, TrajectoryOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class RatesOptions(QuestionOptions, TrajectoryOptions):
    certainty: float = option(
        0.95, "Probability above which an eye counts as progressing.", low=0.5, high=1
    )
    at: tuple[float, ...] = option(
        (),
        "Years at which to give a curve's mean and change (default: round times).",
        low=0,
        high=110,
    )
    describe: str | None = option(
        None, "Columns for the baseline table (default: the covariates, age and sex)."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class DemoOptions(Options):
    eyes: int = option(1000, "Eyes to simulate.", low=20, high=MAX_SIMULATED_EYES)
