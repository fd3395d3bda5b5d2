"""One term of a model: its name, what it has learnt of the data, and its columns."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stanprog.core.arrays import Floats
from stanprog.core.errors import InputError, listing
from stanprog.visits.formula import SUMMARIES
from stanprog.visits.header import normal

MAX_COLUMNS = 60
_IN_WORDS = {"mean": "mean", "max": "highest", "min": "lowest", "sd": "SD of", "first": "first"}
# An interaction's values have a column for each factor.
Values: TypeAlias = Any


@dataclasses.dataclass(frozen=True)
class Term:
    """A column after some `steps` (see `formula.Factor`), or the product of several `factors`.

    `levels` (the reference first) or `centre` is set once it has seen data; until then `levels`
    is the order that is asked for. A factor is `whole`, with every level and its own zero, where
    the model lacks the product of the others: then its reference would change the model.
    """

    column: str
    categorical: bool = False
    levels: Sequence[str] = ()
    centre: float = 0.0
    steps: Sequence[Sequence[Any]] = ()
    label: str = ""
    factors: Sequence[Term] = ()
    whole: bool = False
    binary: bool = False  # Its numbers are only 0 and 1.
    mean: dataclasses.InitVar[bool] = False  # How format version 1 wrote the step of that name.

    def __post_init__(self, mean: bool) -> None:
        factors = [Term(**f) if isinstance(f, Mapping) else f for f in self.factors]
        object.__setattr__(self, "factors", factors)
        object.__setattr__(self, "steps", [["mean"]] if mean else list(map(list, self.steps)))
        object.__setattr__(self, "label", self.label or self.column)

    @property
    def parts(self) -> Sequence[Term]:
        return self.factors or [self]

    @property
    def source(self) -> tuple[Any, ...]:
        """Terms with the same source have the same values."""
        return normal(self.column), *map(tuple, self.steps)

    @property
    def summary(self) -> str | None:
        """How an eye's visits become one value, unless that is its first visit's."""
        return next((name for name, *_ in self.steps if name in SUMMARIES), None)

    @property
    def names(self) -> list[str]:
        if self.factors:
            products = itertools.product(*(factor.names for factor in self.factors))
            return [":".join(product) for product in products][self._repeats_the_constant :]
        return [f"{self.label}[{level}]" for level in self.levels[not self.whole :]] or [self.label]

    @property
    def descriptions(self) -> list[str]:
        """For each of `names`, what its coefficient compares, as a journal's table says it."""
        if self.factors:
            products = itertools.product(*(factor.descriptions for factor in self.factors))
            return [" × ".join(product) for product in products][self._repeats_the_constant :]
        if self.levels:
            against = f" against {self.levels[0]}" * (not self.whole)
            return [f"{self.label} {level}{against}" for level in self.levels[not self.whole :]]
        name = self.label
        if self.steps == [["mean"]] and name == self.column:
            name = f"mean({name})"
        if self.steps and self.steps[0][0] in SUMMARIES:
            summary = self.steps[0][0]
            name = name.replace(f"{summary}({self.column})", f"{_IN_WORDS[summary]} {self.column}")
        if self.steps and self.steps[-1][0] == "/":
            return ["{}, per {}".format(*name.rsplit(" / ", 1))]
        return [f"{name} 1 against 0" if self.binary else f"{name}, per unit"]

    @property
    def _repeats_the_constant(self) -> bool:
        return all(factor.whole and factor.categorical for factor in self.factors)

    def learn(self, values: Values) -> Term:
        """By default the reference is the first level in alphabetical order, as in R."""
        if self.factors:
            learnt = [factor.learn(values[i]) for i, factor in enumerate(self.factors)]
            return dataclasses.replace(self, factors=learnt)
        distinct = values.unique()
        distinct = distinct[pd.notna(distinct)]
        seen = {level.lower(): level for level in distinct} if values.dtype == object else {}
        if any(name == "cut" for name, *_ in self.steps):
            for band in (band for band in self.levels if band not in seen):
                raise InputError(
                    f"The band {band} of '{self.label}' is empty. Move or remove that edge."
                )
        if len(distinct) < 2:
            raise InputError(f"The covariate '{self.label}' never varies. Remove it.")
        if not seen:
            centre = 0.0 if self.whole else float(values.mean())
            binary = len(distinct) == 2 and set(distinct) == {0, 1}
            return dataclasses.replace(self, centre=centre, binary=binary)
        asked = [seen[key] for level in self.levels if (key := level.lower()) in seen]
        levels = list(dict.fromkeys([*asked, *sorted(seen.values(), key=str.casefold)]))
        if len(levels) > MAX_COLUMNS:
            raise InputError(
                f"The covariate '{self.label}' has {len(levels):,} categories "
                f"({listing(levels, 3)}); the limit is {MAX_COLUMNS}. Merge some, or remove it."
            )
        return dataclasses.replace(self, categorical=True, levels=levels)

    def encode(self, values: Values) -> Floats:
        """An empty value is the centre, or the reference level."""
        if self.factors:
            blocks = [factor.encode(values[i]) for i, factor in enumerate(self.factors)]
            return functools.reduce(_row_products, blocks)[:, int(self._repeats_the_constant) :]
        if not self.levels:
            if values.dtype == object:
                raise InputError(f"'{self.column}' must hold numbers, as it did for the model.")
            return np.nan_to_num(values.to_numpy(float)[:, None] - self.centre)
        codes, seen = pd.factorize(values.to_numpy(object))
        known = {" ".join(level.split()).lower(): i for i, level in enumerate(self.levels)}
        if unseen := listing(f"'{level}'" for level in seen if str(level).lower() not in known):
            raise InputError(
                f"'{self.label}' has the level {unseen}, which the model never saw. It knows "
                f"{listing(self.levels, 20)}. Recode those rows, or fit the model again."
            )
        places = [*(known[str(level).lower()] for level in seen), 0]
        return np.eye(len(self.levels))[places, int(not self.whole) :][codes]


def parts_of(terms: Sequence[Term]) -> list[Term]:
    """The terms, with each interaction replaced by its factors."""
    return [part for term in terms for part in term.parts]


def _row_products(a: Floats, b: Floats) -> Floats:
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), a.shape[1] * b.shape[1])


def band_labels(edges: Sequence[float]) -> list[str]:
    """A band includes its lower edge."""
    between = [f"{low:g} to <{high:g}" for low, high in itertools.pairwise(edges)]
    return [f"<{edges[0]:g}", *between, f"{edges[-1]:g}+"]
