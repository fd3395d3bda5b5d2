"""The text of a covariate formula, such as 'sex * age / 10 + log(max(iop))'. It is never run.

A column's own name always wins over a reading as an expression, so 'IOP (mmHg)' needs no quoting.
"""

import itertools
import math
import re
from typing import Any, NamedTuple

from stanprog.core.errors import InputError
from stanprog.visits.sheet import Sheet

SUMMARIES = ("mean", "max", "min", "sd", "first")
TRANSFORMS = ("log", "log2", "log10", "sqrt")
BASELINE = "baseline"
MAX_LENGTH, MAX_DEPTH, MAX_TERMS = 5000, 20, 200
HOW_TO_WRITE = (
    "Join column names by +, * or :, as in 'sex * age / 10 + C(site, ref=\"B\")'. The functions "
    f"are C, cut, {', '.join(SUMMARIES + TRANSFORMS)}. A name with such signs in it goes in "
    "backticks."
)
_CALL = re.compile(r"(\w*)\s*\((.*)\)", re.S)
_REFERENCE = re.compile(r"ref\s*=\s*(?:\"(.*)\"|'(.*)'|(.+))", re.S)


class Factor(NamedTuple):
    """A column, and the `steps` done to it in order: each a name followed by its numbers."""

    column: str
    steps: tuple[tuple[Any, ...], ...] = ()
    categorical: bool = False
    reference: str | None = None


Product = tuple[Factor, ...]


def parse(text: str, sheet: Sheet) -> list[Product]:
    """The formula's terms, each a product of one factor or more. `a * b` is `a + b + a:b`."""
    if len(text) > MAX_LENGTH:
        raise InputError(
            f"The formula is over {MAX_LENGTH:,} characters long, the limit. Shorten it."
        )
    return _Parser(sheet).sum(text, 0)


def split(text: str, signs: str) -> list[str]:
    """At the `signs` that stand outside brackets, backticks and quoted labels."""
    parts, depth = [""], 0
    for token in re.findall(r"`[^`]*`|=\s*\"[^\"]*\"|=\s*'[^']*'|.", text, re.S):
        depth += (token == "(") - (token == ")")
        if len(token) == 1 and token in signs and depth <= 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def _unreadable(text: str, why: str) -> InputError:
    return InputError(f"The term '{text}' cannot be read: {why}. {HOW_TO_WRITE}")


class _Parser(NamedTuple):
    sheet: Sheet

    def sum(self, text: str, depth: int) -> list[Product]:
        terms = []
        for part in filter(None, split(text, "+")):
            # Commas separate too, where they are not part of a column's name.
            listed = [part] if self.sheet.has(part) else split(part, ",")
            terms += [term for item in listed for term in self.crossed(item, depth)]
        return _distinct(terms, text)

    def crossed(self, text: str, depth: int) -> list[Product]:
        operands = [text] if self.sheet.has(text) else split(text, "*")
        if any(_number(operand) is not None for operand in operands):
            return self.interaction(text, depth)
        terms: list[Product] = []
        for operand in operands:
            more = self.interaction(operand, depth, text)
            terms = _distinct([*terms, *more, *(a + b for a in terms for b in more)], text)
        return terms

    def interaction(self, text: str, depth: int, whole: str = "") -> list[Product]:
        operands = [text] if self.sheet.has(text) else split(text, ":")
        if not all(operands):
            raise _unreadable(whole or text, "a sign has no column beside it")
        terms: list[Product] = [()]
        for operand in operands:
            group = None if self.sheet.has(operand) else _call(operand)
            more = (
                self.sum(group[1], _deeper(text, depth))
                if group and not group[0]
                else [(self.factor(operand, depth),)]
            )
            terms = _distinct([a + b for a, b in itertools.product(terms, more)], text)
        return terms

    def factor(self, text: str, depth: int) -> Factor:
        if self.sheet.has(text) or re.fullmatch(r"`[^`]*`", text):
            self.sheet.column(name := text.strip("`").strip(), HOW_TO_WRITE)
            return Factor(name)
        if text.casefold() == BASELINE:
            return Factor(BASELINE)
        depth = _deeper(text, depth)
        for sign in "/*":
            *left, last = split(text, sign)
            if left and sign == "*" and _number(left[0]) is not None:
                left, last = [*left[1:], last], left[0]
            if left:
                if not (number := _number(last)):
                    raise _unreadable(text, f"{sign} needs a number here, other than 0")
                return self.then(sign.join(left), (sign, number), text, depth)
        if call := _call(text):
            return self.called(call[0], split(call[1], ","), text, depth)
        if text.count("(") != text.count(")"):
            raise _unreadable(text, "its brackets do not pair")
        self.sheet.column(text, HOW_TO_WRITE)
        return Factor(text)

    def called(self, name: str, arguments: list[str], text: str, depth: int) -> Factor:
        inner, *rest = arguments
        if self.sheet.has(whole := ", ".join(arguments)):
            inner, rest = whole, []
        if name in ("C", "factor"):
            found = _REFERENCE.fullmatch(rest[0]) if len(rest) == 1 else None
            if rest and not found:
                raise _unreadable(text, 'C takes a column, and then only ref="LEVEL"')
            reference = found and next(group for group in found.groups() if group is not None)
            return self.factor(inner, depth)._replace(categorical=True, reference=reference)
        if name == "cut":
            edges = [edge for part in rest if (edge := _number(part)) is not None]
            if not edges or len(edges) < len(rest) or edges != sorted(set(edges)):
                raise _unreadable(text, "cut takes a column, and then rising numbers")
            return self.then(inner, ("cut", *edges), text, depth)._replace(categorical=True)
        if name not in (*SUMMARIES, *TRANSFORMS, "I", ""):
            self.sheet.column(text, HOW_TO_WRITE)
        if rest:
            raise _unreadable(text, f"{name} takes one column")
        return (
            self.factor(inner, depth)
            if name in ("I", "")
            else self.then(inner, (name,), text, depth)
        )

    def then(self, inner: str, step: tuple[Any, ...], text: str, depth: int) -> Factor:
        factor = self.factor(inner, depth)
        if factor.categorical and step[0] != "first":
            raise _unreadable(text, "categories cannot be computed with")
        if step[0] in SUMMARIES and any(name in SUMMARIES for name, *_ in factor.steps):
            raise _unreadable(text, "it summarises an eye's visits twice")
        return factor._replace(steps=(*factor.steps, step))


def _call(text: str) -> tuple[str, str] | None:
    """The name and the inside, if one pair of brackets ends the text and opens after the name."""
    found = _CALL.fullmatch(text)
    depths = itertools.accumulate((c == "(") - (c == ")") for c in (found[2] if found else ")"))
    return (found[1], found[2].strip()) if found and min(depths, default=0) >= 0 else None


def _deeper(text: str, depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise _unreadable(text[:60], f"it nests over {MAX_DEPTH} deep, the limit")
    return depth + 1


def _distinct(terms: list[Product], text: str) -> list[Product]:
    """As in R, a term that comes twice counts once, whatever the order of its factors."""
    kept: dict[frozenset[Factor], Product] = {}
    for term in terms:
        kept.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    if len(kept) > MAX_TERMS:
        raise _unreadable(text[:60], f"it makes over {MAX_TERMS} terms, the limit")
    return list(kept.values())
