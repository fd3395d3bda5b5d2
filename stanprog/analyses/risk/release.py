"""What a release may say of a tree's leaves and splits."""

import numpy as np
import pandas as pd

from stanprog.core.declaration import LEAST_PATIENTS
from stanprog.core.result import Result

# Every other column counts a leaf's events, or follows from that count.
DESCRIPTION = ["horizon", "node", "rule", "pairs", "patients", "band", "flagged"]


def leaves(table: pd.DataFrame, result: Result) -> pd.DataFrame:
    """A leaf keeps only its description if too few patients had the outcome, or did not.

    So do the leaves with the fewest events, until the hidden events are not few either.
    """
    if "pairs" not in result.tables:  # The counts are those of a saved tree's unknown patients.
        return table[:0]
    pairs, hidden = result.tables["pairs"], []
    keys = ["horizon", "node"]
    patients = pairs.groupby([*keys, "event"])["patient"].nunique().unstack(fill_value=0)
    counts = table[keys].join(patients.reindex(columns=[0, 1], fill_value=0), on=keys).fillna(0)
    counts["held_out"] = table.get("held_out_events", 0)
    for _, tree in counts.groupby(table["horizon"]):
        few = tree[[0, 1, "held_out"]].isin(range(1, LEAST_PATIENTS)).any(axis=1)
        for row in tree[~few].sort_values(1, kind="stable").index:
            few[row] = few.any() and tree.loc[few, [0, 1]].sum().min() < LEAST_PATIENTS
        hidden += list(tree.index[few])
    outcomes = table.drop(columns=DESCRIPTION, errors="ignore").drop(index=hidden)
    return table.filter(DESCRIPTION).join(outcomes.convert_dtypes())[table.columns]


def splits(table: pd.DataFrame, result: Result) -> pd.DataFrame:
    """A tree with a leaf of too few patients gives no split, since one of them describes those.

    A cut's percentile counts the eyes on either side, and goes if those could be too few.
    """
    nodes = result.tables["nodes"]
    table = table[~table["horizon"].isin(nodes["horizon"][nodes["patients"] < LEAST_PATIENTS])]
    eyes = result.tables["pairs"].drop_duplicates(["horizon", "patient", "eye"])["horizon"]
    share = np.minimum(table["percentile"], 100 - table["percentile"]) / 100
    beyond = (share * table["horizon"].map(eyes.value_counts())).round()
    return table.assign(
        percentile=table["percentile"].mask(beyond.between(1, 2 * LEAST_PATIENTS - 2))
    )
