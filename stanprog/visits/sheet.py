"""A table's columns by name, read as text, numbers or eyes, with errors that name the row."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, listing
from stanprog.visits import cells
from stanprog.visits.cells import Words
from stanprog.visits.column import Column
from stanprog.visits.header import no_such_column, normal
from stanprog.visits.options import FileOptions

SIDES = ("", "OD", "OS")
_RELIABILITY = re.compile(
    r"(?<![a-z])(fl|fp|fn|fpr|fnr|flr|fix(ation)?[_.]?(loss|err).*|false[_.-]?(pos|neg).*)(?![a-z])"
)


@dataclasses.dataclass(frozen=True)
class Sheet:
    """Every array it returns has one entry per row of `grid`."""

    grid: pd.DataFrame
    options: FileOptions

    @property
    def row_numbers(self) -> Ints:
        index = self.grid.index  # A range would keep the array that it was asked for.
        ranged = isinstance(index, pd.RangeIndex)
        return np.arange(index.start, index.stop, index.step) if ranged else index.to_numpy()

    def rows(self, which: Flags | Ints) -> str:
        numbers = pd.unique(self.row_numbers[which])
        return f"row{'s' if len(numbers) > 1 else ''} {listing(numbers)}"

    @functools.cached_property
    def _places(self) -> dict[str, list[int]]:
        """Where the columns of each normal name stand."""
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            places.setdefault(normal(name), []).append(place)
        return places

    @functools.cached_property
    def names(self) -> list[str]:
        return self.grid.columns.tolist()

    def has(self, name: str) -> bool:
        return normal(name) in self._places

    def column(self, name: str, remedy: str = "Check its name.") -> pd.Series:
        """An exact name wins; otherwise letter case and stray spaces do not matter."""
        return self._named(name, remedy).series

    def _named(self, name: str, remedy: str = "Check its name.") -> Column:
        found = self._places.get(normal(name), [])
        found = [place for place in found if self.names[place] == name] or found
        if not found:
            raise no_such_column(name, self.names, remedy)
        if len(found) > 1:
            both = ", counting --baseline-file" if self.options.baseline_file else ""
            raise InputError(f"{len(found)} columns are called '{name}'{both}. Rename all but one.")
        return self.at(found[0])

    def at(self, place: int) -> Column:
        if place not in self._columns:
            self._columns[place] = Column(self.grid.iloc[:, place])
        return self._columns[place]

    @functools.cached_property
    def _columns(self) -> dict[int, Column]:
        return {}

    def coded(self, name: str, blanks: Iterable[str] | None = None) -> tuple[Ints, Words]:
        """Each row's position among the column's distinct words, which is -1 when it is empty."""
        return self._named(name).words(self._blanks(name) if blanks is None else frozenset(blanks))

    def words(self, name: str, blanks: Iterable[str] | None = None) -> tuple[Ints, pd.Series]:
        """`coded`, with the words as a Series."""
        codes, words = self.coded(name, blanks)
        return codes, words.to_pandas()

    def _blanks(self, name: str) -> frozenset[str]:
        declared = [code.lower() for code in self.missing_codes(name)]
        return frozenset(cells.BLANKS | {c + end for c in declared for end in ("", ".0", ".00")})

    def missing_codes(self, name: str) -> list[str]:
        """Those declared for every column (999), and for this one alone (age=99)."""
        parts = [code.rpartition("=") for code in self.options.missing]
        return [cells.tidy(code) for named, _, code in parts if normal(named) in ("", normal(name))]

    def text(self, name: str, blanks: Iterable[str] | None = None) -> np.ndarray:
        """An empty cell is ''."""
        codes, words = self.coded(name, blanks)
        return np.array([*words.to_pylist(), ""], object)[codes]

    def is_reliability(self, name: str) -> bool:
        """Whether a column holds a perimeter's reliability index, by its name or by an option."""
        options = ("fixation_losses", "false_negatives", "false_positives")
        declared = [normal(getattr(self.options, option, None) or "") for option in options]
        return normal(name) in declared or bool(_RELIABILITY.search(normal(name)))

    def may_be_point(self, name: str) -> bool:
        """Whether a column may hold one point of a visual field, where '<0' means not seen."""
        return bool(self.options.field_points) or normal(name)[-1:].isdigit()

    def numbers(self, name: str, *, shares: bool = False) -> Floats:
        """An empty cell is NaN, and text is an error. `shares` reads it as a reliability index."""
        numbers, bad = self.try_numbers(name, shares=shares)
        if bad.any():
            words = pd.unique(self.text(name)[bad])
            found = listing((f"'{word[:30]}'" for word in words), 3)
            raise InputError(
                f"'{name}' must hold numbers, but has {found} ({self.rows(bad)}). "
                + _remedy(words[0])
            )
        return numbers

    def try_numbers(self, name: str, *, shares: bool = False) -> tuple[Floats, Flags]:
        """The numbers, and which cells hold something else."""
        column, shares = self._named(name), shares or self.is_reliability(name)
        if pd.api.types.is_numeric_dtype(column.series.dtype) and column.series.dtype != np.float32:
            numbers = column.series.to_numpy(float, na_value=np.nan, copy=True)
            return self._without_codes(name, numbers, np.isinf(numbers), shares)
        if (name, shares) not in self._known:
            numbers, bad = self._without_codes(name, *self._parsed(name, shares), shares)
            self._known[name, shares] = np.append(numbers, np.nan), np.append(bad, False)
        (numbers, bad), codes = self._known[name, shares], column.codes
        return numbers.take(codes), bad.take(codes) if bad.any() else np.zeros(len(codes), bool)

    def _without_codes(
        self, name: str, numbers: Floats, bad: Flags, shares: bool
    ) -> tuple[Floats, Flags]:
        numbers[bad] = np.nan
        if shares:  # Perimeters export -100 or -1 for an index that they did not measure.
            numbers[numbers < 0] = np.nan
        for code in self.missing_codes(name):
            numbers[numbers == cells.number_in(code)] = np.nan
        return numbers, bad

    @functools.cached_property
    def _known(self) -> dict[tuple[str, bool], tuple[Floats, Flags]]:
        """Text is slow to parse, and the outcome is asked for many times."""
        return {}

    def _parsed(self, name: str, shares: bool) -> tuple[Floats, Flags]:
        """For each of the column's distinct cells."""
        column = self._named(name)
        # A true number is what it is, whatever marks the text beside it uses.
        typed = column.typed | (column.series.dtype == np.float32)
        plain = cells.plain_numbers(column.written)
        if plain is not None and (
            typed.all() or self._decimal_mark(name, column.written.filter(~typed)) == "."
        ):
            return plain, np.isinf(plain)
        numbers, bad = np.full(len(typed), np.nan), np.zeros(len(typed), bool)
        numbers[typed] = column.written.filter(typed).cast(pa.float64())
        text = ~typed & ~column.blank(self._blanks(name))
        words = cells.without_unit(column.tidy.filter(text))
        spellings = cells.field_point if self.may_be_point(name) else None
        spellings = cells.share if shares else spellings
        mark = self._decimal_mark(name, words)
        numbers[text], bad[text] = cells.parse_numbers(words, mark, spellings)
        if (percent := cells.containing(column.tidy, "%") & text).any():
            bad |= (numbers > 1) & ~percent  # Beside 98%, a bare 97 would be 100 times too large.
        return numbers, bad | np.isinf(numbers)

    def values(self, name: str, *, categorical: bool = False) -> pd.Series:
        """Numbers where the column is numeric, and otherwise categories. Empty cells are NaN.

        A column of mostly numbers is numeric, so that a slip of the keyboard is an
        error and does not make every value a category.
        """
        if not categorical and self.is_numeric(name):
            return pd.Series(self.numbers(name), copy=False)
        codes, levels = self.categories(name)
        return pd.Series(levels[codes], dtype=object, copy=False)

    def is_numeric(self, name: str) -> bool:
        dtype = self.column(name).dtype
        if isinstance(dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(dtype):
            return False
        if pd.api.types.is_numeric_dtype(dtype):
            return True
        numbers, bad = self.try_numbers(name)
        if np.count_nonzero(bad) <= np.count_nonzero(np.isfinite(numbers)):
            return True
        # Pressures such as 120/80 are no more categories than they are numbers.
        return bool(cells.matching(self.coded(name)[1], cells.FRACTION).mean() > 0.5)

    def categories(self, name: str) -> tuple[Ints, np.ndarray]:
        """Each row's position among the labels, of which the last is NaN, for an empty cell.

        Spellings that differ only in case have one label, which is the commonest of them.
        """
        codes, distinct = self.coded(name)
        words = distinct.to_pylist()
        if len({word.lower() for word in words}) < len(words):
            counts = np.bincount(codes[codes >= 0], minlength=len(words))
            ranked = sorted(zip(-counts, words, strict=True), reverse=True)
            usual = {word.lower(): word for _, word in ranked}
            words = [usual[word.lower()] for word in words]
        return codes, np.array([*words, np.nan], object)

    def sides(self, name: str) -> Ints:
        """Each row's place in `SIDES`: 0 where the label is blank or means both eyes."""
        meanings = dict.fromkeys(cells.BOTH_EYES, "") | cells.eye_meanings(self.options.eye_codes)
        codes, distinct = self.coded(name)
        words = distinct.to_pylist()
        sides = [meanings.get(cells.eye_key(word)) for word in words]
        unknown = [i for i, side in enumerate(sides) if side is None]
        if unknown:
            found = listing(f"'{words[i][:30]}'" for i in unknown)
            raise InputError(
                f"'{name}' has the unknown eye label {found} "
                f"({self.rows(np.isin(codes, unknown))}). Use OD and OS, R and L, or Right and "
                "Left, or declare the codes, as in --eye-codes 'OD=1,OS=2'."
            )
        return np.array([SIDES.index(side) for side in [*sides, ""]], np.int8)[codes]

    def eyes(self, name: str) -> np.ndarray:
        """'OD', 'OS', or '' where the label is blank or means both eyes."""
        return np.array(SIDES, object)[self.sides(name)]

    def _decimal_mark(self, name: str, words: Words) -> str:
        if self.options.decimal:
            return "," if self.options.decimal == "comma" else "."
        if mark := cells.decimal_mark(words, lambda: self._uses_decimal_comma):
            return mark
        example = words.filter(cells.containing(words, r"[.,]\d{3}$"))[0]
        raise InputError(
            f"In '{name}', {example} could have a decimal mark or a thousands separator. Say "
            "which mark is the decimal one with --decimal point or --decimal comma."
        )

    @functools.cached_property
    def _uses_decimal_comma(self) -> bool:
        top = (Column(column) for _, column in self.grid.iloc[:300, :200].items())
        texts = (column.tidy for column in top if column.is_text)
        return any(cells.matching(words, cells.DECIMAL_COMMA).any() for words in texts)


def _remedy(word: str) -> str:
    if re.fullmatch(cells.FRACTION, word):
        return (
            "Only a reliability index may be a fraction. Split a blood pressure into two columns, "
            "and convert an acuity to logMAR or letters."
        )
    if re.fullmatch(r"[-+−]?[\d.,]*\d", word):
        return "Write the whole column alike: with one decimal mark, and with % always or never."
    return "Correct it, or declare a code for missing values with --missing."
