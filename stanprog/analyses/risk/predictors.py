"""Predictors at a visit, the fellow eye's included, and their coding as small integers."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanprog.analyses.risk.options import RiskOptions
from stanprog.analyses.risk.tree import CODES, MISSING
from stanprog.core.arrays import Floats, Ints
from stanprog.core.declaration import LEAST_PATIENTS
from stanprog.core.errors import InputError, listing
from stanprog.visits.covariates import MAX_COLUMNS, Term, parse_terms
from stanprog.visits.header import normal
from stanprog.visits.table import Visits

MAX_PREDICTORS = 500
PATIENTS_TO_JUDGE = 300
_DATE = r"\d{4}-\d\d-\d\d.*|\d\d?[-/.]\w{1,3}[-/.]\d{2,4}"


@dataclasses.dataclass(frozen=True)
class Predictor:
    """A number's code is how many of `cuts` it reaches; a category's is its place in `levels`.

    `carried`: an empty cell takes the eye's earlier value. `binary`: it holds only 0 and 1.
    `pooled`: its rare categories count as missing.
    """

    column: str
    fellow: bool = False
    categorical: bool = False
    carried: bool = False
    binary: bool = False
    pooled: bool = False
    unit: str = ""
    cuts: Sequence[float] = ()
    levels: Sequence[str] = ()

    @property
    def name(self) -> str:
        return f"fellow eye's {self.column}" if self.fellow else self.column

    def learn(self, values: pd.Series, patient: Ints) -> Predictor:
        """Outcomes play no part in this, so it cannot leak them across folds."""
        if not self.categorical:
            known = values.dropna().to_numpy()
            binary = bool(np.isin(known, (0, 1)).all())
            return dataclasses.replace(self, cuts=round_cuts(known), binary=binary)
        patients = pd.Series(patient).groupby(values.to_numpy()).nunique()
        common = patients[patients >= LEAST_PATIENTS].nlargest(MAX_COLUMNS).index
        levels = sorted(common, key=str.casefold)
        return dataclasses.replace(self, levels=levels, pooled=len(levels) < len(patients))

    def encode(self, values: pd.Series) -> Ints:
        if self.categorical:
            own, words = pd.factorize(values)
            known = {level.lower(): code for code, level in enumerate(self.levels)}
            codes = np.array([*(known.get(word.lower(), MISSING) for word in words), MISSING])[own]
        else:
            codes = np.where(values.isna(), MISSING, np.searchsorted(self.cuts, values, "right"))
        return codes.astype(np.uint8)

    def cut_below(self, code: Ints) -> Floats:
        """The least value of each code. NaN for categories and for the missing code."""
        cuts = np.full(CODES, np.nan)
        cuts[1 : len(self.cuts) + 1] = self.cuts
        return cuts[code]


def round_cuts(values: Floats) -> list[float]:
    """A round number between each two neighbouring values, or quantiles if the values are many."""
    edges = np.unique(values)
    if len(edges) > MISSING:
        edges = np.unique(np.quantile(values, np.linspace(0, 1, MISSING), method="nearest"))
    return [roundest(low, high) for low, high in itertools.pairwise(edges.tolist())]


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits above `low` and up to `high`."""
    # A gap holds at most one multiple of a step wider than itself, so coarser steps add nothing.
    power = math.ceil(math.log10(high - low)) - 1
    for step in (10, 5, 1):
        near = round(high / (step * 10.0**power))
        for count in (near, near - 1):
            if low < (cut := float(f"{count * step}e{power}")) <= high:
                return cut
    return high


def fellow_visits(visits: Visits) -> Ints:
    """For each visit, the other eye's at the same time, or -1."""
    patient, time = (visits.table[name].to_numpy() for name in ("patient_index", "time"))
    order = np.argsort(patient + 1j * time, kind="stable")
    same = np.flatnonzero((np.diff(patient[order]) == 0) & (np.diff(time[order]) == 0))
    fellow = np.full(len(order), -1)
    fellow[order[same]], fellow[order[same + 1]] = order[same + 1], order[same]
    return fellow


def on_separate_clocks(visits: Visits) -> bool:
    """Whether time runs from each eye's own first visit, and so differs between fellow eyes.

    It does if, for a tenth of the first patients with two eyes, shifting one eye's times makes far
    more of their visits coincide.
    """
    table, patients = visits.table, visits.eyes["patient_index"]
    if visits.dated or table["time"][table["visit"] == 0].nunique() > 1:
        return False
    both = table[table["patient_index"].isin(patients[patients.duplicated()][:PATIENTS_TO_JUDGE])]
    eyes = np.split(both["time"].to_numpy(), np.flatnonzero(both["visit"] == 0))[1:]
    shifted = 0
    for one, other in zip(eyes[::2], eyes[1::2], strict=True):
        shift, count = np.unique(np.subtract.outer(one, other).round(6), return_counts=True)
        shifted += count.max() >= max(4, 2 * count[shift == 0].sum())
    return shifted >= max(LEAST_PATIENTS, len(eyes) / 20)


