"""Several outcomes in one call, such as six sectors: a result for each, and combined tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from stanprog.core.errors import InputError, listing
from stanprog.core.options import Options
from stanprog.core.result import Result
from stanprog.engine.context import running
from stanprog.engine.fanout import spread

COMBINED = ("effects", "groups", "contrasts", "shares")


def for_each_outcome(
    analyse: Callable[..., Result],
    kind: type[Options],
    options: Mapping[str, Any],
    keys: Sequence[str],
) -> Result:
    """`analyse(**options)`, once for each outcome. `keys` of each summary make `outcomes.csv`."""
    asked = options.get("outcome")
    names = list(dict.fromkeys(map(str, asked))) if isinstance(asked, list | tuple) else [asked]
    if len(names) < 2:
        return analyse(**{**options, "outcome": names[0] if names else None})
    chosen = kind.given(options)

    def one(name: Any) -> Result:
        try:
            return analyse(**{**options, "outcome": name})
        except InputError as error:
            raise InputError(f"For the outcome '{name}': {error}") from None

    with running(chosen):
        parts = dict(zip(names, spread(one, names, "Fitting each outcome", "here"), strict=True))
    summaries = {name: part.summary for name, part in parts.items()}
    keys = ["patients", "eyes", "visits", *keys, "converged"]
    table = pd.DataFrame(
        [{"outcome": n} | {k: s[k] for k in keys if k in s} for n, s in summaries.items()]
    )
    tables = {
        table: pd.concat({n: part.tables[table] for n, part in parts.items()}, names=["outcome"])
        .reset_index("outcome")
        .reset_index(drop=True)
        for table in (*COMBINED, "excluded")
        if all(table in part.tables for part in parts.values())
    }
    first = summaries[names[0]]
    shared = [
        note for note in first["notes"] if all(note in s["notes"] for s in summaries.values())
    ]
    own = [
        f"{n}: {note}" for n, s in summaries.items() for note in s["notes"] if note not in shared
    ]
    return Result.of(
        first["command"],
        chosen,
        "\n".join(
            [
                f"{len(names)} outcomes were fitted separately: {listing(names, 20)}.",
                *(s["headline"] for s in summaries.values()),
            ]
        ),
        {"from_cache": all(s["from_cache"] for s in summaries.values())},
        problems=[f"{n}: {text}" for n, s in summaries.items() for text in s["problems"]],
        notes=shared + own,
        tables={"outcomes": table, **tables},
        details={"parts": {name: part.contents() for name, part in parts.items()}},
    )
