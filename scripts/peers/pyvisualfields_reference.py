"""PyVisualFields' results on simulated series, as the tests' reference, and its time for PoPLR.

Run it with a Python that has PyVisualFields, on the points.csv of a result of
`stanprog fields`: pyvisualfields_reference.py FOLDER > reference.json
"""

import json
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from PyVisualFields import vfprogression, visualFields

BLIND_SPOT = [25, 33]  # Where its two points go among the other 52.


def results(points: pd.DataFrame) -> dict:
    years = points["years"].unique()
    table = pd.DataFrame({"yearsfollowed": years, "eyeid": "OD"})
    table["date"] = pd.Timestamp("2000-01-01") + pd.to_timedelta((years * 365.25).round(), "D")
    for prefix, name in (("l", "sensitivity"), ("td", "total_deviation"), ("tdp", "p_level")):
        values = points[name].to_numpy(float).reshape(len(years), -1)
        values = np.insert(values, BLIND_SPOT, np.nan, axis=1)
        table = table.join(pd.DataFrame(values, columns=[f"{prefix}{i + 1}" for i in range(54)]))
    start = time.process_time()
    poplr = visualFields.poplr(table)
    seconds = time.process_time() - start
    rows = [table[i : i + 1] for i in range(len(table))]
    return {
        "poplr_s": poplr["csl"],
        "poplr_p": poplr["cslp"],
        "poplr_seconds": seconds,
        "ols_slope": np.round(poplr["sl"][:5], 8).tolist(),
        "ols_p": np.round(poplr["pval"][:5], 8).tolist(),
        "agis_score": [vfprogression.get_score_AGIS(row) for row in rows],
        "cigts_score": [round(vfprogression.get_score_CIGTS(row), 6) for row in rows],
        "agis": vfprogression.progression_agis(table)["OD"],
        "cigts": vfprogression.progression_cigts(table)["OD"],
        "plr": vfprogression.progression_plrnouri2012(table)["OD"],
    }


if __name__ == "__main__":
    eyes = pd.read_csv(Path(sys.argv[1], "points.csv")).groupby(["patient", "eye"], sort=False)
    lines = [json.dumps(results(points)) for _, points in eyes]
    print(f'{{"version": "{version("PyVisualFields")}", "eyes": [\n' + ",\n".join(lines) + "\n]}")
