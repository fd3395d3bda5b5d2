"""Who was included: the flow diagram, and the cohort at baseline."""

import numpy as np
import pandas as pd

from stanprog.core.digits import interval, number
from stanprog.core.errors import counted
from stanprog.report.chart import GREY, Panel, shortened
from stanprog.report.page import Page


def flow(page: Page, table: pd.DataFrame) -> None:
    """Drawn only where something was left out."""
    if len(table) < 2:
        return
    counts, last = table[["patients", "eyes", "visits"]].to_numpy(), len(table) - 1
    caption = "Who was left after each rule, as in flow.csv."
    with page.chart("flow", caption, height=0.6 + 0.8 * last) as (panel,):
        panel.set(xlim=(0, 1), ylim=(last + 0.35, -0.35), axes=False)
        for i, step in enumerate(table["step"]):
            title = "In the file\n" if i == 0 else "Analysed\n" * (i == last)
            _box(panel, 0.01, 0.43, i, title + _sizes(counts[i]))
            if i:
                across, down = [0.22, 0.22, 0.22, 0.47], [i - 0.72, i - 0.28, i - 0.5, i - 0.5]
                panel.line(across, down, GREY, width=0.8)
                lost = _sizes(counts[i - 1] - counts[i])
                _box(panel, 0.47, 0.99, i - 0.5, f"Left out: {shortened(step, 50)}\n{lost}")


def _sizes(counts: np.ndarray) -> str:
    named = zip(counts, ("patient", "eye", "visit"), strict=True)
    return ", ".join(counted(count, noun) for count, noun in named if count)


def _box(panel: Panel, left: float, right: float, middle: float, text: str) -> None:
    down = middle + 0.28 * np.array([-1, -1, 1, 1, -1])
    panel.line([left, right, right, left, left], down, GREY, width=0.8)
    panel.text((left + right) / 2, middle, text)


def in_words(table: pd.DataFrame, outcome: str, unit: str) -> pd.DataFrame:
    """A baseline table whose first rows are named for readers. Users' columns keep their names."""
    names = {
        "visits": "Visits per eye",
        "follow-up, years": "Follow-up, years",
        f"baseline {outcome}": f"Baseline {outcome}" + f", {unit}" * bool(unit),
    }
    return table.assign(characteristic=table["characteristic"].replace(names))


def baseline(page: Page, table: pd.DataFrame) -> None:
    rows = [
        {
            "Characteristic": row.characteristic + f": {row.level}" * bool(row.level),
            "Count": counted(row.count, row.of.removesuffix("s"))
            + (f" ({row.share:.1%})" if row.level else ""),
            "Mean ± SD": "" if row.level else f"{number(row.mean)} ± {number(row.sd)}",
            "Median (quartiles)": interval(row.median, row.q1, row.q3),
        }
        for row in table.itertuples()
    ]
    page.table(pd.DataFrame(rows), "The cohort at baseline.")


def baseline_by_group(page: Page, table: pd.DataFrame) -> None:
    cells = [
        f"{row.count:,} ({row.share:.1%})"
        if row.level
        else f"{number(row.mean)} ({number(row.sd)})"
        for row in table.itertuples()
    ]
    names = table["characteristic"] + np.where(
        table["level"] != "", ": " + table["level"] + ", n (%) of " + table["of"], ", mean (SD)"
    )
    sizes = table.groupby("group", sort=False)["count"].first()
    wide = table.assign(name=names, cell=cells).pivot(index="name", columns="group", values="cell")
    order = names.iloc[np.argsort(pd.factorize(table["characteristic"])[0], kind="stable")].unique()
    wide = wide.loc[order, sizes.index].fillna("0")
    wide.columns = [f"{group} ({counted(size, 'eye')})" for group, size in sizes.items()]
    page.table(wide.rename_axis("Characteristic").reset_index(), "The groups at baseline.")