def read_values(visits: Visits, predictor: Predictor, fellow: Ints) -> pd.Series:
    """One value per visit, taken from that visit or an earlier one."""
    if predictor.categorical:
        values = visits.values(predictor.column, categorical=True, baseline=True)
    else:
        values = pd.Series(visits.numbers(predictor.column, baseline=True))
    return _placed(visits, predictor, values, fellow)


def _placed(visits: Visits, predictor: Predictor, values: pd.Series, fellow: Ints) -> pd.Series:
    if predictor.carried:
        values = values.groupby(visits.table["eye_index"]).ffill()
    return values.reindex(fellow).reset_index(drop=True) if predictor.fellow else values


def choose_predictors(
    visits: Visits, options: RiskOptions, fellow: Ints
) -> list[tuple[Predictor, pd.Series]]:
    """The predictors that the options name, each with its value at every visit."""
    own = [_read(visits, term, options) for term in _terms(options.predictors, visits)]
    if options.fellow_predictors is None:
        wanted = options.fellow and not on_separate_clocks(visits)
        others = [entry for entry in own if wanted and _differs(entry[1], fellow)]
    else:
        others = [_read(visits, t, options) for t in _terms(options.fellow_predictors, visits)]
    every = own + [(dataclasses.replace(p, fellow=True), values) for p, values in others]
    return [(p, _placed(visits, p, values, fellow)) for p, values in every]


def _terms(formula: str, visits: Visits) -> list[Term]:
    parsed = parse_terms(formula, visits.sheet)
    for term in (term for term in parsed if term.factors or (term.steps and not term.summary)):
        raise InputError(
            f"A tree finds its own cuts and interactions. In place of '{term.label}', list the "
            "columns."
        )
    terms = {visits.sheet.column(term.column).name: term for term in parsed}
    if len(terms) > MAX_PREDICTORS:
        raise InputError(f"There are over {MAX_PREDICTORS} predictors, the limit. Use fewer.")
    for term in (term for term in parsed if term.summary):
        raise InputError(
            f"{term.summary}({term.column}) draws on later visits, which a prediction cannot know. "
            f"Use {term.column} itself."
        )
    return list(terms.values())


def _read(visits: Visits, term: Term, options: RiskOptions) -> tuple[Predictor, pd.Series]:
    name = normal(term.column)
    as_text = term.categorical or name == normal(options.patient)
    values = visits.values(term.column, categorical=as_text, baseline=True)
    categorical = values.dtype == object
    words = pd.Series(values.dropna().unique() if categorical else [], dtype=str)
    if (visits.dated and name == normal(options.time)) or words.str.fullmatch(_DATE).any():
        raise InputError(
            f"The predictor '{term.column}' holds dates, which make no rule for new patients. "
            "Turn it into a number, such as an age, or remove it."
        )
    eye = visits.table["eye_index"]
    carried = bool(values.isna().any() and values.groupby(eye).nunique().max() == 1)
    return with_unit(Predictor(term.column, False, categorical, carried), options), values


def with_unit(predictor: Predictor, options: RiskOptions) -> Predictor:
    return dataclasses.replace(predictor, unit=options.unit_of(predictor.column) or predictor.unit)


def _differs(values: pd.Series, fellow: Ints) -> bool:
    """Whether it belongs to the eye: on age or sex, fellows disagree far less than strangers."""
    codes, paired = pd.factorize(values)[0], fellow >= 0
    own, other = codes[paired], codes[fellow[paired]]
    known = (own >= 0) & (other >= 0)
    if not known.any():
        return False
    strangers = 1 - ((np.bincount(own[known]) / known.sum()) ** 2).sum()
    return bool((own != other)[known].mean() > 0.1 * strangers)


def code_matrix(predictors: Sequence[Predictor], values: Sequence[pd.Series], rows: int) -> Ints:
    columns = [p.encode(column) for p, column in zip(predictors, values, strict=True)]
    return np.column_stack(columns) if columns else np.zeros((rows, 1), np.uint8)


def names(predictors: Sequence[Predictor]) -> str:
    return listing(f"'{predictor.name}'" for predictor in predictors)
