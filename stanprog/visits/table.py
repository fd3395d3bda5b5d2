"""The checked table of visits that every analysis starts from."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, counted, listing
from stanprog.visits.cells import tidy
from stanprog.visits.files import Source
from stanprog.visits.layout import eye_column, open_sheet
from stanprog.visits.notes import IMPLAUSIBLE, cohort_notes
from stanprog.visits.options import FileOptions
from stanprog.visits.screen import check_covariate, screened
from stanprog.visits.sheet import Sheet
from stanprog.visits.times import read_times

MAX_FOLLOW_UP = 110
# A typical eye followed for so many years, at such gaps, suggests a smaller unit.
DOUBTFUL_FOLLOW_UP, ABSURD_FOLLOW_UP, DOUBTFUL_GAP = 20, 50, 2.5
# Population studies examine every five years for decades. A column named for years may do so.
LONGEST_GAP = 6.5


@dataclasses.dataclass(frozen=True)
class Visits:
    """The sheet's rows, each kept or left out for a reason. Every change returns a new one.

    A visit is one eye on one date, so it may merge several rows. Visits are sorted
    by patient, eye and time, whatever the order of the file.

    `rows` has a line per sheet row: `patient`, `eye`, `time` (years on the file's own
    axis), the sort keys `patient_key` and `eye_key`, `reason` ('' when kept), and the
    `step` at which it was left out. `measures` are the columns that were screened as series, and
    `unconfirmed` the positions of the rows that the screen doubted but kept.
    """

    sheet: Sheet
    rows: pd.DataFrame
    dated: bool
    measures: tuple[str, ...] = ()
    unconfirmed: tuple[int, ...] = ()

    @functools.cached_property
    def kept(self) -> Ints:
        """Positions of the kept rows in the sheet, in visit order."""
        kept = np.flatnonzero((self.rows["reason"] == "").to_numpy())
        keys = self.rows[["time", "eye_key"]].to_numpy(float)[kept]
        return kept[np.lexsort(keys.T)]

    @functools.cached_property
    def visit_of_row(self) -> Ints:
        """For each of `kept`, its line in `table`."""
        keys = self.rows[["time", "eye_key"]].to_numpy(float)[self.kept]
        return np.cumsum((np.diff(keys, axis=0, prepend=np.inf) != 0).any(axis=1)) - 1

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A line per visit.

        `patient`, `eye`, `time`; `row`, its number in the file; `years` since the eye's
        first kept visit; and `patient_index`, `eye_index` and `visit`, counted from 0.
        """
        first = self.kept[np.diff(self.visit_of_row, prepend=-1) > 0]
        rows = self.rows.iloc[first].reset_index(drop=True)
        eye, _ = pd.factorize(rows["eye_key"])
        start = np.flatnonzero(np.diff(eye, prepend=-1))[eye]
        time = rows["time"].to_numpy()
        return rows[["patient", "eye", "time"]].assign(
            row=self.sheet.row_numbers[first],
            years=(time - time[start]).round(10),
            patient_index=pd.factorize(rows["patient_key"])[0],
            eye_index=eye,
            visit=np.arange(len(eye)) - start,
        )

    @functools.cached_property
    def eyes(self) -> pd.DataFrame:
        """A line per eye: `patient`, `eye`, `patient_index`, `visits` and `follow_up`."""
        last = self.table[np.diff(self.table["eye_index"], append=-1) != 0].reset_index(drop=True)
        return last[["patient", "eye", "patient_index"]].assign(
            visits=last["visit"] + 1, follow_up=last["years"]
        )

    @property
    def excluded(self) -> pd.DataFrame:
        """The table of excluded.csv."""
        rows = self.rows[["patient", "eye", "reason"]].assign(row=self.sheet.row_numbers)
        left_out = rows[rows["reason"] != ""].sort_values("row", kind="stable")
        return left_out[["row", "patient", "eye", "reason"]].reset_index(drop=True)

    @property
    def from_zero(self) -> bool:
        """Whether the file's times count from each eye's baseline."""
        return bool(self.table["time"][self.table["visit"] == 0].median() == 0)

    @property
    def simulated(self) -> bool:
        return self.sheet.has("simulated")

    def notes(self) -> list[str]:
        """What every result on these visits must say. Ask for it after the last rule."""
        return ["These data are simulated."] * self.simulated + self.cohort_notes()

    def cohort_notes(self, ignore: Sequence[str] = ()) -> list[str]:
        """What was left out, averaged or doubted. The reasons in `ignore` go unsaid."""
        return cohort_notes(self, ignore)

    def counts(self) -> dict[str, int]:
        """For summary.json. Rows read = visits + rows averaged into them + rows left out."""
        return {
            "patients": int(self.eyes["patient_index"].nunique()),
            "eyes": len(self.eyes),
            "visits": len(self.table),
            "rows_averaged": len(self.kept) - len(self.table),
            "rows_excluded": len(self.rows) - len(self.kept),
        }

    def averaged(self, per_row: Floats) -> Floats:
        """Per visit, the mean of its rows' values, in an order that the file's cannot change."""
        values, visit = per_row[self.kept], self.visit_of_row
        if len(values) == len(self.table):
            return values
        order = np.lexsort([values, visit])
        return pd.Series(values[order]).groupby(visit).mean().to_numpy()

    def numbers(self, name: str, *, baseline: bool = False) -> Floats:
        numbers = self._plausible(name, self.sheet.numbers(name))
        return self.averaged(
            self.for_both_eyes(pd.Series(numbers)).to_numpy() if baseline else numbers
        )

    def _plausible(self, name: str, numbers: Floats) -> Floats:
        """A column that is not one of the `measures` is screened when it is first used."""
        if self.sheet.options.screen and name not in self.measures and name not in self._checked:
            check_covariate(self, name, numbers)
            self._checked.add(name)
        return numbers

    @functools.cached_property
    def _checked(self) -> set[str]:
        return set()

    def for_both_eyes(self, per_row: pd.Series) -> pd.Series:
        """A column that is filled only on each patient's first row serves for all their rows."""
        patient, time = self.rows["patient_key"], self.rows["time"]
        filled = per_row.notna()
        late = time > time.groupby(patient).transform("min")
        if patient[filled].duplicated().any() or late[filled].any():
            return per_row
        return per_row.groupby(patient).transform("first").astype(per_row.dtype)

    def values(self, name: str, *, categorical: bool = False, baseline: bool = False) -> pd.Series:
        """Per visit, numbers or categories (see `Sheet.values`). A day's differing labels join.

        `baseline` says that the column may describe the patient (see `for_both_eyes`).
        """
        values = self.sheet.values(name, categorical=categorical)
        if values.dtype != object:
            self._plausible(name, values.to_numpy())
        values = self.for_both_eyes(values) if baseline else values
        if values.dtype != object:
            return pd.Series(self.averaged(values.to_numpy()))
        labels = pd.DataFrame({"visit": self.visit_of_row, "label": values.to_numpy()[self.kept]})
        labels = labels.dropna().drop_duplicates()
        mixed = labels["visit"].duplicated(keep=False)
        joined = labels[mixed].groupby("visit")["label"].agg(lambda day: " & ".join(sorted(day)))
        both = pd.concat([labels[~mixed].set_index("visit")["label"], joined])
        return both.reindex(self.table.index).astype(object)

    def groups(self, name: str) -> pd.Series:
        """For each sheet row, its eye's earliest value of a column. '' where there is none.

        The fellow eye's value serves if fellow eyes never differ.
        """
        labels = self.sheet.values(name, categorical=True).rename("label")
        rows = self.rows.join(labels).sort_values(["time", "label"])
        own = rows.groupby("eye_key")["label"].transform("first")
        patients = own.groupby(rows["patient_key"])
        own = patients.transform("first") if patients.nunique().max() <= 1 else own
        return own.sort_index().fillna("").astype(str)

    def without_rows(self, which: Flags, reason: str) -> Visits:
        """Leave out the flagged sheet rows. A row keeps the first reason it is given.

        Only the screen's reasons give way, since a row that a rule leaves out needs no correcting.
        """
        fresh = np.asarray(which) & (self.rows["reason"] == "").to_numpy()
        if not reason.startswith(IMPLAUSIBLE) and np.any(which):
            fresh |= which & self.rows["reason"].str.startswith(IMPLAUSIBLE).to_numpy(bool)
        if not fresh.any():
            return self
        step = self.rows["step"].mask(fresh, self.rows["step"].max() + 1)
        rows = self.rows.assign(reason=self.rows["reason"].mask(fresh, reason), step=step)
        return dataclasses.replace(self, rows=rows)

    def without_visits(self, which: Flags, reason: str) -> Visits:
        """`which` has a flag per line of `table`."""
        flags = np.zeros(len(self.rows), bool)
        flags[self.kept] = np.asarray(which)[self.visit_of_row]
        return self.without_rows(flags, reason)

    def without_eyes(self, which: Flags, reason: str) -> Visits:
        """`which` has a flag per line of `eyes`."""
        return self.without_visits(np.asarray(which)[self.table["eye_index"]], reason)

    def require_eyes(self, least: int, purpose: str) -> None:
        """Refuse too few eyes, saying where the others went."""
        if len(self.eyes) < least:
            reasons = self.excluded["reason"].value_counts()
            lost = listing(f"{counted(n, 'row')}: {reason}" for reason, n in reasons.items())
            remedy = f"Left out were {lost}. Relax those rules or add" if lost else "Add"
            raise InputError(
                f"Too few eyes: {purpose} needs at least {least}, and the data have "
                f"{len(self.eyes)}. {remedy} more eyes."
            )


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
    patient = sheet.text(options.patient, [""])
    eye_name = eye_column(sheet)
    eye = sheet.eyes(eye_name) if eye_name else np.full(len(patient), "", object)
    time, dated = read_times(sheet, options.time)
    patient_key, _ = pd.factorize(patient, sort=True)
    eye_key = 3 * patient_key + (eye == "OD") + 2 * (eye == "OS")
    columns = {"patient": patient, "eye": eye, "time": time, "reason": "", "step": 0}
    rows = pd.DataFrame(columns | {"patient_key": patient_key, "eye_key": eye_key})
    # A risk tree keeps the rows that lack its outcome, so it does not list it.
    series = tuple(measures) or ((outcome,) if outcome and sheet.has(outcome) else ())
    visits = Visits(sheet, rows, dated, series)
    for name, flags in ({} if keep_empty else empty).items():
        visits = visits.without_rows(flags, f"no '{name}' value")
    if eye_name:
        visits = visits.without_rows(eye == "", "the eye is blank, or both eyes")
    for condition in options.subgroup:
        name, equals, level = map(str.strip, condition.partition("="))
        if not (equals and level):
            raise InputError(f"--subgroup must look like 'diagnosis=POAG', not '{name}'.")
        others = visits.groups(name).str.lower() != tidy(level).lower()
        visits = visits.without_rows(others.to_numpy(), f"'{name}' is not {level}")
    _require_values(visits, {options.patient: patient == "", options.time: np.isnan(time)})
    _require_years(visits)
    return screened(visits) if options.screen else visits


