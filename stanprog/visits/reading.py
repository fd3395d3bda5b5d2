"""From a file to its checked visits: the step that every command starts with."""

from collections.abc import Sequence

import numpy as np

from stanprog.core.arrays import Flags
from stanprog.core.errors import InputError, counted
from stanprog.visits.cells import tidy
from stanprog.visits.files import Source
from stanprog.visits.layout import eye_column, open_sheet
from stanprog.visits.options import FileOptions
from stanprog.visits.screen import screened
from stanprog.visits.sheet import Sheet
from stanprog.visits.table import Keys, Visits
from stanprog.visits.times import read_times

MAX_FOLLOW_UP = 110
# A typical eye followed for so many years, at such gaps, suggests a smaller unit.
DOUBTFUL_FOLLOW_UP, ABSURD_FOLLOW_UP, DOUBTFUL_GAP = 20, 50, 2.5
# Population studies examine every five years for decades. A column named for years may do so.
LONGEST_GAP = 6.5


def read_visits(
    source: Source, options: FileOptions, measures: Sequence[str] = (), *, keep_empty: bool = False
) -> Visits:
    """`measures` are numeric columns. A row that lacks one is left out, unless `keep_empty`."""
    return visits_in(open_sheet(source, options, list(measures)), measures, keep_empty=keep_empty)


def visits_in(sheet: Sheet, measures: Sequence[str] = (), *, keep_empty: bool = False) -> Visits:
    """`read_visits` for a sheet that is already open."""
    options = sheet.options
    if (outcome := getattr(options, "outcome", None)) in measures:
        sheet.column(str(outcome), "Name the measurement's column with --outcome.")
    empty = {name: np.isnan(sheet.numbers(name)) for name in measures}
    sheet.column(options.time, "Name the column of visit times with --time.")
    eye_name = eye_column(sheet)
    sides = sheet.sides(eye_name) if eye_name else 0
    time, dated = read_times(sheet, options.time)
    keys = Keys.of(sheet, sides, time)
    # A risk tree keeps the rows that lack its outcome, so it does not list it.
    series = tuple(measures) or ((outcome,) if outcome and sheet.has(outcome) else ())
    visits = Visits(sheet, keys, dated, np.zeros(len(time), np.int16), measures=series)
    for name, flags in ({} if keep_empty else empty).items():
        visits = visits.without_rows(flags, f"no '{name}' value")
    if eye_name:
        visits = visits.without_rows(np.equal(sides, 0), "the eye is blank, or both eyes")
    for condition in options.subgroup:
        name, equals, level = map(str.strip, condition.partition("="))
        if not (equals and level):
            raise InputError(f"--subgroup must look like 'diagnosis=POAG', not '{name}'.")
        others = visits.groups(name).str.lower() != tidy(level).lower()
        visits = visits.without_rows(others.to_numpy(), f"'{name}' is not {level}")
    _require_values(visits, {options.patient: keys.patient == 0, options.time: np.isnan(time)})
    _require_years(visits)
    return screened(visits) if options.screen else visits


def _require_values(visits: Visits, gaps: dict[str, Flags]) -> None:
    for name, flags in gaps.items():
        if (lacking := flags & (visits.step == 0)).any():
            coded = name != visits.sheet.options.patient and visits.sheet.missing_codes(name)
            hint = f" If {coded[0]} is a true time, write --missing COLUMN=CODE." if coded else ""
            raise InputError(
                f"{counted(lacking.sum(), 'visit')} {'has' if lacking.sum() == 1 else 'have'} no "
                f"'{name}' value ({visits.sheet.rows(lacking)}). Fill them in or remove those rows."
                + hint
            )


def _require_years(visits: Visits) -> None:
    years, options = visits.years, visits.sheet.options
    if (longest := years.max(initial=0)) > MAX_FOLLOW_UP:
        raise InputError(
            f"'{options.time}' makes a follow-up of {longest:,.0f} years "
            f"({visits.sheet.rows(visits.first_rows[[years.argmax()]])}). Correct that value or, "
            "if these are days, weeks or months, say so with --time-unit. If they are dates, give "
            "--date-format."
        )
    if visits.dated or options.time_unit not in (None, "years") or longest <= DOUBTFUL_FOLLOW_UP:
        return
    typical = np.median(visits.follow_up[visits.lengths > 1])
    gap = np.median(np.diff(years)[~visits.is_first[1:]])
    limit = ABSURD_FOLLOW_UP if options.time_unit else DOUBTFUL_FOLLOW_UP
    if typical > limit and gap > (LONGEST_GAP if "year" in options.time.lower() else DOUBTFUL_GAP):
        raise InputError(
            f"Read as years, '{options.time}' follows the typical eye for {typical:.0f} years, "
            f"with {gap:.0f} between visits. Say what its unit is with --time-unit."
        )
