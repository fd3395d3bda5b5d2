"""Options of `distribution`, `appraise` and `shrink`. The defaults suit mean deviation in dB."""

import dataclasses
import math
from typing import Literal

from stanprog.core.errors import InputError
from stanprog.core.options import REQUIRED, Options, SamplingOptions, option
from stanprog.visits.options import CohortOptions

# B, C and t of the paper's reference distribution.
REFERENCE = (4.36, 1.33, -0.39)
PARAMETERS = ("B", "C", "t")
LEAST_EYES = 20
MOST_EYES = 10_000_000
MOST_BINS = 2001
MOST_SETTINGS = 200
MOST_RATIO = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShareOptions(Options):
    worse: Literal["lower", "higher"] = option("lower", "The direction of worsening.")
    rapid: float | None = option(
        None, "Rate per year from which an eye is rapid (default: -2, or 2 if higher is worse)."
    )
    unit: str = option("", "The outcome's unit, for reports.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rapid is None:
            object.__setattr__(self, "rapid", -2.0 * self.direction)
        elif self.rapid * self.direction > 0:
            raise InputError(
                f"--rapid {self.rapid:g} is an improvement, since {self.worse} is worse. Change "
                "its sign, or --worse."
            )

    @property
    def direction(self) -> int:
        return 1 if self.worse == "lower" else -1


@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyOptions(ShareOptions):
    improving: float | None = option(
        None, "Rate per year from which an eye is improving (default: 0.5, or -0.5)."
    )
    bin_width: float = option(0.1, "Width of the histogram's bins, per year.", low=1e-9)
    window: float = option(10.0, "The naive fits use slopes within plus or minus this.", low=1e-9)
    visits: tuple[int, ...] = option(
        tuple(range(3, 11)), "Noise study: the numbers of yearly visits.", low=2, high=1000
    )
    noise_levels: tuple[float, ...] = option(
        (), "Noise study: the noise SDs (default: half, once and twice the cohort's, or 1).", low=0
    )
    series: int = option(200_000, "Noise study: series per setting.", low=1000, high=MOST_EYES)
    sizes: tuple[int, ...] = option(
        tuple(100 * 2**i for i in range(8)),
        "Size study: the numbers of eyes.",
        low=LEAST_EYES,
        high=MOST_EYES,
    )
    resamples: int = option(10_000, "Size study: resamples per size.", low=40, high=1_000_000)
    schedule: tuple[float, ...] = option(
        (), "Without a file of visits: the years at which each eye is tested.", low=0, high=110
    )
    noise_sd: float | None = option(None, "With --schedule: the SD of one measurement.", low=0)
    shift: tuple[str, ...] = option(
        (), "Find the cohort size that detects this change, such as t=-0.2 or C=0.3. Repeatable."
    )
    power: float = option(0.8, "The power with which to detect --shift.", low=0.5, high=0.9999)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.improving is None:
            object.__setattr__(self, "improving", 0.5 * self.direction)
        if not 11 <= 2 * round(self.window / self.bin_width) + 1 <= MOST_BINS:
            raise InputError(
                f"--window {self.window:g} and --bin-width {self.bin_width:g} must make from 11 to "
                f"{MOST_BINS:,} bins. Change one of them."
            )
        for name in ("visits", "noise_levels", "sizes"):
            object.__setattr__(self, name, tuple(sorted(set(getattr(self, name)))))
        settings = len(self.visits) * (len(self.noise_levels) or 3), len(self.sizes)
        if not all(1 <= count <= MOST_SETTINGS for count in settings):
            raise InputError(
                f"Each study takes from 1 to {MOST_SETTINGS} settings. Change --visits, "
                "--noise-levels or --sizes."
            )
        if bool(self.schedule) != (self.noise_sd is not None):
            raise InputError("--schedule and --noise-sd go together. Give both, or neither.")
        if len(set(self.schedule)) == 1:
            raise InputError("--schedule needs two different times, such as 0 0.5 1 2.")
        self.changes()

    def changes(self) -> dict[str, float]:
        """What --shift adds to B, C or t. A bare number moves t, and so every eye."""
        changes = {}
        for setting in self.shift:
            name, _, value = setting.rpartition("=")
            name = {"b": "B", "c": "C", "t": "t", "": "t"}.get(name.strip().lower(), "")
            try:
                changes[name] = float(value)
            except ValueError:
                changes[name] = 0
            if not name or not 0 < abs(changes[name]) < math.inf:
                raise InputError(
                    f"--shift must be a change in B, C or t, such as t=-0.2, not '{setting}'."
                )
        return changes


@dataclasses.dataclass(frozen=True, kw_only=True)
class PublishedOptions(Options):
    published: tuple[float, ...] = option(REFERENCE, "B, C and t of the true rates.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.published) != 3 or min(self.published[:2]) <= 0:
            raise InputError(
                "--published must be B, C and t, with B and C positive, such as 4.36 1.33 -0.39, "
                f"not {self.published}."
            )
        if max(self.published[:2]) > MOST_RATIO * min(self.published[:2]):
            raise InputError(f"In --published, B and C must be within {MOST_RATIO}-fold.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AppraiseOptions(PublishedOptions, StudyOptions):
    eyes: int | None = option(
        None, "The size of the cohort to appraise.", low=LEAST_EYES, high=MOST_EYES
    )
    rounded: bool = option(True, "Size study: resample from rounded counts, as the paper does.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistributionOptions(CohortOptions, StudyOptions, SamplingOptions):
    outcome: str = option("", "Column of the measurement, in a file of visits.")
    slopes: str = option("", "Column of rates per year, in a file with one row per eye.")
    only: tuple[str, ...] = option(
        (), "Keep the eyes whose first visit meets a rule, such as 'age>=40'. Repeatable."
    )
    by: str | None = option(None, "Column of subgroups to compare, read at the first visit.")
    cuts: tuple[float, ...] = option((), "Where to cut a numeric --by into bands, such as 60 70.")
    deconvolve: bool = option(True, "Fit the true rates, besides the naive fits.")
    noise: Literal["auto", "varying", "constant"] = option(
        "auto", "Whether eyes differ in noise. auto: they do, unless the residuals rule it out."
    )
    first_visit: bool = option(
        False, "Estimate the offset of the eyes' first tests, and take it out of every slope."
    )
    bootstrap: int = option(
        1000, "Resamples of patients for the naive fits' limits.", low=0, high=1_000_000
    )
    studies: bool = option(True, "Run the noise and size studies on the fitted distribution.")
    resamples: int = option(1000, "Size study: resamples per size.", low=40, high=1_000_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cuts", tuple(sorted(set(self.cuts))))
        if bool(self.outcome) == bool(self.slopes):
            raise InputError(
                "Give either --outcome, the measurement in a file of visits, or --slopes, the "
                "rates in a file with one row per eye."
            )
        if self.cuts and not self.by:
            raise InputError("--cuts needs --by, the column to cut.")
        if self.outcome and self.schedule:
            raise InputError("A file of visits has its own schedule and noise. Drop --schedule.")
        if 0 < self.bootstrap < 40:
            raise InputError("95% limits need a --bootstrap of at least 40; 0 turns them off.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShrinkOptions(CohortOptions, PublishedOptions, ShareOptions):
    noise_sd: float = option(
        REQUIRED, "The SD of one measurement. For mean deviation, 1 dB is moderate.", low=1e-9
    )
    noise_df: float | None = option(
        None,
        "Let each eye's residuals revise --noise-sd, which counts as this many (default: fixed).",
        low=1,
        high=1000,
    )
    threshold: float = option(0.0, "Rate per year beyond which an eye is progressing.")