def _require_values(visits: Visits, gaps: dict[str, Flags]) -> None:
    for name, flags in gaps.items():
        if (lacking := flags & (visits.rows["reason"] == "").to_numpy()).any():
            coded = name != visits.sheet.options.patient and visits.sheet.missing_codes(name)
            hint = f" If {coded[0]} is a true time, write --missing COLUMN=CODE." if coded else ""
            raise InputError(
                f"{counted(lacking.sum(), 'visit')} {'has' if lacking.sum() == 1 else 'have'} no "
                f"'{name}' value ({visits.sheet.rows(lacking)}). Fill them in or remove those rows."
                + hint
            )


def _require_years(visits: Visits) -> None:
    table, options = visits.table, visits.sheet.options
    if len(table) and (longest := table["years"].max()) > MAX_FOLLOW_UP:
        raise InputError(
            f"'{options.time}' makes a follow-up of {longest:,.0f} years (row "
            f"{table['row'][table['years'].idxmax()]}). Correct that value or, if these are days, "
            "weeks or months, say so with --time-unit. If they are dates, give --date-format."
        )
    if visits.dated or options.time_unit not in (None, "years") or len(table) == len(visits.eyes):
        return
    typical = visits.eyes["follow_up"][visits.eyes["visits"] > 1].median()
    gap = table["years"].diff()[table["visit"] > 0].median()
    limit = ABSURD_FOLLOW_UP if options.time_unit else DOUBTFUL_FOLLOW_UP
    if typical > limit and gap > (LONGEST_GAP if "year" in options.time.lower() else DOUBTFUL_GAP):
        raise InputError(
            f"Read as years, '{options.time}' follows the typical eye for {typical:.0f} years, "
            f"with {gap:.0f} between visits. Say what its unit is with --time-unit."
        )
