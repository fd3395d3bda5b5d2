"""The patients behind one run, and the input columns that too few of them inform."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from stanprog.core.commands import COMMANDS
from stanprog.core.declaration import LEAST_PATIENTS
from stanprog.core.errors import InputError
from stanprog.core.result import Result
from stanprog.study.plan import Job
from stanprog.study.support import rests_on_few, with_constant
from stanprog.visits import covariates
from stanprog.visits.declaration import COLUMNS
from stanprog.visits.header import normal
from stanprog.visits.table import Visits


def mentioned(text: str, names: Iterable[object]) -> list[str]:
    """The columns that `text` names. 'onset age' does not name 'age', nor 'C(site)' 'c'."""
    text, found = normal(re.sub(r"\s*([^\w\s])\s*", r"\1", text)), []
    spelled = {str(name).strip(): re.sub(r"_*(\W)_*", r"\1", normal(name)) for name in names}
    for name in sorted(spelled, key=len, reverse=True):
        if spelled[name] and spelled[name] in text:
            text, count = re.subn(rf"(?<!\w){re.escape(spelled[name])}(?![\w(])", "+", text)
            found += [name] * bool(count)
    return [name for name in spelled if name in found]


def named_columns(job: Job, visits: Visits, options: Iterable[str] | None = None) -> list[str]:
    """Those that the job analyses besides its patients, eyes and times, or those of `options`."""
    settings = dataclasses.asdict(job.checked())
    options = (*COLUMNS, *COMMANDS[job.command].columns) if options is None else options
    values = [settings.get(key) or () for key in options]
    texts = [text for value in values for text in ([value] if isinstance(value, str) else value)]
    return mentioned("+".join(map(str, texts)), other_columns(visits))


def other_columns(visits: Visits) -> list[str]:
    options = visits.sheet.options
    own = {normal(name) for name in (options.patient, options.eye or "eye", options.time)}
    return [str(name).strip() for name in visits.sheet.grid if normal(name) not in {*own, ""}]


def is_thin(values: pd.Series, patient: pd.Series) -> bool:
    """Whether a column's mean would tell of a few patients: they alone have it, or vary in it."""
    known = values.notna().to_numpy()
    codes, patients = pd.factorize(patient[known])
    if len(patients) < LEAST_PATIENTS:
        return True
    numeric = values.dtype != object
    return numeric and rests_on_few(with_constant(values.to_numpy(float)[known, None]), codes)


@dataclasses.dataclass(frozen=True)
class Basis:
    """`eyes` has the `patient` and `eye` of each eye analysed, and none if the run reads no data.

    `visits` are those analysed, or None if the data are not a file of visits. `identifiers` are
    all of the file's, left out or not.
    """

    eyes: pd.DataFrame
    identifiers: set[str]
    visits: Visits | None = None
    named: tuple[str, ...] = ()

    @classmethod
    def of(cls, job: Job, result: Result) -> Basis:
        keys = ["patient", "eye"]
        listed = {n: t for n, t in result.tables.items() if set(keys) <= set(t.columns)}
        identifiers = {name for table in listed.values() for name in table["patient"].unique()}
        try:
            visits = job.visits(screen=False)
        except InputError:  # The run succeeded, so its data are of another kind.
            eyes = listed.get("eyes", pd.DataFrame(columns=keys))
            return cls(eyes[keys].drop_duplicates(), identifiers)
        identifiers |= set(visits.rows["patient"].unique())
        rows = visits.rows[keys].assign(row=visits.sheet.row_numbers)
        unused = np.zeros(len(rows), bool)
        if "excluded" in listed:
            unused |= _among(rows, listed["excluded"], [*keys, "row"])
        if "eyes" in listed:
            unused |= ~_among(rows, listed["eyes"], keys)
        visits = visits.without_rows(unused, "not analysed")
        return cls(visits.eyes[keys], identifiers, visits, tuple(named_columns(job, visits)))

    @property
    def patients(self) -> int:
        return self.eyes["patient"].nunique()

    def least(self, unit: str) -> int:
        """So many eyes are surely those of enough patients, whichever eyes they are."""
        pairs = len(self.eyes) - self.patients if len(self.eyes) else LEAST_PATIENTS
        return LEAST_PATIENTS + (unit != "patients") * min(pairs, LEAST_PATIENTS - 1)

    def total(self, unit: str) -> int:
        return self.patients if unit == "patients" else len(self.eyes)

    def followed_for(self, years: float) -> bool:
        """Whether enough patients have so long a follow-up."""
        if self.visits is None or not years:
            return not years
        eyes = self.visits.eyes
        return eyes["patient"][eyes["follow_up"] >= years - 1e-9].nunique() >= LEAST_PATIENTS

    def describable(self, text: str) -> bool:
        """Whether `text` speaks only of columns that the study names and enough patients inform."""
        if (visits := self.visits) is None:
            return False
        # A label such as 'baseline rnfl' is a phrase, and may be a column's name too.
        columns = other_columns(visits)
        names = mentioned(text, columns) or mentioned("+".join(text.split()), columns)
        return all(
            name in self.named
            and not is_thin(
                covariates.per_eye(visits, covariates.Term(name)), visits.eyes["patient"]
            )
            for name in names
        )

    def labels(self) -> dict[str, pd.Series]:
        """For each named column of categories, the number of patients who have each."""
        if (visits := self.visits) is None:
            return {}
        values = {name: visits.values(name) for name in self.named}
        return {
            name: visits.table["patient"].groupby(column).nunique()
            for name, column in values.items()
            if column.dtype == object
        }

    def rare_in_file(self, names: Iterable[str]) -> set[str]:
        """The words that too few patients have there, even if left out or declared missing."""
        rare: set[str] = set()
        for name in names:
            assert self.visits is not None
            patients = self.visits.rows["patient"].groupby(self.visits.sheet.text(name, [""]))
            counts = patients.nunique()
            rare |= {word for word in counts.index[counts < LEAST_PATIENTS] if word[:1].isalpha()}
        return rare

    def categories(self) -> dict[str, list[pd.DataFrame]]:
        """For each named column of categories or of two values, the eyes that start with each."""
        if (visits := self.visits) is None:
            return {}
        values = {name: covariates.per_eye(visits, covariates.Term(name)) for name in self.named}
        return {
            name: self.split(column)
            for name, column in values.items()
            if column.nunique() <= (covariates.MAX_COLUMNS if column.dtype == object else 2)
        }

    def split(self, labels: pd.Series) -> list[pd.DataFrame]:
        """The eyes that have each label."""
        return [eyes for _, eyes in self.eyes.groupby(labels.to_numpy())]


def _among(rows: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> np.ndarray:
    return pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(others[keys]))
