"""Options of `predict`."""

import dataclasses

from stanprog.core.errors import InputError
from stanprog.core.options import option
from stanprog.visits.options import FileOptions, check_range


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictOptions(FileOptions):
    """Column names and the time unit default to those that the model was fitted with."""

    outcome: str | None = option(None, "Column of the measurement (default: the model's).")
    at: tuple[float, ...] = option(
        (), "Years since each eye's first visit at which to forecast.", low=0, high=110
    )
    until: float | None = option(
        None, "Also give the time until each eye's trend reaches this value, such as -20."
    )
    age: str | None = option(None, "Column of ages, for ages of onset, --by-age and --pages.")
    by_age: float | None = option(
        None, "Also give each eye's chance of passing --until by this age.", low=0, high=125
    )
    pages: bool = option(False, "Also write patients.html, with a printable page per patient.")
    valid_range: tuple[float, ...] | None = option(
        None, "Lowest and highest value that a forecast can take (default: the model's range)."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.valid_range)
        if self.by_age is not None and (self.until is None or self.age is None):
            raise InputError(
                "--by-age needs --until, the value to pass, and --age, the column of ages."
            )
