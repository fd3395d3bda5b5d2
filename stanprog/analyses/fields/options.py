"""Options of `fields`."""

import copy
import dataclasses
from typing import Any, Literal

from stanprog.core.errors import InputError
from stanprog.core.options import option
from stanprog.visits.options import CohortOptions, FileOptions

RULES = ("min_visits", "min_follow_up", "quality", "stop_after")
LEAST_PATIENTS = 20


def _cohort_rule(name: str) -> Any:
    return copy.copy(CohortOptions.__dataclass_fields__[name])


@dataclasses.dataclass(frozen=True, kw_only=True)
class FieldsOptions(FileOptions):
    grid: str | None = option(
        None,
        "24-2, 30-2, 10-2, or a file of coordinates (default: by the number of points). Tests on "
        "other grids are left out.",
    )
    age: str | None = option(None, "Column of ages, for deviations from normal (default: 'age').")
    min_visits: int | None = _cohort_rule("min_visits")
    min_follow_up: float | None = _cohort_rule("min_follow_up")
    quality: tuple[str, ...] | None = _cohort_rule("quality")
    stop_after: tuple[str, ...] = _cohort_rule("stop_after")
    population: Literal["auto", "fit", "shipped"] = option(
        "auto",
        "Fit the population model to these eyes, or use the one that comes with stanprog. "
        f"'auto' fits it when {LEAST_PATIENTS} patients have three or more fields.",
    )
    alpha: float = option(
        0.05, "The false-alarm rate of an eye's test of progression.", low=0.001, high=0.5
    )
    at: tuple[float, ...] = option(
        (), "Years since each eye's first field at which to forecast it.", low=0, high=110
    )
    page: tuple[str, ...] = option(
        (), "A patient to make a printable page for (default: up to 100, worst first). Repeatable."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.field_summary:
            raise InputError("A pointwise analysis uses every point. Leave out --field-summary.")
