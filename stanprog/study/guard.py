"""A last check that no identifier, date or rare label stands in what is about to be released."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from stanprog.core.declaration import LEAST_PATIENTS
from stanprog.core.errors import InputError

_WORD = re.compile(r"[^\W_]+(?:[-_./'][^\W_]+)*")
_DATE = re.compile(r"(?<![\d.])(?:\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})(?!\d)")
# Columns of released tables that hold the labels of categories.
LABELS = ("parameter", "term", "level", "group", "against", "reference")


@dataclasses.dataclass(frozen=True)
class Private:
    """What must not be released, in lower case.

    `identifiers` leaves out those that cannot be told from a setting or a site's number: up to
    four digits, or two letters. `rare` are the labels that too few patients have.
    """

    identifiers: frozenset[str]
    rare: frozenset[str]

    @classmethod
    def of(
        cls, identifiers: Iterable[str], labels: Mapping[str, pd.Series], unusual: Iterable[str]
    ) -> "Private":
        """`labels` has the patients in each category of each column. `unusual` are rare anyway.

        A column whose every label is an identifier names patients, however common the labels.
        """
        known = {name.casefold() for name in map(str, identifiers)}
        known = {name for name in known if len(name) >= (5 if name.isdigit() else 3)}
        rare = {word.casefold() for word in unusual}
        common: set[str] = set()
        for counts in labels.values():
            naming = all(label.casefold() in known for label in counts.index)
            for label, count in counts.items():
                (rare if naming or count < LEAST_PATIENTS else common).add(label.casefold())
        plain = {label for label in common if not re.search(r"\d", label)}
        return cls(frozenset(known - plain), frozenset(rare - common))

    def in_labels(self, labels: Iterable[object]) -> set[str]:
        """Labels may stand alone, or in brackets as in 'slope:site[B]'."""
        texts = {str(label).casefold() for label in labels}
        texts |= {inner for text in texts for inner in re.findall(r"\[(.*?)\](?=:|$)", text)}
        return texts & (self.rare | self.identifiers)

    def in_prose(self, text: str) -> set[str]:
        """In a name, a setting or a note."""
        text = text.casefold()
        words = _WORD.findall(text) + re.findall(r"[^\W_]+", text)
        phrases = [name for name in self.identifiers if not _WORD.fullmatch(name)]
        phrases += [label for label in self.rare if len(label) > 3]
        whole = {p for p in phrases if p in text and re.search(rf"\b{re.escape(p)}(?!\w)", text)}
        return whole | (self.identifiers & set(words))

    def in_file(self, path: str, content: bytes) -> set[str]:
        """Anywhere: dates, and the identifiers that no result or word of ours could be."""
        text = content.decode(errors="ignore")
        if path.endswith(".svg"):
            text = " ".join(re.findall(r">([^<]+)</text>", text))
        words = self.identifiers & set(_WORD.findall(text.casefold()))
        telling = {w for w in words if re.search(r"\d", w) and len(w) >= (7 if w.isdigit() else 4)}
        return telling | set(_DATE.findall(text))


def labels_in(tables: Mapping[str, pd.DataFrame], model: Any) -> Iterator[object]:
    for table in tables.values():
        for name in table.columns.intersection(LABELS):
            yield from table[name].dropna().unique()
    yield from listed(model, "levels")


def listed(value: Any, key: str) -> Iterator[Any]:
    """The items of every list of that name in a model, at any depth."""
    if isinstance(value, Mapping):
        yield from value.get(key) or ()
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            if isinstance(item, Mapping | list):
                yield from listed(item, key)


def require_none(found: set[str], where: str) -> None:
    if found:
        raise InputError(
            f"The release's {where} would hold '{min(found)}', which is an identifier, a date or "
            f"the label of fewer than {LEAST_PATIENTS} patients. Take it out of the study's names "
            "and settings, or change its column in the file."
        )
