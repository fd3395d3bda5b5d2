"""One column as its distinct cells and a code per row, so that each spelling is read only once."""

import functools
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stanprog.core.arrays import Flags, Ints
from stanprog.visits import cells
from stanprog.visits.cells import Words

# How the readers hold text: four bytes a cell, and each spelling once.
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


class Column:
    def __init__(self, series: pd.Series) -> None:
        self.series = series

    @property
    def is_text(self) -> bool:
        """Whether its type allows text."""
        return self.series.dtype.kind in "OU"

    @functools.cached_property
    def _factorized(self) -> tuple[Ints, Any]:
        if getattr(self.series.dtype, "pyarrow_dtype", None) != CODED_TEXT:
            codes, distinct = self.series.array.factorize()
            return codes.astype(np.int32), distinct
        chunks = self.series.array.__arrow_array__()
        coded = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        codes = (coded.indices.fill_null(-1) if coded.null_count else coded.indices).to_numpy()
        used = np.zeros(len(coded.dictionary) + 1, bool)
        used[codes] = True
        if used[:-1].all():
            return codes, coded.dictionary
        places = np.append(np.cumsum(used[:-1]) - 1, -1).astype(np.int32)
        return places[codes], coded.dictionary.filter(used[:-1])

    @property
    def codes(self) -> Ints:
        """Each row's position among the distinct cells, or -1 where it has none."""
        return self._factorized[0]

    @functools.cached_property
    def written(self) -> Words:
        """The distinct cells as text."""
        distinct = self._factorized[1]
        if isinstance(distinct, pa.Array):
            return distinct
        if isinstance(distinct.dtype, pd.StringDtype) or distinct.dtype.kind in "iu":
            plain = distinct if hasattr(distinct, "__arrow_array__") else distinct.to_numpy()
            words = pa.array(plain).cast(pa.string())
            return words.combine_chunks() if isinstance(words, pa.ChunkedArray) else words
        return pa.array([cells.as_text(value) for value in distinct], pa.string())

    @functools.cached_property
    def tidy(self) -> Words:
        return cells.tidied(self.written)

    @property
    def typed(self) -> Flags:
        """The distinct cells that a workbook holds as true numbers, among others of text."""
        if self.series.dtype != object:
            return np.zeros(len(self.written), bool)
        return np.array([isinstance(cell, float | Decimal) for cell in self._factorized[1]], bool)

    def blank(self, blanks: frozenset[str]) -> Flags:
        """The distinct cells that are one of `blanks`, in either letter case."""
        return cells.among(pc.utf8_lower(self.tidy), blanks)

    def words(self, blanks: frozenset[str]) -> tuple[Ints, Words]:
        """Each row's position among the distinct tidy words, which is -1 when it is blank."""
        filled = ~self.blank(blanks)
        if self.tidy is self.written and filled.all() and self.series.dtype != object:
            return self.codes, self.tidy
        merged = self.tidy.filter(filled).dictionary_encode()
        places = np.full(len(filled) + 1, -1, np.int32)
        places[:-1][filled] = merged.indices.to_numpy()
        return places[self.codes], merged.dictionary
