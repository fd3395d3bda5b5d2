"""Options of `structure`."""

import dataclasses
from typing import Literal

from stanprog.core.errors import InputError
from stanprog.core.options import REQUIRED, SamplingOptions, option
from stanprog.visits.options import CohortOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class StructureOptions(CohortOptions, SamplingOptions):
    """The inherited rules on single tests, such as `quality`, apply to the fields."""

    structure: tuple[str, ...] = option(
        REQUIRED,
        "Column of the structural measure. Repeat it for sectors, each as COLUMN=OUTCOME or, with "
        "--field-points, as COLUMN=28-54.",
    )
    prior: Literal["calibrated", "paper"] = option(
        "calibrated",
        "The mixed model, which estimates how well imaging predicts the field's rate; or the "
        "paper's rule, which assumes that the two change alike.",
    )
    method: Literal["auto", "nuts", "laplace"] = option(
        "auto",
        "Fit the fields' mixed models by NUTS, or by a normal approximation at the posterior mode. "
        "'auto' samples them as `rates` does, unless a large cohort's posterior is nearly normal.",
    )
    scale: float | None = option(
        None, "Outcome units per unit of structure, for --prior paper (default: Passing-Bablok)."
    )
    structure_to_db: bool = option(False, "Convert a linear structural measure to 10·log10.")
    structure_file: str | None = option(None, "A second file that holds the imaging tests.")
    structure_time: str | None = option(None, "Column of the imaging times (default: --time).")
    structure_sheet: str | None = option(None, "Excel sheet that holds the imaging tests.")
    window: float = option(
        0.0, "Days by which a field and its image may be apart.", low=0, high=730
    )
    structure_quality: tuple[str, ...] = option(
        (), "A rule that an image must meet, such as 'signal>=7'. Repeatable."
    )
    fixation_losses: str | None = option(None, "Column of fixation losses; 25% or more fails.")
    false_negatives: str | None = option(None, "Column of false negatives; 30% or more fails.")
    false_positives: str | None = option(None, "Column of false positives; 30% or more fails.")
    image_sd: str | None = option(None, "Column of mean pixel height SD; over 50 µm fails.")
    at: tuple[float, ...] = option(
        (),
        "Years since each eye's first field at which to forecast (default: a year after its last).",
        low=0,
        high=110,
    )
    longest_series: int = option(
        30, "Longest series from which the evaluation predicts the next field.", low=3, high=200
    )
    age: str | None = option(None, "Column of ages for the baseline table (default: 'age').")
    show_patient: str | None = option(None, "Patient whose eye the report works through.")
    show_eye: Literal["od", "os"] | None = option(None, "Which of that patient's eyes.")
    unit: str = option("dB", "The outcome's unit, for reports.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scale == 0:
            raise InputError("--scale must not be 0. Leave it out to have it estimated.")
        if not 1 <= len(self.structure) <= 60:
            raise InputError(f"--structure takes 1 to 60 columns, not {len(self.structure)}.")
        if len(self.at) > 50:
            raise InputError(f"--at takes at most 50 times, not {len(self.at)}.")
