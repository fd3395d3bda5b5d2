"""A table's columns by name, read as text, numbers or eyes, with errors that name the row."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd

from stanprog.core.arrays import Flags, Floats, Ints
from stanprog.core.errors import InputError, listing
from stanprog.visits import cells
from stanprog.visits.header import no_such_column, normal
from stanprog.visits.options import FileOptions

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
        return self.grid.index.to_numpy()

    def rows(self, which: Flags | Ints) -> str:
        numbers = pd.unique(self.row_numbers[which])
        return f"row{'s' if len(numbers) > 1 else ''} {listing(numbers)}"

    def has(self, name: str) -> bool:
        return normal(name) in map(normal, self.grid.columns)

    def column(self, name: str, remedy: str = "Check its name.") -> pd.Series:
        """An exact name wins; otherwise letter case and stray spaces do not matter."""
        names = list(self.grid.columns)
        found = [i for i, n in enumerate(names) if n == name]
        found = found or [i for i, n in enumerate(names) if normal(n) == normal(name)]
        if not found:
            raise no_such_column(name, names, remedy)
        if len(found) > 1:
            both = ", counting --baseline-file" if self.options.baseline_file else ""
            raise InputError(f"{len(found)} columns are called '{name}'{both}. Rename all but one.")
        return self.grid.iloc[:, found[0]]

    def words(self, name: str, blanks: Iterable[str] | None = None) -> tuple[Ints, pd.Series]:
        """Each row's position among the column's distinct words, which is -1 when it is empty."""
        codes, values = pd.factorize(self.column(name))
        if values.inferred_type == "string":
            words = pd.Series(values, dtype=str).str.strip(cells.PADDING)
        else:
            words = pd.Series([cells.as_text(value) for value in values], dtype=str)
        words = cells.tidied(words)
        if blanks is None:
            declared = [code.lower() for code in self.missing_codes(name)]
            blanks = cells.BLANKS | {code + end for code in declared for end in ("", ".0", ".00")}
        merged, distinct = pd.factorize(words.mask(words.str.lower().isin(blanks)))
        return np.append(merged, -1)[codes], pd.Series(distinct, dtype=str)

    def missing_codes(self, name: str) -> list[str]:
        """Those declared for every column (999), and for this one alone (age=99)."""
        parts = [code.rpartition("=") for code in self.options.missing]
        return [cells.tidy(code) for named, _, code in parts if normal(named) in ("", normal(name))]

    def text(self, name: str, blanks: Iterable[str] | None = None) -> np.ndarray:
        """An empty cell is ''."""
        codes, words = self.words(name, blanks)
        return np.append(words.to_numpy(object), "")[codes]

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
        column, shares = self.column(name), shares or self.is_reliability(name)
        if pd.api.types.is_numeric_dtype(column):
            numbers = column.to_numpy(float, na_value=np.nan)
            if column.dtype == np.float32:  # Back to the decimals that were typed.
                codes, distinct = pd.factorize(column.to_numpy())
                numbers = np.append(distinct.astype(str).astype(float), np.nan)[codes]
            bad = np.isinf(numbers)
        else:
            if (name, shares) not in self._known:
                self._known[name, shares] = self._parsed(name, shares)
            numbers, bad = self._known[name, shares]
        if shares:  # Perimeters export -100 or -1 for an index that they did not measure.
            numbers = np.where(numbers < 0, np.nan, numbers)
        declared, _ = cells.parse_numbers(pd.Series(self.missing_codes(name), dtype=str), ".")
        return np.where(bad | np.isin(numbers, declared), np.nan, numbers), bad

    @functools.cached_property
    def _known(self) -> dict[tuple[str, bool], tuple[Floats, Flags]]:
        """Text is slow to parse, and the outcome is asked for many times."""
        return {}

    def _parsed(self, name: str, shares: bool) -> tuple[Floats, Flags]:
        column, (codes, words) = self.column(name), self.words(name)
        typed = np.zeros(len(codes), bool)
        if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
            # A workbook's true numbers are what they are, whatever marks its text uses.
            typed = np.array([isinstance(cell, float | Decimal) for cell in column], bool)
        written = np.unique(codes[~typed & (codes >= 0)])
        words = cells.without_unit(words[written].reset_index(drop=True))
        spellings = cells.field_point if self.may_be_point(name) else None
        spellings = cells.share if shares else spellings
        parsed, refused = cells.parse_numbers(words, self._decimal_mark(name, words), spellings)
        numbers, bad = np.full(len(codes), np.nan), np.zeros(len(codes), bool)
        text = ~typed & (codes >= 0)
        place = np.searchsorted(written, codes[text])
        numbers[text], bad[text] = parsed[place], refused[place]
        numbers[typed] = column[typed].to_numpy(float)
        bad |= np.isinf(numbers)
        if (percent := words.str.contains("%", regex=False).to_numpy(bool)).any():
            # Beside 98%, a bare 97 would be a hundred times too large.
            bare = numbers > 1
            bare[text] &= ~percent[place]
            bad |= bare
        return numbers, bad

    def values(self, name: str, *, categorical: bool = False) -> pd.Series:
        """Numbers where the column is numeric, and otherwise categories. Empty cells are NaN.

        A column of mostly numbers is numeric, so that a slip of the keyboard is an
        error and does not make every value a category.
        """
        if not categorical and not isinstance(self.column(name).dtype, pd.CategoricalDtype):
            numbers, bad = self.try_numbers(name)
            numeric = bad.sum() <= np.isfinite(numbers).sum() or self._holds_fractions(name)
            if numeric and not self._is_boolean(name):
                return pd.Series(self.numbers(name))
        codes, words = self.words(name)
        # Spellings that differ only in case are one category, under the commonest.
        counts = np.bincount(codes[codes >= 0], minlength=len(words))
        ranked = pd.DataFrame({"rarity": -counts, "word": words}).sort_values(["rarity", "word"])
        usual = ranked.groupby(ranked["word"].str.lower())["word"].transform("first").sort_index()
        return pd.Series(np.append(usual.to_numpy(object), np.nan)[codes], dtype=object)

    def eyes(self, name: str) -> np.ndarray:
        """'OD', 'OS', or '' where the label is blank or means both eyes."""
        meanings = dict.fromkeys(cells.BOTH_EYES, "") | cells.eye_meanings(self.options.eye_codes)
        codes, words = self.words(name)
        sides = [meanings.get(cells.eye_key(word)) for word in words]
        unknown = [i for i, side in enumerate(sides) if side is None]
        if unknown:
            found = listing(f"'{word[:30]}'" for word in words[unknown])
            raise InputError(
                f"'{name}' has the unknown eye label {found} "
                f"({self.rows(np.isin(codes, unknown))}). Use OD and OS, R and L, or Right and "
                "Left, or declare the codes, as in --eye-codes 'OD=1,OS=2'."
            )
        return np.array([*sides, ""], object)[codes]

    def _holds_fractions(self, name: str) -> bool:
        """Pressures such as 120/80 are no more categories than they are numbers."""
        return bool(self.words(name)[1].str.fullmatch(cells.FRACTION).mean() > 0.5)

    def _is_boolean(self, name: str) -> bool:
        return pd.api.types.is_bool_dtype(self.column(name))

    def _decimal_mark(self, name: str, words: pd.Series) -> str:
        if self.options.decimal:
            return "," if self.options.decimal == "comma" else "."
        if mark := cells.decimal_mark(words, self._uses_decimal_comma):
            return mark
        example = words[words.str.contains(r"[.,]\d{3}$")].iloc[0]
        raise InputError(
            f"In '{name}', {example} could have a decimal mark or a thousands separator. Say "
            "which mark is the decimal one with --decimal point or --decimal comma."
        )

    @functools.cached_property
    def _uses_decimal_comma(self) -> bool:
        top = self.grid.iloc[:300, :200].to_numpy(object).ravel()
        words = pd.Series(
            [cell for cell in top if isinstance(cell, str) and "," in cell], dtype=str
        )
        return bool(words.str.strip().str.fullmatch(cells.DECIMAL_COMMA).any())


def _remedy(word: str) -> str:
    if re.fullmatch(cells.FRACTION, word):
        return (
            "Only a reliability index may be a fraction. Split a blood pressure into two columns, "
            "and convert an acuity to logMAR or letters."
        )
    if re.fullmatch(r"[-+−]?[\d.,]*\d", word):
        return "Write the whole column alike: with one decimal mark, and with % always or never."
    return "Correct it, or declare a code for missing values with --missing."
