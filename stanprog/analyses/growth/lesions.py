"""Which areas a Box-Cox model can use."""

from stanprog.core.errors import InputError
from stanprog.visits.table import Visits

BEFORE_LESION = "area 0, before the lesion appeared"
AFTER_LESION = "area 0, after a lesion was measured"


def measurable(visits: Visits, outcome: str) -> Visits:
    """Leave out areas of zero, with a record, and refuse negative ones."""
    area, rows = visits.sheet.numbers(outcome), visits.rows
    kept = (rows["reason"] == "").to_numpy()
    if (negative := kept & (area < 0)).any():
        raise InputError(
            f"'{outcome}' is an area and cannot be negative, but has {area[negative][0]:g} "
            f"({visits.sheet.rows(negative)}). Correct it, or declare a code for missing values "
            "with --missing."
        )
    appeared = rows["time"].where(kept & (area > 0)).groupby(rows["eye_key"]).transform("min")
    visits = visits.without_rows((area == 0) & (rows["time"] >= appeared).to_numpy(), AFTER_LESION)
    return visits.without_rows(area == 0, BEFORE_LESION)
