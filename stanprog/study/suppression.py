"""A result's declared tables, without the rows and cells that rest on too few patients."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stanprog.core.commands import COMMANDS, table_rule
from stanprog.core.declaration import Table
from stanprog.core.result import Result
from stanprog.study.basis import Basis

# An extreme is one eye's own value. So may a quantile be: it needs enough eyes on either side,
# which takes this many times the least group, and is rounded.
EXTREMES = ["min", "max", "minimum", "maximum", "lowest", "highest"]
QUANTILES = {"median": 2, "q1": 4, "q3": 4, "lower_quartile": 4, "upper_quartile": 4}


def shared_tables(command: str, result: Result, basis: Basis) -> dict[str, pd.DataFrame]:
    rules, shared = COMMANDS[command].release.tables, {}
    for name, table in result.tables.items():
        if name in rules and "patient" not in table:
            edit = table_rule(command, name)
            shared[name] = suppressed(edit(table, result) if edit else table, rules[name], basis)
    shared = _without_echoes(shared, result.tables, rules)
    cut = incomplete(shared, result, rules)
    return {n: t for n, t in shared.items() if len(t) and not cut & set(rules[n].repeats)}


def is_small(
    count: pd.Series | float, total: pd.Series | float, least: pd.Series | int
) -> pd.Series:
    """Whether a count, or what it leaves of the total, is of a few but not of none."""
    count = pd.Series(count)
    return ((count > 0) & (count < least)) | ((total - count > 0) & (total - count < least))


def suppressed(table: pd.DataFrame, rule: Table, basis: Basis) -> pd.DataFrame:
    table = table.drop(columns=[*EXTREMES, *rule.withheld], errors="ignore")
    if rule.about:
        allowed = {text: basis.describable(str(text)) for text in table[rule.about].unique()}
        table = table[table[rule.about].map(allowed).astype(bool)]
    # A table of both patients and eyes says in its column `of` which a row counts.
    unit = table["of"] if "of" in table else pd.Series(rule.unit, table.index)
    least, total = (
        unit.map({u: f(u) for u in unit.unique()}).astype(int) for f in (basis.least, basis.total)
    )
    size = table[rule.size].fillna(0) if rule.size else total
    size = (size * table[rule.share]).round() if rule.share else size
    # Where the rows add up, the rest of the total is in the other rows.
    keep = ~is_small(size, total if rule.within is None else 0, least)
    table = _with_safe_quantiles(table, size / least)
    table = _with_safe_counts(table, [c for c in rule.counts if c in table], size, least)
    labels = [table[name] for name in rule.within or () if name in table] or [np.zeros(len(table))]
    for _, part in size.groupby(labels, dropna=False):
        if rule.nested:
            keep[_small_steps(part[keep[part.index]], least)] = False
        if rule.within is not None and not keep[part.index].all():
            hidden = _complement(part, keep, least)
            if rule.about:  # Its other figures are not parts of a total.
                table = _blanked(table, hidden, [str(rule.size), "share"])
            else:
                keep[hidden] = False
    return table[keep]


def _complement(sizes: pd.Series, keep: pd.Series, least: pd.Series) -> list[int]:
    """The further rows to hide, so that the total less the rest is not small.

    Empty rows go first: beside them, a missing row would tell where the few are.
    """
    kept = keep[sizes.index]
    gone, hidden = sizes[~kept].sum(), []
    for row, size in sizes[kept].sort_values(kind="stable").items():
        if size == 0 or gone < least[row]:
            gone += size
            hidden.append(row)
    return hidden


def _small_steps(sizes: pd.Series, least: pd.Series) -> list[int]:
    """The rows that have only a few eyes fewer than the larger one that they lie within."""
    above, hidden = np.inf, []
    for row, size in sizes.sort_values(ascending=False, kind="stable").items():
        if 0 < above - size < least[row]:
            hidden.append(row)
        else:
            above = size
    return hidden


def _blanked(table: pd.DataFrame, rows: object, columns: list[str]) -> pd.DataFrame:
    hide = table.index.isin(rows)
    if not hide.any():
        return table
    nullable = {c: table[c].convert_dtypes() for c in columns if c in table}
    return table.assign(**{name: column.mask(hide) for name, column in nullable.items()})


def _with_safe_quantiles(table: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    safe = {
        name: table[name].where(groups >= needed).map(lambda value: float(f"{value:.3g}"))
        for name, needed in QUANTILES.items()
        if name in table
    }
    return table.assign(**safe)


def _with_safe_counts(
    table: pd.DataFrame, columns: list[str], size: pd.Series, least: pd.Series
) -> pd.DataFrame:
    """Rows that share their first label may lie within each other, so their gaps count too."""
    small = pd.Series(False, table.index)
    for name in columns:
        largest = table[name].groupby(table.iloc[:, 0]).transform("max")
        small |= is_small(table[name], size, least) | is_small(table[name], largest, least)
    return _blanked(table, table.index[small], list(columns))


def _without_echoes(
    shared: dict[str, pd.DataFrame], whole: Mapping[str, pd.DataFrame], rules: Mapping[str, Table]
) -> dict[str, pd.DataFrame]:
    """What was too small for one table, such as a late visit or a group, goes from all of them."""
    for name in [name for name in shared if rules[name].size]:
        kept, table = shared[name], whole[name]
        gone = table.drop(kept.index)
        uncounted = table.columns.drop([rules[name].size, *rules[name].counts], errors="ignore")
        labels = [column for column in uncounted if table[column].dtype.kind != "f"]
        for other in [other for other in shared if other != name and len(gone)]:
            if keys := [column for column in labels if column in shared[other]]:
                lost = set(_labels(gone, keys)) - set(_labels(kept, keys))
                echoes = [row in lost for row in _labels(shared[other], keys)]
                shared[other] = shared[other][~np.array(echoes, bool)]
    return shared


def _labels(table: pd.DataFrame, keys: list[str]) -> list[tuple[str, ...]]:
    return [tuple(map(str, row)) for row in table[keys].to_numpy(object)]


def incomplete(
    shared: Mapping[str, pd.DataFrame], result: Result, rules: Mapping[str, Table]
) -> set[str]:
    """The tables that lost a cell, apart from extremes and a rule's own working columns."""

    def lost(name: str, table: pd.DataFrame) -> bool:
        if name not in shared:
            return bool(table.count().any())
        return shared[name].count().sum() < (
            table.filter([*shared[name], *rules[name].withheld]).count().sum()
        )

    return {name for name, table in result.tables.items() if lost(name, table)}
