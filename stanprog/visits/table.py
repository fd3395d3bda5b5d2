"""The checked table of visits that every analysis starts from."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, counted, listing
from stanprog.visits.cells import Words
from stanprog.visits.notes import IMPLAUSIBLE, cohort_notes
from stanprog.visits.runs import begins, sorting
from stanprog.visits.screen import check_covariate
from stanprog.visits.sheet import SIDES, Sheet


@dataclasses.dataclass(frozen=True)
class Keys:
    """Whose test each row of a sheet is, and when.

    `patients` are the sorted identifiers, of which the first is ''. `eye` is three times the row's
    place among them, plus its place in `SIDES`. `time` is in years, on the file's own axis.
    """

    patients: Words
    eye: Ints
    time: Floats

    @classmethod
    def of(cls, sheet: Sheet, sides: Ints | int, time: Floats) -> Keys:
        codes, words = sheet.coded(sheet.options.patient, [""])
        order = pc.sort_indices(words).to_numpy()
        keys = np.zeros(len(words) + 1, np.int32)
        keys[order] = len(SIDES) * np.arange(1, len(words) + 1)
        patients = pa.concat_arrays([pa.array([""], pa.string()), words.take(order)])
        return cls(patients, keys[codes] + sides, time)

    @property
    def patient(self) -> Ints:
        return self.eye // len(SIDES)

    @property
    def side(self) -> Ints:
        return self.eye % len(SIDES)

    @functools.cached_property
    def order(self) -> Ints:
        """All the rows, by patient, eye and time."""
        return sorting(self.eye, self.time)

    def names(self, rows: Ints | slice) -> dict[str, pd.Series]:
        """The columns `patient` and `eye` of some rows."""
        patient, side = np.divmod(self.eye[rows], len(SIDES))
        words = {"patient": self.patients.take(patient), "eye": pa.array(SIDES).take(side)}
        return {name: column.to_pandas() for name, column in words.items()}


@dataclasses.dataclass(frozen=True)
class Visits:
    """The sheet's rows, each kept or left out for a reason. Every change returns a new one.

    A visit is one eye on one date, so it may merge several rows. Visits are sorted
    by patient, eye and time, whatever the order of the file.

    `step` says when each sheet row was left out, as its place in `reasons`: 0 if it is kept.
    `measures` are the columns that were screened as series, and `unconfirmed` the positions of
    the rows that the screen doubted but kept.

    The tables `rows` and `table` are built on demand. They hold names for every line, so code that
    a large cohort passes through reads the arrays instead.
    """

    sheet: Sheet
    keys: Keys
    dated: bool
    step: Ints
    reasons: tuple[str, ...] = ("",)
    measures: tuple[str, ...] = ()
    unconfirmed: tuple[int, ...] = ()

    @functools.cached_property
    def kept(self) -> Ints:
        """Positions of the kept rows in the sheet, in visit order."""
        order = self.keys.order
        return order[self.step[order] == 0] if len(self.reasons) > 1 else order

    @functools.cached_property
    def _opens_visit(self) -> Flags:
        return begins(self.keys.eye[self.kept]) | begins(self.keys.time[self.kept])

    @property
    def visit_of_row(self) -> Ints:
        """For each of `kept`, its visit."""
        return np.cumsum(self._opens_visit) - 1

    @functools.cached_property
    def first_rows(self) -> Ints:
        """Per visit, the position of its first row in the sheet."""
        return self.kept if self._opens_visit.all() else self.kept[self._opens_visit]

    @functools.cached_property
    def is_first(self) -> Flags:
        """Per visit, whether it is its eye's first."""
        return begins(self.keys.eye[self.first_rows])

    @functools.cached_property
    def starts(self) -> Ints:
        """Per eye, its first visit."""
        return np.flatnonzero(self.is_first)

    @functools.cached_property
    def eye(self) -> Ints:
        """Per visit, its line in `eyes`."""
        return np.cumsum(self.is_first) - 1

    @functools.cached_property
    def patient(self) -> Ints:
        """Per eye, its patient, counted from 0."""
        return np.cumsum(begins(self.keys.eye[self.first_rows[self.starts]] // len(SIDES))) - 1

    @property
    def time(self) -> Floats:
        """Per visit, years on the file's own axis."""
        return self.keys.time[self.first_rows]

    @functools.cached_property
    def years(self) -> Floats:
        """Per visit, the time since its eye's first kept visit."""
        time = self.time
        return (time - time[self.starts][self.eye]).round(10)

    @property
    def lengths(self) -> Ints:
        """Per eye, its number of visits."""
        return np.diff(self.starts, append=len(self.first_rows))

    @property
    def follow_up(self) -> Floats:
        """Per eye, the years from its first visit to its last."""
        return self.years[self.starts + self.lengths - 1]

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """A line per sheet row: `patient`, `eye`, `time`, `reason`, `patient_key` and `eye_key`."""
        keys = self.keys
        columns = {"time": keys.time, "reason": self._reasons_of(slice(None))}
        sort_keys = {"patient_key": keys.patient, "eye_key": keys.eye}
        return pd.DataFrame(keys.names(slice(None)) | columns | sort_keys, copy=False)

    def _reasons_of(self, rows: Ints | slice) -> pd.Series:
        return pa.array(self.reasons).take(self.step[rows]).to_pandas()

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A line per visit.

        `patient`, `eye`, `time`; `row`, its number in the file; `years` since the eye's
        first kept visit; and `patient_index`, `eye_index` and `visit`, counted from 0.
        """
        columns = {
            "time": self.time,
            "row": self.sheet.row_numbers[self.first_rows],
            "years": self.years,
            "patient_index": self.patient[self.eye],
            "eye_index": self.eye,
            "visit": np.arange(len(self.eye)) - self.starts[self.eye],
        }
        return pd.DataFrame(self.keys.names(self.first_rows) | columns, copy=False)

    @functools.cached_property
    def eyes(self) -> pd.DataFrame:
        """A line per eye: `patient`, `eye`, `patient_index`, `visits` and `follow_up`."""
        columns = {"patient_index": self.patient, "visits": self.lengths}
        names = self.keys.names(self.first_rows[self.starts])
        return pd.DataFrame(names | columns | {"follow_up": self.follow_up}, copy=False)

    @property
    def excluded(self) -> pd.DataFrame:
        """The table of excluded.csv."""
        rows = np.flatnonzero(self.step)
        numbers = self.sheet.row_numbers[rows]
        rows = rows[order := np.argsort(numbers, kind="stable")]
        columns = {"row": numbers[order], **self.keys.names(rows), "reason": self._reasons_of(rows)}
        return pd.DataFrame(columns, copy=False)

    def left_out_for(self, reason: str | Callable[[str], bool]) -> Flags:
        """Per sheet row, whether its reason is that one, or passes that test."""
        test = reason if callable(reason) else reason.__eq__
        return np.array([test(each) for each in self.reasons], bool)[self.step]

    @property
    def from_zero(self) -> bool:
        """Whether the file's times count from each eye's baseline."""
        return bool(np.median(self.keys.time[self.first_rows[self.starts]]) == 0)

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
            "patients": int(self.patient.max(initial=-1)) + 1,
            "eyes": len(self.starts),
            "visits": len(self.first_rows),
            "rows_averaged": len(self.kept) - len(self.first_rows),
            "rows_excluded": len(self.step) - len(self.kept),
        }

    def averaged(self, per_row: Floats) -> Floats:
        """Per visit, the mean of its rows' values, in an order that the file's cannot change."""
        values = per_row[self.first_rows]
        if len(values) == len(self.kept):
            return values
        rows, visit = self._repeats()
        repeats, values = per_row[rows], values.astype(float)
        means = pd.Series(repeats[np.lexsort([repeats, visit])]).groupby(visit).mean()
        values[means.index] = means
        return values

    def _repeats(self) -> tuple[Ints, Ints]:
        """The kept rows that share their visit with others, and those visits."""
        shared = ~(self._opens_visit & np.append(self._opens_visit[1:], True))
        return self.kept[shared], self.visit_of_row[shared]

    def numbers(self, name: str, *, baseline: bool = False) -> Floats:
        numbers = self._plausible(name, self.sheet.numbers(name))
        return self.averaged(
            self.for_both_eyes(pd.Series(numbers)).to_numpy() if baseline else numbers
        )

    def of_kept_patients(self, per_row: Floats) -> Floats:
        """NaN in the rows of patients who have no visit left."""
        if len(self.reasons) == 1:
            return per_row
        present = np.zeros(len(self.keys.patients), bool)
        present[self.keys.patient[self.kept]] = True
        return np.where(present[self.keys.patient], per_row, np.nan)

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
        patient, time = pd.Series(self.keys.patient), pd.Series(self.keys.time)
        filled = per_row.notna()
        if patient[filled].duplicated().any():
            return per_row
        if (time > time.groupby(patient).transform("min"))[filled].any():
            return per_row
        return per_row.groupby(patient).transform("first").astype(per_row.dtype)

    def values(self, name: str, *, categorical: bool = False, baseline: bool = False) -> pd.Series:
        """Per visit, numbers or categories (see `Sheet.values`). A day's differing labels join.

        `baseline` says that the column may describe the patient (see `for_both_eyes`).
        """
        if not categorical and self.sheet.is_numeric(name):
            return pd.Series(self.numbers(name, baseline=baseline), copy=False)
        codes, labels = self.sheet.categories(name)
        if baseline:
            filled = self.for_both_eyes(pd.Series(codes).where(codes >= 0))
            codes = filled.fillna(-1).to_numpy(int)
        values = labels[codes[self.first_rows]]
        if len(values) < len(self.kept):
            rows, visit = self._repeats()
            differing = np.isin(visit, visit[codes[rows] != codes[self.first_rows[visit]]])
            days = pd.Series(labels[codes[rows[differing]]], visit[differing], object).dropna()
            joined = days.groupby(level=0).agg(lambda day: " & ".join(sorted(set(day))))
            values[joined.index] = joined
        return pd.Series(values, dtype=object, copy=False)

    def groups(self, name: str) -> pd.Series:
        """For each sheet row, its eye's earliest value of a column. '' where there is none.

        The fellow eye's value serves if fellow eyes never differ.
        """
        codes, labels = self.sheet.categories(name)
        ranks, levels = pd.factorize(labels, sort=True)
        rank, keys = ranks[codes], self.keys
        known = keys.order[rank[keys.order] >= 0]
        eye, time = keys.eye[known], keys.time[known]
        # Of the labels of an eye's earliest day, the first in the alphabet.
        earliest = known[begins(eye) | (time == time[begins(eye)][np.cumsum(begins(eye)) - 1])]
        own = pd.Series(rank[earliest]).groupby(keys.eye[earliest]).min()
        patients = own.groupby(own.index // len(SIDES))
        agree = patients.min().equals(patients.max())
        found = patients.min().reindex(keys.patient) if agree else own.reindex(keys.eye)
        return pa.array([*levels, ""]).take(found.fillna(len(levels)).to_numpy(int)).to_pandas()

    def without_rows(self, which: Flags, reason: str) -> Visits:
        """Leave out the flagged sheet rows. A row keeps the first reason it is given.

        Only the screen's reasons give way, since a row that a rule leaves out needs no correcting.
        """
        if not np.any(which):
            return self
        yields = ("",) if reason.startswith(IMPLAUSIBLE) else ("", IMPLAUSIBLE)
        fresh = np.asarray(which) & self.left_out_for(lambda why: why.split(" ")[0] in yields)
        if not fresh.any():
            return self
        step = np.where(fresh, np.int16(len(self.reasons)), self.step)
        return dataclasses.replace(self, step=step, reasons=(*self.reasons, reason))

    def without_visits(self, which: Flags, reason: str) -> Visits:
        """`which` has a flag per visit."""
        return self.without_rows(self.per_row(which), reason) if np.any(which) else self

    def per_row(self, per_visit: Flags) -> Flags:
        """Flags the sheet rows of the flagged visits."""
        flags = np.zeros(len(self.step), bool)
        flags[self.kept] = np.asarray(per_visit)[self.visit_of_row]
        return flags

    def without_eyes(self, which: Flags, reason: str) -> Visits:
        """`which` has a flag per eye."""
        return self.without_visits(np.asarray(which)[self.eye], reason)

    def require_eyes(self, least: int, purpose: str) -> None:
        """Refuse too few eyes, saying where the others went."""
        if len(self.starts) < least:
            reasons = self.excluded["reason"].value_counts()
            lost = listing(f"{counted(n, 'row')}: {reason}" for reason, n in reasons.items())
            remedy = f"Left out were {lost}. Relax those rules or add" if lost else "Add"
            raise InputError(
                f"Too few eyes: {purpose} needs at least {least}, and the data have "
                f"{len(self.starts)}. {remedy} more eyes."
            )
