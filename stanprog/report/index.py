"""A study's index page."""

import urllib.parse

import pandas as pd

from stanprog import __version__
from stanprog.core.errors import counted
from stanprog.report.template import render


def index_page(analyses: pd.DataFrame, has_report: list[bool]) -> bytes:
    """Only a run that wrote its report this time is linked."""
    runs = [
        row | {"link": linked and urllib.parse.quote(f"{row['name']}/report.html")}
        for row, linked in zip(analyses.to_dict("records"), has_report, strict=True)
    ]
    states = ", ".join(f"{n} {state}" for state, n in analyses["state"].value_counts().items())
    summary = {"headline": f"{counted(len(runs), 'run')}: {states}.", "stanprog": __version__}
    page = {"title": "Study", "blocks": [{"kind": "runs", "runs": runs}]}
    return render(page, summary | {"command": "run"})
