"""Options for reading a file of visits, and the cohort rules."""

import codecs
import dataclasses
import re
from typing import Any, Literal

from stanprog.core.errors import InputError
from stanprog.core.options import REQUIRED, Options, option

PER_YEAR = {"years": 1.0, "months": 12.0, "weeks": 365.25 / 7, "days": 365.25}
# What a user declares of one export holds for the next, so a model keeps it.
_DECLARED = ["date_format", "decimal", "eye_codes", "missing", "encoding", "screen"]
_DECLARED += ["field_summary", "orientation", "normals_file"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileOptions(Options):
    patient: str = option("patient", "Column of patient identifiers, always read as text.")
    eye: str | None = option(
        None, "Column of eye labels (default: 'eye'; without it, one eye per patient)."
    )
    time: str = option("years", "Column of visit times: dates or numbers.")
    time_unit: Literal["years", "months", "weeks", "days"] | None = option(
        None, "Unit of numeric times (default: years)."
    )
    date_format: str | None = option(None, "How dates are spelled, such as %d/%m/%Y.")
    decimal: Literal["point", "comma"] | None = option(
        None, "The decimal mark, when the file does not make it plain."
    )
    eye_codes: str | None = option(None, "What other eye labels mean, such as 'OD=1,OS=2'.")
    missing: tuple[str, ...] = option(
        (), "A code for a missing value: 999 in any column, or age=99 in one. Repeatable."
    )
    screen: bool = option(
        True, "Look for implausible values, times and merged eyes, and leave out or refuse them."
    )
    encoding: str | None = option(
        None, "Encoding of a text file that is not Unicode or Western, such as cp1251."
    )
    sheet: str | None = option(
        None, "Excel sheet or R data frame (default: the one that has the columns)."
    )
    subgroup: tuple[str, ...] = option(
        (), "Keep only the eyes with this baseline value, such as 'diagnosis=POAG'. Repeatable."
    )
    field_points: str | None = option(
        None,
        "Columns of a visual field's sensitivities: their prefix (L for L1 to L54), or FIRST:LAST.",
    )
    field_summary: str | None = option(
        None,
        "The outcome that --field-points gives: linear (the mean in linear units; default), mean "
        "(in dB), md (mean deviation), or a sector's name.",
    )
    orientation: Literal["printed", "mirrored"] | None = option(
        None, "Left eyes' fields are stored as printed, or mirrored into right eyes."
    )
    normals_file: str | None = option(
        None, "Normal values for a field's deviations: a table of them, or healthy eyes' fields."
    )
    baseline_file: str | None = option(
        None, "A second file with one row per patient or eye, whose columns are joined on."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for code in self.missing:
            if re.search(r"\d\s*[,;]|[,;]\s*-?\d", code.rpartition("=")[2]):
                raise InputError(
                    f"--missing takes one code, not '{code}'. Repeat it for each, and write "
                    "decimals with a point."
                )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"--encoding '{self.encoding}' is unknown. Give a name such as cp1251 or shift_jis."
            ) from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class CohortOptions(FileOptions):
    """One measurement, and which of its rows count. By default every usable row does."""

    outcome: str = option(REQUIRED, "Column of the measurement.")
    min_visits: int | None = option(None, "Leave out eyes with fewer visits.", low=1)
    min_follow_up: float | None = option(None, "Leave out eyes followed for fewer years.", low=0)
    valid_range: tuple[float, ...] | None = option(
        None, "Lowest and highest valid measurement; others are left out."
    )
    quality: tuple[str, ...] | None = option(
        None, "A rule that a test must meet, such as 'signal>=7' or 'fp<=15%'. Repeatable."
    )
    min_baseline: float | None = option(None, "Leave out eyes whose first measurement is lower.")
    stop_after: tuple[str, ...] = option(
        (), "Column with the time of a surgery or diagnosis; later visits are left out. Repeatable."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.valid_range)

    def for_new_data(self) -> dict[str, Any]:
        """What a model.json keeps, so that `predict` reads new data as the fit did."""
        settings, usual = self.settings(), FileOptions().settings()
        columns = ["outcome", "patient", "eye", "time", "time_unit", "field_points"]
        columns += [name for name in _DECLARED if settings[name] != usual[name]]
        parts = {"columns": columns, "rules": ["valid_range", "quality", "stop_after"]}
        return {part: {name: settings[name] for name in names} for part, names in parts.items()}


def check_range(limits: tuple[float, ...] | None) -> None:
    if limits is not None and (len(limits) != 2 or limits[0] >= limits[1]):
        raise InputError(f"--valid-range must be a low and a higher number, not {limits}.")
